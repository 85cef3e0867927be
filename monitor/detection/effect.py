"""How far a mean moved, paired by case."""

from dataclasses import dataclass
from math import exp
from statistics import NormalDist

import numpy as np

from monitor.domain.columns import Counts, Floats, Mask, column_means, ratio

Z_95 = 1.96  # the normal law has 95% of its mass within this many standard deviations
UNSEEN = 3  # results that may flip, with 95% confidence, where none has: the rule of three
LEAST_P = 0.01  # to use more of the test's certainty cost coverage in simulations


@dataclass(frozen=True)
class Effect:
    before: float = 0
    after: float = 0
    cases: int = 0
    results: int = 0  # on the side that has fewer
    case_error: float = 1  # the standard error of the change, were the cases drawn anew
    run_error: float = 1  # the same, were these cases run again

    @property
    def change(self) -> float:
        return self.after - self.before

    def interval(self, log_e: float) -> tuple[float, float]:
        """Return the 95% interval of the change on these very cases.

        The test weighs steady cases more than a mean does, so it can rule out small changes that
        flaky cases would allow. The end nearer to zero is then Miettinen's test-based one.
        """
        size, margin = abs(self.change), max(Z_95 * self.run_error, UNSEEN / max(self.results, 1))
        near, far = size - margin, min(size + margin, 1)
        if (p_value := exp(-max(log_e, 0))) <= 0.05:
            z_95, z = (NormalDist().inv_cdf(p) for p in (0.05, max(p_value, LEAST_P)))
            near = max(near, size * (1 - z_95 / z))
        return (max(near, -1), far) if self.change >= 0 else (-far, min(-near, 1))


def paired_effect(
    before: Floats,
    after: Floats,
    clusters: Counts,
    scope: Mask | None = None,
    overdispersion: float = 1,
) -> Effect:
    """Compare two sets of runs by cases. The repeats of a case count as one case."""
    paired = ~np.isnan(before).all(0) & ~np.isnan(after).all(0) & (True if scope is None else scope)
    if not paired.any():
        return Effect()
    clusters = np.unique(clusters[paired], return_inverse=True)[1]
    repeats = np.bincount(clusters)
    weights = 1 / repeats[clusters] / len(repeats)
    (old, old_count, old_noise), (new, new_count, new_noise) = (
        _means(side[:, paired]) for side in (before, after)
    )
    changes = np.bincount(clusters, new - old) / repeats
    between_cases = changes.var(ddof=1) / len(changes) if len(changes) > 1 else 1
    # With one result on a side, a case's noise cannot be told from its change.
    noise = old_noise + new_noise
    noise = np.where(np.isnan(noise), (new - old - changes.mean()) ** 2, noise)
    return Effect(
        before=float(np.mean(np.bincount(clusters, old) / repeats)),
        after=float(np.mean(np.bincount(clusters, new) / repeats)),
        cases=len(repeats),
        results=int(min(old_count.sum(), new_count.sum())),
        case_error=float(np.sqrt(between_cases * overdispersion)),
        run_error=float(np.sqrt(weights**2 @ noise * overdispersion)),
    )


def _means(rows: Floats) -> tuple[Floats, Counts, Floats]:
    """Return each column's mean, its number of values and the variance of that mean."""
    means, counts = column_means(rows), (~np.isnan(rows)).sum(0)
    return means, counts, ratio(column_means((rows - means) ** 2), counts - 1)
