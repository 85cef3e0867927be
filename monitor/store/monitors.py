"""The monitors table."""

from typing import Any

from sqlalchemy import Connection, select, update

from monitor.clock import now
from monitor.domain.monitor import MonitorState
from monitor.errors import NotFoundError, suggest, was_renamed
from monitor.store.database import records, row_of, select_as, upsert
from monitor.store.tables import former_names, metadata, monitors

OWNED = [table for table in metadata.sorted_tables if "monitor" in table.c]


def every(connection: Connection) -> list[MonitorState]:
    query = select_as(MonitorState, monitors).order_by(monitors.c.name)
    return records(connection, MonitorState, query)


def find(connection: Connection, name: str, *, lock: bool = False) -> MonitorState | None:
    """With `lock`, others that change this monitor's runs or incidents wait for the commit."""
    query = select_as(MonitorState, monitors).where(monitors.c.name == name)
    query = query.with_for_update(key_share=True) if lock else query
    return next(iter(records(connection, MonitorState, query)), None)


def get(connection: Connection, name: str, *, lock: bool = False) -> MonitorState:
    if not (found := find(connection, name, lock=lock)):
        refuse_former_name(connection, name)
        hint = suggest(name, connection.scalars(select(monitors.c.name)))
        raise NotFoundError(f"the database has no monitor '{name}'{hint}")
    return found


def refuse_former_name(connection: Connection, name: str) -> None:
    if renamed := successor(connection, name):
        raise NotFoundError(was_renamed(name, renamed))


def successor(connection: Connection, name: str) -> str | None:
    """The monitor that has taken over from this name."""
    query = select(former_names.c.successor).where(former_names.c.name == name)
    found: str | None = connection.scalar(query.where(~former_names.c.is_reused))
    return found


def lock_if_current(connection: Connection, name: str) -> MonitorState | None:
    """None if it was renamed or deleted, which a worker with an older config cannot know."""
    found = find(connection, name, lock=True)
    return None if successor(connection, name) else found


def ensure(connection: Connection, name: str) -> MonitorState:
    """The monitor, locked. It is added if it is new."""
    row = row_of(MonitorState(name=name, created_at=now()))
    while True:  # a rename may take the row away while this waits for its lock
        connection.execute(upsert(connection, monitors).values(row).on_conflict_do_nothing())
        if found := find(connection, name, lock=True):
            return found


def save(connection: Connection, monitor: MonitorState) -> None:
    """Of one that was read with its lock."""
    row = {name: value for name, value in monitor if name != "name"}
    connection.execute(update(monitors).where(monitors.c.name == monitor.name), row)


def detector_state(connection: Connection, name: str) -> dict[str, Any] | None:
    query = select(monitors.c.detector).where(monitors.c.name == name)
    state: dict[str, Any] | None = connection.scalar(query)
    return state


def save_detector_state(connection: Connection, name: str, state: dict[str, Any]) -> None:
    connection.execute(update(monitors).where(monitors.c.name == name).values(detector=state))
