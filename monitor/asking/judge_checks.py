"""The bounds on checking a judge, which runs keep to and `plan` prices. All are judgement."""

from collections.abc import Sequence
from datetime import timedelta

MOST_CONTROLS = 5  # replies that must fail, for each judge endpoint
# They are given on a monitor's first run, and again after whichever of these comes sooner.
RUNS_BETWEEN_CONTROLS = 10
TIME_BETWEEN_CONTROLS = timedelta(days=1)

MOST_REJUDGED_RUNS = 3
REJUDGED_RESULTS = 400  # at most, unless one run has more


def runs_to_rejudge(results_in_a_run: int) -> int:
    """Return how many baseline runs are judged again before a change in grades is told."""
    return min(MOST_REJUDGED_RUNS, max(1, REJUDGED_RESULTS // results_in_a_run))


def spread_sample(baseline: Sequence[str], results_in_a_run: int) -> list[str]:
    """Return that many from across the baseline. Whole runs give each case a like grade."""
    size = min(runs_to_rejudge(results_in_a_run), len(baseline))
    return [baseline[(2 * part + 1) * len(baseline) // (2 * size)] for part in range(size)]
