"""The smallest drop that a monitor would catch, by simulating drops on its own baseline."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.config.detect import Detect
from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.delay import SIMULATED_RESULTS, WINDOWS, Tallies
from monitor.detection.evalue import log_mean_exp, pass_ratios
from monitor.detection.watch import BARS
from monitor.domain.baseline import SmallestDrop
from monitor.domain.columns import Counts, Floats

RUNS = (1, 3, 10)
POWER = 0.8  # the convention in power analysis


def smallest_drops(
    matrix: CaseMatrix, baseline: Sequence[str], detect: Detect
) -> list[SmallestDrop]:
    if not (tallies := Tallies.of(matrix, baseline)):
        return []
    b, j, overdispersion = tallies
    random = np.random.default_rng(0)
    trials = int(np.clip(SIMULATED_RESULTS // len(b), 10, 200))
    chances = tallies.draw_chances(random, trials)
    # The evidence is averaged over all windows, and those that reach further back add little.
    bar = BARS[detect.sensitivity].log_e + np.log(len(WINDOWS) / 2)

    def smallest(runs: int, worsen: Callable[[float], Floats]) -> float | None:
        luck = random.random((runs, trials, len(b)))

        def is_caught(strength: float) -> bool:
            k: Counts = (luck < worsen(strength)).sum(0)
            terms = [pass_ratios(n, runs)[j[b == n], k[:, b == n]] for n in set(b.tolist())]
            evidence = log_mean_exp(np.hstack(terms).sum(1), axis=1) / overdispersion
            matters = (k / runs - j / b).mean(1) >= detect.min_drop
            return bool(((evidence >= bar) & matters).mean() >= POWER)

        if not is_caught(1):
            return None
        low, high = 0.0, 1.0
        for _ in range(10):
            middle = (low + high) / 2
            low, high = (low, middle) if is_caught(middle) else (middle, high)
        return round(float((worsen(high) - chances).mean()), 3)

    def weakened(strength: float) -> Floats:
        odds = chances / (1 - chances) * np.exp(12 * strength)
        return np.asarray(odds / (1 + odds))

    return [
        SmallestDrop(
            runs=runs,
            drop=smallest(runs, lambda share: chances + share * (1 - chances)),
            drop_in_hard_cases=smallest(runs, weakened),
        )
        for runs in RUNS
    ]
