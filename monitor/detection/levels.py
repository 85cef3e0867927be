"""Watching latency, cost and tokens. A run's requests share its load, so the run is the unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import compress
from math import exp, log
from typing import NamedTuple

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.deployments import where_slow
from monitor.detection.effect import Z_95
from monitor.detection.figures import (
    context_figures,
    relative_change,
)
from monitor.detection.findings import (
    LevelChange,
    MeasureGone,
    Recovery,
)
from monitor.detection.watch import Alarm, Signal, Step, WatchState
from monitor.domain.columns import (
    Floats,
    column_means,
    ratio,
    row_means,
    row_quantiles,
)
from monitor.domain.metrics import MEASURES, Measure

# All are judgement.
MIN_REFERENCE = 3  # the fewest runs that have a median and a spread
FULL_BASELINE = 24  # a day of hourly runs
LONG_WINDOW = 12  # catches a shift that is large enough, but hidden in a wide spread
RUNS_PER_HOUR = 3  # of the day, that the latency baseline goes on to collect
SHARES_A_PEAK = timedelta(hours=8)  # runs this close may all fall in one working day's rush
UNKNOWN_HOUR = log(2.5)  # more than a daily cycle of 40% either way moves latency
MIN_DECODING_LOSS_SECONDS = 0.1  # as for latency's own floor
# An endpoint that gives these at all gives them every time, unlike its count of cached tokens.
ALWAYS_GIVEN = ("ttft_p50_ms", "cost_per_case_usd", "output_tokens")


class Reference(NamedTuple):
    typical: Floats  # by case
    runs: list[str]  # those that have the figure
    values: Floats  # by run


@dataclass(frozen=True)
class Reading:
    """One measure over the recent runs, oldest first."""

    measure: Measure
    values: Floats
    usual: Floats  # what the baseline leads one to expect of each
    sizes: Floats  # the shift that matters for each
    spread: float  # of the baseline's shifts, widened for a thin one

    def shifts(self, runs: int) -> Floats:
        """Log ratios, positive where worse. A change under the measure's floor counts as none."""
        values, usual = self.values[-runs:], self.usual[-runs:]
        shifts = _log(values, usual) - _log(usual, values)
        shifts *= np.abs(values - usual) >= self.measure.floor
        worse = self.measure.worse
        is_rising = np.nansum(shifts) >= 0 if worse == "either" else worse == "higher"
        return shifts if is_rising else -shifts

    @property
    def reasoning_fell(self) -> bool:
        is_lower = self.values.mean() < self.usual.mean()
        return self.measure.name == "reasoning_tokens" and bool(is_lower)


