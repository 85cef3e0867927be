"""False alerts and delays for scores of several kinds, with the real detector."""

from collections.abc import Callable

import numpy as np

from monitor.alerts.lifecycle import backtest
from tests.simulation import History, shifted

CASES, BASELINE_RUNS, LATER_RUNS, HISTORIES = 100, 30, 20, 21
HEALTHY_RUNS = 100
SWAYS = (0, 0.1, 0.3)  # the standard deviation of a whole run's log odds
DROPS = (0.02, 0.05)

Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]
KINDS: dict[str, Draw] = {
    "A judge's 1 to 5": lambda random, means: random.binomial(4, means) / 4,
    "A share of 20 words": lambda random, means: random.binomial(20, means) / 20,
    "A cosine": lambda random, means: random.normal(means, 0.02).clip(0, 1),
}


def first_runs(draw: Draw, seed: int, sway: float, drops: list[float]) -> list[int]:
    """Return the runs at which incidents open, given each run's true drop."""
    history = History(CASES, seed)
    random = history.random
    means = random.beta(6, 2, CASES)
    for drop in drops:
        swayed = shifted(means * (1 - drop / means.mean()), random.normal(0, sway))
        history.add_scores(s=draw(random, swayed))
    found = backtest(("m", run) for run in history.runs)
    return [int(one.opened_run) for one in found if one.metric == "score"]


def delay(draw: Draw, seed: int, sway: float, drop: float) -> float:
    opened = first_runs(draw, seed, sway, [0] * BASELINE_RUNS + [drop] * LATER_RUNS)
    return min((run - BASELINE_RUNS + 1 for run in opened if run >= BASELINE_RUNS), default=np.inf)


def main() -> None:
    print(
        f"| Score | Sway | False in {HISTORIES * HEALTHY_RUNS} runs | Median delays for {DROPS} |"
    )
    for kind, draw in KINDS.items():
        for sway in SWAYS:
            seeds = range(HISTORIES)
            false = sum(len(first_runs(draw, seed, sway, [0] * HEALTHY_RUNS)) for seed in seeds)
            delays = (
                np.median([delay(draw, seed, sway, drop) for seed in seeds]) for drop in DROPS
            )
            print(f"| {kind} | {sway} | {false} |", *(f"{one:g} |" for one in delays), flush=True)


if __name__ == "__main__":
    main()
