"""Unfinished runs: a line per monitor, of which only the first may be worked on.

Every change takes the monitor's lock first, so runs of one monitor never overlap, whichever
processes ask for them.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, update

from monitor.domain.lease import Leased
from monitor.domain.run import Purpose, Run
from monitor.store import leases, monitors, runs
from monitor.store.database import records, select_as
from monitor.store.tables import runs as table

FOLLOW_UPS = ("warmup", "confirm")


class QueuedRun(Leased):
    id: str
    monitor: str
    trigger: str
    purpose: Purpose
    started_at: datetime | None = None


def unfinished(connection: Connection, monitor: str | None = None) -> list[QueuedRun]:
    """In the order in which they are to run: begun, then follow-ups, then the oldest."""
    query = select_as(QueuedRun, table).where(table.c.finished_at.is_(None))
    if monitor is not None:
        query = query.where(table.c.monitor == monitor)
    return sorted(
        records(connection, QueuedRun, query),
        key=lambda run: (
            not run.owner,
            not run.started_at,
            run.trigger not in FOLLOW_UPS,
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
            held[run.monitor] = leases.is_held(run)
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
    free = (run.id for run in line(connection, monitor) if not leases.is_held(run))
    return next(free, None) or add(connection, monitor, trigger)


def claim(connection: Connection, monitor: str, lease: timedelta) -> Run | None:
    """Take the monitor's next run, if it has one and nobody is on it."""
    is_current = monitors.lock_if_current(connection, monitor)
    waiting = line(connection, monitor)
    if not is_current:
        cancel_waiting(connection, [run.id for run in waiting])
        return None
    if not waiting or leases.is_held(waiting[0]):
        return None
    run = runs.get(connection, waiting[0].id)
    leases.take(connection, run, lease)
    return run


def revoke(connection: Connection, monitor: str) -> None:
    """Whoever is on one of its runs loses the lease, and can store no more of it."""
    theirs = update(table).where(table.c.monitor == monitor, table.c.finished_at.is_(None))
    connection.execute(theirs.values(owner=None, lease_until=None))


def cancel_waiting(connection: Connection, run_ids: Sequence[str]) -> None:
    connection.execute(delete(table).where(table.c.id.in_(run_ids), table.c.started_at.is_(None)))
