"""A monitor's figures run by run, with its incidents and version changes, as charts show them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from monitor.domain.incident import Incident
from monitor.domain.metrics import (
    MEASURES,
    METRICS,
    Measure,
    measure_named,
    measure_of_rate,
    quality_measures,
)
from monitor.domain.run import RunSummary
from monitor.store import incidents, run_data, runs
from monitor.store.database import Connection
from monitor.store.runs import RunFilter

MAX_RUNS = 10_000  # a year of hourly runs
MAX_PERIODS = 500  # more could not be told apart in a chart
RUNS_BEFORE, RUNS_AFTER = 30, 10  # an incident
# Healthy monitors have none of these, so they are drawn only when there are some.
FAULTS = ("refusals", "errors")


class Mark(NamedTuple):
    """Something that happened at a time. `kind` is its name in a chart's key."""

    time: datetime
    label: str
    kind: str = "version change"


class IncidentPeriod(NamedTuple):
    """From an incident's first run up to, and without, the run that ended it."""

    incident: Incident
    start: datetime
    end: datetime | None


@dataclass(frozen=True)
class Trend:
    measure: Measure
    runs: Sequence[RunSummary]  # oldest first
    values: Sequence[float | None]
    usual: Sequence[float]  # in the runs that these are compared with
    periods: Sequence[IncidentPeriod]


def measure_of(incident: Incident) -> Measure:
    """A change of version or behaviour has no measure, and is judged by what it did to accuracy."""
    if incident.metric == "judge" and incident.evidence.judge:
        return measure_of_rate(incident.evidence.judge.topic)
    name = incident.evidence.measure or METRICS[incident.metric].charted or "accuracy"
    return measure_named(incident.metric, name)


def periods_of(connection: Connection, some: Sequence[Incident]) -> list[IncidentPeriod]:
    edges = {run for one in some for run in (one.since_run, one.resolved_run) if run}
    times = {run.id: run.time for run in runs.get_many(connection, RunSummary, list(edges))}
    return [
        IncidentPeriod(
            one,
            times.get(one.since_run or "", one.opened_at),
            one.resolved_at
            if one.resolution == "notice"
            else times.get(one.resolved_run or "", one.resolved_at),
        )
        for one in some
    ]


def periods_shown(
    connection: Connection, monitor: str, shown: Sequence[RunSummary], until: datetime | None
) -> list[IncidentPeriod]:
    """Of the incidents in a chart of these runs, the newest first."""
    if not shown:
        return []
    found = incidents.during(connection, monitor, shown[0].time, until, MAX_PERIODS)
    return periods_of(connection, found)


def monitor_trends(
    connection: Connection,
    monitor: str,
    shown: Sequence[RunSummary],
    periods: Sequence[IncidentPeriod],
) -> list[Trend]:
    """The usual measures, and any other that an incident in these runs is about."""
    if not shown:
        return []
    periods = [
        one
        for one in periods
        if METRICS[one.incident.metric].charted or one.incident.metric == "score"
    ]
    wanted = {MEASURES[one.charted] for one in METRICS.values() if one.charted}
    wanted |= {measure_of(one.incident) for one in periods}
    drawn = [*quality_measures(shown), *(one for one in MEASURES.values() if one in wanted)]
    # Each topic has a baseline of its own.
    baselines = run_data.detector_of(connection, monitor).state.baselines
    known = runs.get_many(connection, RunSummary, list(set[str]().union(*baselines.values())))
    trends = []
    for measure in dict.fromkeys(drawn):
        usual = [run for run in known if run.id in baselines.get(measure.topic, ())]
        own = [one for one in periods if measure_of(one.incident).topic == measure.topic]
        trend = _trend(measure, shown, usual, own)
        if any(value if measure.metric in FAULTS else value is not None for value in trend.values):
            trends.append(trend)
    return trends


def incident_trend(connection: Connection, incident: Incident) -> Trend:
    """From before it began until after it ended, against the runs before it."""
    (period,) = periods_of(connection, [incident])
    own = RunFilter(incident.monitor).recorded()

    def following(which: RunFilter, limit: int) -> list[RunSummary]:
        return runs.page(connection, RunSummary, which, limit, oldest_first=True)

    before = runs.page(connection, RunSummary, replace(own, until=period.start), RUNS_BEFORE)[::-1]
    later = following(replace(own, since=period.start, until=period.end), MAX_RUNS)
    if period.end and len(later) < MAX_RUNS:
        later += following(replace(own, since=max(period.start, period.end)), RUNS_AFTER)
    measure = measure_of(incident)
    if (
        measure.metric == "accuracy"
    ):  # for a notice of a set that has only scores, the first of them
        measure = quality_measures(before + later)[0]
    return _trend(measure, before + later, measured(before), [period])


def leading_measure(shown: Sequence[RunSummary], unresolved: Sequence[Incident]) -> Measure:
    """For a place with room for one: accuracy or a score that has an incident, or the first."""
    measures = quality_measures(measured(shown)[-1:])
    topics = {incident.topic for incident in unresolved}
    return next((one for one in measures if one.topic in topics), measures[0])


def version_marks(shown: Sequence[RunSummary]) -> list[Mark]:
    return [
        Mark(new.time, f"{old.revision} → {new.revision}")
        for old, new in pairwise(run for run in measured(shown) if run.revision)
        if old.revision != new.revision
    ]


def judge_marks(periods: Sequence[IncidentPeriod]) -> list[Mark]:
    drifts = (one for one in periods if one.incident.metric == "judge")
    return [Mark(one.start, one.incident.summary, "judge change") for one in drifts]


def measured(some: Sequence[RunSummary]) -> list[RunSummary]:
    return [run for run in some if run.verdict != "unmeasured"]


def _trend(
    measure: Measure,
    shown: Sequence[RunSummary],
    usual: Sequence[RunSummary],
    own: Sequence[IncidentPeriod],
) -> Trend:
    # A run that was not measured has an error rate, and says nothing else about the model.
    values = [
        measure.stored(run) if run.verdict != "unmeasured" or measure.metric == "errors" else None
        for run in shown
    ]
    known = [value for run in usual if (value := measure.stored(run)) is not None]
    return Trend(measure, shown, values, known, own)
