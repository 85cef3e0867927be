"""What a monitor compares its runs with, and what that protects it from."""

from typing import Literal, TypeVar

from monitor.config.detect import Limits, Rules
from monitor.config.load import Config
from monitor.detection.levels import LARGE_CHANGE
from monitor.detection.limits import broken_limits
from monitor.detection.magnitudes import MIN_REFERENCE
from monitor.detection.rates import THIN_RUNS
from monitor.domain.baseline import DecisionRow, SmallestDrop
from monitor.domain.comparison import Scorecard
from monitor.domain.incident import Incident
from monitor.domain.metrics import MEASURES
from monitor.domain.monitor import MonitorState
from monitor.domain.run import Run, RunSummary
from monitor.errors import InputError
from monitor.formats import count, percent
from monitor.history.power import smallest_drops
from monitor.history.scorecards import scorecard_of
from monitor.history.versions import Profile, profile
from monitor.store import decisions, monitors, run_data, runs
from monitor.store.database import Connection

Kind = TypeVar("Kind", bound=RunSummary)


class BaselineReport(Profile):
    monitor: str
    state: Literal["learning", "thin", "ready"]
    fixed: bool
    runs: list[str]
    runs_by_metric: dict[str, int]
    smallest_drops: list[SmallestDrop]
    not_watched: list[str]  # in words
    decisions: list[DecisionRow]  # that stand, oldest first
    undone_decisions: list[DecisionRow]


def describe_baseline(connection: Connection, name: str) -> BaselineReport:
    monitor, detector = monitors.get(connection, name), run_data.detector_of(connection, name)
    rules = _rules(connection, monitor)
    ids, drops = detector.state.baseline, []
    state: Literal["learning", "thin", "ready"] = "learning"
    if not detector.is_learning(rules.detect):
        state = "thin" if len(ids) < THIN_RUNS else "ready"
        detector.matrix.fetch(ids)
        drops = smallest_drops(detector.matrix, ids, rules.detect)
    return BaselineReport(
        monitor=name,
        state=state,
        fixed=detector.state.accuracy.levels.is_fixed,
        runs=ids,
        runs_by_metric={metric: len(runs) for metric, runs in detector.state.baselines.items()},
        smallest_drops=drops,
        not_watched=not_watched(connection, name),
        decisions=decisions.standing(connection, name),
        undone_decisions=decisions.undone(connection, name),
        **dict(profile(connection, runs.get_many(connection, RunSummary, ids))),
    )


def not_watched(connection: Connection, name: str) -> list[str]:
    """What could go wrong now without an alert. Reads no results."""
    monitor, detector = monitors.get(connection, name), run_data.detector_of(connection, name)
    if not (size := len(detector.state.baseline)):
        return ["Nothing is watched but fixed limits, since there is no baseline yet."]
    state, coverage, found = detector.state, detector.state.coverage, []
    if state.lax_judges:
        names = ", ".join(state.lax_judges)
        found.append(f"Judged grades, since the judge passes replies that must fail ({names}).")
    if too_low := [watch for watch in state.qualities if watch.floor is not None]:
        found += [
            f"{one.measure.heading}, which at {percent(one.floor)} is too low for a drop to show."
            for one in too_low
        ]
    elif detector.is_learning(_rules(connection, monitor).detect):
        found.append(
            f"Drops under {100 * LARGE_CHANGE:.0f} points, while the baseline is learning."
        )
    elif size < THIN_RUNS:
        found.append(
            f"Most 2- and 3-point drops, since the baseline is thin: it has {count(size, 'run')} "
            f"and needs {THIN_RUNS}."
        )
    if coverage.ungraded:
        found.append(f"{count(coverage.ungraded, 'case')} that the last run could not grade.")
    if coverage.new and coverage.watched:
        found.append(
            f"{count(coverage.new, 'new case')}, which the last run had nothing to compare with."
        )
    for watch in (state.latency, state.cost):
        metric = watch.metric
        gone = [MEASURES[one].title for one, absent in watch.absences.items() if absent]
        if gone:
            found.append(f"{' and '.join(gone).capitalize()}, which can no longer be measured.")
        elif metric == "cost" and not watch.baseline and state.latency.baseline:
            found.append("Cost, which needs a price and an endpoint that reports its usage.")
        elif len(watch.baseline) < MIN_REFERENCE and not watch.is_accepted:
            found.append(
                f"{metric.capitalize()}, which needs {MIN_REFERENCE} runs that are no warm-up and "
                f"has {len(watch.baseline)}."
            )
    return found


def latest_decisions(connection: Connection, name: str, limit: int) -> list[DecisionRow]:
    """Those that were taken back too. The last to be made or taken back comes first."""
    every = decisions.standing(connection, name) + decisions.undone(connection, name)
    return sorted(every, key=lambda row: row.undone_at or row.made_at, reverse=True)[:limit]


def can_undo(connection: Connection, incident: Incident) -> bool:
    """Whether an accept of this incident stands."""
    standing = decisions.standing(connection, incident.monitor)
    return any(incident.id in row.incidents for row in standing)


def limits_broken(connection: Connection, config: Config, monitor: str) -> dict[str, str]:
    """By topic, a limit of today's config that the last measured run is beyond."""
    if monitor not in config.monitors or (limits := config.monitors[monitor].limits) == Limits():
        return {}
    last = runs.last_measured(connection, runs.RunFilter(monitor))
    broken = broken_limits(run_data.load(connection, last), limits) if last else []
    return {
        one.topic: f"scores.{one.name}" if one.metric == "score" else one.name for one in broken
    }


def _rules(connection: Connection, monitor: MonitorState) -> Rules:
    last = runs.get(connection, monitor.last_run_id) if monitor.last_run_id else None
    return Rules.model_validate((last and last.rules) or {})


def baseline_runs(connection: Connection, kind: type[Kind], name: str) -> list[Kind]:
    """Newest first."""
    monitors.get(connection, name)
    return runs.get_many(connection, kind, run_data.detector_of(connection, name).state.baseline)


def export_baseline(connection: Connection, name: str) -> Scorecard:
    if not (chosen := baseline_runs(connection, Run, name)):
        raise InputError(f"{name} has no baseline yet; `driftbell run {name}` starts one")
    return scorecard_of(connection, chosen, "the exported baseline")
