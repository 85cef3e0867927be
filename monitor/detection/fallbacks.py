"""Watching for traffic that a gateway has moved to a fallback, which hides an outage."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.findings import Event, OnFallback, Recovery
from monitor.detection.watch import Alarm, Step, Watch

# By judgement. A few calls fall back on any busy day, and the gap keeps an alarm from flapping.
MOVED_SHARE, BACK_SHARE = 0.2, 0.05


@dataclass
class FallbackWatch(Watch):
    metric: str = "fallback"
    alarm: Alarm | None = None

    def observe(self, step: Step) -> list[Event]:
        run, matrix = step.run, step.matrix
        moved, replies = int((run.values("fallbacks") > 0).sum()), int(run.answered.sum())
        if alarm := self.alarm:
            if moved > BACK_SHARE * replies:
                return []
            self.alarm = None
            return [Event("resolved", self.metric, alarm.since, Recovery())]
        if moved < MOVED_SHARE * replies:
            return []
        self.alarm = Alarm(since=run.id)
        spares = _deployments(matrix, [run.id], on_fallback=True)
        usual = _deployments(matrix, step.baseline, on_fallback=False)
        left = _deployments(matrix, [run.id], on_fallback=False)
        finding = OnFallback(moved, replies, sorted(spares), sorted(usual - left))
        return [Event("opened", self.metric, run.id, finding)]


def _deployments(matrix: CaseMatrix, runs: Sequence[str], *, on_fallback: bool) -> set[str]:
    """Those that answered."""
    chosen = (matrix.rows("fallbacks", runs) > 0) == on_fallback
    answered = matrix.rows("answered", runs) > 0
    return set(matrix.served_by("upstream", runs)[chosen & answered]) - {""}
