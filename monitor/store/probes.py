"""Probe checks, the changes that they showed, and where each endpoint's probe has got to."""

import zlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Connection, Select, delete, func, insert, select, update

from monitor.domain.probe import Check, EndpointChange, ProbeMemory, ProbeReply, ProbeState
from monitor.store.columns import to_json
from monitor.store.database import Database, records, row_of, select_as, upsert
from monitor.store.tables import (
    incidents,
    probe_change_monitors,
    probe_changes,
    probe_checks,
    probes,
)

PAGE_SIZE = 200
WHOLE_CHECKS = 2016  # two weeks at the default pace; a count, so that any pace takes as much room
WITHOUT_REPLIES = select(*(column for column in probe_checks.c if column.name != "replies"))
LINKED = {"monitors", "runs"}  # a change's fields that are rows of probe_change_monitors
NEWEST_FIRST = (probe_checks.c.time.desc(), probe_checks.c.id.desc())


def endpoints(connection: Connection) -> list[str]:
    """All that have been probed, whether or not they still are."""
    return sorted(state.endpoint for state in states(connection))


def latest(connection: Connection, endpoint: str) -> Check | None:
    """Without its replies. One that failed has no reading."""
    return next(iter(checks(connection, endpoint, limit=1)), None)


def checks(
    connection: Connection,
    endpoint: str,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = None,
) -> list[Check]:
    """Oldest first, and without replies. A limit keeps the newest."""
    query = WITHOUT_REPLIES.where(probe_checks.c.endpoint == endpoint)
    query = _between(query, probe_checks.c.time, since, until).order_by(*NEWEST_FIRST)
    return records(connection, Check, query.limit(limit))[::-1]


