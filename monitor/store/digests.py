"""How far each channel's digests have got."""

from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from monitor.domain.record import Record
from monitor.store.database import records, upsert
from monitor.store.tables import digests


class DigestState(Record):
    channel: str
    schedule: str
    timezone: str
    slot: datetime  # every slot up to this time has been dealt with
    covered_until: datetime | None = None  # by the last digest


def states(connection: Connection) -> dict[str, DigestState]:
    """By channel."""
    return {one.channel: one for one in records(connection, DigestState, select(digests))}


def advance(connection: Connection, old: DigestState | None, new: DigestState) -> bool:
    """False if another worker has changed it since `old` was read."""
    if old is None:
        adding = upsert(connection, digests).values(dict(new)).on_conflict_do_nothing()
        return connection.scalar(adding.returning(digests.c.channel)) is not None
    return bool(
        connection.execute(update(digests).filter_by(**dict(old)).values(dict(new))).rowcount
    )


def forget(connection: Connection, channel: str) -> None:
    connection.execute(delete(digests).filter_by(channel=channel))
