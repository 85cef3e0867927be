"""A monitor's figures run by run, with its incidents and version changes, as charts show them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from monitor.domain.incident import Incident
from monitor.domain.metrics import MEASURES, METRICS, Measure
from monitor.domain.run import RunSummary
from monitor.store import run_data, runs
from monitor.store.database import Connection
from monitor.store.runs import RunFilter

MAX_RUNS = 10_000  # a year of hourly runs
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

    def overlaps(self, since: datetime | None, until: datetime | None) -> bool:
        return not (until and self.start >= until) and not (since and self.end and self.end < since)


@dataclass(frozen=True)
class Trend:
    measure: Measure
    runs: Sequence[RunSummary]  # oldest first
    values: Sequence[float | None]
    usual: Sequence[float]  # in the runs that these are compared with
    periods: Sequence[IncidentPeriod]


def measure_of(incident: Incident) -> Measure:
    """A change of version or behaviour has no measure, and is judged by what it did to accuracy."""
    return MEASURES[incident.evidence.measure or METRICS[incident.metric].charted or "accuracy"]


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
        if METRICS[one.incident.metric].charted and one.overlaps(shown[0].time, None)
    ]
    wanted = {one.charted for one in METRICS.values()}
    wanted |= {measure_of(one.incident).name for one in periods}
    # Each metric has a baseline of its own.
    baselines = run_data.detector_of(connection, monitor).state.baselines
    known = runs.get_many(connection, RunSummary, list(set[str]().union(*baselines.values())))
    trends = []
    for measure in (one for one in MEASURES.values() if one.name in wanted):
        usual = [run for run in known if run.id in baselines.get(measure.metric, ())]
        own = [one for one in periods if measure_of(one.incident).metric == measure.metric]
        trend = _trend(measure, shown, usual, own)
        if any(value if measure.name in FAULTS else value is not None for value in trend.values):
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
    return _trend(measure_of(incident), before + later, measured(before), [period])


def version_marks(shown: Sequence[RunSummary]) -> list[Mark]:
    return [
        Mark(new.time, f"{old.revision} → {new.revision}")
        for old, new in pairwise(run for run in measured(shown) if run.revision)
        if old.revision != new.revision
    ]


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
        measure.stored(run) if run.verdict != "unmeasured" or measure.name == "errors" else None
        for run in shown
    ]
    known = [value for run in usual if (value := measure.stored(run)) is not None]
    return Trend(measure, shown, values, known, own)
