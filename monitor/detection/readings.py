"""One measure of latency, cost or tokens in the latest runs, against earlier runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import compress
from math import exp, log

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.deployments import where_slow
from monitor.detection.effect import Z_95
from monitor.detection.figures import context_figures, relative_change
from monitor.detection.findings import MagnitudeChange
from monitor.domain.columns import Floats, column_means, ratio, row_means, row_quantiles
from monitor.domain.metrics import Measure

# The spread is the deviation that four runs in five stay within, which for a normal law is 1.28
# standard ones. The median deviation is too often small by chance.
WITHIN, DEVIATIONS = 0.8, 1.28
# The rest are judgement.
ONE_SIDE, ONE_SIDED_FROM = 1.5, 12  # times the spread on the worse side, from so many runs
SHARED_LUCK = 0.7  # runs close in time share it, so their error is never under this much of one's
FEW_RUNS = 3  # a window of no more must be off in every run
DOUBLED = log(2)  # for more runs than that needs only half the errors
SHARES_A_PEAK = timedelta(hours=8)  # runs this close may all fall in one working day's rush
SAME_HOURS = 1.5
DAILY_CYCLE = 0.5  # of the spread is left, at most, where the hour of the day explains it
UNKNOWN_HOUR = log(2.5)  # more than a daily cycle of 40% either way moves latency
MIN_DECODING_LOSS_SECONDS = 0.1  # as for latency's own floor


@dataclass(frozen=True)
class MeasureReading:
    matrix: CaseMatrix
    measure: Measure
    earlier: list[str]
    later: list[str]
    values: Floats  # of the later runs
    usual: Floats  # what the earlier runs lead one to expect of each
    least: float  # the log ratio that matters
    error: float  # of a window's log ratio
    spread: float | None  # of the earlier runs' logs, if they are enough to show it

    @cached_property
    def shifts(self) -> Floats:
        """Log ratios, positive where worse. A change under the measure's floor counts as none."""
        shifts = _log_ratio(self.values, self.usual)
        shifts *= np.abs(self.values - self.usual) >= self.measure.floor
        worse = self.measure.worse
        is_rising = shifts.sum() >= 0 if worse == "either" else worse == "higher"
        return shifts if is_rising else -shifts

    @property
    def shift(self) -> float:
        return _median(self.shifts)

    @property
    def before(self) -> float:
        return _median(self.usual)

    @property
    def after(self) -> float:
        return _median(self.values)

    @property
    def is_last_run_off(self) -> bool:
        return bool(abs(self.shifts[-1]) >= self.least)

    @property
    def is_high(self) -> bool:
        """Whether it is off by enough to matter, though that may be chance."""
        return self.shift >= max(self.least, self.error)

    @property
    def changed_runs(self) -> list[str]:
        """The later runs, from the first that is off."""
        return self.later[int((np.sign(self.shift) * self.shifts >= self.least).argmax()) :]

    @property
    def reasoning_fell(self) -> bool:
        return self.measure.name == "reasoning_tokens" and self.after < self.before

    def stands_out(self, errors: float, direction: int = 1) -> bool:
        """Whether the later runs are worse, by enough to matter and by so many errors."""
        shifts = direction * self.shifts
        if len(shifts) <= FEW_RUNS:
            return bool(shifts.min() >= max(self.least, errors * self.error))
        shift = _median(shifts)
        errors /= 2 if shift >= DOUBLED else 1
        return bool((shifts >= self.least).mean() >= 0.75 and shift >= errors * self.error)

    def is_back(self, size: float) -> bool:
        """Whether under half of that shift is left, and nothing that would matter."""
        is_within_noise = self.shift < max(log(self.measure.factor or 1) / 2, self.error)
        return bool(self.shifts.max() < size / 2 and is_within_noise)

    def is_unexplained(self, accuracy_in_doubt: bool) -> bool:
        if self.measure.per == "correct":  # a drop in accuracy raises it too, and has its incident
            if accuracy_in_doubt or not self.is_last_run_off:
                return False
            dearer = relative_change(self.matrix, "cost_usd", self.earlier, self.later) or 0
            return log(max(1 + dearer, 1)) >= max(self.least, self.shift) / 2
        if self.measure.source == "tokens_per_second":  # the rate of a short reply is mostly noise
            tokens = self.matrix.rows("output_tokens", self.later)
            lost = 1 / max(self.after, 1e-9) - 1 / max(self.before, 1e-9)
            return bool(
                np.isnan(tokens).all() or np.nanmean(tokens) * lost >= MIN_DECODING_LOSS_SECONDS
            )
        return True

    def finding(self) -> MagnitudeChange:
        matrix, earlier, later = self.matrix, self.earlier, self.changed_runs
        figures = context_figures(matrix, earlier, later)
        figures.measure, figures.before, figures.after = self.measure.name, self.before, self.after
        margin = Z_95 * self.error
        figures.low, figures.high = (
            self.after * exp(end) - self.before for end in (-margin, margin)
        )
        if self.measure.metric == "cost":
            figures.markup_change = relative_change(matrix, "markup", earlier, later)
        if self.measure.metric == "latency":
            figures.deployments = where_slow(matrix, self.measure, earlier, later)
        return MagnitudeChange(self.reasoning_fell, figures=figures)


