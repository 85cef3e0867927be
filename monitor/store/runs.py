"""The runs table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, func, insert, or_, select, update

from monitor.clock import now
from monitor.domain.record import Record
from monitor.domain.run import Purpose, Run, RunSummary
from monitor.errors import NotFoundError
from monitor.store import samples
from monitor.store.database import Database, records, row_of, select_as
from monitor.store.tables import grades, monitors, replies, runs

Kind = TypeVar("Kind", bound=RunSummary)

# Runs that say how a model behaves, unlike trials of a prompt or runs that were given up.
OF_RECORD: tuple[Purpose, ...] = ("monitor", "import")
NEWEST_FIRST = (runs.c.started_at.desc(), runs.c.id.desc())
HAS_REPLIES = (runs.c.purpose != "import", runs.c.replies_dropped.is_(None))
PAGE_SIZE = 200


@dataclass(frozen=True)
class RunFilter:
    monitor: str | None = None
    model_version: str | None = None
    revision: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    of_record: bool = False  # and finished
    with_copies: bool = False  # that a judge has graded again, which are no runs of the model
    is_measured: bool = False
    case: str | None = None  # only runs that asked the case with this id

    def recorded(self) -> "RunFilter":
        return replace(self, of_record=True)

    def replayed(self) -> "RunFilter":
        """All that a replay of detection reads."""
        return replace(self, of_record=True, with_copies=True)

    def measured(self) -> "RunFilter":
        """Only runs that say how the model behaves."""
        return replace(self, of_record=True, is_measured=True)


class VersionSpan(Record):
    """All the runs of one monitor that one version served."""

    monitor: str
    model_version: str | None = None
    revision: str | None = None
    first_seen: datetime
    last_seen: datetime
    runs: int
    passed_or_failed: int = 0
    correct: int = 0


def conditions_of(which: RunFilter) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = [runs.c.started_at.is_not(None)]
    for name in ("monitor", "model_version", "revision"):
        if (wanted := getattr(which, name)) is not None:
            found.append(runs.c[name] == wanted)
    if which.since:
        found.append(runs.c.started_at >= which.since)
    if which.until:
        found.append(runs.c.started_at < which.until)
    if not which.with_copies:
        found.append(runs.c.purpose != "rejudged")
    if which.of_record:
        purposes = (*OF_RECORD, "rejudged")
        found += [runs.c.purpose.in_(purposes), runs.c.finished_at.is_not(None)]
    if which.is_measured:
        found.append(runs.c.verdict != "unmeasured")
    if which.case is not None:
        # Not EXISTS, for which Postgres may read every reply before it gives the first run.
        asked = select(replies.c.repeat).where(
            replies.c.run_id == runs.c.id, replies.c.case_id == which.case
        )
        found.append(asked.limit(1).scalar_subquery().is_not(None))
    return found


def get(connection: Connection, run_id: str) -> Run:
    if not (found := records(connection, Run, select_as(Run, runs).where(runs.c.id == run_id))):
        raise NotFoundError(f"there is no run '{run_id}'; `driftbell history` lists them")
    return found[0]


def get_many(connection: Connection, kind: type[Kind], run_ids: Sequence[str]) -> list[Kind]:
    """Newest first."""
    query = select_as(kind, runs).where(runs.c.id.in_(run_ids)).order_by(*NEWEST_FIRST)
    return records(connection, kind, query)


def count_failed_calls(connection: Connection, run_id: str) -> int:
    was_asked = replies.c.attempts.is_distinct_from(0)
    query = select(func.count()).where(replies.c.run_id == run_id, replies.c.status == "error")
    return connection.scalar(query.where(was_asked)) or 0


def last_of_monitors(connection: Connection, only: str | None = None) -> list[Run]:
    query = select_as(Run, runs).join(monitors, monitors.c.last_run_id == runs.c.id)
    return records(connection, Run, query.where(monitors.c.name == only) if only else query)


def page(
    connection: Connection,
    kind: type[Kind],
    which: RunFilter,
    limit: int,
    *,
    after: RunSummary | None = None,
    oldest_first: bool = False,
) -> list[Kind]:
    """Started runs, newest first by default. `after` is the last run of the page before."""
    time, number = runs.c.started_at, runs.c.id
    query = select_as(kind, runs).where(*conditions_of(which)).limit(limit)
    if after and oldest_first:
        query = query.where(time >= after.time, or_(time > after.time, number > after.id))
    elif after:
        query = query.where(time <= after.time, or_(time < after.time, number < after.id))
    query = query.order_by(*((time, number) if oldest_first else NEWEST_FIRST))
    return records(connection, kind, query)


def last_measured(connection: Connection, which: RunFilter) -> Run | None:
    return next(iter(page(connection, Run, which.measured(), 1)), None)


def pages(
    database: Database, which: RunFilter, *, after: Run | None = None, oldest_first: bool = False
) -> Iterator[list[Run]]:
    """Holds neither all of a long history nor a transaction."""
    while True:
        with database.read() as connection:
            found = page(connection, Run, which, PAGE_SIZE, after=after, oldest_first=oldest_first)
        yield found
        if len(found) < PAGE_SIZE:
            return
        after = found[-1]


def oldest_first(database: Database, which: RunFilter) -> Iterator[Run]:
    return chain.from_iterable(pages(database, which, oldest_first=True))


def count(connection: Connection, which: RunFilter) -> int:
    query = select(func.count()).select_from(runs).where(*conditions_of(which))
    return connection.execute(query).scalar_one()


def score_names(connection: Connection, which: RunFilter) -> list[str]:
    """An unmeasured run has no means, so its results are read."""
    of_runs = select(runs.c.scores).where(runs.c.scores.is_not(None))
    of_results = select(grades.c.scores).join(runs).where(grades.c.scores.is_not(None))
    of_results = of_results.where(runs.c.verdict == "unmeasured")
    names: set[str] = set()
    for query in (of_runs, of_results):
        names = names.union(*connection.scalars(query.where(*conditions_of(which))))
    return sorted(names)


def latest_grades(connection: Connection, monitor: str, limit: int) -> list[RunSummary]:
    """Oldest first, and with nothing but accuracy and scores."""
    query = select(*runs.c["accuracy", "scores", "verdict"])
    query = query.where(*conditions_of(RunFilter(monitor).recorded()))
    return records(connection, RunSummary, query.order_by(*NEWEST_FIRST).limit(limit))[::-1]


def series(connection: Connection, which: RunFilter, limit: int) -> list[RunSummary]:
    """Newest first, and without categories, which are slow to read for a year of runs."""
    names = tuple(name for name in RunSummary.model_fields if name != "categories")
    query = select(*runs.c[names]).where(*conditions_of(which)).order_by(*NEWEST_FIRST)
    return records(connection, RunSummary, query.limit(limit))


def count_started(connection: Connection, monitor: str, trigger: str, since: datetime) -> int:
    chosen = *conditions_of(RunFilter(monitor, since=since)), runs.c.trigger == trigger
    return connection.execute(select(func.count()).where(*chosen)).scalar_one()


def add(connection: Connection, run: Run) -> Run:
    """Gives the run its id."""
    insertion = insert(runs).returning(runs.c.id)
    run.id = connection.execute(insertion, row_of(run) | {"queued_at": now()}).scalar_one()
    return run


def save(connection: Connection, run: Run) -> None:
    """Of a run that nobody else can be changing: under its lease, or its monitor's lock."""
    connection.execute(update(runs).where(runs.c.id == run.id), row_of(run))
    if run.finished_at:  # with its totals, so that a regrade changes both or neither
        samples.refresh(connection, run.id)