class LevelWatch:
    def __init__(self, metric: str, state: WatchState) -> None:
        self.metric, self.state = metric, state
        self._persistence = 3 if metric == "latency" else 2  # load passes, and prices stay
        self._measures = [one for one in MEASURES.values() if one.metric == metric and one.factor]

    def observe(self, step: Step, accuracy_in_doubt: bool = False) -> list[Signal]:
        state, matrix = self.state, step.matrix
        measures = [measure for measure in self._measures if _is_known(step, measure.source)]
        vanished = self._vanished(measures)
        if alarm := state.alarms.get(self.metric):
            if measures:
                state.remember(step.run.id, LONG_WINDOW)
            return self._follow(step, alarm, measures, accuracy_in_doubt)
        if not measures:
            return vanished
        if self._has_lost_its_cases(step, measures[-1].source):
            state.reset()
        state.remember(step.run.id, LONG_WINDOW)
        for runs in (self._persistence, LONG_WINDOW):
            readings = self._read(matrix, measures, runs, accuracy_in_doubt)
            for reading in readings:
                if _stands_out(reading, runs, step.bar.spreads):
                    size = float(reading.shifts(runs).mean())
                    alarm = state.raise_alarm(self.metric, runs, size)
                    alarm.category = reading.measure.name
                    alarm.reasoning_fell = reading.reasoning_fell
                    return [Signal(self.metric, self._finding(matrix, reading, runs))]
            measures = [one.measure for one in readings if one.shifts(1)[0] >= one.sizes[-1]]
        self._grow(step)
        return vanished

    def _read(
        self, matrix: CaseMatrix, measures: Sequence[Measure], runs: int, accuracy_in_doubt: bool
    ) -> list[Reading]:
        window = self.state.recent[-runs:]
        reference = [run for run in self.state.baseline if run not in window]
        # A person has vouched for an accepted level, so even one run of it can show a large change.
        fewest = 1 if self.state.accepted else MIN_REFERENCE
        if len(window) < runs or len(reference) < fewest:
            return []
        readings = []
        for measure in measures:
            typical, earlier, before = matrix.derived(
                measure.name, reference, partial(_reference, measure)
            )
            after = _figures(measure, matrix, window, typical)
            if len(earlier) < fewest or np.isnan(after).any():
                continue
            if not self.state.alarms and not _may_have_moved(measure, after[-1], before):
                continue  # the usual case, in which the comparison is spared
            reading = self._compare(matrix, measure, earlier, before, window, after)
            if _is_unexplained(matrix, reading, earlier, window, accuracy_in_doubt):
                readings.append(reading)
        return readings

    def _compare(
        self,
        matrix: CaseMatrix,
        measure: Measure,
        reference: Sequence[str],
        before: Floats,
        window: Sequence[str],
        after: Floats,
    ) -> Reading:
        overall = float(row_quantiles(before[None], 0.5)[0])
        expected = np.full(len(before) + len(after), overall)
        sizes = np.full(len(after), log(measure.factor or 1))
        sizes *= 1 if len(before) >= MIN_REFERENCE else 2
        times = [matrix[run].time for run in (*reference, *window)]
        if self.metric == "latency" and times[-1] - times[-self._persistence] < SHARES_A_PEAK:
            hours = np.array([time.timestamp() / 3600 for time in times])
            apart = np.abs((hours[:, None] - hours[: len(before)] + 12) % 24 - 12)
            near = (apart < 1.5) & (np.eye(len(hours), len(before)) == 0)
            hour_is_known = (near.sum(1) >= 2) & (times[-1] - times[0] >= timedelta(hours=24))
            expected = np.where(
                hour_is_known, row_quantiles(np.where(near, before, np.nan), 0.5), overall
            )
            sizes = np.where(hour_is_known[len(before) :], sizes, UNKNOWN_HOUR)
        usual_before = expected[: len(before)]
        misses = np.sort(np.abs(_log(before, usual_before) - _log(usual_before, before)))
        # The mean miss, with the worst tenth trimmed back, as a standard deviation: 1.25 times
        # for a normal law, and a little more for the trimming. A thin baseline widens it, as
        # Student's t does.
        spread = 1.3 * np.minimum(misses, misses[int(0.9 * len(misses))]).mean()
        thinness = 1 + 3 / max(len(before) - 1, 1)
        return Reading(measure, after, expected[len(before) :], sizes, float(spread * thinness))

    def _follow(
        self, step: Step, alarm: Alarm, measures: Sequence[Measure], accuracy_in_doubt: bool
    ) -> list[Signal]:
        runs, state, own = self._persistence, self.state, MEASURES[alarm.category or ""]
        readings = self._read(step.matrix, measures, runs, accuracy_in_doubt)
        if alarm.unreported_runs >= runs:
            for reading in readings:
                shifts = reading.shifts(runs)
                is_graver = reading.reasoning_fell and not alarm.reasoning_fell
                has_doubled = shifts.min() >= alarm.size + log(2)
                if (is_graver or has_doubled) and _stands_out(reading, runs, 3):
                    alarm.reasoning_fell |= is_graver
                    alarm.size, alarm.reported_at = float(shifts.mean()), alarm.age
                    return [Signal(self.metric, self._finding(step.matrix, reading, runs))]
        others = [one for one in readings if _stands_out(one, runs, 3)]
        # A figure that is missing has not recovered. If it stays away, there is nothing to watch.
        typical = column_means(step.matrix.rows(own.source, state.baseline))
        window = [*state.recent[-runs:], step.run.id]
        is_missing = np.isnan(_figures(own, step.matrix, window, typical))
        alarm.unseen_runs = alarm.unseen_runs + 1 if is_missing[-1] else 0
        if alarm.unseen_runs >= runs and others:
            alarm.category = others[0].measure.name
        elif alarm.unseen_runs >= runs:
            state.end_alarm(self.metric)
            return [Signal(self.metric, MeasureGone(own.name), "closed")]
        latest = next((one for one in readings if one.measure is own), None)
        is_calm = latest is None or (latest.shifts(runs) < latest.sizes / 2).all()
        if alarm.age < runs or is_missing.any() or not is_calm or others:
            return []
        state.end_alarm(self.metric)
        recovery = Recovery()
        if latest:
            recovery = Recovery(own.name, float(latest.values.mean()), float(latest.usual.mean()))
        return [Signal(self.metric, recovery, "resolved")]

    def _vanished(self, known: Sequence[Measure]) -> list[Signal]:
        """Once for each measure that was there and has stayed away."""
        absences, names = self.state.absences, {measure.name for measure in known}
        for name in ALWAYS_GIVEN:
            if name in names or name in absences:
                absences[name] = 0 if name in names else absences[name] + 1
        gone = [name for name, runs in absences.items() if runs == self._persistence]
        return [Signal(self.metric, MeasureGone(name), "info") for name in gone]

    def _finding(self, matrix: CaseMatrix, reading: Reading, runs: int) -> LevelChange:
        recent = self.state.recent
        figures = context_figures(matrix, self.state.baseline, recent[-runs:], recent)
        before, after = float(reading.usual.mean()), float(reading.values.mean())
        figures.measure, figures.before, figures.after = reading.measure.name, before, after
        margin = Z_95 * _error(reading, runs)
        figures.low, figures.high = (after * exp(side) - before for side in (-margin, margin))
        earlier = [run for run in self.state.baseline if run not in recent[-runs:]]
        if self.metric == "cost":
            figures.markup_change = relative_change(matrix, "markup", earlier, recent[-runs:])
        if self.metric == "latency":
            figures.deployments = where_slow(matrix, reading.measure, earlier, recent[-runs:])
        return LevelChange(reading.reasoning_fell, figures=figures)

    def _grow(self, step: Step) -> None:
        baseline = self.state.baseline
        if self.state.fixed and len(baseline) >= MIN_REFERENCE:
            return
        # On a frequent schedule, the first runs all fall in a few hours of one day.
        hour = step.run.time.timestamp() // 3600 % 24
        same_hour = (step.matrix[run].time.timestamp() // 3600 % 24 == hour for run in baseline)
        if len(baseline) < FULL_BASELINE or (
            self.metric == "latency" and sum(same_hour) < RUNS_PER_HOUR
        ):
            baseline.append(step.run.id)

    def _has_lost_its_cases(self, step: Step, source: str) -> bool:
        if len(self.state.baseline) < MIN_REFERENCE:
            return False
        present = ~np.isnan(step.matrix.rows(source, [step.run.id])[0])
        known = ~np.isnan(step.matrix.rows(source, self.state.baseline)).all(0)
        return bool(2 * (present & known).sum() < present.sum()) and bool(known.any())


def _reference(measure: Measure, matrix: CaseMatrix, runs: Sequence[str]) -> Reference:
    typical = column_means(matrix.rows(measure.source, runs))
    values = _figures(measure, matrix, runs, typical)
    known = ~np.isnan(values)
    return Reference(typical, list(compress(runs, known)), values[known])


def _figures(measure: Measure, matrix: CaseMatrix, runs: Sequence[str], typical: Floats) -> Floats:
    """One figure per run, as if it had held all the cases that `typical` knows.

    Scaling by the same cases' typical figure keeps a missing or a removed case from counting.
    """
    rows = matrix.rows(measure.source, runs) + 0 * typical
    divisors = row_means(matrix.rows(measure.per, runs) + 0 * rows) if measure.per else None
    values = measure.summarise(rows)
    if measure.per in (None, "correct"):  # a share of tokens is the same for any choice of cases
        usual = measure.summarise(np.vstack([typical + 0 * rows, typical], dtype=np.float32))
        values = np.where(usual[:-1] > 0, values * ratio(usual[-1:], usual[:-1]), values)
    return values if divisors is None else ratio(values, divisors)


def _may_have_moved(measure: Measure, value: float, before: Floats) -> bool:
    """Whether it is far enough from even the most distant earlier figure to matter."""
    factor = measure.factor or 1
    rose, fell = value >= before.min() * factor, value <= before.max() / factor
    return bool({"higher": rose, "lower": fell, "either": rose or fell}[measure.worse])


def _is_known(step: Step, source: str) -> bool:
    return not np.isnan(step.matrix.rows(source, [step.run.id])).all()


def _log(values: Floats, other: Floats) -> Floats:
    """Zero, as of a cache that is never hit, counts as a twentieth of the other side."""
    return np.log(np.maximum(np.maximum(values, other / 20), 1e-30))


def _error(reading: Reading, runs: int) -> float:
    """Of the mean shift, for the test and its interval. Runs close in time share their luck."""
    return reading.spread / (2 if runs == LONG_WINDOW else 1)


def _stands_out(reading: Reading, runs: int, spreads: float) -> bool:
    shifts = reading.shifts(runs)
    is_large = shifts >= reading.sizes
    lasts = is_large.mean() >= 0.75 and shifts.min() > 0 if runs == LONG_WINDOW else is_large.all()
    return bool(lasts and shifts.mean() >= spreads * _error(reading, runs))


def _is_unexplained(
    matrix: CaseMatrix, reading: Reading, earlier: Sequence[str], window: Sequence[str], doubt: bool
) -> bool:
    measure = reading.measure
    if measure.per == "correct":  # a drop in accuracy raises it too, and has its own incident
        dearer = relative_change(matrix, "cost_usd", earlier, window) or 0
        return not doubt and log(max(1 + dearer, 1)) >= log(measure.factor or 1) / 2
    if measure.source == "tokens_per_second":  # the rate of a very short reply is mostly noise
        tokens = matrix.rows("output_tokens", window)
        lost = 1 / max(reading.values.mean(), 1e-9) - 1 / max(reading.usual.mean(), 1e-9)
        return bool(
            np.isnan(tokens).all() or np.nanmean(tokens) * lost >= MIN_DECODING_LOSS_SECONDS
        )
    return True
