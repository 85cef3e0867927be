"""Passing recorded runs through the detector, to see which incidents they open."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from monitor.config.detect import Rules, Sensitivity
from monitor.detection.detector import Detector
from monitor.detection.model import RESOLUTIONS, Event, Outcome, RunData


class Replay:
    """One monitor's runs, given in time order."""

    def __init__(self, monitor: str, sensitivity: Sensitivity | None = None) -> None:
        self.incidents: list[dict[str, Any]] = []
        self._monitor, self._sensitivity = monitor, sensitivity
        self._open: dict[str, dict[str, Any]] = {}
        # `baseline set` can name any earlier run.
        self._earlier: dict[str, RunData] = {}
        self._detector = Detector(load=lambda ids: [self._earlier[one] for one in ids])

    def observe(self, run: RunData) -> Outcome:
        for change in run.baseline_changes:
            known = tuple(one for one in change.runs if one in self._earlier)
            events = self._detector.change_baseline(replace(change, runs=known))
            self._record(events, run, by_person=True)
        self._earlier[run.id] = run
        rules = run.rules or Rules()
        if self._sensitivity:
            detect = rules.detect.model_copy(update={"sensitivity": self._sensitivity})
            rules = rules.model_copy(update={"detect": detect})
        outcome = self._detector.observe(run, rules)
        self._record(outcome.events, run)
        return outcome

    def _record(self, events: Sequence[Event], run: RunData, by_person: bool = False) -> None:
        for event in events:
            told = {"summary": event.evidence.headline, "evidence": asdict(event.evidence)}
            if event.kind in ("opened", "noted"):
                self._open[event.metric] = {
                    "monitor": self._monitor,
                    "metric": event.metric,
                    "state": "open",
                    "severity": event.severity,
                    "opened_at": run.time,
                    "resolved_at": None,
                    "resolution": None,
                    "since_run": event.since_run,
                    "opened_run": run.id,
                    "resolved_run": None,
                } | told
                self.incidents.append(self._open[event.metric])
            if event.kind == "worsened":
                self._open[event.metric] |= told
            elif event.kind in RESOLUTIONS:
                self._open.pop(event.metric).update(
                    state="resolved",
                    resolved_at=run.time,
                    resolved_run=None if by_person else run.id,
                    resolution=RESOLUTIONS[event.kind],
                )


def backtest(
    runs: Iterable[tuple[str, RunData]], sensitivity: Sensitivity | None = None
) -> list[dict[str, Any]]:
    """The incidents of runs that come one monitor after another, each in time order."""
    incidents: list[dict[str, Any]] = []
    for monitor, own in groupby(runs, key=lambda pair: pair[0]):
        replay = Replay(monitor, sensitivity)
        for _, run in own:
            replay.observe(run)
        incidents += replay.incidents
    return [{"id": str(number)} | incident for number, incident in enumerate(incidents, 1)]
