"""How each served version scored."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from statistics import median
from typing import Any, NamedTuple

from pydantic import Field

from monitor.domain.record import Record
from monitor.domain.run import CategoryTally, Run, RunSummary, Served
from monitor.history.paging import Page, page_of
from monitor.history.statistics import wilson
from monitor.store import runs
from monitor.store.database import Connection
from monitor.store.runs import RunFilter, VersionSpan
from monitor.store.versions import CategoryCount, RunTally, tallies_of

TREND_RUNS = 30

AnyTally = RunSummary | RunTally | CategoryTally | CategoryCount


class ScoreEstimate(Record):
    mean: float
    low: float  # its 95% interval, as wide as for scores of only 0 and 1
    high: float


class Estimate(Record):
    accuracy: float | None = None
    low: float | None = None  # its 95% interval
    high: float | None = None
    scores: dict[str, ScoreEstimate] = Field(default_factory=dict)  # by name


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
    score_trends: dict[str, list[float | None]]  # the same for each score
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
    recent = own[:TREND_RUNS][::-1]
    names = sorted({name for run in recent for name in run.scores})
    return Version(
        **(periods[0] if len(periods) == 1 else _period(own)),
        monitor=last.monitor,
        model_version=last.model_version,
        revision=last.revision,
        served=last.served,
        metadata=last.metadata,
        trend=[run.accuracy for run in recent],
        score_trends={name: [run.scores.get(name) for run in recent] for name in names},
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


class _Sample(NamedTuple):
    """One run, or one category of it."""

    tally: AnyTally
    cases: float


class _Part(NamedTuple):
    """What a sample adds to accuracy or to a score."""

    total: float
    results: int
    cases: float


def profile(some: Sequence[RunSummary | RunTally]) -> Profile:
    """Asking the same cases again narrows no interval."""
    by_category: defaultdict[str, list[_Sample]] = defaultdict(list)
    for run in some:
        for one in run.categories:
            by_category[one.name].append(_Sample(one, one.graded / (run.repeats or 1)))
    return Profile(
        **_estimate([_Sample(run, run.cases or 0) for run in some]),
        categories=[
            CategoryEstimate(name=name, **_estimate(own))
            for name, own in sorted(by_category.items())
        ],
        latency_p95_ms=_median([run.latency_p95_ms for run in some]),
        cost_per_correct_usd=_median([run.cost_per_correct_usd for run in some]),
    )


def _median(values: Sequence[float | None]) -> float | None:
    return median(known) if (known := [one for one in values if one is not None]) else None


def _estimate(samples: Sequence[_Sample]) -> dict[str, Any]:
    passes: list[_Part] = []
    scores: defaultdict[str, list[_Part]] = defaultdict(list)
    for tally, cases in samples:
        graded = tally.graded or 0
        if tried := graded - (tally.score_only or 0):
            passes.append(_Part(tally.correct or 0, tried, cases * (tried / graded)))
        for name, mean in tally.scores.items():
            scored = graded - _results_without(tally, name)
            scores[name].append(_Part(mean * scored, scored, cases * (scored / graded)))
    found: dict[str, Any] = {"scores": {name: _pooled(scores[name]) for name in sorted(scores)}}
    if passes:
        pooled = _pooled(passes)
        found |= {"accuracy": pooled.mean, "low": pooled.low, "high": pooled.high}
    return found


def _results_without(tally: AnyTally, score: str) -> int:
    """Totals do not count a score's results, but they do show the categories that lack it."""
    categories = tally.categories if isinstance(tally, RunSummary | RunTally) else ()
    return sum(one.graded for one in categories if score not in one.scores)


def _pooled(parts: Sequence[_Part]) -> ScoreEstimate:
    totals, results, cases = zip(*parts, strict=True)
    mean = sum(totals) / sum(results)
    low, high = wilson(mean, max(cases))
    return ScoreEstimate(mean=mean, low=low, high=high)
