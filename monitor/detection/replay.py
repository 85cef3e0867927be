"""Passing the runs and decisions of a file or a backtest through a new detector, in time order."""

from dataclasses import replace

from monitor.config.detect import Rules, Sensitivity
from monitor.detection.detector import Detector
from monitor.detection.findings import Assessment, Event
from monitor.detection.run_data import RunData


class Replay:
    def __init__(self, sensitivity: Sensitivity | None = None) -> None:
        self._sensitivity = sensitivity
        self._earlier: dict[str, RunData] = {}  # `baseline set` can name any of them
        self._detector = Detector(load=lambda ids: [self._earlier[one] for one in ids])

    def observe(self, run: RunData) -> tuple[list[Event], Assessment]:
        """Return what people's decisions did before the run, and the run's own outcome."""
        if run.is_a_copy:  # it counts only when a later run names it
            self._earlier[run.id] = run
            return [], Assessment("learning")
        decided = []
        for decision in run.decisions:
            known = tuple(one for one in decision.runs if one in self._earlier)
            if known or decision.action == "accept":
                decided += self._detector.decide(replace(decision, runs=known))
        pairs = (pair for pair in run.rejudged.items() if self._earlier.keys() >= set(pair))
        run = self._earlier[run.id] = replace(run, rejudged=dict(pairs))
        rules = run.rules or Rules()
        if self._sensitivity:
            detect = rules.detect.model_copy(update={"sensitivity": self._sensitivity})
            rules = rules.model_copy(update={"detect": detect})
        return decided, self._detector.observe(run, rules)
