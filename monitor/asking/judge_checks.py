"""The bounds on checking a judge, which runs keep to and `plan` prices. All are judgement."""

from datetime import timedelta

MOST_CONTROLS = 5  # replies that must fail, for each judge endpoint
# They are given on a monitor's first run, and again after whichever of these comes sooner.
RUNS_BETWEEN_CONTROLS = 10
TIME_BETWEEN_CONTROLS = timedelta(days=1)

MOST_REJUDGED_RUNS = 3
REJUDGED_RESULTS = 400  # at most, unless one run has more


def runs_to_rejudge(results_in_a_run: int) -> int:
    """Return how many baseline runs are judged again before an incident opens or worsens."""
    return min(MOST_REJUDGED_RUNS, max(1, REJUDGED_RESULTS // results_in_a_run))
