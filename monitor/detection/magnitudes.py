"""Watching latency, cost and tokens. A run's requests share its load, so the run is the unit.

They have levels as accuracy has: an alarm begins one, a further change begins another, and an
accept makes the current one the baseline. monitor.detection.readings compares two sets of runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from math import log

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.findings import Event, MeasureGone, Recovery, Reset, Settled
from monitor.detection.readings import MeasureReading, read
from monitor.detection.watch import BaselineWatch, LevelAlarm, Step
from monitor.domain.incident import Present
from monitor.domain.metrics import MEASURES, Measure

BACK_TO_BACK = ("warmup", "confirm")  # these hit a warm cache and share any passing spike
# An endpoint that gives these at all gives them every time, unlike its count of cached tokens.
ALWAYS_GIVEN = ("ttft_p50_ms", "cost_per_case_usd", "output_tokens")

# All are judgement.
MIN_REFERENCE = 3  # the fewest runs that have a median and a spread
REFERENCE_RUNS = 24  # of cost and tokens
LATEST_RUNS = 12  # catch a shift that is large enough, but hidden in a wide spread
TAIL_CALLS = 20
FURTHER_RISE = log(2)  # that is told during an incident
# Latency on a hosted endpoint wanders by the day, so its baseline trails the present.
DAY, WEEK, USUAL_SPAN = timedelta(days=1), timedelta(days=7), timedelta(days=14)
ANCHOR_FROM, ANCHOR_UNTIL = timedelta(days=28), timedelta(days=44)
CREEP = log(1.5)  # since the anchor
KEPT_RUNS = 84
OLD_GAPS = 6  # times as wide as those between the runs of the usual span


@dataclass(kw_only=True)
class Excess(LevelAlarm):
    measure: str
    size: float  # the log ratio that was last told
    reasoning_fell: bool = False  # and that has been told
    unseen_runs: int = 0  # in a row that lacked the measure


@dataclass(kw_only=True)
class MagnitudeWatch(BaselineWatch):
    """Of cost or tokens, whose baseline is frozen once it is full, unless they fall for good."""

    metric: str
    alarm: Excess | None = None
    spreads: dict[str, float] = field(default_factory=dict)  # by measure, as its last alarm found
    absences: dict[str, int] = field(default_factory=dict)  # runs in a row, by measure once known

    persistence = 2  # runs that a change must last

    def observe(self, step: Step) -> list[Event]:
        if step.run.trigger in BACK_TO_BACK:
            return []
        measures = self._measures(step)
        vanished = self._vanished(measures)
        if self.alarm:
            return self._follow(step, self.alarm, measures)
        if not measures:
            return vanished
        if self._shared_cases(step, measures[-1].source)[0] < 0.5:
            self.reset()
        self.recent = [*self.recent, step.run.id][-LATEST_RUNS:]
        fall = None
        for reading in self._readings(step, measures, self.baseline):
            if reading.stands_out(step.bar.errors):
                return [self._open(reading)]
            if self._has_fallen_for_good(step, reading):
                fall = reading
        if fall:  # or a return to the old cost would be no news
            self.baseline = fall.changed_runs
        elif not self.is_fixed or len(self.baseline) < MIN_REFERENCE:
            self.baseline = self._grown(step.matrix, self.baseline, step.run.id)
        return vanished

    def present(self, matrix: CaseMatrix) -> Present | None:
        if not (alarm := self.alarm):
            return None
        usual = self._usual(matrix, self.baseline)
        if not (reading := read(matrix, MEASURES[alarm.measure], usual, alarm.level, 1)):
            return None
        level, before, since = reading.after, reading.before, alarm.level[0]
        return Present(measure=alarm.measure, level=level, usual=before, since_run=since)

    def set_baseline(self, matrix: CaseMatrix, runs: list[str]) -> None:
        spaced = [run for run in runs if matrix[run].trigger not in BACK_TO_BACK]
        super().set_baseline(matrix, spaced)

    def _measures(self, step: Step) -> list[Measure]:
        """Return those that this run has. The tail of a few calls is only the slowest one."""
        own = [one for one in MEASURES.values() if one.metric == self.metric and one.factor]
        counts = ((~np.isnan(step.matrix.rows(one.source, [step.run.id]))).sum() for one in own)
        return [
            measure
            for measure, count in zip(own, counts, strict=True)
            if count >= (TAIL_CALLS if measure.summary == 0.95 else 1)
        ]

    def _usual(self, matrix: CaseMatrix, level: list[str]) -> list[str]:
        """Return the runs of a level that say what to expect of the next one."""
        return level

    def _long_window(self, matrix: CaseMatrix, level: list[str]) -> list[str]:
        return self.recent if len(self.recent) == LATEST_RUNS else []

    def _grown(self, matrix: CaseMatrix, level: list[str], run: str) -> list[str]:
        return [*level, run][:REFERENCE_RUNS]

    def _readings(
        self, step: Step, measures: list[Measure], level: list[str]
    ) -> Iterator[MeasureReading]:
        """Compare the latest runs with the earlier ones of a level: a few of them, then more."""
        # A person has vouched for an accepted level, so even one run of it can show a large change.
        matrix, fewest = step.matrix, 1 if self.is_accepted or self.alarm else MIN_REFERENCE
        for window in (self.recent[-self.persistence :], self._long_window(matrix, level)):
            if len(window) < self.persistence:
                continue
            start = matrix[window[0]].time
            is_earlier = (one for one in level if self.is_fixed or matrix[one].time <= start)
            earlier = self._usual(matrix, [one for one in is_earlier if one not in window])
            found = (
                read(matrix, one, earlier, window, fewest, self.spreads.get(one.name))
                for one in measures
            )
            readings = [one for one in found if one and one.is_unexplained(step.is_in_doubt)]
            yield from readings
            measures = [one.measure for one in readings if one.is_last_run_off]

    def _has_fallen_for_good(self, step: Step, reading: MeasureReading) -> bool:
        if self.is_fixed or reading.measure.name != "cost_per_case_usd":
            return False
        return len(reading.later) == LATEST_RUNS and reading.stands_out(step.bar.errors, -1)

    def _open(self, reading: MeasureReading) -> Event:
        level, matrix = reading.changed_runs, reading.matrix
        start = matrix[level[0]].time
        if reading.spread is not None:
            self.spreads[reading.measure.name] = reading.spread
        self.baseline = [run for run in self.baseline if run not in level]
        if not self.is_fixed:
            self.baseline = [run for run in self.baseline if matrix[run].time <= start]
        self.alarm = Excess(
            since=level[0],
            measure=reading.measure.name,
            size=reading.shift,
            level=level,
            reasoning_fell=reading.reasoning_fell,
        )
        return Event("opened", self.metric, level[0], reading.finding())

    def _follow(self, step: Step, alarm: Excess, measures: list[Measure]) -> list[Event]:
        matrix, own = step.matrix, MEASURES[alarm.measure]
        is_seen = own in measures and max(self._shared_cases(step, own.source)) >= 0.5
        alarm.unseen_runs = 0 if is_seen else alarm.unseen_runs + 1
        change = self._extend_level(step, alarm, measures) if measures else None
        window, usual = self.recent[-self.persistence :], self._usual(matrix, self.baseline)
        gaps = [gap for measure in measures if (gap := read(matrix, measure, usual, window, 1))]
        gaps = [gap for gap in gaps if gap.measure is own or gap.is_unexplained(step.is_in_doubt)]
        off = [gap for gap in gaps if gap.stands_out(step.bar.errors)]
        for gap in off:
            is_graver = gap.reasoning_fell and not alarm.reasoning_fell
            if gap.measure is own:
                growth = gap.shifts.min() - alarm.size
            else:
                growth = change.shift if change and change.measure is gap.measure else 0
            if is_graver or growth >= FURTHER_RISE:
                alarm.measure, alarm.size, alarm.level = gap.measure.name, gap.shift, window
                alarm.reasoning_fell |= is_graver
                return [Event("worsened", self.metric, alarm.since, gap.finding())]
        latest = next((gap for gap in gaps if gap.measure is own), None)
        if off and (not latest or latest.is_back(alarm.size)):
            alarm.measure, alarm.size = off[0].measure.name, off[0].shift
        elif alarm.unseen_runs >= self.persistence:  # a figure that is missing has not recovered
            self.alarm, self.recent = None, []
            why = Reset("unpaired") if own in measures else MeasureGone(own.name)
            return [Event("closed", self.metric, alarm.since, why)]
        elif latest and latest.is_back(alarm.size) and not any(gap.is_high for gap in gaps):
            self.alarm, self.recent = None, window
            recovery = Recovery(own.name, latest.after, latest.before)
            return [Event("resolved", self.metric, alarm.since, recovery)]
        return []

    def _extend_level(
        self, step: Step, alarm: Excess, measures: list[Measure]
    ) -> MeasureReading | None:
        """Add the run to the current level, or begin another and return how it differs."""
        self.recent = [*self.recent, step.run.id][-LATEST_RUNS:]
        for reading in self._readings(step, measures, alarm.level):
            if reading.stands_out(step.bar.errors) or reading.stands_out(step.bar.errors, -1):
                alarm.level = self.recent = reading.changed_runs
                return reading
        alarm.level = self._grown(step.matrix, alarm.level, step.run.id)
        return None

    def _vanished(self, known: list[Measure]) -> list[Event]:
        """Tell once of each measure that was there and has stayed away."""
        absences, names = self.absences, {measure.name for measure in known}
        for name in ALWAYS_GIVEN:
            if name in names or name in absences:
                absences[name] = 0 if name in names else absences[name] + 1
        gone = [name for name, runs in absences.items() if runs == self.persistence]
        return [Event("info", self.metric, None, MeasureGone(name)) for name in gone]

    def _shared_cases(self, step: Step, source: str) -> tuple[float, float]:
        """Return them as a share of the run's cases, and of the baseline's."""
        present = ~np.isnan(step.matrix.rows(source, [step.run.id])[0])
        known = ~np.isnan(step.matrix.rows(source, self.baseline)).all(0)
        shared = (present & known).sum()
        return (shared / present.sum(), shared / known.sum()) if known.any() else (1, 1)


@dataclass(kw_only=True)
class LatencyWatch(MagnitudeWatch):
    """Its baseline trails the present, and a slow level that lasts a week becomes the baseline."""

    persistence = 3  # load passes, unlike a price

    def observe(self, step: Step) -> list[Event]:
        events, matrix = super().observe(step), step.matrix
        if events or self.is_fixed or self.recent[-1:] != [step.run.id]:
            return events
        if not self.alarm:
            return self._crept(step)
        if step.run.time - matrix[self.alarm.level[0]].time < WEEK:
            return []
        own, usual = MEASURES[self.alarm.measure], self._usual(matrix, self.baseline)
        last = read(matrix, own, usual, [step.run.id], 1)
        if not last or last.is_back(self.alarm.size):  # it may be recovering
            return []
        settled = Event("closed", self.metric, self.alarm.since, Settled(self.present(matrix)))
        self.reset(self.alarm.level)
        return [settled]

    def _crept(self, step: Step) -> list[Event]:
        """A trailing baseline follows a slow creep, so the last week is set against a month ago."""
        ages = {run: step.run.time - step.matrix[run].time for run in self.baseline}
        anchor = [run for run, age in ages.items() if ANCHOR_FROM <= age <= ANCHOR_UNTIL]
        week = [run for run, age in ages.items() if age < WEEK]
        if len(week) < self.persistence:
            return []
        for measure in self._measures(step):
            reading = read(step.matrix, measure, anchor, week, MIN_REFERENCE)
            if reading and reading.shift >= CREEP and reading.stands_out(step.bar.errors):
                opened = self._open(reading)
                assert self.alarm
                self.baseline, self.alarm.level = anchor, self.recent[-self.persistence :]
                return [opened]
        return []

    def _usual(self, matrix: CaseMatrix, level: list[str]) -> list[str]:
        if self.is_fixed or not level:
            return level
        start = matrix[level[-1]].time - USUAL_SPAN
        return level[-max(sum(matrix[run].time >= start for run in level), LATEST_RUNS) :]

    def _long_window(self, matrix: CaseMatrix, level: list[str]) -> list[str]:
        """Return runs that are spread evenly over the last day, however often they come."""
        runs = sorted({*level, *self.recent}, key=lambda run: (matrix[run].time, run))
        ages = np.array([(matrix[runs[-1]].time - matrix[run].time) / DAY for run in runs])
        marks = np.linspace(1, 0, 7)
        nearest = np.abs(ages - marks[:, None]).argmin(1)
        is_a_day = abs(ages[nearest[0]] - 1) < 0.2
        return [runs[at] for at in np.unique(nearest)] if is_a_day else []

    def _grown(self, matrix: CaseMatrix, level: list[str], run: str) -> list[str]:
        """Past a cap, the run whose neighbours are closest together goes."""
        runs, now = [*level, run], matrix[run].time
        if len(runs) > REFERENCE_RUNS and now - matrix[runs[0]].time > ANCHOR_UNTIL:
            del runs[0]
        if len(runs) > KEPT_RUNS:
            ages = np.array([(now - matrix[one].time) / USUAL_SPAN for one in runs[:-LATEST_RUNS]])
            gaps = (ages[:-2] - ages[2:]) / np.where(ages[1:-1] > 1, OLD_GAPS, 1)
            del runs[int(gaps.argmin()) + 1]
        return runs
