"""Who is blamed when the judge, the model or both get worse, with the real detector.

A reply has a hidden quality: its case's own, plus chance. The judge sees that with noise of its
own, so it does not always give one reply the same grade.
"""

from dataclasses import replace
from datetime import timedelta
from itertools import count

import numpy as np

from monitor.asking.judge_checks import spread_sample
from monitor.config.detect import Rules
from monitor.detection.detector import Detector
from monitor.detection.run_data import RunData
from monitor.domain.columns import OK
from tests.simulation import START

HISTORIES, BASELINE_RUNS, LATER_RUNS = 100, 20, 10
CASE_SPREAD, REPLY_NOISE, JUDGE_NOISE = 2.0, 1.0, 0.5
USUAL_QUALITY = 2.0  # which gives about 80% of passes
CUTS = {"passes": np.array([0.0]), "1 to 5": np.array([-2.0, -0.7, 0.7, 2.0])}
DROPS = ((5, 0), (10, 0), (0, 5), (0, 10), (5, 5), (10, 10))  # points of the judge and the model


class Simulation:
    def __init__(self, kind: str, cases: int, seed: int) -> None:
        self.kind, self.random = kind, np.random.default_rng(seed)
        self.cases = self.random.normal(USUAL_QUALITY, CASE_SPREAD, cases)
        self.keys = [f"c{number}" for number in range(cases)]
        self.runs: dict[str, RunData] = {}
        self.replies: dict[str, np.ndarray] = {}
        self._numbers = count()

    def grades(self, quality: np.ndarray) -> np.ndarray:
        seen = quality + self.random.normal(0, JUDGE_NOISE, quality.shape)
        return (seen[..., None] > CUTS[self.kind]).mean(-1)

    def shift_for(self, points: float) -> float:
        """Return the loss of quality that lowers the grades by so much."""
        shifts = np.linspace(0, 3, 31)
        quality = self.cases + self.random.normal(0, REPLY_NOISE, (100, len(self.cases)))
        means = np.array([self.grades(quality - shift).mean() for shift in shifts])
        return float(np.interp(points / 100, means[0] - means, shifts))

    def graded(self, replies: np.ndarray, strictness: float, trigger: str = "schedule") -> RunData:
        number, grades, size = next(self._numbers), self.grades(replies - strictness), len(replies)
        has_passes = self.kind == "passes"
        run = RunData(
            id=str(number),
            time=START + number * timedelta(hours=6),
            trigger=trigger,
            keys=self.keys,
            case_ids=self.keys,
            categories=[None] * size,
            repeats=np.zeros(size, np.int32),
            status=np.full(size, OK, np.int8),
            correct=(grades if has_passes else np.full(size, -1)).astype(np.int8),
            scores={} if has_passes else {"judge": grades},
            measures={},
        )
        self.runs[run.id], self.replies[run.id] = run, replies
        return run

    def detector(self, state: dict | None) -> Detector:
        return Detector(state, lambda ids: [self.runs[one] for one in ids])

    def step(self, detector: Detector, strictness: float, loss: float) -> tuple[Detector, list]:
        """One run, with the check that a live monitor makes before it tells of a drop."""
        replies = self.cases - loss + self.random.normal(0, REPLY_NOISE, len(self.cases))
        run, state = self.graded(replies, strictness), detector.state.dump()
        outcome = detector.observe(run, Rules())
        if baseline := outcome.doubts.get("accuracy" if self.kind == "passes" else "score.judge"):
            sample = spread_sample(baseline, len(self.cases))
            copies = {
                one: self.graded(self.replies[one], strictness, "rejudged").id for one in sample
            }
            detector = self.detector(state)
            outcome = detector.observe(replace(run, rejudged=copies), Rules())
        return detector, list(outcome.events)


def outcomes(kind: str, cases: int, seed: int) -> list[tuple[bool, bool]]:
    """Return for each of DROPS whether the judge was warned of, and the model blamed."""
    simulation = Simulation(kind, cases, seed)
    detector = simulation.detector(None)
    for _ in range(BASELINE_RUNS):
        detector, _ = simulation.step(detector, 0, 0)
    baseline, found = detector.state.dump(), []
    for judge, model in DROPS:
        strictness = simulation.shift_for(judge)
        loss = simulation.shift_for(judge + model) - strictness if model else 0
        detector, told = simulation.detector(baseline), set()
        for _ in range(LATER_RUNS):
            detector, events = simulation.step(detector, strictness, loss)
            told |= {(event.kind, event.metric) for event in events}
        is_blamed = bool(told & {("opened", "accuracy"), ("opened", "score")})
        found.append((("notice", "judge") in told, is_blamed))
    return found


def main() -> None:
    print("Shares of histories with a warning about the judge, and with an incident of the model")
    print("| Judge and model fall by |", " | ".join(f"{j} and {m}" for j, m in DROPS), "|")
    for kind in CUTS:
        for cases in (40, 200):
            shares = np.mean([outcomes(kind, cases, seed) for seed in range(HISTORIES)], axis=0)
            cells = (f"{warned:.0%}, {blamed:.0%}" for warned, blamed in shares)
            print(f"| {cases} cases, {kind} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