def to_recount(connection: Connection, run_ids: Sequence[str], refusal_revision: int) -> list[str]:
    """Those whose refusals another detector counted, and whose replies are stored."""
    query = select(runs.c.id).where(
        runs.c.id.in_(run_ids),
        runs.c.refusal_revision.is_distinct_from(refusal_revision),
        *HAS_REPLIES,
    )
    return list(connection.scalars(query))


def with_replies(connection: Connection, run_ids: Sequence[str]) -> set[str]:
    query = select(runs.c.id).where(runs.c.id.in_(run_ids), *HAS_REPLIES)
    return set(connection.scalars(query))


def running_with_other_cases(connection: Connection, monitor: str, pin: str) -> str | None:
    """A run that a live worker is doing with another eval set than this one."""
    query = select(runs.c.id).where(
        runs.c.monitor == monitor,
        runs.c.purpose == "monitor",
        runs.c.finished_at.is_(None),
        runs.c.lease_until > now(),
        runs.c.evalset_pin.is_distinct_from(pin),
    )
    found: str | None = connection.scalar(query.limit(1))
    return found


def save_judgement(connection: Connection, run_id: str, judgement: Mapping[str, Any]) -> None:
    """Store what a replay has made of the run."""
    connection.execute(update(runs).where(runs.c.id == run_id).values(judgement))


def relabel(connection: Connection, run_ids: Sequence[str], revision: str | None) -> None:
    connection.execute(update(runs).where(runs.c.id.in_(run_ids)).values(revision=revision))


def find_stored(connection: Connection, monitor: str, label: str, time: datetime) -> str | None:
    """The id of a results CSV's run, if it was imported before or was run here."""
    same = or_(runs.c.label == label, runs.c.label.is_(None) & (runs.c.id == label))
    query = select(runs.c.id).where(runs.c.monitor == monitor, runs.c.started_at == time, same)
    found: str | None = connection.scalar(query)
    return found


def find_by_content(
    connection: Connection, monitor: str, content_hash: str, since: datetime | None = None
) -> str | None:
    """The id of the run that these results first made, unless that was given up."""
    same = runs.c.monitor == monitor, runs.c.content_hash == content_hash
    query = select(runs.c.id).where(*same, runs.c.purpose != "abandoned").order_by(runs.c.id)
    if since:
        query = query.where(runs.c.started_at >= since)
    found: str | None = connection.scalar(query.limit(1))
    return found


def has_later_measured(connection: Connection, monitor: str, time: datetime) -> bool:
    """Whether detection has seen, or is about to see, a measurement from after this time."""
    later = runs.c.monitor == monitor, runs.c.purpose == "monitor", runs.c.started_at > time
    query = select(runs.c.id).where(*later, runs.c.verdict.is_distinct_from("unmeasured"))
    return connection.scalar(query.limit(1)) is not None


def versions(connection: Connection, which: RunFilter) -> list[VersionSpan]:
    """The last seen first."""
    group = runs.c["monitor", "model_version", "revision"]
    query: Select[Any] = select(
        *group,
        func.min(runs.c.started_at).label("first_seen"),
        func.max(runs.c.started_at).label("last_seen"),
        func.count().label("runs"),
        func.sum(runs.c.graded - func.coalesce(runs.c.score_only, 0)).label("passed_or_failed"),
        func.sum(runs.c.correct).label("correct"),
    )
    query = query.where(*conditions_of(which)).group_by(*group)
    return records(connection, VersionSpan, query.order_by(func.max(runs.c.started_at).desc()))


def monitor_names(connection: Connection) -> list[str]:
    """Removed monitors too, since their runs stay."""
    return list(connection.scalars(select(monitors.c.name).order_by(monitors.c.name)))


def version_names(connection: Connection) -> set[str]:
    query = select(*runs.c["model_version", "revision"]).distinct()
    return {name for row in connection.execute(query) for name in row if name}
