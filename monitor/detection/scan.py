"""The one test: whether the latest of some runs differ from the earlier ones, for every split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.effect import Effect, paired_effect
from monitor.detection.evalue import LARGEST_SLIP, MAX_WINDOW, log_mean_exp, log_ratios
from monitor.detection.noise import overdispersion
from monitor.domain.columns import Floats, Mask, ratio, row_means

WORSE, BETTER = 1, -1  # the sign of the change in the loss

# All are judgement.
MANY_CASES = 10  # with fewer, one case is a tenth of the set or more, and so can be a regression
CHANGED_CASE = log(100)  # the evidence of one case by itself


def window_prior(windows: int) -> Floats:
    """Return the log weight of each window. Long ones are much like their neighbours."""
    weights = 1 / (np.arange(1, windows + 1) + 2)
    prior: Floats = np.log(weights / weights.sum())
    return prior


class Scan:
    """A window is the last k runs, and has the index k - 1. It needs a run before it."""

    def __init__(
        self, matrix: CaseMatrix, outcome: str, runs: Sequence[str], swings: Sequence[float] = ()
    ) -> None:
        """`swings` are those of earlier levels, which tell how much runs vary."""
        self.matrix, self.outcome, self.runs = matrix, outcome, list(runs)
        self.losses = matrix.rows(outcome, runs)
        self.windows = np.arange(1, min(len(runs) - 1, MAX_WINDOW) + 1)
        # A case that has never varied says nothing.
        least, most = np.fmin.reduce(self.losses), np.fmax.reduce(self.losses)
        self._varies = most > least
        varying = self.losses[:, self._varies]
        # The most by which one case has varied, which for passes is 1. Scores are stretched to
        # that, so that the test's sizes of fault suit them. It does not depend on their order.
        self.case_worth = float((most - least)[self._varies].max(initial=0)) or 1
        self._ratios = {
            WORSE: log_ratios((varying - least[self._varies]) / self.case_worth),
            BETTER: log_ratios((most[self._varies] - varying) / self.case_worth),
        }
        is_confirmation = np.array([matrix[run].trigger == "confirm" for run in runs])
        self.overdispersion = overdispersion(varying, self.windows, swings, is_confirmation)

    def evidence(self, direction: int, scopes: Mask) -> Floats:
        """Return the log e-values by window and scope. A scope is a row that picks cases."""
        sums = scopes[:, self._varies].astype(np.float32) @ self._ratios[direction]
        return log_mean_exp(sums, axis=2) / self.overdispersion[:, None]

    def changes(self, scopes: Mask) -> Floats:
        """Return the change in the mean loss by window and scope."""
        seen, values = ~np.isnan(self.losses), np.nan_to_num(self.losses)
        sums, counts = (one[::-1].cumsum(0)[self.windows - 1] for one in (values, seen))
        changes = ratio(sums, counts) - ratio(values.sum(0) - sums, seen.sum(0) - counts)
        return np.nan_to_num(np.array([row_means(changes[:, scope]) for scope in scopes]).T)

    @cached_property
    def without_lone_case(self) -> Mask:
        """Every case, unless just one has changed by itself: that is no change of level."""
        clusters = self.matrix.clusters
        every = np.ones(len(clusters), bool)
        cases = self.matrix.count_cases(~np.isnan(self.losses[-1]))
        if not self._varies.any() or cases <= MANY_CASES:
            return every
        order = np.argsort(clusters[self._varies], kind="stable")
        names, starts = np.unique(clusters[self._varies][order], return_index=True)
        own = np.array([ratios[:, order, LARGEST_SLIP] for ratios in self._ratios.values()])
        own = np.add.reduceat(own, starts, axis=2) + window_prior(len(self.windows))[:, None]
        strengths = own.max((0, 1))
        is_alone = (strengths >= CHANGED_CASE + log(cases)).sum() < 2
        if is_alone and strengths.max() >= CHANGED_CASE:
            return np.asarray(clusters != names[strengths.argmax()])
        return every


@dataclass(frozen=True)
class Split:
    """A scan's runs cut in two, and seen in one category or as a whole."""

    scan: Scan
    size: int  # of the later part
    category: str | None = None

    @classmethod
    def between(
        cls,
        matrix: CaseMatrix,
        outcome: str,
        earlier: Sequence[str],
        later: Sequence[str],
        swings: Sequence[float] = (),
    ) -> "Split":
        later = later[-MAX_WINDOW:]
        return cls(Scan(matrix, outcome, [*earlier, *later], swings), len(later))

    @property
    def earlier(self) -> list[str]:
        return self.scan.runs[: -self.size]

    @property
    def later(self) -> list[str]:
        return self.scan.runs[-self.size :]

    @property
    def scope(self) -> Mask:
        """A category that has left the set stands for the whole."""
        matrix = self.scan.matrix
        return matrix.category_masks.get(self.category or "", np.ones(matrix.width, bool))

    def within(self, category: str | None) -> "Split":
        return Split(self.scan, self.size, category)

    def strongest_parts(self, direction: int) -> list[tuple[float, "Split"]]:
        """Return the whole set and then its categories, which need more for being several."""
        names = self.scan.matrix.category_masks
        parts = [self.within(name) for name in names]
        found = [(part.evidence(direction) - log(len(names)), part) for part in parts]
        return [(self.evidence(direction), self), *sorted(found, key=lambda pair: -pair[0])]

    def evidence(self, direction: int, *, with_lone_case: bool = False) -> float:
        scope = self.scope if with_lone_case else self.scope & self.scan.without_lone_case
        return float(self.scan.evidence(direction, scope[None])[self.size - 1, 0])

    @cached_property
    def effect(self) -> Effect:
        scan, size = self.scan, self.size
        sides = scan.losses[:-size], scan.losses[-size:]
        return paired_effect(
            *sides, scan.matrix.clusters, self.scope, scan.overdispersion[size - 1]
        )