def changes(
    connection: Connection,
    endpoint: str,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[EndpointChange]:
    """Oldest first. The range is of the times at which they were confirmed."""
    query = select(probe_changes).where(probe_changes.c.endpoint == endpoint)
    return _changes(connection, _between(query, probe_changes.c.opened_at, since, until))


def change_behind(connection: Connection, incident: str, run: str | None) -> EndpointChange | None:
    """The change that has this incident, or else the first that started this run."""
    started = select(probe_change_monitors.c.change_id).where(probe_change_monitors.c.run == run)
    is_behind = probe_changes.c.incident == incident
    if run:
        is_behind |= probe_changes.c.id.in_(started)
    return next(iter(_changes(connection, select(probe_changes).where(is_behind))), None)


def _changes(connection: Connection, query: Select[Any]) -> list[EndpointChange]:
    """Oldest first, with their monitors and runs."""
    links = probe_change_monitors.c
    query = query.add_columns(links.monitor, links.run).outerjoin(probe_change_monitors)
    found: dict[str, EndpointChange] = {}
    for row in connection.execute(query.order_by(probe_changes.c.id, links.monitor)).mappings():
        change = found.setdefault(row["id"], EndpointChange.model_validate(dict(row)))
        if row["monitor"]:
            change.monitors.append(row["monitor"])
        if row["run"]:
            change.runs[row["monitor"]] = row["run"]
    return list(found.values())


def _between(
    query: Select[Any], time: Any, since: datetime | None, until: datetime | None
) -> Select[Any]:
    query = query.where(time >= since) if since else query
    return query.where(time < until) if until else query


def with_replies(database: Database, endpoint: str) -> Iterator[Check]:
    """Those that detection saw, in its order. Holds neither a long history nor a transaction."""
    query = select(probe_checks).where(
        probe_checks.c.endpoint == endpoint,
        probe_checks.c.replies.is_not(None),
        probe_checks.c.reading.is_not(None),
    )
    last = "0"
    while True:
        page = query.where(probe_checks.c.id > last).order_by(probe_checks.c.id).limit(PAGE_SIZE)
        with database.read() as connection:
            rows = connection.execute(page).mappings().all()
        for row in rows:
            yield Check.model_validate(
                {**row, "replies": from_json(zlib.decompress(row["replies"]))}
            )
        if len(rows) < PAGE_SIZE:
            return
        last = rows[-1]["id"]


def add_check(connection: Connection, check: Check) -> None:
    """Gives the check its id."""
    row = row_of(check) | {"replies": _packed(check.replies) if check.replies else None}
    insertion = insert(probe_checks).returning(probe_checks.c.id)
    check.id = connection.execute(insertion, row).scalar_one()


def _packed(replies: list[ProbeReply]) -> bytes:
    return zlib.compress(to_json([one.model_dump(exclude_none=True) for one in replies]).encode())


def save_reading(connection: Connection, check: Check) -> None:
    chosen = update(probe_checks).where(probe_checks.c.id == check.id)
    connection.execute(chosen.values(reading=check.reading))


def time_of(connection: Connection, check_id: str) -> datetime | None:
    query = select(probe_checks.c.time).where(probe_checks.c.id == check_id)
    time: datetime | None = connection.scalar(query)
    return time


def save_change(connection: Connection, change: EndpointChange) -> None:
    """A new change gets its id here. Only then are its monitors and runs stored."""
    row = {name: value for name, value in row_of(change).items() if name not in LINKED}
    if change.id:
        connection.execute(update(probe_changes).where(probe_changes.c.id == change.id), row)
        return
    insertion = insert(probe_changes).returning(probe_changes.c.id)
    change.id = connection.execute(insertion, row).scalar_one()
    for name in sorted({*change.monitors, *change.runs}):
        link = {"change_id": change.id, "monitor": name, "run": change.runs.get(name)}
        connection.execute(insert(probe_change_monitors), link)


def add_run(connection: Connection, change: EndpointChange, monitor: str, run: str) -> None:
    """A run that the change could not start at once."""
    links = probe_change_monitors
    own = update(links).where(links.c.change_id == change.id, links.c.monitor == monitor)
    connection.execute(own.values(run=run))


def last_change(connection: Connection, endpoint: str) -> EndpointChange | None:
    last = select(func.max(probe_changes.c.id)).where(probe_changes.c.endpoint == endpoint)
    query = select(probe_changes).where(probe_changes.c.id == last.scalar_subquery())
    return next(iter(_changes(connection, query)), None)


def next_change_since(connection: Connection, change: EndpointChange) -> datetime | None:
    """When the state that this change began ended, if it has."""
    query = select(func.min(probe_changes.c.since)).filter_by(endpoint=change.endpoint)
    since: datetime | None = connection.scalar(query.where(probe_changes.c.since > change.since))
    return since


def unsettled(connection: Connection, endpoint: str | None = None) -> list[EndpointChange]:
    query = select(probe_changes).where(probe_changes.c.settled_at.is_(None))
    query = query.where(probe_changes.c.endpoint == endpoint) if endpoint else query
    return _changes(connection, query)


def states(connection: Connection) -> list[ProbeState]:
    return records(connection, ProbeState, select_as(ProbeState, probes))


def lock(connection: Connection, endpoint: str) -> ProbeState:
    """The probe's state, which is added if it is new. Take this lock before any monitor's."""
    row = row_of(ProbeState(endpoint=endpoint))
    connection.execute(upsert(connection, probes).values(row).on_conflict_do_nothing())
    query = select_as(ProbeState, probes).where(probes.c.endpoint == endpoint)
    return records(connection, ProbeState, query.with_for_update())[0]


def rename(connection: Connection, old: str, new: str) -> None:
    """The caller holds both locks. What state the new name had is dropped."""
    connection.execute(delete(probes).where(probes.c.endpoint == new))
    for table in (probes, probe_checks, probe_changes, incidents):
        connection.execute(update(table).where(table.c.endpoint == old).values(endpoint=new))


def memory(connection: Connection, endpoint: str) -> ProbeMemory:
    query = select_as(ProbeMemory, probes).where(probes.c.endpoint == endpoint)
    return records(connection, ProbeMemory, query)[0]


def save(connection: Connection, state: ProbeState, learnt: ProbeMemory | None = None) -> None:
    """Of a state that was read with its lock."""
    row = dict(state) | dict(learnt or {})
    connection.execute(update(probes).where(probes.c.endpoint == state.endpoint).values(row))


def thin(database: Database, endpoint: str) -> None:
    """Older checks lose their replies, and only a few of them stay.

    Those are each hour's first reading and first failure, and the checks that a change names.
    """
    table = probe_checks
    query = select(table.c.id, table.c.time, table.c.reading.is_(None), table.c.replies.is_(None))
    query = query.where(table.c.endpoint == endpoint).order_by(table.c.id)
    with database.read() as connection:
        old = connection.execute(query).all()[:-WHOLE_CHECKS]
        seen = changes(connection, endpoint)
    named = {check for one in seen for check in (one.since_check, one.opened_check)}
    hours, dropped, stripped = set(), [], []
    for check_id, time, has_failed, is_stripped in old:
        hour = time.date(), time.hour, has_failed
        if hour in hours and check_id not in named:
            dropped.append(check_id)
        elif not is_stripped:
            stripped.append(check_id)
        hours.add(hour)
    # Deleting comes last, since only that makes SQLite merge the pages that stripping has emptied.
    steps = (stripped, update(table).values(replies=None)), (dropped, delete(table))
    for ids, statement in steps:
        for start in range(0, len(ids), PAGE_SIZE):
            with database.write() as connection:
                connection.execute(statement.where(table.c.id.in_(ids[start : start + PAGE_SIZE])))