def read(
    matrix: CaseMatrix,
    measure: Measure,
    earlier: list[str],
    later: list[str],
    fewest: int,
    former_spread: float | None = None,
) -> MeasureReading | None:
    """Return None unless the last run and the `fewest` earlier ones have the measure.

    The spread of a former level stands in while the earlier runs are too few to show their own.
    """
    if len(earlier) < fewest:
        return None
    figures = _figures(matrix, measure, earlier, later)
    is_known = ~np.isnan(figures)
    runs, figures = list(compress([*earlier, *later], is_known)), figures[is_known]
    known = int(is_known[: len(earlier)].sum())
    if known < fewest or len(runs) - known < min(len(later), FEW_RUNS) or not is_known[-1]:
        return None
    usual = np.full(len(runs), _median(figures[:known]))
    spread = whole_spread = _spread(measure, figures[:known], usual[:known])
    least = log(measure.factor or 1)
    first, start, end = (matrix[runs[at]].time for at in (0, known, -1))
    shares_a_peak = measure.metric == "latency" and end - start < SHARES_A_PEAK
    is_first_day = shares_a_peak and end - first < timedelta(hours=24)
    is_young = is_first_day or known < FEW_RUNS
    if is_young and former_spread is not None:
        spread = max(spread, former_spread)
    elif is_young:
        least = UNKNOWN_HOUR if is_first_day else 2 * least
    elif shares_a_peak and spread > least / 2:  # a smaller cycle hides nothing
        hourly = _at_the_same_hour([matrix[run].time for run in runs], figures[:known])
        if (left := _spread(measure, figures[:known], hourly[:known])) < DAILY_CYCLE * spread:
            usual, spread = hourly, left
    thinness = 1 + 3 / max(known - 1, 2)  # few runs widen it, as Student's t does
    sides = runs[:known], runs[known:], figures[known:], usual[known:]
    error = SHARED_LUCK * spread * thinness
    return MeasureReading(matrix, measure, *sides, least, error, None if is_young else whole_spread)


def _spread(measure: Measure, figures: Floats, usual: Floats) -> float:
    """A spell of better runs must not widen it much, since only worse ones are looked for."""
    shifts = _log_ratio(figures, usual) * (-1 if measure.worse == "lower" else 1)
    sides = [np.abs(shifts)]
    if measure.worse != "either" and len(shifts) >= ONE_SIDED_FROM:
        sides.append(ONE_SIDE * np.sort(shifts)[len(shifts) // 2 :].clip(0))
    # From five runs on, one odd run is left out.
    places = (min(int(WITHIN * len(side)), max(len(side) - 2, 3)) for side in sides)
    return (
        float(min(np.sort(side)[at] for side, at in zip(sides, places, strict=True))) / DEVIATIONS
    )


def _at_the_same_hour(times: Sequence[datetime], earlier: Floats) -> Floats:
    """Return for each run the median of earlier ones at its hour on other days, or else of all."""
    hours = np.array([time.timestamp() for time in times]) / 3600
    apart = np.abs(hours[:, None] - hours[: len(earlier)])
    near = (np.abs((apart + 12) % 24 - 12) < SAME_HOURS) & (apart > 12)
    own = row_quantiles(np.where(near, earlier, np.nan), 0.5)
    return np.where(near.any(1), own, _median(earlier))


def _figures(
    matrix: CaseMatrix, measure: Measure, earlier: Sequence[str], later: Sequence[str]
) -> Floats:
    """Return one figure for each run, as if it had held all the cases of the earlier runs.

    Scaling by the same cases' typical figure keeps a missing or a removed case from counting.
    """
    runs = [*earlier, *later]
    rows = matrix.rows(measure.source, runs)
    typical = column_means(rows[: len(earlier)]).astype(np.float32)
    rows += 0 * typical
    values = measure.summarise(rows)
    has_gaps = np.isnan(rows).sum(1) > np.isnan(typical).sum()
    if has_gaps.any() and measure.per in (None, "correct"):  # a share is the same for any cases
        usual = measure.summarise(np.vstack([typical + 0 * rows[has_gaps], typical]))
        values[has_gaps] *= np.where(usual[:-1] > 0, ratio(usual[-1:], usual[:-1]), 1)
    if measure.per:
        return ratio(values, row_means(matrix.rows(measure.per, runs) + 0 * rows))
    return values


def _log_ratio(values: Floats, usual: Floats) -> Floats:
    """Zero, as of a cache that is never hit, counts as a twentieth of the other side."""
    floor = np.maximum(np.maximum(values, usual) / 20, 1e-30)
    found: Floats = np.log(np.where(values > 0, values, floor) / np.where(usual > 0, usual, floor))
    return found


def _median(values: Floats) -> float:
    ordered = np.sort(values)  # numpy's own median is ten times slower on so few
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
