"""Unfinished runs: a line per monitor, of which only the first may be worked on.

Every change takes the monitor's lock first, so runs of one monitor never overlap, whichever
processes ask for them.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, update

from monitor.clock import now
from monitor.domain.record import Record
from monitor.domain.run import Purpose, Run
from monitor.store import monitors, runs
from monitor.store.database import records, select_as
from monitor.store.leases import is_held
from monitor.store.tables import runs as table

FOLLOW_UPS = ("warmup", "confirm")


class LeaseLostError(Exception):
    """Another worker has taken the run over."""


class QueuedRun(Record):
    id: str
    monitor: str
    trigger: str
    purpose: Purpose
    started_at: datetime | None = None
    owner: str | None = None
    lease_until: datetime | None = None

    @property
    def is_held(self) -> bool:
        return is_held(self.owner, self.lease_until)


def unfinished(connection: Connection, monitor: str | None = None) -> list[QueuedRun]:
    """In the order in which they are to run: begun, then follow-ups, then the oldest."""
    query = select_as(QueuedRun, table).where(table.c.finished_at.is_(None))
    if monitor is not None:
        query = query.where(table.c.monitor == monitor)
    return sorted(
        records(connection, QueuedRun, query),
        key=lambda run: (
            *(not run.owner, not run.started_at, run.trigger not in FOLLOW_UPS),
            int(run.id),
        ),
    )


def line(connection: Connection, monitor: str) -> list[QueuedRun]:
    return [run for run in unfinished(connection, monitor) if run.purpose == "monitor"]


def heads(connection: Connection) -> dict[str, bool]:
    """Each monitor that has a run to do, and whether somebody is doing it."""
    held: dict[str, bool] = {}
    for run in unfinished(connection):
        if run.purpose == "monitor" and run.monitor not in held:
            held[run.monitor] = run.is_held
    return held


def add(connection: Connection, monitor: str, trigger: str, slot: datetime | None = None) -> str:
    return runs.add(connection, Run(monitor=monitor, trigger=trigger, slot=slot)).id


def add_slot(connection: Connection, name: str, slot: datetime) -> str | None:
    """Queue a slot's run, unless it is dealt with, the monitor is paused, or one already waits."""
    monitor = monitors.lock_if_current(connection, name)
    if not monitor or monitor.paused:
        return None
    if slot <= (monitor.last_slot or monitor.created_at):
        return None
    monitor.last_slot = slot
    monitors.save(connection, monitor)
    if any(run.trigger == "schedule" and not run.started_at for run in line(connection, name)):
        return None
    return add(connection, name, "schedule", slot)


def request(connection: Connection, monitor: str, trigger: str = "manual") -> str:
    """The next run to be done: one that is waiting or was interrupted, else a new one."""
    monitors.get(connection, monitor, lock=True)
    free = (run.id for run in line(connection, monitor) if not run.is_held)
    return next(free, None) or add(connection, monitor, trigger)


def claim(connection: Connection, monitor: str, owner: str, lease: timedelta) -> Run | None:
    """Take the monitor's next run, if it has one and nobody is on it."""
    is_current = monitors.lock_if_current(connection, monitor)
    waiting = line(connection, monitor)
    if not is_current:
        cancel_waiting(connection, [run.id for run in waiting])
        return None
    if not waiting or waiting[0].is_held:
        return None
    first = update(table).where(table.c.id == waiting[0].id)
    connection.execute(first.values(owner=owner, lease_until=now() + lease))
    return runs.get(connection, waiting[0].id)


def renew(connection: Connection, run: Run, lease: timedelta) -> None:
    """Extend the lease, and hold the row so that it cannot change hands before the commit."""
    run.lease_until = now() + lease
    mine = update(table).where(table.c.id == run.id, table.c.owner == run.owner)
    if not connection.execute(mine.values(lease_until=run.lease_until)).rowcount:
        raise LeaseLostError


def keep(connection: Connection, run: Run, lease: timedelta) -> None:
    """Extend the lease, unless it has been released or lost, or the run has finished."""
    mine = update(table).where(table.c.id == run.id, table.c.owner == run.owner)
    held = mine.where(table.c.lease_until.is_not(None))
    connection.execute(held.values(lease_until=now() + lease))


def release(connection: Connection, run: Run) -> None:
    mine = update(table).where(table.c.id == run.id, table.c.owner == run.owner)
    connection.execute(mine.values(lease_until=None))


def revoke(connection: Connection, monitor: str) -> None:
    """Whoever is on one of its runs loses the lease, and can store no more of it."""
    theirs = update(table).where(table.c.monitor == monitor, table.c.finished_at.is_(None))
    connection.execute(theirs.values(owner=None, lease_until=None))


def cancel_waiting(connection: Connection, run_ids: Sequence[str]) -> None:
    connection.execute(delete(table).where(table.c.id.in_(run_ids), table.c.started_at.is_(None)))
