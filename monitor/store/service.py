"""What the workers of one service share: its token and its ended sessions."""

from datetime import datetime

from sqlalchemy import Connection, delete, exists, select, update

from monitor.clock import now
from monitor.store.database import put
from monitor.store.tables import ended_sessions, service

ONLY_ROW = 1


def lock(connection: Connection) -> None:
    """Other workers that take it wait for the commit."""
    put(connection, service, number=ONLY_ROW)


def token(connection: Connection) -> str | None:
    stored: str | None = connection.scalar(select(service.c.token))
    return stored


def propose_token(connection: Connection, proposed: str) -> str:
    """Return the stored token, which is this one unless another was stored first."""
    lock(connection)
    connection.execute(update(service).where(service.c.token.is_(None)).values(token=proposed))
    return token(connection) or proposed


def end_session(connection: Connection, session: str, expires_at: datetime) -> None:
    connection.execute(delete(ended_sessions).where(ended_sessions.c.expires_at < now()))
    put(connection, ended_sessions, session=session, expires_at=expires_at)


def has_session_ended(connection: Connection, session: str) -> bool:
    return bool(connection.scalar(select(exists().where(ended_sessions.c.session == session))))
