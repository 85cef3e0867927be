"""Times that were stored while the clock was ahead. Left alone, they hold work up until then."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, case, exists, func, or_, select, update

from monitor.clock import now
from monitor.store.outbox import PENDING
from monitor.store.tables import (
    alerts,
    incidents,
    monitors,
    probe_changes,
    probe_checks,
    probes,
    runs,
    workers,
)

# Times of things that have happened. An imported run's times are the user's, and stay.
OF_MONITORS = monitors.c[
    "created_at", "scheduled_at", "last_slot", "last_measured_at", "missing_since"
]
PAST = (
    *OF_MONITORS,
    *incidents.c["opened_at", "resolved_at", "acknowledged_at", "announced_at"],
    *alerts.c["created_at", "delivered_at"],
    probe_checks.c.time,
    *probe_changes.c["since", "opened_at", "settled_at"],
)
OURS = runs.c.purpose != "import"
LONGEST_ALERT_WAIT = timedelta(minutes=5)  # no back-off or lease of an alert is longer
LEASE_MARGIN = timedelta(minutes=1)  # since another process may take longer leases than this one


def has_times(connection: Connection, lease: timedelta) -> bool:
    """Reads only open work and indexes. Hosts' clocks may differ by a lease, which is no jump."""
    limit = now() + lease
    of_monitors = (*OF_MONITORS, monitors.c.silenced_at)
    signs = (
        exists().where(or_(*(column > limit for column in of_monitors))),
        exists().where(runs.c.started_at > limit, OURS),
        exists().where(runs.c.id == monitors.c.last_run_id, runs.c.finished_at > limit, OURS),
        exists().where(runs.c.finished_at.is_(None), runs.c.lease_until > limit + LEASE_MARGIN),
        exists().where(workers.c.lease_until > limit + LEASE_MARGIN),
        exists().where(incidents.c.resolved_at.is_(None), incidents.c.announced_at > limit),
        exists(probes.c.endpoint).where(
            or_(probes.c.checked_at > limit, probes.c.lease_until > limit + LEASE_MARGIN)
        ),
        exists(alerts.c.id).where(
            PENDING,
            or_(
                alerts.c.created_at > limit,
                alerts.c.next_attempt_at > limit + LONGEST_ALERT_WAIT,
                alerts.c.lease_until > limit + LONGEST_ALERT_WAIT,
            ),
        ),
    )
    return any(connection.execute(select(*signs)).one())


def bring_back(connection: Connection, lease: timedelta) -> None:
    """Move them all to the present. Runs keep their order, since equal times are sorted by id."""
    # No run or check may begin or end in the middle. A probe's lock comes before a monitor's.
    connection.execute(select(probes.c.endpoint).with_for_update())
    every = select(monitors.c.name).order_by(monitors.c.name)
    connection.execute(every.with_for_update(key_share=True))
    time = now()
    connection.execute(update(probes).where(probes.c.checked_at > time).values(checked_at=time))
    _shorten_silences(connection, time)
    # A key may name a day or a reminder that is still to come.
    sent_early = update(alerts).where(alerts.c.created_at > time, alerts.c.state != "pending")
    connection.execute(sent_early.values(once=None))
    for column in PAST:
        connection.execute(update(column.table).where(column > time).values({column: time}))
    _keep_before_later_runs(connection, time)
    for column, value in (
        (runs.c.slot, None),  # the slot is unique, and its real time is still to come
        (runs.c.queued_at, time),
        (runs.c.finished_at, time),
        (runs.c.started_at, func.coalesce(runs.c.finished_at, time)),
    ):
        connection.execute(update(runs).where(column > time, OURS).values({column: value}))
    connection.execute(
        update(alerts).where(PENDING, alerts.c.next_attempt_at > time).values(next_attempt_at=time)
    )
    for table in (runs, alerts, probes, workers):  # a holder that is alive has time to renew
        too_long = table.c.lease_until > time + lease + LEASE_MARGIN
        connection.execute(update(table).where(too_long).values(lease_until=time + lease))


def _keep_before_later_runs(connection: Connection, time: datetime) -> None:
    """A run may have begun since the clock came back. Those before it must not pass it."""
    later = runs.alias()
    began = case(*((column <= time, column) for column in later.c["started_at", "finished_at"]))
    following = select(func.min(began)).where(
        later.c.monitor == runs.c.monitor, later.c.id > runs.c.id, later.c.purpose != "import"
    )
    ahead = update(runs).where(runs.c.started_at > time, runs.c.finished_at > time, OURS)
    connection.execute(ahead.values(finished_at=func.coalesce(following.scalar_subquery(), time)))


def _shorten_silences(connection: Connection, time: datetime) -> None:
    """Each keeps the length that was asked for."""
    query = select(*monitors.c["name", "silenced_at", "silenced_until"])
    for name, began, until in connection.execute(query).all():
        if began and began > time:
            moved = {"silenced_at": time, "silenced_until": until and time + (until - began)}
            connection.execute(update(monitors).where(monitors.c.name == name).values(moved))
