"""Who may ask: the token, the Host header without one, and no requests from other sites."""

import hmac
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from monitor.clock import now
from monitor.web.prefix import cookies_named

COOKIE = "driftbell_session"
SESSION_LENGTH = timedelta(days=30)


@dataclass(frozen=True)
class Session:
    id: str
    expires_at: datetime


def is_loopback(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, token: str | None, push_token: str | None = None) -> None:
        self._token, self._push_token = token, push_token
        # The key is the token, so that each worker of a fleet takes the others' cookies and forms.
        self._key = (token or secrets.token_hex()).encode()
        self.form_key = self._sign("form")

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def is_token(self, given: str) -> bool:
        return self._token is not None and same(given.strip(), self._token)

    def is_signed_in(self, request: Request) -> bool:
        """As found when the request was admitted. One that was refused is not."""
        return getattr(request.state, "is_signed_in", False)

    def needs_no_session(self, request: Request) -> bool:
        return self._token is None or _bears(request, self._token)

    @property
    def has_push_token(self) -> bool:
        return self._push_token is not None

    def is_a_pipeline(self, request: Request) -> bool:
        return self._push_token is not None and _bears(request, self._push_token)

    def new_cookie(self) -> str:
        """Signed and not stored, so that people can sign in while the database's disk is full."""
        claim = f"{secrets.token_hex(16)}.{int((now() + SESSION_LENGTH).timestamp())}"
        return f"{claim}.{self._sign(f'session {claim}')}"

    def sessions_of(self, request: Request) -> set[Session]:
        """Those that are ours and have not expired. The database knows which were signed out of."""
        return set(filter(None, map(self._session_in, cookies_named(request, COOKIE))))

    def _session_in(self, cookie: str) -> Session | None:
        claim, _, signature = cookie.rpartition(".")
        if not same(signature, self._sign(f"session {claim}")):
            return None
        session_id, _, expiry = claim.partition(".")
        session = Session(session_id, datetime.fromtimestamp(int(expiry), UTC))
        return session if now() < session.expires_at else None

    def objection(self, request: Request, public_url: str | None) -> str | None:
        host, public = request.headers.get("host", ""), urlsplit(public_url or "").netloc
        # Another site can point its own name at 127.0.0.1 and read the replies.
        if self._token is None and not is_loopback(_name_of(host)) and host != (public or None):
            return "without DRIFTBELL_TOKEN, only requests to localhost are answered"
        if request.method in ("GET", "HEAD"):
            return None
        origin, sent_from = request.headers.get("origin"), request.headers.get("sec-fetch-site")
        is_ours = origin is None or origin.partition("://")[2] in filter(None, (host, public))
        if sent_from in ("cross-site", "same-site") or not (is_ours or sent_from == "same-origin"):
            return "requests from other sites are refused"
        return None

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="replace"), "sha256").hexdigest()


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _bears(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and same(given.strip(), token)


def _name_of(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
