"""Telling who is asking: by a token, a sign-in proxy, a session, or being on this machine."""

import secrets

from fastapi import Request
from pydantic import SecretStr
from starlette.concurrency import run_in_threadpool

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.store import service
from monitor.store.database import Database
from monitor.web.origins import is_direct, is_loopback, named_person
from monitor.web.sessions import Session, Sessions, same
from monitor.web.visitors import ALL_RIGHTS, PIPELINE, READER, STRANGER, Visitor


class Guard:
    def __init__(self, settings: Settings, database: Database, host: str) -> None:
        """`host` is where the server listens."""
        _refuse_shared_tokens(settings)
        self._settings, self._database, self._host = settings, database, host
        # There is always one, since a reload or a proxy may call for it at any time.
        self._token = settings.token or SecretStr(_stored_token(database))
        self.sessions = Sessions(self._token.get_secret_value())

    def is_token(self, given: str) -> bool:
        return same(given.strip(), self._token.get_secret_value())

    def is_open_locally(self, public_url: str | None) -> bool:
        """Whether nothing suggests that anyone but this machine's users can reach the server."""
        settings = self._settings
        if settings.token or settings.read_token or settings.user_header:
            return False
        return is_loopback(self._host) and is_loopback(public_url or "localhost")

    async def identify(self, request: Request, public_url: str | None) -> Visitor:
        settings = self._settings
        # The lesser tokens come first, so that no header or cookie beside one adds to its rights.
        if _bears(request, settings.read_token):
            return READER
        if _bears(request, settings.push_token):
            return PIPELINE
        header = settings.user_header
        if header and (name := named_person(request, header, settings.trusted_proxies)):
            return Visitor(ALL_RIGHTS, name)
        if _bears(request, self._token):
            return Visitor(ALL_RIGHTS)
        if await self._has_session(request):
            return Visitor(ALL_RIGHTS, has_session=True)
        if self.is_open_locally(public_url) and is_direct(request):
            # Whoever set the push token wants it checked.
            return Visitor(ALL_RIGHTS - {"push"} if settings.push_token else ALL_RIGHTS)
        return STRANGER

    def sign_out(self, request: Request) -> None:
        with self._database.write() as connection:
            for session in self.sessions.of(request):
                service.end_session(connection, session.id, session.expires_at)

    async def _has_session(self, request: Request) -> bool:
        if sessions := self.sessions.of(request):
            return await run_in_threadpool(self._is_any_live, sessions)
        return False

    def _is_any_live(self, sessions: set[Session]) -> bool:
        with self._database.read() as connection:
            return not all(service.has_session_ended(connection, one.id) for one in sessions)


def _refuse_shared_tokens(settings: Settings) -> None:
    names: dict[SecretStr, str] = {}
    for field in ("token", "push_token", "read_token"):
        name, token = f"DRIFTBELL_{field.upper()}", getattr(settings, field)
        if token and names.setdefault(token, name) != name:
            raise InputError(f"is the same as {names[token]}, which has other rights", name)


def _stored_token(database: Database) -> str:
    with database.read() as connection:
        if stored := service.token(connection):
            return stored
    with database.write() as connection:
        return service.propose_token(connection, secrets.token_urlsafe(32))


def _bears(request: Request, token: SecretStr | None) -> bool:
    for header in request.headers.getlist("authorization"):
        scheme, _, given = header.partition(" ")
        if token and scheme.lower() == "bearer" and same(given.strip(), token.get_secret_value()):
            return True
    return False
