"""The incidents table. Whoever changes an incident holds its monitor's lock."""

from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, insert, select, update

from monitor.domain.incident import Incident
from monitor.domain.monitor import MonitorState
from monitor.errors import NotFoundError
from monitor.store.database import records, row_of, select_as
from monitor.store.tables import incidents, probe_change_monitors, probe_changes, runs


def get(connection: Connection, incident_id: str) -> Incident:
    query = select_as(Incident, incidents).where(incidents.c.id == incident_id)
    if not (found := records(connection, Incident, query)):
        cause = f"there is no incident '{incident_id}'; `driftbell incidents` lists them"
        raise NotFoundError(cause)
    return found[0]


def page(
    connection: Connection,
    monitor: str | None = None,
    *,
    state: Literal["open", "resolved"] | None = None,
    limit: int | None = None,
    before: str | None = None,
) -> list[Incident]:
    """Newest first. `before` is the last id of the page before.

    A monitor's incidents include the changes of its endpoint, and all of them bear its name.
    """
    query = select_as(Incident, incidents).order_by(incidents.c.id.desc()).limit(limit)
    if monitor is not None:
        is_listed = incidents.c.monitor == monitor
        if state != "open":  # a change's incident never is
            shared = select(probe_changes.c.incident).join(probe_change_monitors)
            is_listed |= incidents.c.id.in_(
                shared.where(probe_change_monitors.c.monitor == monitor)
            )
        query = query.where(is_listed)
    if state:
        is_open = incidents.c.resolved_at.is_(None)
        query = query.where(is_open if state == "open" else ~is_open)
    if before:
        query = query.where(incidents.c.id < before)
    found = records(connection, Incident, query)
    for incident in found:
        incident.monitor = monitor or incident.monitor
    return found


def ended_between(connection: Connection, since: datetime, until: datetime) -> list[Incident]:
    """Newest first."""
    ended = incidents.c.resolved_at
    query = select_as(Incident, incidents).where(ended >= since, ended < until)
    return records(connection, Incident, query.order_by(incidents.c.id.desc()))


def judge_drifts(connection: Connection, monitor: str) -> list[datetime]:
    """Return when the first run after each of them began."""
    query = select(runs.c.started_at).join(incidents, incidents.c.since_run == runs.c.id)
    query = query.where(incidents.c.monitor == monitor, incidents.c.metric == "judge")
    return sorted(set(connection.scalars(query)))


def open_by_topic(connection: Connection, monitor: str) -> dict[str, Incident]:
    return {one.topic: one for one in page(connection, monitor, state="open")}


def last_like(
    connection: Connection, monitor: MonitorState, topic: str, since_run: str
) -> Incident | None:
    """Return the latest incident about an alarm, or failing that about its topic."""
    if uncovered := [one for one in monitor.uncovered if one.topic == topic]:
        return uncovered[0]
    query = select_as(Incident, incidents).where(
        incidents.c.monitor == monitor.name, incidents.c.topic == topic
    )
    is_other = incidents.c.since_run.is_distinct_from(since_run)
    found = records(connection, Incident, query.order_by(is_other, incidents.c.id.desc()).limit(1))
    return next(iter(found), None)


def save(connection: Connection, incident: Incident) -> None:
    """A new incident gets its id here. A stored one stays with its monitor."""
    row = row_of(incident) | {"topic": incident.topic}
    if incident.id:
        del row["monitor"]
        connection.execute(update(incidents).where(incidents.c.id == incident.id), row)
    else:
        insertion = insert(incidents).values(opened_as=incident.monitor).returning(incidents.c.id)
        incident.id = connection.execute(insertion, row).scalar_one()


def pager_key(connection: Connection, incident_id: str) -> str:
    """What a paging service knows the incident by. A rename does not change it."""
    name = connection.scalar(select(incidents.c.opened_as).where(incidents.c.id == incident_id))
    return f"driftbell-{name}-{incident_id}"
