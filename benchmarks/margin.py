"""How often `--margin` says safe or unsafe, and whether its advice settles an undecided answer."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from monitor.history import margin
from monitor.history.statistics import CaseMeans, paired_p_value

MARGIN = 0.02
TRIALS, ADVICE_TRIALS = 4000, 60
SIZES = (40, 100, 150, 300, 1000, 3000)
RUNS = ((1, 1), (10, 1), (5, 5))

# Gives each side's grades, with a row for each case and a column for each run.
Situation = Callable[[np.random.Generator, int, tuple[int, int], float], list[np.ndarray]]


def steady(rng, cases, runs, loss):
    """A passes every case. B always fails some."""
    return [np.ones((cases, runs[0])), np.tile(rng.random((cases, 1)) >= loss, runs[1])]


def near_perfect(rng, cases, runs, loss):
    """Any reply may fail, and 1% of A's do."""
    return [
        rng.random((cases, n)) < rate for n, rate in zip(runs, (0.99, 0.99 - loss), strict=True)
    ]


def noisy(rng, cases, runs, loss):
    """Accuracy is 80%, and a sixth of the cases differ between two runs."""
    rates = rng.beta(0.8, 0.2, (cases, 1))
    sides = zip(runs, (rates, rates * (1 - loss / 0.8)), strict=True)
    return [rng.random((cases, n)) < own for n, own in sides]


def other_cases(rng, cases, runs, loss):
    """Each model always fails its own cases: A 5%, and B that and the loss."""
    draw = rng.random((cases, 1))
    return [np.tile(draw >= 0.05, runs[0]), np.tile(draw < 0.95 - loss, runs[1])]


def slip(rng, cases, runs, loss):
    """Scores of about 0.8, which all slip."""
    usual = rng.uniform(0.7, 0.9, (cases, 1))
    sides = zip(runs, (usual, usual - loss), strict=True)
    return [own + rng.uniform(-0.1, 0.1, (cases, n)) for n, own in sides]


def collapse(rng, cases, runs, loss):
    """The same scores, but B gets 0 on a few cases."""
    a, b = slip(rng, cases, runs, 0)
    return [a, b * (rng.random((cases, 1)) >= loss / 0.8)]


def judged(rng, cases, runs, loss):
    """A judge's 1 to 5, which averages 4.2."""
    rates = rng.beta(4, 1, (cases, 1))
    sides = zip(runs, (rates, rates * (1 - loss / 0.8)), strict=True)
    return [rng.binomial(4, own, (cases, n)) / 4 for n, own in sides]


def rare_zeros(rng, cases, runs, loss):
    """Steady scores, but any reply may get 0, and 2% of A's do."""
    usual = rng.uniform(0.7, 0.9, (cases, 1))
    sides = zip(runs, (0.98, 0.98 - loss / 0.8), strict=True)
    return [usual * (rng.random((cases, n)) < kept) for n, kept in sides]


SCORES = (slip, collapse, judged, rare_zeros)
SITUATIONS = (steady, near_perfect, noisy, other_cases, *SCORES)


def losses_of(grades: list[np.ndarray]) -> margin.Losses:
    a, b = (CaseMeans(np.full(len(one), one.shape[1]), one.mean(1), one.var(1)) for one in grades)
    return margin.Losses(a, b, a.means - b.means)


def decisions(
    situation: Situation, cases: int, runs: tuple[int, int], loss: float, trials: int
) -> Counter[str]:
    rng = np.random.default_rng([cases, *runs])
    drawn = (losses_of(situation(rng, cases, runs, loss)) for _ in range(trials))
    return Counter(margin.decide(losses, MARGIN) for losses in drawn)


def advice_followed(
    situation: Situation, cases: int, runs: int, loss: float, trials: int
) -> Counter[tuple[str, str]]:
    """Count the decisions that came `first`, and those after more `cases` or more `runs`."""
    rng, found = np.random.default_rng([cases, runs]), Counter()
    for _ in range(trials):
        every_run = situation(rng, cases, (runs + margin.MOST_RUNS,) * 2, loss)
        first = [side[:, :runs] for side in every_run]
        decision = margin.decide(losses := losses_of(first), MARGIN)
        found["first", decision] += 1
        if decision != "undecided":
            continue
        extended = {}
        if added := margin.more_cases([losses], cases, MARGIN):
            new = situation(rng, added, (runs, runs), loss)
            extended["cases"] = [np.vstack(parts) for parts in zip(first, new, strict=True)]
        # After one run, the advice on runs is only an "if".
        if runs > 1 and (added := margin.more_runs([losses], (runs, runs), MARGIN)):
            extended["runs"] = [side[:, : runs + added] for side in every_run]
        for kind, grades in extended.items():
            found[kind, margin.decide(losses_of(grades), MARGIN)] += 1
    return found


def false_verdicts(situation: Situation, cases: int, runs: tuple[int, int], trials: int) -> float:
    """Return how often a comparison with no margin tells equal models apart."""
    rng = np.random.default_rng([cases, *runs])
    drawn = (losses_of(situation(rng, cases, runs, 0)) for _ in range(trials))
    return float(np.mean([paired_p_value(one.a, one.b) < 0.05 for one in drawn]))


def print_rates(title: str, decision: str, loss: float, runs: tuple, trials: int) -> None:
    print(f"\n{title}, by cases: {SIZES}")
    for situation in SITUATIONS:
        for sides in runs:
            found = [decisions(situation, cases, sides, loss, trials) for cases in SIZES]
            rates = (f"{one[decision] / trials:6.1%}" for one in found)
            print(f"{situation.__name__:13}{sides!s:8}", *rates, flush=True)


def print_advice() -> None:
    print("\nFollowing the advice, by true loss in points")
    for loss in (0, 0.01, MARGIN, 0.03, 0.05):
        found = Counter()
        for situation in SITUATIONS:
            for cases, runs in ((100, 1), (400, 1), (400, 2), (1000, 2)):
                found += advice_followed(situation, cases, runs, loss, ADVICE_TRIALS)
        figures = [f"{found['first', 'undecided']} undecided"]
        for kind in ("cases", "runs"):
            settled = found[kind, "safe"] + found[kind, "unsafe"]
            figures.append(f"more {kind} settled {settled} of {settled + found[kind, 'undecided']}")
        trials = sum(times for (kind, _), times in found.items() if kind == "first")
        safe = found["first", "safe"] + found["cases", "safe"]
        figures.append(f"safe at first or after more cases {safe / trials:.1%}")
        print(f"{100 * loss:.0f}:", ", ".join(figures), flush=True)


def print_false_verdicts() -> None:
    print("\nWorse or better when scores are equal, with no margin, on 40 and 200 cases")
    for situation in (slip, judged, rare_zeros):
        for runs in RUNS:
            rates = (f"{false_verdicts(situation, n, runs, TRIALS // 4):6.1%}" for n in (40, 200))
            print(f"{situation.__name__:13}{runs!s:8}", *rates, flush=True)


def main() -> None:
    print_rates("Safe at the margin", "safe", MARGIN, RUNS, TRIALS)
    print_rates("Unsafe at the margin", "unsafe", MARGIN, RUNS[:1], TRIALS)
    print_rates("Safe when equal", "safe", 0, RUNS[::2], TRIALS // 4)
    print_rates("Unsafe at a loss of 7.5 points", "unsafe", 0.075, RUNS[:1], TRIALS // 4)
    print_advice()
    print_false_verdicts()


if __name__ == "__main__":
    main()
