"""Other ways to spot a drop in accuracy. Each scores every run; a high score is an alert.

`grades` is indexed by history, run and case, and its first BASELINE runs are healthy.
"""

import numpy as np

BASELINE = 30


def fixed_threshold(grades, before, after):
    """How far the run's accuracy is below the baseline's mean."""
    accuracy = grades.mean(2)
    return accuracy[:, :BASELINE].mean(1, keepdims=True) - accuracy[:, BASELINE:]


def mcnemar(grades, before, after):
    """The one-sided z of cases lost and gained since the last baseline run."""
    reference, later = grades[:, BASELINE - 1 : BASELINE], grades[:, BASELINE:]
    lost, gained = (reference & ~later).sum(2), (~reference & later).sum(2)
    return (lost - gained) / np.sqrt(np.maximum(lost + gained, 1))


def knowing_cusum(grades, before, after):
    """Page's CUSUM, told each case's true chance before and after the drop."""
    if_right, if_wrong = np.log(after / before), np.log((1 - after) / (1 - before))
    steps = np.einsum("hrc,hc->hr", grades[:, BASELINE:], if_right - if_wrong)
    totals = (steps + if_wrong.sum(1, keepdims=True)).cumsum(1)
    return totals - np.minimum(np.minimum.accumulate(totals, axis=1), 0)


def tuned_bar(healthy_scores, false_per_run):
    """The lowest bar that is crossed no more often than that. Staying above it is one alert."""
    low, high = 0.0, float(healthy_scores.max())
    for _ in range(30):
        bar = (low + high) / 2
        crossings = (np.diff((healthy_scores > bar).astype(np.int8), prepend=0) == 1).mean()
        # A very low bar is seldom crossed too, because the scores stay above it.
        is_too_low = crossings > false_per_run or (healthy_scores > bar).mean() > 0.05
        low, high = (bar, high) if is_too_low else (low, bar)
    return high
