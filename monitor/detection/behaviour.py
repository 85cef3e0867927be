"""Watching for changes in the answers that are no net drop. They are notices."""

from dataclasses import dataclass, field
from math import comb

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.evalue import MAX_WINDOW
from monitor.detection.figures import effect_of, rate_figures
from monitor.detection.findings import Churn, Event, Recovery, Reset, Streak
from monitor.detection.watch import Alarm, Step, Watch
from monitor.domain.columns import column_means
from monitor.domain.incident import Figures
from monitor.domain.metrics import MEASURES

# All are judgement.
STEADY = 0.2  # a case that fails, or passes, less often than this
STREAK_ODDS = 1000  # times the cases that could fail by chance, so that is once in 1,000 looks
HIDDEN_FLAKES = 5  # cases that could fail by chance, for each one that has been seen to
SHORTEST_STREAK = 3
CALM_RUNS = 8  # a notice that lingers costs little


@dataclass(kw_only=True)
class BehaviourAlarm(Alarm):
    baseline_since: str  # the first run of the baseline that it is about
    cases: list[str] = field(default_factory=list)  # the ids of those that broke for good, if any


@dataclass
class BehaviourWatch(Watch):
    metric: str = "behaviour"
    alarm: BehaviourAlarm | None = None

    def observe(self, step: Step) -> list[Event]:
        if self.alarm:
            return self._follow(step, self.alarm)
        if step.is_in_doubt or len(step.baseline) < step.rules.detect.learning_runs:
            return []
        if step.run.edit_since(step.matrix[step.baseline[0]]) and step.standing != "same":
            return []  # other answers are to be expected of an edit
        return self._churn(step) if step.standing == "other" else self._streak(step)

    def set_baseline(self, matrix: CaseMatrix, runs: list[str]) -> None:
        self.alarm = None

    def _churn(self, step: Step) -> list[Event]:
        sides = step.baseline, step.level
        before, after = (column_means(step.matrix.rows("wrong", runs)) for runs in sides)
        lost = int(((before < STEADY) & (after > before + STEADY)).sum())
        gained = int(((before > 1 - STEADY) & (after < before - STEADY)).sum())
        self.alarm = BehaviourAlarm(since=step.level[0], baseline_since=step.baseline[0])
        churn = Churn(lost, gained, figures=_figures(step, len(step.level)))
        return [Event("opened", self.metric, self.alarm.since, churn)]

    def _streak(self, step: Step) -> list[Event]:
        """Too few cases to move accuracy, but each has failed too often in a row for chance."""
        runs = list(dict.fromkeys([*step.baseline, *step.level]))
        rows = step.matrix.rows("wrong", runs)
        failures, passes = (rows == 1).sum(0), (rows == 0).sum(0)
        in_a_row = (rows[::-1][:MAX_WINDOW] != 0).cumprod(0).astype(bool)
        streaks = (in_a_row & (rows[::-1][:MAX_WINDOW] == 1)).sum(0)
        is_new = (streaks == failures) & (streaks > 1) & (rows[-1] == 1)
        is_new &= passes >= step.rules.detect.learning_runs
        flaky = int(((failures > 0) & (passes > 0) & ~is_new).sum())
        odds = STREAK_ODDS * min(len(step.run.keys), HIDDEN_FLAKES * flaky)
        broken = [
            case
            for case in np.flatnonzero(is_new)
            if streaks[case] >= SHORTEST_STREAK
            if comb(passes[case] + streaks[case], streaks[case]) >= odds
        ]
        if not broken:
            return []
        length = int(streaks[broken].min())
        cases = sorted({step.matrix.case_ids[case] for case in broken})
        self.alarm = BehaviourAlarm(
            since=runs[-length], baseline_since=step.baseline[0], cases=cases
        )
        streak = Streak(len(cases), length, figures=_figures(step, length))
        return [Event("opened", self.metric, self.alarm.since, streak)]

    def _follow(self, step: Step, notice: BehaviourAlarm) -> list[Event]:
        if notice.baseline_since != step.baseline[0]:
            self.alarm = None
            return [Event("closed", self.metric, notice.since, Reset("moved"))]
        latest = step.level[-CALM_RUNS:]
        failing = column_means(step.matrix.rows("wrong", latest)) > 0.25
        if step.standing != "same" or failing[np.isin(step.matrix.case_ids, notice.cases)].any():
            return []
        self.alarm = None
        return [Event("resolved", self.metric, notice.since, Recovery())]


def _figures(step: Step, runs: int) -> Figures:
    """They have no interval, since a notice claims nothing about accuracy as a whole."""
    every = list(dict.fromkeys([*step.baseline, *step.level]))
    earlier, later = every[:-runs], every[-runs:]
    effect = effect_of(step.matrix, "wrong", earlier, later)
    return rate_figures(step.matrix, MEASURES["accuracy"], "wrong", earlier, later, effect)
