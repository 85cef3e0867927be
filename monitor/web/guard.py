"""Who may ask: the token, the Host header without one, and no requests from other sites."""

import hmac
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

COOKIE = "driftbell_session"


def is_loopback(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, token: str | None) -> None:
        self._token = token
        # Derived from the token, so that every worker of a fleet accepts the others' forms.
        key = (token or secrets.token_hex()).encode()
        self.session, self.form_key = (
            hmac.new(key, purpose, "sha256").hexdigest() for purpose in (b"session", b"form")
        )

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def is_token(self, given: str) -> bool:
        return self._token is not None and same(given.strip(), self._token)

    def is_signed_in(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._token is None or (scheme.lower() == "bearer" and self.is_token(given)):
            return True
        return same(request.cookies.get(COOKIE, ""), self.session)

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


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _name_of(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
