"""How each served version scored."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from statistics import median
from typing import Any

from monitor.domain.record import Record
from monitor.domain.run import Run, RunSummary, Served
from monitor.history.paging import Page, page_of
from monitor.history.statistics import wilson
from monitor.store import runs
from monitor.store.database import Connection
from monitor.store.runs import RunFilter, VersionSpan
from monitor.store.versions import RunTally, tallies_of

TREND_RUNS = 30


class Estimate(Record):
    accuracy: float | None = None
    low: float | None = None  # its 95% interval
    high: float | None = None


class CategoryEstimate(Estimate):
    name: str


class Profile(Estimate):
    """What measured runs say together."""

    categories: list[CategoryEstimate]
    latency_p95_ms: float | None  # this and the cost are the median of the runs' own
    cost_per_correct_usd: float | None


class Period(Profile):
    """Every figure covers all of these runs."""

    first_seen: datetime
    last_seen: datetime
    first_run: str
    last_run: str
    runs: int


class EvalsetPeriod(Period):
    evalset: str | None
    evalset_pin: str | None


class Version(Period):
    monitor: str
    model_version: str | None
    revision: str | None
    served: list[Served]
    metadata: dict[str, Any]
    trend: list[float | None]  # the accuracy of its latest 30 runs, oldest first
    evalset_count: int  # with more than one, the figures above pool them
    evalsets: list[EvalsetPeriod]  # the same figures for each, the last seen first


def page(
    connection: Connection, which: RunFilter, limit: int | None, cursor: str | None = None
) -> Page[Version]:
    """The last seen first. Without a limit, all of them."""
    spans = runs.versions(connection, which.measured())
    spans.sort(key=lambda span: _order(span.last_seen, span), reverse=True)

    def read(limit: int, before: str | None) -> list[Version]:
        older = spans
        if before:
            last = runs.get(connection, before)
            edge = last.started_at and _order(last.started_at, last)
            older = [span for span in spans if edge and _order(span.last_seen, span) < edge]
        found = [own for span in older[:limit] if (own := tallies_of(connection, span))]
        lasts = {run.id: run for run in runs.get_many(connection, Run, [o[0].id for o in found])}
        return [_version(lasts[own[0].id], own) for own in found]

    return page_of(read, limit or len(spans), cursor, lambda version: version.last_run)


def _order(time: datetime, of: VersionSpan | Run) -> tuple[datetime, str, str, str]:
    return time, of.monitor, of.model_version or "", of.revision or ""


def _version(last: Run, own: Sequence[RunTally]) -> Version:
    by_set: defaultdict[object, list[RunTally]] = defaultdict(list)
    for run in own:
        # An import may name no eval set, and then only its categories tell one from another.
        by_set[run.evalset_pin or frozenset(one.name for one in run.categories)].append(run)
    periods = [_period(some) for some in by_set.values()]
    return Version(
        **(periods[0] if len(periods) == 1 else _period(own)),
        monitor=last.monitor,
        model_version=last.model_version,
        revision=last.revision,
        served=last.served,
        metadata=last.metadata,
        trend=[run.accuracy for run in reversed(own[:TREND_RUNS])],
        evalset_count=len(periods),
        evalsets=[
            EvalsetPeriod(**period, evalset=some[0].evalset, evalset_pin=some[0].evalset_pin)
            for period, some in zip(periods, by_set.values(), strict=True)
        ],
    )


def _period(latest_first: Sequence[RunTally]) -> dict[str, Any]:
    first, last = latest_first[-1], latest_first[0]
    dates = {"first_seen": first.started_at, "last_seen": last.started_at}
    ids = {"first_run": first.id, "last_run": last.id, "runs": len(latest_first)}
    return dict(profile(latest_first)) | dates | ids


def profile(some: Sequence[RunSummary | RunTally]) -> Profile:
    """Asking the same cases again narrows no interval."""
    tallies: defaultdict[str, list[tuple[int, int, float]]] = defaultdict(list)
    for run in some:
        for one in run.categories:
            tallies[one.name].append((one.correct, one.graded, one.graded / (run.repeats or 1)))
    categories = []
    for name, own in sorted(tallies.items()):
        correct, graded, cases = zip(*own, strict=True)
        categories.append(
            CategoryEstimate(name=name, **_estimate(sum(correct), sum(graded), max(cases)))
        )
    return Profile(
        **_estimate(
            sum(run.correct or 0 for run in some),
            sum(run.graded or 0 for run in some),
            max((run.cases or 0 for run in some), default=0),
        ),
        categories=categories,
        latency_p95_ms=_median([run.latency_p95_ms for run in some]),
        cost_per_correct_usd=_median([run.cost_per_correct_usd for run in some]),
    )


def _median(values: Sequence[float | None]) -> float | None:
    return median(known) if (known := [one for one in values if one is not None]) else None


def _estimate(correct: int, graded: int, cases: float) -> dict[str, Any]:
    if not graded:
        return {}
    low, high = wilson(correct / graded, cases)
    return {"accuracy": correct / graded, "low": low, "high": high}
