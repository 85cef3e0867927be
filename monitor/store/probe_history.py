"""Reading long stretches of probe checks, of which a year has over 50,000."""

from datetime import datetime, timedelta
from math import ceil
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    case,
    cast,
    extract,
    func,
    select,
)

from monitor.domain.probe import Check
from monitor.domain.record import Record
from monitor.store.database import records
from monitor.store.probes import NEWEST_FIRST, WITHOUT_REPLIES
from monitor.store.tables import probe_checks

CHECKS = probe_checks.c


class Span(Record):
    """Neighbouring checks. The farthest stands for them, since a mean would hide it."""

    first: datetime
    last: datetime
    checks: int
    failed: int  # or not made
    distance: float | None = None
    usual_distance: float | None = None


def spans(
    connection: Connection, endpoint: str, since: datetime | None, until: datetime | None, most: int
) -> list[Span]:
    """About `most` equal stretches of time, oldest first. Those without a check are left out."""
    times = _within(select(CHECKS.time), endpoint, since, until).limit(1)
    first = connection.scalar(times.order_by(CHECKS.time))
    last = connection.scalar(times.order_by(CHECKS.time.desc()))
    if not (first and last):
        return []
    seconds = max(ceil((last - first) / timedelta(seconds=most)), 1)
    stretch = (cast(extract("epoch", CHECKS.time), BigInteger) // seconds).label("stretch")
    has_failed = (2 * CHECKS.failed_calls > CHECKS.calls) | (CHECKS.calls == 0)
    columns: list[ColumnElement[Any]] = [
        stretch,
        func.min(CHECKS.time).label("first"),
        func.max(CHECKS.time).label("last"),
        func.count().label("checks"),
        func.count(case((has_failed, 1))).label("failed"),
        func.max(CHECKS.reading["distance"].as_float()).label("distance"),
        func.avg(CHECKS.reading["usual_distance"].as_float()).label("usual_distance"),
    ]
    query = (
        _within(select(*columns), endpoint, since, until).group_by("stretch").order_by("stretch")
    )
    return records(connection, Span, query)


def page(
    connection: Connection,
    endpoint: str,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    before: str | None = None,
) -> list[Check]:
    """Newest first, and without replies. `before` is the last id of the page before."""
    query = _within(WITHOUT_REPLIES, endpoint, since, until)
    query = query.where(CHECKS.id < before) if before else query
    return records(connection, Check, query.order_by(*NEWEST_FIRST).limit(limit))


def _within(
    query: Select[Any], endpoint: str, since: datetime | None, until: datetime | None
) -> Select[Any]:
    query = query.where(CHECKS.endpoint == endpoint)
    query = query.where(CHECKS.time >= since) if since else query
    return query.where(CHECKS.time < until) if until else query
