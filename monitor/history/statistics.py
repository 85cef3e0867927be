"""Intervals and exact tests for questions that are asked once, unlike a monitor's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.detection.effect import Z_95
from monitor.domain.columns import Counts, Floats
from monitor.domain.comparison import SIGNIFICANT, MeanGrade

STEPS = 60  # differences are rounded to sixtieths, which is exact for up to six results a side
# Differences of scores are rounded to a tenth of their usual size, but no finer than is shown.
SCORE_STEPS, FINEST_STEP = 10, 0.001
NEGLIGIBLE = 1e-300


class CaseMeans(NamedTuple):
    """One side's grades in one measure, with an entry for each case."""

    graded: Counts
    means: Floats
    variances: Floats

    @staticmethod
    def of(cases: Sequence[MeanGrade]) -> "CaseMeans":
        return CaseMeans(
            np.array([one.graded for one in cases]),
            np.array([one.mean for one in cases]),
            np.array([one.variance for one in cases]),
        )

    @property
    def passes(self) -> Counts | None:
        """None unless every grade is 0 or 1, which alone gives a mean its largest variance."""
        if not np.allclose(self.variances, self.means * (1 - self.means), rtol=0, atol=1e-12):
            return None
        passes: Counts = np.rint(self.means * self.graded).astype(int)
        return passes

    @property
    def noise(self) -> float | None:
        """The variance of a grade about its case's true mean. None if none was asked twice."""
        repeats = int((self.graded - 1).sum())
        return float(self.graded @ self.variances) / repeats if repeats else None


def wilson(share: float, cases: float) -> tuple[float, float]:
    """The 95% interval of a share of `cases` independent cases."""
    pull = Z_95**2 / cases
    middle = (share + pull / 2) / (1 + pull)
    reach = Z_95 * (share * (1 - share) / cases + pull / (4 * cases)) ** 0.5 / (1 + pull)
    return max(0.0, middle - reach), min(1.0, middle + reach)


def standard_error(differences: Floats) -> float:
    """Of their mean. One extra disagreement is assumed, so that finding none proves nothing."""
    return float(np.sqrt(((differences - differences.mean()) ** 2).sum() + 1) / len(differences))


def interval(change: float, error: float, p_value: float) -> tuple[float, float]:
    """The 95% interval of a change in a share. It leaves 0 out just when p is under 0.05.

    An exact test and the normal approximation disagree on few cases, so the width comes from the
    test. A significant change gets Miettinen's test-based interval. That one grows without bound
    as p nears 1, so any other reaches past 0 by as many standard errors as the test fell short.
    """
    z, needed = (-NormalDist().inv_cdf(max(p, NEGLIGIBLE) / 2) for p in (p_value, SIGNIFICANT))
    reach = abs(change) * needed / z if z > needed else abs(change) + (needed - z) * error
    return max(change - reach, -1), min(change + reach, 1)


def paired_p_value(a: CaseMeans, b: CaseMeans) -> float:
    """Two-sided, from the two tests of `exact_p_value`.

    Scores have too many reshufflings to count. So that test takes the normal approximation, and is
    used only where the sides differ in size. It errs on the long side of a skewed sum, which is
    where flipping signs is cautious.
    """
    if a.passes is not None and b.passes is not None:
        return exact_p_value(a.passes, a.graded, b.passes, b.graded)
    changes, results = b.means - a.means, a.graded + b.graded
    step = max(float(np.sqrt((changes**2).mean())) / SCORE_STEPS, FINEST_STEP)
    by_signs = _by_signs(changes / step)
    if np.array_equal(a.graded, b.graded):
        return by_signs
    within = a.variances / b.graded + b.variances / a.graded
    variance = float(((results * within + changes**2) / (results - 1)).sum())
    by_reshuffling = 2 * NormalDist().cdf(-abs(changes.sum()) / variance**0.5) if variance else 1
    return max(by_signs, by_reshuffling)


def exact_p_value(passed_a: Counts, tried_a: Counts, passed_b: Counts, tried_b: Counts) -> float:
    """Two-sided. With one result a side, this is McNemar's exact test.

    With more it is the larger of two exact tests. Flipping the signs of the cases' differences
    counts a case once, however often it was asked, but errs when the sides differ in size.
    Reshuffling each case's results between the sides does the reverse.
    """
    by_signs = _by_signs((passed_b / tried_b - passed_a / tried_a) * STEPS)
    tables = Counter(
        zip(tried_a.tolist(), tried_b.tolist(), (passed_a + passed_b).tolist(), strict=True)
    )
    laws = (law for table, cases in tables.items() for law in [_hypergeometric(*table)] * cases)
    return max(by_signs, _two_sided(laws, int(passed_b.sum())))


def _by_signs(differences: Floats) -> float:
    """Round the differences to whole steps, and flip their signs in every way."""
    steps = np.rint(differences).astype(int)
    steps //= max(np.gcd.reduce(steps), 1)
    flips = ([0.5, *[0] * (abs(step) - 1), 0.5] for step in steps.tolist() if step)
    return _two_sided(flips, int(steps[steps > 0].sum()))


def _hypergeometric(a: int, b: int, passes: int) -> list[float]:
    every = comb(a + b, passes)
    return [comb(b, k) * comb(a, passes - k) / every for k in range(min(b, passes) + 1)]


def _two_sided(laws: Iterable[list[float]], observed: int) -> float:
    """For a sum of independent counts, each given by its chances of 0, 1, 2 and so on."""
    total, offset = np.ones(1), 0
    for law in laws:
        total = np.convolve(total, law)
        if min(total[0], total[-1]) <= NEGLIGIBLE:
            kept = np.flatnonzero(total > NEGLIGIBLE)
            total, offset = total[kept[0] : kept[-1] + 1], offset + kept[0]
    values = offset + np.arange(len(total))
    return float(min(1, 2 * min(total[values <= observed].sum(), total[values >= observed].sum())))
