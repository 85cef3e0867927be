"""B against A, case by case, and the tallies that a comparison is made from."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AwareDatetime, Field, FiniteFloat, PrivateAttr, model_validator

from monitor.domain.columns import UNSUPPORTED, Columns, Counts, Mask
from monitor.domain.metrics import MEASURES, Measure, score_measure
from monitor.domain.record import Internal, Record
from monitor.formats import count, moment, percent, points, signed

SIGNIFICANT = 0.05
MOST_RESULTS = 10**9  # of one case; a file that claims more is damaged

Direction = Literal["worse", "better", "inconclusive"]
Decision = Literal["safe", "unsafe", "undecided"]


@dataclass(frozen=True, eq=False)
class PooledResults:
    """Every result of some runs, the newest run's first."""

    columns: Columns
    places: dict[str, int]  # a number for each case hash
    case: Counts  # that number, for each result
    run: Counts  # an index into the runs

    def of_cases(self, keys: Collection[str]) -> Columns:
        return self.columns.where(np.isin(self.case, [self.places[key] for key in keys]))

    def counts(self) -> dict[str, int]:
        """Return each case's number of results, graded or not."""
        return dict(zip(self.places, np.bincount(self.case).tolist(), strict=True))

    def unsupported(self) -> set[str]:
        """The cases that the endpoint could never take."""
        return self.places.keys() - self.latest_runs(self.columns.status != UNSUPPORTED).keys()

    def latest_runs(self, chosen: Mask) -> dict[str, int]:
        """For each case, the latest run with one of the chosen results."""
        cases, firsts = np.unique(self.case[chosen], return_index=True)
        keys, runs = list(self.places), self.run[chosen][firsts].tolist()
        return {keys[case]: run for case, run in zip(cases.tolist(), runs, strict=True)}


@dataclass(frozen=True, slots=True)
class MeanGrade:
    """One case's grades in one measure. A pass is a score of 1, and a failure one of 0."""

    graded: Annotated[int, Field(ge=1, le=MOST_RESULTS)]
    mean: Annotated[float, Field(ge=0, le=1)]
    variance: Annotated[float, Field(ge=0, le=1)]  # about that mean


class CaseTally(Record):
    case: str
    category: str | None = None
    blind: bool = False
    correct: int = Field(ge=0)
    graded: int = Field(ge=0)  # results that passed or failed
    scores: dict[str, MeanGrade] = Field(default_factory=dict)  # by name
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

    def of(self, measure: Measure) -> MeanGrade | None:
        """Return its accuracy or one of its scores, if it has that."""
        if measure.metric == "score":
            return self.scores.get(measure.name)
        if not self.graded:
            return None
        rate = self.correct / self.graded
        return MeanGrade(self.graded, rate, rate * (1 - rate))


class ComparedRuns(Record):
    """The runs on one side of a comparison."""

    label: str
    monitor: str
    model_version: str | None
    evalset_pin: str | None
    setup: str | None
    runs: list[str]  # newest first
    judges: list[str] = Field(default_factory=list)  # the versions that graded them
    # When the earliest and the latest were graded, and when their monitor saw its judge drift.
    graded_between: tuple[AwareDatetime, AwareDatetime] | None = None
    judge_drifts: list[AwareDatetime] = Field(default_factory=list)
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

    def other_judge(self, other: "ComparedRuns") -> str | None:
        """Say so if the two sides' grades are known not to be alike."""
        if self.judges and other.judges and self.judges != other.judges:
            ours, theirs = (" and ".join(side.judges) for side in (self, other))
            return f"A was judged by {ours} and B by {theirs}, so their grades may not be alike."
        times = [*(self.graded_between or ()), *(other.graded_between or ())]
        for drift in sorted(self.judge_drifts + other.judge_drifts):
            if times and min(times) < drift <= max(times):
                return f"The judge drifted at {moment(drift)}, so the grades are not all alike."
        return None


class PooledMeasures(Record):
    """Measures over all the results of some cases. A percentile cannot be had from their means."""

    cases: int
    values: dict[str, FiniteFloat | None]  # by the measure's name


class Scorecard(ComparedRuns):
    """With each case's grades. This is also the baseline file, and holds no text of cases."""

    format: Literal[1] = 1
    figures: PooledMeasures | None = None
    cases: dict[str, CaseTally]  # by hash
    _results: PooledResults | None = PrivateAttr(None)

    @property
    def results(self) -> PooledResults | None:
        """None for a file."""
        return self._results

    def with_results(self, results: PooledResults) -> Self:
        self._results = results
        return self


def measures_in(*sides: Scorecard) -> list[Measure]:
    """Return accuracy and each score, as far as any side has them."""
    cases = [one for side in sides for one in side.cases.values()]
    measures = [MEASURES["accuracy"]] if any(one.graded for one in cases) else []
    names = sorted({name for one in cases for name in one.scores})
    return measures + [score_measure(name) for name in names]


