"""What a monitor would catch, and how soon, by simulating many drops on its baseline at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from monitor.config.detect import Detect
from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.drops import SUSPICIOUS
from monitor.detection.evalue import MAX_WINDOW, log_mean_exp, pass_ratios
from monitor.detection.scan import Scan
from monitor.detection.watch import BARS, FULL_BASELINE
from monitor.domain.baseline import SmallestDrop
from monitor.domain.columns import Counts, Floats

SIMULATED_RESULTS = 40_000  # in each run, over all trials; a large set needs few of them
WINDOWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # stand for all, at about the weights of the test
RUNS, POWER = (1, 3, 10), 0.8  # the latter is the convention in power analysis
EM_STEPS = 10  # stopping early keeps a small set near the usual prior. By judgement.
# A U-shaped prior on a case's chance of failing: most cases nearly always pass, or never do.
CHANCES = 1 / (1 + np.exp(-np.linspace(-7, 7, 29)))
PRIOR = CHANCES**0.15 * (1 - CHANCES) ** 0.4


class Tallies(NamedTuple):
    """What a baseline knows of each case."""

    results: Counts
    failures: Counts
    overdispersion: float = 1

    @classmethod
    def of(cls, matrix: CaseMatrix, baseline: Sequence[str]) -> "Tallies | None":
        if len(baseline) < 2:
            return None
        scan = Scan(matrix, "wrong", baseline)
        is_graded = ~np.isnan(scan.losses)
        is_graded &= is_graded.cumsum(0) <= FULL_BASELINE
        b, j = is_graded.sum(0), (is_graded & (scan.losses == 1)).sum(0)
        if not b.any():  # it has only scores
            return None
        return cls(b[b > 0], j[b > 0], float(scan.overdispersion[0]))

    @classmethod
    def assumed(cls, cases: int) -> "Tallies":
        """Of a set that has never run, taken to be like that of the benchmark."""
        # About 80% accuracy, with most cases stable.
        chances = np.sort(np.random.default_rng(0).beta(0.1, 0.4, 100_000))
        spread = chances[(2 * np.arange(cases) + 1) * len(chances) // (2 * cases)]
        return cls(np.full(cases, FULL_BASELINE), np.rint(spread * FULL_BASELINE).astype(np.intp))

    def resized(self, cases: int) -> "Tallies":
        """With this many cases, of the same mix of difficulties."""
        order = np.argsort(self.failures / self.results, kind="stable")
        chosen = order[(2 * np.arange(cases) + 1) * len(order) // (2 * cases)]
        return self._replace(results=self.results[chosen], failures=self.failures[chosen])

    def own_prior(self) -> Floats:
        """How this set's chances are spread, by EM. The usual prior makes a steady set flaky."""
        prior: Floats = PRIOR
        for _ in range(EM_STEPS):
            prior = self._belief(prior).mean(0)
        return prior

    def _belief(self, prior: Floats) -> Floats:
        b, j = self.results, self.failures
        belief = prior * CHANCES ** j[:, None] * (1 - CHANCES) ** (b - j)[:, None]
        return np.asarray(belief / belief.sum(1, keepdims=True))

    def draw_chances(
        self, random: np.random.Generator, trials: int, prior: Floats = PRIOR
    ) -> Floats:
        """Of failing, indexed by trial, then case."""
        cumulative = self._belief(prior).cumsum(1)[:, :-1]
        chances: Floats = CHANCES[(random.random((trials, len(cumulative), 1)) > cumulative).sum(2)]
        return chances


def runs_to_catch(tallies: Tallies, baseline_runs: int, drop: float, detect: Detect) -> Floats:
    """In each trial, the scheduled runs until the alert, or infinity if none comes in time.

    The drop strikes replies at random. Evidence stops growing at the longest window, so a trial
    ends there.
    """
    random, cases = np.random.default_rng(0), len(tallies.results)
    trials = int(np.clip(SIMULATED_RESULTS // cases, 10, 200))
    chances = tallies.draw_chances(random, trials, tallies.own_prior())
    share = drop / (1 - chances).mean(1, keepdims=True)
    failures = [np.zeros((trials, cases), np.int8)]  # of each case, up to and including each run

    def run(chances: Floats) -> None:
        failures.append(failures[-1] + (random.random(chances.shape) < chances))

    for _ in range(baseline_runs):
        run(chances)
    needed = np.full(trials, np.inf)
    scheduled, is_confirmation = np.zeros(trials), [np.zeros(trials, bool)]
    for runs in range(baseline_runs + 1, baseline_runs + MAX_WINDOW + 1):
        run(chances + share * (1 - chances))
        scheduled += ~is_confirmation[-1]
        waiting, evidence, effects = np.flatnonzero(np.isinf(needed)), [], []
        for w in (size for size in WINDOWS if size < runs):
            b = min(runs - w, FULL_BASELINE)  # until it is full, the baseline takes in bad runs too
            j, k = failures[b][waiting], (failures[runs] - failures[runs - w])[waiting]
            terms = pass_ratios(b, w)[j, k]
            evidence.append(log_mean_exp(terms.sum(1), axis=1) / tallies.overdispersion)
            effects.append(k.mean(1) / w - j.mean(1) / b)
        effect = np.array(effects)[np.argmax(evidence, 0), np.arange(len(waiting))]
        strength = np.where(effect >= detect.min_drop, log_mean_exp(np.array(evidence), 0), 0)
        caught = waiting[strength >= BARS[detect.sensitivity].log_e]
        needed[caught] = scheduled[caught]
        # As in the detector, there is at most one round among the last few runs.
        done = np.sum(is_confirmation[-detect.confirm - 2 :], 0)
        confirms = ((done == 0) | is_confirmation[-1]) & (done < detect.confirm)
        confirms[waiting] &= strength >= SUSPICIOUS
        is_confirmation.append(confirms)
        if np.isfinite(needed).all():
            break
    return needed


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
