"""Deleting a monitor's data, a batch at a time. Between batches, what is left is consistent."""

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    delete,
    exists,
    func,
    select,
    tuple_,
    update,
)

from monitor.store import monitors, renames, tables
from monitor.store.outbox import PENDING
from monitor.store.tables import (
    alerts,
    cases,
    incidents,
    probe_change_monitors,
    probe_changes,
    replies,
    runs,
)

BATCH_ROWS = 500
BATCH_RESULTS = 5000  # a run goes whole, so a larger one is a batch of its own

_OF_RUNS = [table for table in tables.metadata.sorted_tables if "run_id" in table.c]


def counts(connection: Connection, name: str) -> dict[str, int]:
    """The monitor's rows in each table, and its results."""
    counting = select(func.count())
    queries = {one.name: counting.where(one.c.monitor == name) for one in monitors.OWNED}
    queries["incidents"] = queries["incidents"].where(_heir(name).is_(None))
    queries["results"] = counting.select_from(replies.join(runs)).where(runs.c.monitor == name)
    return {what: connection.execute(query).scalar_one() for what, query in queries.items()}


def attempts_of_pending(connection: Connection, name: str) -> list[int]:
    """For each of the monitor's undelivered alerts."""
    query = select(alerts.c.attempts).where(PENDING, alerts.c.monitor == name)
    return list(connection.scalars(query))


def keep_last_alerts(connection: Connection, name: str) -> int:
    """Let what a webhook or a pager cannot do without outlive the monitor, and count it."""
    is_edge = alerts.c.event.in_(("incident.opened", "incident.resolved"))
    ends_a_page = (alerts.c.type == "success") & alerts.c.pager_key.is_not(None)
    own = update(alerts).where(alerts.c.monitor == name)
    waiting = own.where(PENDING, is_edge | ends_a_page).values(monitor=None)
    return connection.execute(waiting).rowcount


def delete_some(connection: Connection, name: str) -> bool:
    """Whether more is left. The caller holds the monitor's lock."""
    shared = update(incidents).where(incidents.c.monitor == name, _heir(name).is_not(None))
    connection.execute(shared.values(monitor=_heir(name)))
    # What points at runs goes before them, and what keeps their text blind goes after.
    first = [one for one in reversed(monitors.OWNED) if one not in (runs, tables.blind_cases)]
    if (
        any(_delete_rows(connection, table, name) for table in first)
        or _delete_runs(connection, name)
        or _delete_rows(connection, tables.blind_cases, name)
    ):
        return True
    renames.forget(connection, name)
    connection.execute(delete(tables.monitors).where(tables.monitors.c.name == name))
    return False


def _heir(name: str) -> ColumnElement[str]:
    """Another monitor to keep the incident of an endpoint's change. Null for other incidents."""
    others = tables.monitors.c
    linked = select(probe_change_monitors.c.monitor).join(probe_changes)
    linked = linked.where(probe_changes.c.incident == incidents.c.id).correlate(incidents)
    is_concerned = others.name.in_(linked) | (others.endpoint == incidents.c.endpoint)
    query = select(others.name).where(
        incidents.c.endpoint.is_not(None), others.name != name, is_concerned
    )
    query = query.order_by(others.configured.desc(), others.name).limit(1)
    return query.correlate(incidents).scalar_subquery()


def _delete_rows(connection: Connection, table: Table, name: str) -> bool:
    query = select(*table.primary_key).where(table.c.monitor == name).limit(BATCH_ROWS)
    if not (keys := connection.execute(query).all()):
        return False
    if table is incidents:
        ids = [key.id for key in keys]
        for column in (alerts.c.incident_id, probe_changes.c.incident):
            connection.execute(update(column.table).where(column.in_(ids)).values({column: None}))
    connection.execute(delete(table).where(tuple_(*table.primary_key).in_(keys)))
    return True


def _delete_runs(connection: Connection, name: str) -> bool:
    query = select(runs.c.id, runs.c.setup).where(runs.c.monitor == name)
    query = query.order_by(runs.c.started_at, runs.c.id).limit(BATCH_ROWS)
    chosen, size = {}, 0
    for run_id, setup in connection.execute(query).all():
        chosen[run_id] = setup
        size += connection.execute(
            select(func.count()).where(replies.c.run_id == run_id)
        ).scalar_one()
        if size >= BATCH_RESULTS:
            break
    for table in _OF_RUNS:
        connection.execute(delete(table).where(table.c.run_id.in_(chosen)))
    connection.execute(delete(runs).where(runs.c.id.in_(chosen)))
    for setup in set(chosen.values()):  # monitors with one setup share their stored prompts
        if not connection.scalar(select(exists().where(runs.c.setup == setup))):
            connection.execute(delete(cases).where(cases.c.setup == setup))
            connection.execute(delete(tables.setups).where(tables.setups.c.hash == setup))
    return bool(chosen)
