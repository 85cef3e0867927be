"""Watching latency, cost and tokens. A run's requests share its load, so the run is the unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import log

import numpy as np

from monitor.detection.describe import relative_change
from monitor.detection.effect import Z_95
from monitor.detection.frame import Frame
from monitor.detection.gauges import GAUGES, Gauge, row_medians
from monitor.detection.model import Evidence, Floats
from monitor.detection.versions import version_change
from monitor.detection.watch import Alarm, Memory, News, Step

MIN_REFERENCE = 3
FULL_BASELINE = 24
LONG_WINDOW = 12  # catches a shift that is large enough, but hidden in a wide spread
RUNS_PER_HOUR = 3  # of the day, that the latency baseline goes on to collect
SHARES_A_PEAK = timedelta(hours=8)
UNKNOWN_HOUR = log(2.5)
MIN_DECODING_LOSS_SECONDS = 0.1


@dataclass(frozen=True)
class Reading:
    """One gauge over the recent runs, oldest first."""

    gauge: Gauge
    values: Floats
    usual: Floats  # what the baseline leads one to expect of each
    sizes: Floats  # the shift that matters for each
    spread: float  # of the baseline's shifts, widened for a thin one

    def shifts(self, runs: int) -> Floats:
        """Log ratios, positive where worse. A change under the gauge's floor counts as none."""
        values, usual = self.values[-runs:], self.usual[-runs:]
        shifts = _log(values, usual) - _log(usual, values)
        shifts *= np.abs(values - usual) >= self.gauge.floor
        is_rising = np.nansum(shifts) >= 0 if self.gauge.either_way else self.gauge.size > 0
        return shifts if is_rising else -shifts


