"""Cases that a run's files lack. A report that stopped early often looks like a whole one."""

from monitor.detection.coverage import MIN_GRADED, expected_cases
from monitor.detection.run_data import hash_of
from monitor.domain.result import Result
from monitor.store import results, run_data, runs
from monitor.store.database import Connection

MISSING = "it is not in the result files, as when a run stops early"


def add_missing_cases(connection: Connection, monitor: str, run_id: str) -> None:
    """If the run is far smaller than the last, its missing cases count as skipped.

    So it stays `partial`, and alerts, until they are back or a person accepts that they are gone.
    """
    detector = run_data.detector_of(connection, monitor)
    state, matrix = detector.state, detector.matrix
    present = set(results.columns(connection, run_id, ("case_hash",))["case_hash"])
    if not state.last_run:
        return
    if len(present) >= MIN_GRADED * (runs.get(connection, state.last_run).cases or 0):
        return
    matrix.fetch(detector.runs_in_use())
    levels = state.accuracy.levels
    is_expected = expected_cases(matrix, [*levels.baseline, *levels.current], state.errors)
    expected = {
        hash_of(key) for key, wanted in zip(matrix.keys, is_expected, strict=True) if wanted
    }
    missing = expected - present
    earlier = results.without_text(connection, state.last_run)
    results.add(connection, run_id, [_skipped(one) for one in earlier if one.case_hash in missing])


def _skipped(earlier: Result) -> Result:
    return Result(
        case=earlier.case,
        case_hash=earlier.case_hash,
        asked_hash=earlier.case_hash,
        repeat=earlier.repeat,
        position=earlier.position,
        category=earlier.category,
        blind=False,
        reply_status="unsupported",
        status="unsupported",
        correct=None,
        grader_revision=earlier.grader_revision,
        error=MISSING,
        error_summary=MISSING,
    )
