"""Watching for traffic that a gateway has moved to a fallback, which hides an outage."""

from collections.abc import Sequence

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.findings import OnFallback, Recovery
from monitor.detection.watch import Alarm, Signal, Step, WatchState

METRIC = "fallback"
# By judgement. A few calls fall back on any busy day, and the gap keeps an alarm from flapping.
MOVED_SHARE, BACK_SHARE = 0.2, 0.05


def watch_fallbacks(state: WatchState, step: Step, baseline: Sequence[str]) -> list[Signal]:
    run, matrix = step.run, step.matrix
    moved, replies = int((run.values("fallbacks") > 0).sum()), int(run.answered.sum())
    if METRIC in state.alarms:
        if moved > BACK_SHARE * replies:
            return []
        del state.alarms[METRIC]
        return [Signal(METRIC, Recovery(), "resolved")]
    if moved < MOVED_SHARE * replies:
        return []
    state.alarms[METRIC] = Alarm(run.id, moved / replies)
    spares = _deployments(matrix, [run.id], on_fallback=True)
    usual, left = (_deployments(matrix, runs, on_fallback=False) for runs in (baseline, [run.id]))
    return [Signal(METRIC, OnFallback(moved, replies, sorted(spares), sorted(usual - left)))]


def _deployments(matrix: CaseMatrix, runs: Sequence[str], *, on_fallback: bool) -> set[str]:
    """Those that answered."""
    chosen = (matrix.rows("fallbacks", runs) > 0) == on_fallback
    answered = matrix.rows("refused", runs) >= 0
    return set(matrix.served_by("upstream", runs)[chosen & answered]) - {""}
