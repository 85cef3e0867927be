"""Whether a mean loss is within a margin, and how much more evidence would tell.

A loss is one case's grade under A less its grade under B, so it lies between -1 and 1. The test is
Gaffke's for a bounded mean. It adds one case that is a total loss, since any set may have missed
such cases, and asks how often a randomly weighted mean of them all reaches the margin. It assumes
no shape for the losses. For losses of 0 and 1 it is the exact binomial test.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from monitor.domain.columns import Counts, Floats
from monitor.domain.comparison import Decision
from monitor.history.statistics import CaseMeans, standard_error

RISK = 0.05  # of a false `safe`, and of a false `unsafe`
LIKELY = 0.75  # the chance of a decision that advice aims for
MOST_CASES, MOST_RUNS = 10_000, 50  # more than these are not practical
ROUND_NUMBERS: list[int] = [*range(10, 200, 10), *range(200, MOST_CASES + 1, 50)]
HALVINGS = 30
NORMAL = NormalDist()


@dataclass(frozen=True)
class Losses:
    """One measure, on the cases that both sides have grades for."""

    a: CaseMeans
    b: CaseMeans
    # For every case that A has a grade for, with 0 for each grade that B failed to give. Only
    # these can show that B is safe, or it would gain by failing on the hard cases.
    at_worst: Floats

    @property
    def paired(self) -> Floats:
        return self.a.means - self.b.means


def decide(losses: Losses, margin: float, measures: int = 1) -> Decision:
    """Any one of several `measures` makes B unsafe, so they share that risk. Safety takes all."""
    if is_mean_below(-losses.paired, -margin, RISK / measures):
        return "unsafe"
    return "safe" if is_mean_below(losses.at_worst, margin, RISK) else "undecided"


def loss_bounds(losses: Losses, measures: int = 1) -> tuple[float, float]:
    """Return the least and the most that B may lose, as `decide` sees it."""
    return -_upper_bound(-losses.paired, RISK / measures), _upper_bound(losses.at_worst, RISK)


def fewest_cases(margin: float) -> int:
    """Return how many cases it takes to show the margin if none of them differs."""
    return math.ceil(math.log(RISK) / math.log1p(-margin)) if margin < 1 else 1


def is_mean_below(values: Floats, limit: float, risk: float) -> bool:
    """Of a population of values up to 1, from a sample."""
    distinct, counts = np.unique(np.append(values, 1), return_counts=True)
    if limit >= 1:
        return len(distinct) > 1
    return _chance_of_excess(distinct - limit, counts) <= risk


def _upper_bound(values: Floats, risk: float) -> float:
    return _first_true(lambda limit: is_mean_below(values, limit, risk), -1, 1)


def _chance_of_excess(gaps: Floats, counts: Counts) -> float:
    """Return the chance that gaps with exponential weights add up to more than 0.

    Lugannani and Rice's saddlepoint formula gives it without random draws. It is unstable in the
    middle of the distribution, where the chance is far above any risk and 1 will do.
    """
    if counts @ gaps > -0.5 * math.sqrt(counts @ gaps**2):
        return 1
    # The saddlepoint is the tilt of the weights that makes the sum 0 on average.
    steepest = (1 - 1e-12) / gaps.max()
    tilt = _first_true(lambda tilt: float(counts @ (gaps / (1 - tilt * gaps))) >= 0, 0, steepest)
    distance = math.sqrt(2 * counts @ np.log1p(-tilt * gaps))
    spread = tilt * math.sqrt(counts @ (gaps / (1 - tilt * gaps)) ** 2)
    return NORMAL.cdf(-distance) + NORMAL.pdf(distance) * (1 / spread - 1 / distance)


def _first_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


@dataclass(frozen=True)
class _Outlook:
    """What more evidence would make of one measure."""

    losses: Losses
    growth: float  # of the number of cases
    noise_removed: float  # from the variance of the cases' losses
    drift: float  # the standard deviation of the move that the mean loss may yet make

    def chance_below(self, values: Floats, limit: float, risk: float) -> float:
        cases = self.growth * len(values)
        variance = max(float(values.var()) - self.noise_removed, 0)
        # Near enough to the test's bound, both where cases scatter and where none differs.
        scatter = -NORMAL.inv_cdf(risk) * math.sqrt(variance * cases)
        reach = (1 + math.hypot(scatter, -math.log(risk) - 1)) / cases
        room = limit - float(values.mean()) - reach
        return NORMAL.cdf(room / self.drift) if self.drift else float(room > 0)


def more_cases(every: Sequence[Losses], cases: int, margin: float) -> int | None:
    """Return how many to add to a set of `cases` for a likely decision, if that is practical."""

    def outlook(losses: Losses, added: int) -> _Outlook:
        growth = 1 + added / cases
        drift = standard_error(losses.paired) * math.sqrt(1 - 1 / growth)
        return _Outlook(losses, growth, 0, drift)

    for added in ROUND_NUMBERS:
        if _is_likely_settled([outlook(losses, added) for losses in every], margin):
            return added
    return None


def more_runs(every: Sequence[Losses], runs: tuple[int, int], margin: float) -> int | None:
    """Return how many to add to the `runs` of each side for a likely decision, if any would do.

    Runs average away the noise in a case's grades, but not the differences between cases. Where no
    case was asked twice, the two cannot be told apart, and all is taken to be noise.
    """

    def outlook(losses: Losses, added: int) -> _Outlook:
        sides, scatter = (losses.a, losses.b), float(losses.paired.var())
        known = [side.noise for side in sides if side.noise is not None] or [scatter / 2]
        noise = [
            own * float((1 / side.graded).mean())
            for side, own in zip(sides, (known[0], known[-1]), strict=True)
        ]
        removed = sum(own * added / (done + added) for own, done in zip(noise, runs, strict=True))
        removed *= min(1, scatter / sum(noise)) if removed else 0
        return _Outlook(losses, 1, removed, math.sqrt(removed / len(losses.paired)))

    for added in range(1, MOST_RUNS + 1):
        if _is_likely_settled([outlook(losses, added) for losses in every], margin):
            return added
    return None


def _is_likely_settled(outlooks: Sequence[_Outlook], margin: float) -> bool:
    """Advice must not count on the loss moving away from the margin, nor on its staying put."""
    unmoved = [replace(one, drift=0) for one in outlooks]
    return all(_chance_of_decision(own, margin) >= LIKELY for own in (unmoved, outlooks))


def _chance_of_decision(outlooks: Sequence[_Outlook], margin: float) -> float:
    all_safe = none_unsafe = 1.0
    for one in outlooks:
        all_safe *= one.chance_below(one.losses.at_worst, margin, RISK)
        none_unsafe *= 1 - one.chance_below(-one.losses.paired, -margin, RISK / len(outlooks))
    return all_safe + 1 - none_unsafe
