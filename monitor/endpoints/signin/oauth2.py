"""OAuth 2.0 client credentials (RFC 6749, section 4.4), which Entra ID uses too."""

import json
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

import aiohttp

from monitor.config.auth import OAuth2Auth
from monitor.endpoints.authorization import Authorization
from monitor.endpoints.errors import CallError
from monitor.endpoints.http import BASE_HEADERS, NETWORK_ERRORS, proxy_for, reason, tls_context
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.signin.tokens import MAX_ANSWER_BYTES, TOKEN, Grant, bearer_grant
from monitor.formats import shorten

MAX_REASON = 250


@dataclass(frozen=True)
class TokenResponse:
    status: int
    fields: dict[str, Any] = field(repr=False)
    redactor: Redactor  # of what was sent

    @property
    def refuses_client(self) -> bool:
        errors = ("invalid_client", "invalid_request", "unauthorized_client")
        return self.status == 401 or (self.status == 400 and self.fields.get("error") in errors)

    @property
    def cause(self) -> str:
        parts = (self.fields.get(key) for key in ("error", "error_description", "message"))
        said = self.redactor.message(": ".join(str(part) for part in parts if part))
        return f"HTTP {self.status}" + (f" ({shorten(said, MAX_REASON)})" if said else "")


class OAuth2Client:
    def __init__(self, auth: OAuth2Auth, ca_file: str | None) -> None:
        self._auth, self._server = auth, f"the token server {urlsplit(auth.token_url).netloc}"
        self._tls = tls_context(auth.token_url, ca_file, self._server)
        self._basic = False

    async def fetch(self) -> Grant[Authorization]:
        answer = await self._post(self._basic)
        # A server takes the secret in the form or as HTTP Basic, and does not say which.
        if answer.refuses_client and (other := await self._post(not self._basic)).status == 200:
            answer, self._basic = other, not self._basic
        if answer.status != 200:
            message = f"cannot sign in: {self._server} answered {answer.cause}"
            if answer.status >= 500 or answer.status in (408, 429):
                raise CallError("unreachable", message, retry=True)
            raise CallError("auth", message, "check token_url, client_id, client_secret and scope")
        token = answer.fields.get("access_token")
        if not (isinstance(token, str) and TOKEN.fullmatch(token)):
            message = f"cannot sign in: {self._server} gave no access_token with {answer.cause}"
            raise CallError("auth", message, "check token_url")
        try:
            seconds = float(answer.fields["expires_in"])  # some servers send it as text
        except (KeyError, TypeError, ValueError, OverflowError):
            seconds = 0
        return bearer_grant(token, seconds if seconds > 0 else None)

    async def _post(self, basic: bool) -> TokenResponse:
        auth = self._auth
        client, secret = auth.client_id.get_secret_value(), auth.client_secret.get_secret_value()
        pair = b64encode(f"{quote(client, safe='')}:{quote(secret, safe='')}".encode()).decode()
        form = {"grant_type": "client_credentials", "scope": auth.scope, "audience": auth.audience}
        headers = {"user-agent": BASE_HEADERS["user-agent"], "accept": "application/json"}
        if basic:
            headers["authorization"] = f"Basic {pair}"
        else:
            form |= {"client_id": client, "client_secret": secret}
        body = b""
        try:
            async with (
                aiohttp.ClientSession() as session,
                session.post(
                    auth.token_url,
                    data={name: value for name, value in form.items() if value},
                    headers=headers,
                    proxy=proxy_for(auth.token_url),
                    ssl=self._tls,
                    allow_redirects=False,  # which would take the secret to another host
                ) as response,
            ):
                while chunk := await response.content.read(MAX_ANSWER_BYTES - len(body)):
                    body += chunk
        except NETWORK_ERRORS as error:
            message = f"cannot sign in: no answer from {self._server} ({reason(error)})"
            retry = not isinstance(error, aiohttp.ClientSSLError)
            raise CallError("unreachable", message, "check token_url", retry) from None
        try:
            fields = json.loads(body)
        except (ValueError, RecursionError):
            fields = None
        redactor = Redactor([secret, quote_plus(secret), pair])
        return TokenResponse(response.status, fields if isinstance(fields, dict) else {}, redactor)
