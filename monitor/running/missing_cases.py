"""Cases that a run's files lack. A report that stopped early often looks like a whole one."""

from collections import Counter
from itertools import compress

from monitor.detection.coverage import MIN_GRADED
from monitor.domain.columns import Columns
from monitor.domain.result import Result
from monitor.store import results, run_data
from monitor.store.database import Connection

MISSING = "it is not in the result files, as when a run stops early"
USUAL_RUNS = 3  # of which most must have graded a case, so that one stray push sets no standard


def add_missing_cases(connection: Connection, monitor: str, run_id: str) -> None:
    """If the run is a small part of the usual suite, the rest counts as skipped.

    So it stays `partial`, and alerts, until the rest is back or a person accepts that it is gone.
    """
    present = set(results.columns(connection, run_id, ("case_hash",))["case_hash"])
    # The baseline for errors takes in no run that lacks much, unless a person moves it.
    normal = run_data.detector_of(connection, monitor).state.errors.baseline[-USUAL_RUNS:]
    times = Counter(case for run in normal for case in _graded_cases(connection, run))
    usual = {case for case, graded in times.items() if 2 * graded > len(normal)}
    is_another_suite = 2 * len(present & usual) < len(present)
    if len(present) >= MIN_GRADED * len(usual) or is_another_suite:
        return
    missing = usual - present
    for run in normal:  # a result that is stored already stays as it is
        earlier = results.without_text(connection, run)
        results.add(
            connection, run_id, [_skipped(one) for one in earlier if one.case_hash in missing]
        )


def _graded_cases(connection: Connection, run_id: str) -> set[str]:
    found = results.columns(connection, run_id, ("case_hash", "status", "correct", "scores"))
    return set(compress(found["case_hash"], Columns.of_fields(found).graded))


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
