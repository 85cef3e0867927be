"""The dashboard's cookies and forms, which are signed with the token."""

import hmac
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fastapi import Request

from monitor.clock import now
from monitor.web.prefix import cookies_named

COOKIE = "driftbell_session"
SESSION_LENGTH = timedelta(days=30)


@dataclass(frozen=True)
class Session:
    id: str
    expires_at: datetime


class Sessions:
    def __init__(self, token: str) -> None:
        # The key is the token, so that each worker of a fleet takes the others' cookies and forms.
        self._key = token.encode()
        self.form_key = self._sign("form")

    def new_cookie(self) -> str:
        """Signed and not stored, so that people can sign in while the database's disk is full."""
        claim = f"{secrets.token_hex(16)}.{int((now() + SESSION_LENGTH).timestamp())}"
        return f"{claim}.{self._sign(f'session {claim}')}"

    def of(self, request: Request) -> set[Session]:
        """Those that are ours and have not expired. The database knows which were signed out of."""
        return set(filter(None, map(self._session_in, cookies_named(request, COOKIE))))

    def _session_in(self, cookie: str) -> Session | None:
        claim, _, signature = cookie.rpartition(".")
        if not same(signature, self._sign(f"session {claim}")):
            return None
        session_id, _, expiry = claim.partition(".")
        session = Session(session_id, datetime.fromtimestamp(int(expiry), UTC))
        return session if now() < session.expires_at else None

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="replace"), "sha256").hexdigest()


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
