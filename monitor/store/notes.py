"""The notes table."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select

from monitor.domain.note import Note
from monitor.errors import NotFoundError
from monitor.store.database import records, row_of, select_as
from monitor.store.tables import notes


@dataclass(frozen=True)
class NoteFilter:
    monitors: Collection[str] | None = None  # theirs, and those for all monitors
    since: datetime | None = None
    until: datetime | None = None


def add(connection: Connection, note: Note) -> None:
    """It gets its id here."""
    note.id = connection.execute(insert(notes).returning(notes.c.id), row_of(note)).scalar_one()


def get(connection: Connection, note_id: str) -> Note:
    if not (found := records(connection, Note, select_as(Note, notes).filter_by(id=note_id))):
        raise NotFoundError(f"there is no note '{note_id}'; it may have been removed")
    return found[0]


def remove(connection: Connection, note_id: str) -> Note:
    """Return the note as it was."""
    note = get(connection, note_id)
    connection.execute(delete(notes).filter_by(id=note.id))
    return note


def page(
    connection: Connection, which: NoteFilter, limit: int, before: str | None = None
) -> list[Note]:
    """Latest first, by their own time. `before` is the last id of the page before."""
    time, number = notes.c.time, notes.c.id
    query = select_as(Note, notes).where(*_conditions(which))
    if before:
        last = get(connection, before).time
        query = query.where(time <= last, or_(time < last, number < before))
    return records(connection, Note, query.order_by(time.desc(), number.desc()).limit(limit))


def count(connection: Connection, which: NoteFilter) -> int:
    query = select(func.count()).select_from(notes).where(*_conditions(which))
    return connection.execute(query).scalar_one()


def _conditions(which: NoteFilter) -> list[ColumnElement[bool]]:
    found = []
    if which.monitors is not None:
        found.append(or_(notes.c.monitor.is_(None), notes.c.monitor.in_(which.monitors)))
    if which.since:
        found.append(notes.c.time >= which.since)
    if which.until:
        found.append(notes.c.time < which.until)
    return found
