"""Watching calls that fail and replies that cannot be graded. They can hide a drop in accuracy."""

from dataclasses import dataclass, field

import numpy as np

from monitor.detection.availability import SEPARATE, WITHIN_RUNS, count_spells
from monitor.detection.figures import effect_of, rate_figures
from monitor.detection.findings import Event, Finding, HighErrors, RateChange, Recovery, Streak
from monitor.detection.watch import BaselineWatch, LevelAlarm, Step, grown
from monitor.domain.columns import Floats, column_means, row_means
from monitor.domain.incident import Figures
from monitor.domain.metrics import MEASURES

# By judgement. Hosted endpoints fail a few calls in a hundred on a normal day, and one bad run is
# common. So a high share must last two runs, and a smaller rise, or a few stuck cases, four.
HIGH_SHARE, HIGH_RUNS = 0.2, 2
RAISED_BY, RAISED_RUNS = 0.05, 4
STUCK_SHARE, STUCK_CASES = 0.01, 2
RELAPSE_RUNS = 32


@dataclass(kw_only=True)
class Failures(LevelAlarm):
    share: float = 0  # that was last told
    untold_runs: int = 0
    stuck_cases: list[str] = field(default_factory=list)  # their ids, if it is about those alone
    calm_runs_needed: int = HIGH_RUNS
    is_ours: bool = False  # the endpoint has not been seen to fail


