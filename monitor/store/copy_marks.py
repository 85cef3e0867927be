"""The mark that a backup bears until the channels have heard that it was restored."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select

from monitor.store.tables import copy_marks


def taken_at(connection: Connection) -> datetime | None:
    time: datetime | None = connection.scalar(select(func.min(copy_marks.c.taken_at)))
    return time


def add(connection: Connection, time: datetime) -> None:
    """A copy of a copy keeps the earlier time."""
    if taken_at(connection) is None:
        connection.execute(insert(copy_marks).values(taken_at=time))


def take(connection: Connection) -> datetime | None:
    """Remove the mark, and return its time. Only one of several workers gets it."""
    times: list[datetime] = list(
        connection.scalars(delete(copy_marks).returning(copy_marks.c.taken_at))
    )
    return min(times, default=None)