class Change(Record):
    """Of accuracy or of a score."""

    a: float | None = None
    b: float | None = None
    change: float | None = None  # b - a, so a drop is negative
    low: float | None = None  # its 95% interval, which leaves 0 out just when p_value < 0.05
    high: float | None = None
    p_value: float | None = None
    lost: int = 0  # cases that fell by half or more
    gained: int = 0
    smallest_drop: float | None = None  # that the comparison would see four times in five

    @property
    def verdict(self) -> Direction:
        return self.verdict_among(1)

    def verdict_among(self, measures: int) -> Direction:
        """Several measures share the chance of a false verdict."""
        if self.p_value is None or self.p_value >= SIGNIFICANT / measures or not self.change:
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
        return points(self.change), f"{_bound(self.low)} to {_bound(self.high)}", p

    @property
    def cells(self) -> tuple[str, ...]:
        """A and B, and then `shown`."""
        return percent(self.a), percent(self.b), *self.shown


def _bound(share: float) -> str:
    """With as many digits as it takes to show on which side of zero it lies."""
    digits = next((digits for digits in range(1, 7) if round(100 * share, digits)), 1)
    return signed(100 * share, digits)


class CategoryComparison(Change):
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
    a: float  # pass rates, or means of a score
    b: float
    a_run: str | None = None  # each side's latest run with an answer that shows the change
    b_run: str | None = None
    a_hash: Internal[str] = ""  # differs where cases are paired by id
    source: Internal[str] = "correct"  # of the measure that moved
    blind: Internal[bool] = False  # on either side, when it was last asked


class QualityComparison(Change):
    """Accuracy or one score, overall and in detail."""

    name: str
    title: str
    paired: int  # cases that have it on both sides
    categories: list[CategoryComparison]
    fallen_cases: list[MovedCase]  # the largest move first
    risen_cases: list[MovedCase]
    is_score: Internal[bool] = True

    @property
    def moves(self) -> dict[str, list[MovedCase]]:
        """Both lists of cases, under the words that follow "3 cases"."""
        if self.is_score:
            down, up = f"fell in {self.title}", f"rose in {self.title}"
        else:
            down, up = "lost", "gained"
        return {down: self.fallen_cases, up: self.risen_cases}


class MarginCheck(Record):
    """Accuracy or one score against the margin. A loss is a share, and is A less B."""

    measure: str  # `accuracy` or `score.NAME`
    decision: Decision
    loss: float | None = None  # None if too few cases have the measure on both sides
    least_loss: float | None = None  # above the margin is unsafe
    most_loss: float | None = None  # below the margin is safe
    missed: int = 0  # results of B with no grade, which `most_loss` counts as 0
    summary: str


class Switch(Record):
    """Whether B is within a margin of A."""

    decision: Decision
    margin_points: float
    checks: list[MarginCheck] = Field(default_factory=list)
    more_cases: int | None = None  # that would probably settle an undecided one
    more_runs: int | None = None  # of each side, instead
    summary: list[str] = Field(default_factory=list)

    @property
    def margin(self) -> str:
        """In words. A small one may be a share that was meant as points, so it gets an example."""
        size = self.margin_points
        words = f"{size:g} point{'' if size == 1 else 's'}"
        return f"{words} (as from 90% to {90 - size:g}%)" if size < 1 else words


class Comparison(Record):
    verdict: Direction
    decision: Decision | None = None  # given a margin
    a: ComparedRuns
    b: ComparedRuns
    cases: int
    paired: int
    comparable: bool
    accuracy: Change
    categories: list[CategoryComparison]
    measured_cases: int = 0  # that `measures` cover: both sides were asked them, graded or not
    measures: list[MeasureChange]
    lost_cases: list[MovedCase]
    gained_cases: list[MovedCase]
    scores: dict[str, QualityComparison]  # by name, those that are paired
    switch: Switch | None = None  # the grounds of `decision`
    summary: list[str] = Field(default_factory=list)  # A, B, the headline and the rest
    qualities: Internal[list[QualityComparison]] = Field(default_factory=list)  # with accuracy
    # By measure, also those that the other side lacks:
    figures_a: Internal[dict[str, float | None]] = Field(default_factory=dict)
    figures_b: Internal[dict[str, float | None]] = Field(default_factory=dict)

    @property
    def headline(self) -> str:
        return self.summary[2]

    @property
    def passes(self) -> bool | None:
        """Whether CI should let B through. None if that cannot be said."""
        if self.decision:
            return None if self.decision == "undecided" else self.decision == "safe"
        return self.verdict != "worse" if self.comparable else None