@dataclass
class ErrorWatch(BaselineWatch):
    metric: str = "errors"
    alarm: Failures | None = None
    runs_since_alarm: int = RELAPSE_RUNS

    def observe(self, step: Step) -> list[Event]:
        self.recent = [*self.recent, step.run.id][-WITHIN_RUNS:]
        self.runs_since_alarm = min(self.runs_since_alarm + 1, RELAPSE_RUNS)
        failed = _failed(step, self.recent)
        shares = row_means(failed)
        if self.alarm:
            return self._follow(step, self.alarm, failed, shares)
        if shares[-1] and (events := self._look(step, failed[-RAISED_RUNS:], shares)):
            return events
        # A bad run that has not alerted must not make the next one look normal.
        is_bad = bool(self.baseline) and shares[-1] >= _high(_usual(step, self.baseline))
        if self.may_grow(step) and not is_bad:
            self.baseline = grown(step.matrix, "missed", self.baseline, step.run.id)
        return []

    def _look(self, step: Step, failed: Floats, shares: Floats) -> list[Event]:
        earlier = [run for run in self.baseline if run not in self.recent[-RAISED_RUNS:]]
        usual = _usual(step, earlier)
        is_high = (shares >= _high(usual)).tolist()
        if is_high[-HIGH_RUNS:] == [True] * HIGH_RUNS:
            return self._open(step, HIGH_RUNS)
        if is_high[-1] and count_spells(is_high) >= SEPARATE:
            return self._open(step, len(is_high) - is_high.index(True), is_on_and_off=True)
        shares = shares[-RAISED_RUNS:]
        if len(shares) < RAISED_RUNS or not earlier or not shares.all():
            return []
        cases = int((~np.isnan(failed[-1])).sum())
        rise = max(RAISED_BY, 2 * usual.std(), 1.5 / cases)
        is_raised = shares.min() >= usual.mean() + rise
        is_raised &= len(earlier) >= step.rules.detect.learning_runs
        if is_raised and shares.mean() >= usual.mean() + 3 * usual.std():
            return self._open(step, RAISED_RUNS)
        columns = np.flatnonzero((column_means(_failed(step, earlier)) == 0) & (failed == 1).all(0))
        stuck = sorted({step.matrix.case_ids[column] for column in columns})
        by_chance = cases * shares.prod()
        if len(stuck) >= STUCK_CASES and len(columns) >= max(STUCK_SHARE * cases, 100 * by_chance):
            return self._open(step, RAISED_RUNS, stuck)
        return []

    def _open(
        self, step: Step, runs: int, stuck: list[str] | None = None, *, is_on_and_off: bool = False
    ) -> list[Event]:
        changed = self.recent[-runs:]
        self.baseline = [run for run in self.baseline if run not in changed]
        alarm = self.alarm = Failures(
            since=changed[0], stuck_cases=stuck or [], is_ours=step.run.has_own_fault
        )
        if is_on_and_off or self.runs_since_alarm < RELAPSE_RUNS:
            alarm.calm_runs_needed = RAISED_RUNS
        finding = self._tell(step, alarm, changed)
        return [Event("opened", self.metric, alarm.since, finding, alarm.is_ours)]

    def _follow(self, step: Step, alarm: Failures, failed: Floats, shares: Floats) -> list[Event]:
        alarm.level = [*alarm.level, step.run.id][-WITHIN_RUNS:]
        alarm.untold_runs += 1
        is_higher = shares[-HIGH_RUNS:].min() >= alarm.share + HIGH_SHARE
        endpoint_fails = not step.run.has_own_fault and shares[-HIGH_RUNS:].min() >= HIGH_SHARE
        if alarm.untold_runs >= HIGH_RUNS and (is_higher or (alarm.is_ours and endpoint_fails)):
            alarm.stuck_cases, alarm.is_ours = [], alarm.is_ours and step.run.has_own_fault
            finding = self._tell(step, alarm, self.recent[-HIGH_RUNS:])
            return [Event("worsened", self.metric, alarm.since, finding, alarm.is_ours)]
        usual, runs = float(_usual(step, self.baseline).mean()), alarm.calm_runs_needed
        if alarm.stuck_cases:
            stuck = failed[-runs:, np.isin(step.matrix.case_ids, alarm.stuck_cases)] == 1
            is_calm = stuck.sum() <= stuck.size / 4
        else:
            is_calm = shares[-runs:].max() < usual + min((alarm.share - usual) / 3, 0.1)
        if alarm.untold_runs < runs or not is_calm:
            return []
        self.alarm, self.recent, self.runs_since_alarm = None, self.recent[-1:], 0
        recovery = Recovery(self.metric, float(shares[-1]))
        return [Event("resolved", self.metric, alarm.since, recovery)]

    def _tell(self, step: Step, alarm: Failures, changed: list[str]) -> Finding:
        matrix, failed, stuck = step.matrix, _failed(step, changed), alarm.stuck_cases
        alarm.share, alarm.level, alarm.untold_runs = float(np.nanmean(failed)), changed, 0
        counted = ~np.isnan(column_means(failed))
        effect = effect_of(matrix, "missed", self.baseline, changed, counted)
        if not effect.cases or effect.change < alarm.share / 2 - effect.before:  # new cases fail
            return HighErrors(len(changed), figures=Figures(measure=self.metric, after=alarm.share))
        # A rule raised this, not a test, so there is no interval to go with it.
        figures = rate_figures(
            matrix, MEASURES[self.metric], "missed", self.baseline, changed, effect
        )
        figures.broken_cases = [case for case in figures.broken_cases if case.id in stuck]
        figures.broken_count = len(stuck)
        if stuck:
            return Streak(len(stuck), len(changed), figures=figures)
        return RateChange(figures=figures)


def _failed(step: Step, runs: list[str]) -> Floats:
    """A case that is too long counts as failed only if it used to be graded."""
    rows = step.matrix.rows
    return np.where(step.expected, rows("missed", runs), rows("failed", runs))


def _usual(step: Step, runs: list[str]) -> Floats:
    return np.nan_to_num(row_means(_failed(step, runs))) if runs else np.zeros(1)


def _high(usual: Floats) -> float:
    """Above the baseline too, where a person has accepted a high share."""
    return max(HIGH_SHARE, float(usual.mean()) + 2 * RAISED_BY) - 1e-6
