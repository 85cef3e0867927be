"""The incidents table. Whoever changes an incident holds its monitor's lock."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, func, insert, select, update

from monitor.domain.incident import Incident
from monitor.domain.monitor import MonitorState
from monitor.errors import NotFoundError
from monitor.store.database import records, row_of, select_as
from monitor.store.tables import incidents, probe_change_monitors, probe_changes, runs

PAGE_SIZE = 200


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
    """Newest first. `before` is the last id of the page before. Only open ones need no limit.

    A monitor's incidents include the changes of its endpoint, and all of them bear its name.
    """
    query = select_as(Incident, incidents)
    if state == "open":
        # In the order of their own index, or SQLite would walk through all the others too.
        unresolved = select(incidents.c.id).where(incidents.c.resolved_at.is_(None))
        unresolved = unresolved.group_by(*incidents.c["monitor", "topic", "id"])
        if monitor is not None:  # a change's incident is never open
            unresolved = unresolved.where(incidents.c.monitor == monitor)
        query = query.where(incidents.c.id.in_(unresolved.correlate(None)))
        return _newest(connection, [query], None, limit, before)
    if state:
        query = query.where(incidents.c.resolved_at.is_not(None))
    return _newest(connection, _listed_for(monitor, query), monitor, limit, before)


def during(
    connection: Connection,
    monitor: str,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    before: str | None = None,
) -> list[Incident]:
    """Newest first. An incident lasts from its first run to the run that ended it."""
    query = select_as(Incident, incidents).where(*_overlapping(since, until))
    return _newest(connection, _listed_for(monitor, query), monitor, limit, before)


def count_during(
    connection: Connection, monitor: str, since: datetime | None, until: datetime | None
) -> int:
    query = select(func.count()).select_from(incidents).where(*_overlapping(since, until))
    return sum(connection.execute(one).scalar_one() for one in _listed_for(monitor, query))


def all_during(
    connection: Connection, monitor: str, first: datetime, last: datetime
) -> Iterator[Incident]:
    """A page at a time, and with both ends of the range."""
    until, before = last + timedelta(seconds=1), None
    while found := during(connection, monitor, first, until, PAGE_SIZE, before):
        yield from found
        before = found[-1].id


def _listed_for(monitor: str | None, query: Select[Any]) -> list[Select[Any]]:
    """Its own and its endpoint's apart, since each has an index and the two together have none."""
    if monitor is None:
        return [query]
    shared = select(probe_changes.c.incident).join(probe_change_monitors)
    is_shared = incidents.c.id.in_(shared.where(probe_change_monitors.c.monitor == monitor))
    is_own = incidents.c.monitor == monitor
    return [query.where(is_own), query.where(is_shared, ~is_own)]


def _overlapping(since: datetime | None, until: datetime | None) -> list[ColumnElement[bool]]:
    def time_of(run: ColumnElement[str], otherwise: ColumnElement[datetime]) -> ColumnElement[Any]:
        began = select(runs.c.started_at).where(runs.c.id == run).scalar_subquery()
        return func.coalesce(began, otherwise)

    found: list[ColumnElement[bool]] = []
    ended = incidents.c.resolved_at
    if since:
        is_notice = incidents.c.resolution == "notice"
        ran_on = is_notice | (time_of(incidents.c.resolved_run, ended) >= since)
        found.append(ended.is_(None) | ((ended >= since) & ran_on))
    if until:
        found.append(time_of(incidents.c.since_run, incidents.c.opened_at) < until)
    return found


def _newest(
    connection: Connection,
    queries: list[Select[Any]],
    listed_for: str | None,
    limit: int | None,
    before: str | None,
) -> list[Incident]:
    found = []
    for query in queries:
        older = query.where(incidents.c.id < before) if before else query
        found += records(connection, Incident, older.order_by(incidents.c.id.desc()).limit(limit))
    for incident in found:
        incident.monitor = listed_for or incident.monitor
    return sorted(found, key=lambda one: -int(one.id))[:limit]


def ended_between(
    connection: Connection, since: datetime, until: datetime, but: Collection[str], limit: int
) -> tuple[list[Incident], int]:
    """The newest, leaving out those of some monitors, and how many there are in all."""
    ended = incidents.c.resolved_at
    which = ended >= since, ended < until, incidents.c.monitor.not_in(list(but))
    query = select_as(Incident, incidents).where(*which)
    count = connection.execute(select(func.count()).where(*which)).scalar_one()
    return _newest(connection, [query], None, limit, None), count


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


def successor(connection: Connection, incident: Incident) -> str | None:
    """Return the id of the incident that opened the same alarm again, as after an undo."""
    query = select(func.min(incidents.c.id)).where(
        incidents.c.monitor == incident.monitor,
        incidents.c.id > incident.id,
        incidents.c.topic == incident.topic,
        incidents.c.since_run == incident.since_run,
    )
    return (
        connection.scalar(query) if incident.resolution == "closed" and incident.since_run else None
    )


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
