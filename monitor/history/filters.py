"""From what a person typed to a filter on runs."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta

from monitor.clock import now
from monitor.config.section import parse_duration
from monitor.domain.run import RunSummary
from monitor.errors import InputError, NotFoundError, suggest
from monitor.formats import read_time
from monitor.store import monitors, runs
from monitor.store.database import Connection
from monitor.store.runs import RunFilter

DATE = re.compile(r"\d{4}[-/]?\d\d[-/]?\d\d")


def run_filter(
    connection: Connection,
    monitor: str | None = None,
    version: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> RunFilter:
    """`version` is a served name or a revision. An unknown name raises, with the nearest known."""
    if monitor:
        monitors.get(connection, monitor)
    start, end = read_range(since, until)
    which = RunFilter(monitor or None, since=start, until=end)
    if not version:
        return which
    for named in (RunFilter(revision=version), RunFilter(model_version=version)):
        if runs.page(connection, RunSummary, named, 1):
            return replace(which, model_version=named.model_version, revision=named.revision)
    known = runs.version_names(connection)
    plain = {name for name in known if "@" not in name or "@" in version}
    raise NotFoundError(f"no run was served by '{version}'{suggest(version, plain)}")


def read_range(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """Return its start, and the first moment after it. A date as `until` includes that UTC day."""
    start, end = _moment(since), _moment(until)
    is_a_day = bool(until and DATE.fullmatch(until.strip()))
    if start and end and (end.date() < start.date() if is_a_day else end < start):
        raise InputError(f"the range ends ({until}) before it begins ({since})")
    if end and is_a_day:
        return start, end + timedelta(days=1) if end.date() < date.max else None
    return start, end


def _moment(text: str | None) -> datetime | None:
    if not text:
        return None
    with suppress(ValueError, OverflowError):
        return now() - parse_duration(text)
    try:
        return read_time(text)
    except ValueError:
        cause = f"'{text}' is not a time; write it like 2026-01-31, 2026-01-31T18:00Z or 7d"
        raise InputError(cause) from None
