"""The figures that sum a run up for latency, cost and tokens, and how far each may move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from math import exp, log
from typing import NamedTuple

import numpy as np

from monitor.detection.effect import column_means, ratio
from monitor.detection.frame import Frame
from monitor.detection.model import Floats
from monitor.formats import dollars, milliseconds, percent


def row_quantiles(share: float, matrix: Floats) -> Floats:
    """Leaves NaN out. numpy's own nanquantile is some thirty times slower."""
    ordered = np.sort(matrix, axis=1)
    place = share * ((~np.isnan(matrix)).sum(1) - 1).clip(0)
    rows, below, above = np.arange(len(matrix)), place.astype(int), np.ceil(place).astype(int)
    low = ordered[rows, below]
    quantiles: Floats = low + (ordered[rows, above] - low) * (place - below)
    return quantiles


def row_means(matrix: Floats) -> Floats:
    return column_means(matrix.T)


row_medians = partial(row_quantiles, 0.5)


class Reference(NamedTuple):
    typical: Floats  # by case
    runs: list[str]  # those that have the figure
    values: Floats  # by run


@dataclass(frozen=True)
class Gauge:
    name: str
    title: str
    measure: str
    summarise: Callable[[Floats], Floats]
    size: float  # the log of the ratio that matters; negative where less is worse
    show: Callable[[float], str]
    floor: float = 0  # the absolute change that matters
    either_way: bool = False
    per: str | None = None  # "correct", or a measure to divide by

    def reference(self, frame: Frame, runs: Sequence[str]) -> Reference:
        typical = column_means(frame.matrix(self.measure, runs))
        values = self.values(frame, runs, typical)
        known = ~np.isnan(values)
        return Reference(typical, list(compress(runs, known)), values[known])

    def may_have_moved(self, value: float, before: Floats) -> bool:
        """Whether it is far enough from even the most distant earlier figure to matter."""
        factor = exp(abs(self.size))
        rose, fell = value >= before.min() * factor, value <= before.max() / factor
        if self.either_way:
            return bool(rose or fell)
        return bool(rose if self.size > 0 else fell)

    def values(self, frame: Frame, runs: Sequence[str], typical: Floats) -> Floats:
        """One figure per run, as if it had held all the cases that `typical` knows.

        Scaling by the same cases' typical figure keeps a missing or a removed case from counting.
        """
        matrix = frame.matrix(self.measure, runs) + 0 * typical
        same_cases = np.vstack([typical + 0 * matrix, typical], dtype=np.float32)
        if self.per and self.per != "correct":
            return ratio(row_means(matrix), row_means(frame.matrix(self.per, runs) + 0 * matrix))
        usual, own = self.summarise(same_cases), self.summarise(matrix)
        values = np.where(usual[:-1] > 0, own * ratio(usual[-1:], usual[:-1]), own)
        if self.per:
            values = ratio(values, row_means(1 - frame.matrix("wrong", runs) + 0 * matrix))
        return values


def _whole(value: float) -> str:
    return f"{value:,.0f}"


P95 = partial(row_quantiles, 0.95)
GAUGES = {
    "latency": (
        Gauge(
            "latency_p50_ms", "p50 latency", "latency_ms", row_medians, log(1.25), milliseconds, 100
        ),
        Gauge("latency_p95_ms", "p95 latency", "latency_ms", P95, log(1.5), milliseconds, 100),
        Gauge(
            "ttft_p50_ms",
            "time to first token",
            "ttft_ms",
            row_medians,
            log(1.5),
            milliseconds,
            100,
        ),
        Gauge(
            "tokens_per_second",
            "tokens per second",
            "tokens_per_second",
            row_medians,
            log(0.75),
            _whole,
        ),
    ),
    "cost": (
        Gauge("cost_per_case_usd", "cost per case", "cost_usd", row_means, log(1.15), dollars),
        Gauge(
            "cost_per_correct_usd",
            "cost per correct answer",
            "cost_usd",
            row_means,
            log(1.15),
            dollars,
            per="correct",
        ),
        Gauge(
            "cache_hit_rate",
            "cache hit rate",
            "cached_tokens",
            row_means,
            log(0.75),
            percent,
            0.2,
            per="input_tokens",
        ),
    ),
    "tokens": (
        Gauge(
            "reasoning_tokens",
            "reasoning tokens per case",
            "reasoning_tokens",
            row_means,
            log(1.2),
            _whole,
            2,
            either_way=True,
        ),
        Gauge(
            "output_tokens",
            "output tokens per case",
            "output_tokens",
            row_means,
            log(1.2),
            _whole,
            2,
            either_way=True,
        ),
    ),
}
