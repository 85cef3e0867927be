"""How each served version scored."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import Field

from monitor.domain.record import Record
from monitor.domain.run import CategoryTally, Run, RunSummary, Served
from monitor.history.paging import Page, page_of
from monitor.history.scorecards import figures_of
from monitor.history.statistics import wilson
from monitor.store import runs, samples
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


class Quality(Estimate):
    """What measured runs' grades say together."""

    categories: list[CategoryEstimate]


class SpeedAndCost(Record):
    """Over all the results of some runs, as a comparison gives them."""

    latency_p50_ms: float | None
    latency_p95_ms: float | None
    ttft_p50_ms: float | None
    cost_per_case_usd: float | None
    cost_per_correct_usd: float | None


class Profile(SpeedAndCost, Quality):
    """What measured runs say together."""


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
    connection: Connection,
    which: RunFilter,
    limit: int | None,
    cursor: str | None = None,
    search: str = "",
) -> Page[Version]:
    """The last seen first. Without a limit, all of them. `search` is any part of a name."""
    spans = [one for one in runs.versions(connection, which.measured()) if _matches(one, search)]
    spans.sort(key=lambda span: _order(span.last_seen, span), reverse=True)

    def read(limit: int, before: str | None) -> list[Version]:
        older = spans
        if before:
            last = runs.get(connection, before)
            edge = last.started_at and _order(last.started_at, last)
            older = [span for span in spans if edge and _order(span.last_seen, span) < edge]
        found = [own for span in older[:limit] if (own := tallies_of(connection, span))]
        lasts = {run.id: run for run in runs.get_many(connection, Run, [o[0].id for o in found])}
        return [_version(connection, lasts[own[0].id], own) for own in found]

    return page_of(read, limit or len(spans), cursor, lambda version: version.last_run)


def _matches(span: VersionSpan, search: str) -> bool:
    wanted = search.strip().casefold()
    return any(wanted in (name or "").casefold() for name in (span.model_version, span.revision))


def _order(time: datetime, of: VersionSpan | Run) -> tuple[datetime, str, str, str]:
    return time, of.monitor, of.model_version or "", of.revision or ""


def _version(connection: Connection, last: Run, own: Sequence[RunTally]) -> Version:
    by_set: defaultdict[object, list[RunTally]] = defaultdict(list)
    for run in own:
        # An import may name no eval set, and then only its categories tell one from another.
        by_set[run.evalset_pin or frozenset(one.name for one in run.categories)].append(run)
    periods = [_period(connection, some) for some in by_set.values()]
    recent = own[:TREND_RUNS][::-1]
    names = sorted({name for run in recent for name in run.scores})
    return Version(
        **(periods[0] if len(periods) == 1 else _period(connection, own)),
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


def _period(connection: Connection, latest_first: Sequence[RunTally]) -> dict[str, Any]:
    first, last = latest_first[-1], latest_first[0]
    dates = {"first_seen": first.started_at, "last_seen": last.started_at}
    ids = {"first_run": first.id, "last_run": last.id, "runs": len(latest_first)}
    return dict(profile(connection, latest_first)) | dates | ids


class _Counted(NamedTuple):
    """One run, or one category of it."""

    tally: AnyTally
    cases: float


class _Part(NamedTuple):
    """What one of those adds to accuracy or to a score."""

    total: float
    results: int
    cases: float


def profile(connection: Connection, some: Sequence[RunSummary | RunTally]) -> Profile:
    results = samples.pooled(connection, [run.id for run in some])
    figures = figures_of(results, tuple(SpeedAndCost.model_fields))
    return Profile(**dict(quality_of(some)), **figures)


def mean_scores(connection: Connection, which: RunFilter) -> dict[str, float]:
    """Over the measured runs that match, as a version has them."""
    spans = runs.versions(connection, which.measured())
    own = [_Counted(run, 0) for span in spans for run in tallies_of(connection, span)]
    return {name: round(_mean(parts), 6) for name, parts in _parts(own)[1].items()}


def quality_of(some: Sequence[RunSummary | RunTally]) -> Quality:
    """Asking the same cases again narrows no interval."""
    by_category: defaultdict[str, list[_Counted]] = defaultdict(list)
    for run in some:
        for one in run.categories:
            by_category[one.name].append(_Counted(one, one.graded / (run.repeats or 1)))
    return Quality(
        **_estimate([_Counted(run, run.cases or 0) for run in some]),
        categories=[
            CategoryEstimate(name=name, **_estimate(own))
            for name, own in sorted(by_category.items())
        ],
    )


def _parts(tallies: Sequence[_Counted]) -> tuple[list[_Part], dict[str, list[_Part]]]:
    """Return those of accuracy, and those of each score."""
    passes: list[_Part] = []
    scores: defaultdict[str, list[_Part]] = defaultdict(list)
    for tally, cases in tallies:
        graded = tally.graded or 0
        if tried := graded - (tally.score_only or 0):
            passes.append(_Part(tally.correct or 0, tried, cases * (tried / graded)))
        for name, mean in tally.scores.items():
            scored = graded - _results_without(tally, name)
            scores[name].append(_Part(mean * scored, scored, cases * (scored / graded)))
    return passes, dict(sorted(scores.items()))


def _estimate(tallies: Sequence[_Counted]) -> dict[str, Any]:
    passes, scores = _parts(tallies)
    found: dict[str, Any] = {"scores": {name: _pooled(parts) for name, parts in scores.items()}}
    if passes:
        pooled = _pooled(passes)
        found |= {"accuracy": pooled.mean, "low": pooled.low, "high": pooled.high}
    return found


def _results_without(tally: AnyTally, score: str) -> int:
    """Totals do not count a score's results, but they do show the categories that lack it."""
    categories = tally.categories if isinstance(tally, RunSummary | RunTally) else ()
    return sum(one.graded for one in categories if score not in one.scores)


def _mean(parts: Sequence[_Part]) -> float:
    return sum(one.total for one in parts) / sum(one.results for one in parts)


def _pooled(parts: Sequence[_Part]) -> ScoreEstimate:
    mean = _mean(parts)
    low, high = wilson(mean, max(one.cases for one in parts))
    return ScoreEstimate(mean=mean, low=low, high=high)
