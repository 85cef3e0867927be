"""What the workers of one service share: its token, its sign of life and its ended sessions."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, exists, select, update

from monitor.clock import now
from monitor.store.database import put
from monitor.store.tables import ended_sessions, service

ONLY_ROW = 1


def token(connection: Connection) -> str | None:
    stored: str | None = connection.scalar(select(service.c.token))
    return stored


def propose_token(connection: Connection, proposed: str) -> str:
    """Return the stored token, which is this one unless another was stored first."""
    put(connection, service, number=ONLY_ROW)
    connection.execute(update(service).where(service.c.token.is_(None)).values(token=proposed))
    return token(connection) or proposed


def note_alive(connection: Connection) -> None:
    put(connection, service, number=ONLY_ROW, seen_at=now())


def is_served(connection: Connection, within: timedelta) -> bool:
    seen_at = connection.scalar(select(service.c.seen_at))
    return seen_at is not None and now() - seen_at < within


def end_session(connection: Connection, session: str, expires_at: datetime) -> None:
    connection.execute(delete(ended_sessions).where(ended_sessions.c.expires_at < now()))
    put(connection, ended_sessions, session=session, expires_at=expires_at)


def has_session_ended(connection: Connection, session: str) -> bool:
    return bool(connection.scalar(select(exists().where(ended_sessions.c.session == session))))
