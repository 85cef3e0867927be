"""The runs that `plan` expects a drop to take, beside those that the real detector takes."""

import numpy as np

from monitor.config.detect import Rules
from monitor.detection.detector import Detector
from monitor.detection.evalue import MAX_WINDOW
from monitor.history.power import Tallies, runs_to_catch
from tests.simulation import History

BASELINE_RUNS = 30
HISTORIES = 30


def expected_and_taken(cases: int, drop: float, seed: int) -> tuple[np.ndarray, float]:
    history, detector, rules = History(cases, seed).add(BASELINE_RUNS), Detector(), Rules()
    for run in history.runs:
        detector.observe(run, rules)
    tallies = Tallies.of(detector.matrix, detector.state.baseline)
    assert tallies
    expected = runs_to_catch(tallies, BASELINE_RUNS, drop, rules.detect)
    passes, trigger, scheduled = history.passes * (1 - drop / history.passes.mean()), None, 0
    for _ in range(MAX_WINDOW):
        scheduled += trigger is None
        run = history.add(passes=passes, trigger=trigger or "schedule").runs[-1]
        trigger = detector.observe(run, rules).next_run
        if "accuracy" in detector.open_topics():
            return expected, scheduled
    return expected, np.inf


def main() -> None:
    print("cases, points: median, 9 in 10 and share caught, by plan | by the detector")
    for cases, drop in ((10, 0.03), (40, 0.03), (200, 0.03), (10, 0.1), (40, 0.1), (200, 0.1)):
        pairs = [expected_and_taken(cases, drop, seed) for seed in range(HISTORIES)]
        sides = np.concatenate([one for one, _ in pairs]), np.array([one for _, one in pairs])
        figures = (
            f"{np.quantile(runs, [0.5, 0.9], method='inverted_cdf')} {np.isfinite(runs).mean():.0%}"
            for runs in sides
        )
        print(f"{cases}, {100 * drop:.0f}: {' | '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