class LevelWatch:
    def __init__(self, metric: str, memory: Memory) -> None:
        self.metric, self.memory = metric, memory
        self._persistence = 3 if metric == "latency" else 2

    def observe(self, step: Step, accuracy_in_doubt: bool = False) -> list[News]:
        memory, frame = self.memory, step.frame
        gauges = [gauge for gauge in GAUGES[self.metric] if _is_known(step, gauge.measure)]
        if not gauges:
            return []
        if not memory.alarms and self._has_lost_its_cases(step, gauges[-1].measure):
            memory.reset()
        memory.remember(step.run.id, LONG_WINDOW)
        alarm = memory.alarms.get(self.metric)
        if alarm:
            readings = self._read(frame, gauges, self._persistence, accuracy_in_doubt)
            return self._follow(step, alarm, readings)
        for runs in (self._persistence, LONG_WINDOW):
            readings = self._read(frame, gauges, runs, accuracy_in_doubt)
            for reading in readings:
                if _stands_out(reading, runs, step.bar.spreads):
                    size = float(reading.shifts(runs).mean())
                    memory.raise_alarm(self.metric, runs, size, category=reading.gauge.name)
                    return [News(self.metric, self._evidence(frame, reading, runs))]
            gauges = [one.gauge for one in readings if one.shifts(1)[0] >= one.sizes[-1]]
        self._grow(step)
        return []

    def _read(
        self, frame: Frame, gauges: Sequence[Gauge], runs: int, accuracy_in_doubt: bool
    ) -> list[Reading]:
        window = self.memory.recent[-runs:]
        reference = [run for run in self.memory.baseline if run not in window]
        if len(window) < runs or len(reference) < MIN_REFERENCE:
            return []
        readings = []
        for gauge in gauges:
            typical, earlier, before = frame.derived(gauge.name, reference, gauge.reference)
            after = gauge.values(frame, window, typical)
            if len(earlier) < MIN_REFERENCE or np.isnan(after).any():
                continue
            if not self.memory.alarms and not gauge.may_have_moved(after[-1], before):
                continue  # the usual case, in which the comparison is spared
            reading = self._compare(frame, gauge, earlier, before, window, after)
            if _is_its_own_news(frame, reading, earlier, window, accuracy_in_doubt):
                readings.append(reading)
        return readings

    def _compare(
        self,
        frame: Frame,
        gauge: Gauge,
        reference: Sequence[str],
        before: Floats,
        window: Sequence[str],
        after: Floats,
    ) -> Reading:
        overall = float(row_medians(before[None])[0])
        expected = np.full(len(before) + len(after), overall)
        sizes = np.full(len(after), abs(gauge.size))
        times = [frame[run].time for run in (*reference, *window)]
        if self.metric == "latency" and times[-1] - times[-self._persistence] < SHARES_A_PEAK:
            hours = np.array([time.timestamp() / 3600 for time in times])
            apart = np.abs((hours[:, None] - hours[: len(before)] + 12) % 24 - 12)
            near = (apart < 1.5) & (np.eye(len(hours), len(before)) == 0)
            hour_is_known = (near.sum(1) >= 2) & (times[-1] - times[0] >= timedelta(hours=24))
            expected = np.where(hour_is_known, row_medians(np.where(near, before, np.nan)), overall)
            sizes = np.where(hour_is_known[len(before) :], sizes, UNKNOWN_HOUR)
        usual_before = expected[: len(before)]
        misses = np.sort(np.abs(_log(before, usual_before) - _log(usual_before, before)))
        # The mean miss, with the worst tenth trimmed back, as a standard deviation.
        spread = 1.3 * np.minimum(misses, misses[int(0.9 * len(misses))]).mean()
        thinness = 1 + 3 / (len(before) - 1)
        return Reading(gauge, after, expected[len(before) :], sizes, float(spread * thinness))

    def _follow(self, step: Step, alarm: Alarm, readings: Sequence[Reading]) -> list[News]:
        runs = self._persistence
        if alarm.age - alarm.told_at >= runs:
            for reading in readings:
                shifts = reading.shifts(runs)
                if shifts.min() >= alarm.size + log(2) and _stands_out(reading, runs, 3):
                    alarm.size, alarm.told_at = float(shifts.mean()), alarm.age
                    return [News(self.metric, self._evidence(step.frame, reading, runs))]
        own = [reading for reading in readings if reading.gauge.name == alarm.category]
        calm = all((reading.shifts(runs) < reading.sizes / 2).all() for reading in own)
        if alarm.age < runs or not calm or any(_stands_out(one, runs, 3) for one in readings):
            return []
        self.memory.end_alarm(self.metric)
        headline = f"{self.metric} is back at its baseline"
        for reading in own:
            now, usual = (
                reading.gauge.show(side.mean()) for side in (reading.values, reading.usual)
            )
            headline = f"{reading.gauge.title} is back at {now} (baseline {usual})"
        return [News(self.metric, Evidence(headline), ended=True)]

    def _evidence(self, frame: Frame, reading: Reading, runs: int) -> Evidence:
        gauge, baseline, changed = reading.gauge, self.memory.baseline, self.memory.recent[-runs:]
        before, after = float(reading.usual.mean()), float(reading.values.mean())
        low, high = (after * float(np.exp(sign * Z_95 * reading.spread)) for sign in (-1, 1))
        by = f" {abs(after / before - 1):.0%}" if before else ""
        headline = (
            f"{gauge.title} {'rose' if after > before else 'fell'}{by} ({gauge.show(before)} -> "
            f"{gauge.show(after)}, 95% interval {gauge.show(low)} to {gauge.show(high)})"
        )
        notes = []
        longer = relative_change(frame, "output_tokens", baseline, changed)
        if gauge.measure in ("latency_ms", "cost_usd") and longer is not None and before:
            if longer >= 0.6 * (after / before - 1):
                notes = [f"Explained by longer replies: output tokens {longer:+.0%}."]
            elif longer >= 0.1:
                notes = [f"Partly explained by longer replies: output tokens {longer:+.0%}."]
            else:
                notes = ["Replies are no longer than they were."]
        version = version_change(frame, baseline, changed)
        return Evidence(
            headline, gauge.name, before, after, low - before, high - before, notes=notes, **version
        )

    def _grow(self, step: Step) -> None:
        baseline = self.memory.baseline
        if self.memory.fixed and len(baseline) >= MIN_REFERENCE:
            return
        # On a frequent schedule, the first runs all fall in a few hours of one day.
        hour = step.run.time.timestamp() // 3600 % 24
        same_hour = (step.frame[run].time.timestamp() // 3600 % 24 == hour for run in baseline)
        if len(baseline) < FULL_BASELINE or (
            self.metric == "latency" and sum(same_hour) < RUNS_PER_HOUR
        ):
            baseline.append(step.run.id)

    def _has_lost_its_cases(self, step: Step, measure: str) -> bool:
        if len(self.memory.baseline) < MIN_REFERENCE:
            return False
        present = ~np.isnan(step.frame.matrix(measure, [step.run.id])[0])
        known = ~np.isnan(step.frame.matrix(measure, self.memory.baseline)).all(0)
        return bool(2 * (present & known).sum() < present.sum()) and bool(known.any())


def _is_known(step: Step, measure: str) -> bool:
    return not np.isnan(step.frame.matrix(measure, [step.run.id])).all()


def _log(values: Floats, other: Floats) -> Floats:
    """Zero, as of a cache that is never hit, counts as a twentieth of the other side."""
    return np.log(np.maximum(np.maximum(values, other / 20), 1e-30))


def _stands_out(reading: Reading, runs: int, spreads: float) -> bool:
    shifts = reading.shifts(runs)
    if runs == LONG_WINDOW:
        large = (shifts >= reading.sizes).mean() >= 0.75 and shifts.min() > 0
        return bool(large and shifts.mean() >= spreads / 2 * reading.spread)
    return bool((shifts >= reading.sizes).all() and shifts.mean() >= spreads * reading.spread)


def _is_its_own_news(
    frame: Frame, reading: Reading, earlier: Sequence[str], window: Sequence[str], doubt: bool
) -> bool:
    gauge = reading.gauge
    if gauge.per == "correct":  # a drop in accuracy raises it too, and has its own incident
        dearer = relative_change(frame, "cost_usd", earlier, window) or 0
        return not doubt and log(max(1 + dearer, 1)) >= gauge.size / 2
    if gauge.measure == "tokens_per_second":  # the rate of a very short reply is mostly noise
        tokens = frame.matrix("output_tokens", window)
        lost = 1 / max(reading.values.mean(), 1e-9) - 1 / max(reading.usual.mean(), 1e-9)
        return bool(
            np.isnan(tokens).all() or np.nanmean(tokens) * lost >= MIN_DECODING_LOSS_SECONDS
        )
    return True
