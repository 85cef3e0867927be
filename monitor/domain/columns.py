"""Results as arrays, and the one rule for which of them count towards a figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from monitor.domain.price import Rates, cost
from monitor.domain.result import Result, Status

Floats = NDArray[np.floating[Any]]
Counts = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

STATUSES: tuple[Status, ...] = get_args(Status)
OK, TRUNCATED, REFUSED, ERROR, UNGRADED, UNSUPPORTED = range(len(STATUSES))
STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}
QUANTITIES = (
    "latency_ms",
    "ttft_ms",
    "tokens_per_second",
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
)
DETECTED_FROM = (*QUANTITIES, "reply_scan", "fallbacks")
SCORE, SHORTFALL = "score.", "shortfall."  # before a score's name; its shortfall is 1 less it


@dataclass(frozen=True, eq=False, kw_only=True)
class Columns:
    """One entry per result."""

    status: NDArray[np.int8]  # an index into STATUSES
    correct: NDArray[np.int8]  # 1, 0, or -1 for neither a pass nor a failure
    scores: Mapping[str, Floats] = field(default_factory=dict)  # by name; NaN if not given
    measures: Mapping[str, Floats]  # by name in DETECTED_FROM; NaN or absent if unknown

    @staticmethod
    def of(results: Sequence[Result]) -> "Columns":
        names = ("status", "correct", "scores", *QUANTITIES)
        fields = {name: [getattr(one, name) for one in results] for name in names}
        return Columns.of_fields(fields, QUANTITIES)

    @staticmethod
    def of_fields(fields: Mapping[str, Sequence[Any]], measures: Sequence[str] = ()) -> "Columns":
        """From each result's `status`, `correct`, `scores` and these measures."""
        return Columns(
            status=np.array([STATUS_CODES[one] for one in fields["status"]], np.int8),
            correct=np.array([-1 if one is None else one for one in fields["correct"]], np.int8),
            scores=score_columns(fields["scores"]),
            measures={name: np.array(fields[name], np.float64) for name in measures},
        )

    def where(self, chosen: Mask) -> "Columns":
        return Columns(
            status=self.status[chosen],
            correct=self.correct[chosen],
            scores={name: values[chosen] for name, values in self.scores.items()},
            measures={name: values[chosen] for name, values in self.measures.items()},
        )

    @property
    def graded(self) -> Mask:
        found: Mask = self.correct >= 0
        for scores in self.scores.values():
            found |= ~np.isnan(scores)
        return found

    @property
    def is_measured(self) -> bool:
        """At least half was graded, of the cases that the endpoint can take."""
        graded = int(self.graded.sum())
        return graded > 0 and bool(2 * graded >= (self.status != UNSUPPORTED).sum())

    @property
    def answered(self) -> Mask:
        found: Mask = (self.status != ERROR) & (self.status != UNSUPPORTED)
        return found

    def values(self, name: str, price: Rates | None = None) -> Floats:
        """A quantity, `score.NAME`, `shortfall.NAME`, or one of the outcomes `correct`, `wrong`,
        `answered`, `refused`, `failed` and `missed` (not graded, for any reason) as 1 or 0.

        A result that does not count is NaN. With `price`, tokens are priced anew at that list.
        """
        unanswered = ~self.answered
        if name in ("correct", "wrong"):
            return np.where(self.correct < 0, np.nan, self.correct == (name == "correct"))
        if name.startswith(SCORE):
            return self.scores.get(name.removeprefix(SCORE), np.full(len(self.status), np.nan))
        if name.startswith(SHORTFALL):
            return 1 - self.values(SCORE + name.removeprefix(SHORTFALL))
        if name == "missed":
            return (~self.graded).astype(float)
        if name == "answered":
            return self.answered.astype(float)
        if name == "refused":
            return np.where(unanswered, np.nan, self.status == REFUSED)
        if name == "failed":
            failed = (self.status == ERROR) | (self.status == UNGRADED)
            return np.where(self.status == UNSUPPORTED, np.nan, failed)
        given = self._priced(price) if name == "cost_usd" and price else self._given(name)
        if name == "latency_ms" and len(answers := given[~unanswered & ~np.isnan(given)]):
            # A timeout took at least its limit, so it counts. A quick failure would flatter.
            unanswered &= ~(given > np.sort(answers)[len(answers) // 2])
        return np.where(unanswered, np.nan, given)

    def _given(self, name: str) -> Floats:
        return self.measures[name] if name in self.measures else np.full(len(self.status), np.nan)

    def _priced(self, price: Rates) -> Floats:
        sent, received, cached, written = (
            self._given(f"{kind}_tokens") for kind in ("input", "output", "cached", "cache_write")
        )
        return np.asarray(cost(price, sent, received, *np.nan_to_num((cached, written))))


def score_columns(scores: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    """Return a column for each name in some results' scores."""
    names = sorted({name for own in scores for name in own})
    return {name: np.array([own.get(name) for own in scores], np.float64) for name in names}


def mean_scores(scores: Mapping[str, Floats]) -> dict[str, float]:
    given = {name: values for name, values in scores.items() if not np.isnan(values).all()}
    return {name: round(float(np.nanmean(values)), 6) for name, values in given.items()}


def ratio(top: Floats | Counts, bottom: Floats | Counts) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(bottom > 0, top / bottom, np.nan)


def column_means(matrix: Floats) -> Floats:
    """Leaves NaN out, and gives NaN for a column of nothing else."""
    seen = ~np.isnan(matrix)
    return ratio(np.where(seen, matrix, 0).sum(0, np.float64), seen.sum(0))


def row_means(matrix: Floats) -> Floats:
    return column_means(matrix.T)


def row_quantiles(matrix: Floats, share: float) -> Floats:
    """Leaves NaN out. numpy's own nanquantile is some thirty times slower."""
    ordered = np.sort(matrix, axis=1)
    place = share * ((~np.isnan(matrix)).sum(1) - 1).clip(0)
    rows, below, above = np.arange(len(matrix)), place.astype(int), np.ceil(place).astype(int)
    low = ordered[rows, below]
    quantiles: Floats = low + (ordered[rows, above] - low) * (place - below)
    return quantiles
