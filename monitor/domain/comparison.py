"""B against A, case by case, and the scores that a comparison is made from."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from monitor.domain.columns import UNSUPPORTED, Columns, Counts, Mask
from monitor.domain.record import Internal, Record
from monitor.formats import count, moment

SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False)
class PooledResults:
    """Every result of some runs, the newest run's first."""

    columns: Columns
    places: dict[str, int]  # a number for each case hash
    case: Counts  # that number, for each result
    run: Counts  # an index into the runs

    def of_cases(self, keys: Collection[str]) -> Columns:
        chosen, every = np.isin(self.case, [self.places[key] for key in keys]), self.columns
        measures = {name: values[chosen] for name, values in every.measures.items()}
        return Columns(
            status=every.status[chosen], correct=every.correct[chosen], measures=measures
        )

    def unsupported(self) -> set[str]:
        """The cases that the endpoint could never take."""
        return self.places.keys() - self.latest_runs(self.columns.status != UNSUPPORTED).keys()

    def latest_runs(self, chosen: Mask) -> dict[str, int]:
        """For each case, the latest run with one of the chosen results."""
        cases, firsts = np.unique(self.case[chosen], return_index=True)
        keys, runs = list(self.places), self.run[chosen][firsts].tolist()
        return {keys[case]: run for case, run in zip(cases.tolist(), runs, strict=True)}


class CaseScore(Record):
    case: str
    category: str | None = None
    correct: int = Field(ge=0)
    graded: int = Field(ge=0)
    latency_ms: float | None = None
    ttft_ms: float | None = None
    output_tokens: float | None = None
    reasoning_tokens: float | None = None
    cost_usd: float | None = None

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.correct > self.graded:
            raise ValueError("correct is more than graded")
        return self

    @property
    def rate(self) -> float:
        return self.correct / self.graded


class ComparedRuns(Record):
    """The runs on one side of a comparison."""

    label: str
    monitor: str
    model_version: str | None
    evalset_pin: str | None
    setup: str | None
    runs: list[str]  # newest first
    first_run_at: datetime | None = None  # older baseline files do not say
    last_run_at: datetime | None = None

    @property
    def period(self) -> str:
        """Which runs and dates its figures cover."""
        runs = count(len(self.runs), "run")
        if len(self.runs) > 1:
            runs += f" between run {self.runs[-1]} and run {self.runs[0]}"
        dates = dict.fromkeys(moment(at) for at in (self.first_run_at, self.last_run_at) if at)
        return f"{runs}, {' to '.join(dates)}" if dates else runs

    @property
    def address(self) -> str:
        """As a side of a comparison that later runs do not change."""
        return self.runs[0] if len(self.runs) == 1 else f"runs:{','.join(self.runs)}"


class PooledMeasures(Record):
    """Measures over all the results of some cases. A percentile cannot be had from their scores."""

    cases: int
    values: dict[str, float | None]  # by the measure's name


class Scorecard(ComparedRuns):
    """With each case's score. This is also the baseline file, and holds no text of cases."""

    format: Literal[1] = 1
    figures: PooledMeasures | None = None
    cases: dict[str, CaseScore]  # by hash
    _results: PooledResults | None = PrivateAttr(None)

    @property
    def results(self) -> PooledResults | None:
        """None for a file."""
        return self._results

    def with_results(self, results: PooledResults) -> Self:
        self._results = results
        return self


class AccuracyChange(Record):
    a: float | None = None
    b: float | None = None
    change: float | None = None  # b - a, so a drop is negative
    low: float | None = None  # its 95% interval, which leaves 0 out just when p_value < 0.05
    high: float | None = None
    p_value: float | None = None
    lost: int = 0
    gained: int = 0
    smallest_drop: float | None = None  # that the comparison would see four times in five

    @property
    def verdict(self) -> Literal["worse", "better", "inconclusive"]:
        if self.p_value is None or self.p_value >= SIGNIFICANT or not self.change:
            return "inconclusive"
        return "worse" if self.change < 0 else "better"

    @property
    def shown(self) -> tuple[str, str, str]:
        """The change and its interval in points, and p. Rounding never crosses the threshold."""
        if self.change is None or self.low is None or self.high is None or self.p_value is None:
            return "-", "-", "-"
        p = f"{self.p_value:.2g}"
        if float(p) == SIGNIFICANT:
            p = "0.049" if self.p_value < SIGNIFICANT else "0.051"
        change = f"{100 * round(self.change, 3) + 0:+.1f}"
        return change, f"{_bound(self.low)} to {_bound(self.high)}", p


def _bound(share: float) -> str:
    return f"{100 * share:+.1f}" if abs(share) >= 0.0005 else f"{100 * share:+.1g}"


class CategoryComparison(AccuracyChange):
    name: str


class MeasureChange(Record):
    name: str
    title: str
    a: float
    b: float
    shown: list[str]  # a, b and the change, for people


class MovedCase(Record):
    case: str
    case_hash: str
    category: str | None
    a: float  # pass rates
    b: float
    a_run: str | None = None  # each side's latest run with an answer that shows the change
    b_run: str | None = None
    a_hash: Internal[str] = ""  # differs where cases are paired by id


class Comparison(Record):
    verdict: Literal["worse", "better", "inconclusive"]
    a: ComparedRuns
    b: ComparedRuns
    cases: int
    paired: int
    comparable: bool
    accuracy: AccuracyChange
    categories: list[CategoryComparison]
    measured_cases: int = 0  # that `measures` cover: both sides were asked them, graded or not
    measures: list[MeasureChange]
    lost_cases: list[MovedCase]
    gained_cases: list[MovedCase]
    summary: list[str] = Field(default_factory=list)
