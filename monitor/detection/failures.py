"""Watching calls that fail and replies that cannot be graded. They can hide a drop in accuracy."""

from dataclasses import replace

import numpy as np

from monitor.detection.describe import effect_of, rate_evidence, rate_headline
from monitor.detection.effect import column_means
from monitor.detection.model import Evidence, Floats
from monitor.detection.rates import grow_baseline
from monitor.detection.watch import Alarm, Memory, News, Step
from monitor.formats import count

METRIC, OUTCOME = "errors", "failed"
HIGH_SHARE, HIGH_RUNS = 0.2, 2
RAISED_BY, RAISED_RUNS = 0.05, 4
STUCK_SHARE, STUCK_CASES = 0.01, 2
KEPT_RUNS = 12


class FailureWatch:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def observe(self, step: Step) -> list[News]:
        memory = self.memory
        memory.remember(step.run.id, KEPT_RUNS)
        failed = step.frame.matrix(OUTCOME, memory.recent[-RAISED_RUNS:])
        shares = column_means(failed.T)
        if alarm := memory.alarms.get(METRIC):
            return self._follow(step, alarm, failed, shares)
        news = self._look(step, failed, shares) if len(shares) > 1 and shares[-2:].all() else []
        if not news:
            grow_baseline(memory, step, OUTCOME)
        return news

    def _look(self, step: Step, failed: Floats, shares: Floats) -> list[News]:
        window = self.memory.recent[-RAISED_RUNS:]
        earlier = [run for run in self.memory.baseline if run not in window]
        reference = step.frame.matrix(OUTCOME, earlier)
        usual = column_means(reference.T) if earlier else np.zeros(1)
        # Above the baseline too, where a person has accepted a high share.
        if shares[-HIGH_RUNS:].min() >= max(HIGH_SHARE, usual.mean() + 2 * RAISED_BY) - 1e-6:
            return self._open(step, HIGH_RUNS)
        if len(shares) < RAISED_RUNS or len(earlier) < step.detect.learning_runs:
            return []
        cases = int((~np.isnan(failed[-1])).sum())
        rise = max(RAISED_BY, 2 * usual.std(), 1.5 / cases)
        if shares.min() >= usual.mean() + rise and shares.mean() >= usual.mean() + 3 * usual.std():
            return self._open(step, RAISED_RUNS)
        columns = np.flatnonzero((column_means(reference) == 0) & (failed == 1).all(0))
        stuck = sorted({step.frame.keys[column] for column in columns})
        by_chance = cases * shares.prod()
        if len(stuck) >= STUCK_CASES and len(columns) >= max(STUCK_SHARE * cases, 100 * by_chance):
            return self._open(step, RAISED_RUNS, stuck)
        return []

    def _open(self, step: Step, runs: int, stuck: list[str] | None = None) -> list[News]:
        alarm = self.memory.raise_alarm(METRIC, runs, 0, cases=stuck or [])
        return [News(METRIC, self._evidence(step, alarm, runs))]

    def _follow(self, step: Step, alarm: Alarm, failed: Floats, shares: Floats) -> list[News]:
        if alarm.age - alarm.told_at >= HIGH_RUNS and shares[-HIGH_RUNS:].min() >= alarm.size + 0.2:
            alarm.told_at, alarm.cases = alarm.age, []
            return [News(METRIC, self._evidence(step, alarm, HIGH_RUNS))]
        reference = step.frame.matrix(OUTCOME, self.memory.baseline)
        usual = column_means(reference.T).mean() if len(reference) else 0
        calm_runs = RAISED_RUNS if self.memory.relapsed else HIGH_RUNS
        if alarm.cases:
            stuck = failed[-calm_runs:, np.isin(step.frame.keys, alarm.cases)] == 1
            calm = stuck.sum() <= stuck.size / 4
        else:
            calm = shares[-calm_runs:].max() < min(usual + (alarm.size - usual) / 3, usual + 0.1)
        if alarm.age < calm_runs or not calm:
            return []
        self.memory.end_alarm(METRIC)
        return [News(METRIC, Evidence(f"errors are back at {shares[-1]:.1%}"), ended=True)]

    def _evidence(self, step: Step, alarm: Alarm, runs: int) -> Evidence:
        baseline, changed = self.memory.baseline, self.memory.recent[-runs:]
        alarm.size = float(np.nanmean(step.frame.matrix(OUTCOME, changed)))
        effect = effect_of(step.frame, OUTCOME, baseline, changed)
        if not effect.cases:
            headline = f"errors: {alarm.size:.0%} of results failed or were not graded"
            return Evidence(f"{headline}, {runs} runs in a row", METRIC, after=alarm.size)
        headline = rate_headline(METRIC, effect)
        if alarm.cases:
            headline = f"errors: {count(len(alarm.cases), 'case')} failed {runs} runs in a row"
        found = rate_evidence(step.frame, METRIC, OUTCOME, baseline, changed, effect, headline)
        broken = [case for case in found.broken_cases if case["key"] in alarm.cases]
        return replace(found, broken_cases=broken, broken_count=len(alarm.cases))
