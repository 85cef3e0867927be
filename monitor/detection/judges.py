"""Whether a judge grades the same replies as it used to."""

from collections.abc import Mapping

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.figures import effect_of
from monitor.detection.levels import ROUNDING, Levels
from monitor.detection.watch import Step
from monitor.domain.columns import Floats
from monitor.domain.incident import RejudgedSample
from monitor.domain.metrics import Measure

# Standard errors. Chance reaches the first in one check of 100. The second, one in 20, is enough
# if the judge then explains more of the fall than the model does.
MOVED, LIKELY = 2.58, 1.64


def check_judge(
    step: Step, measure: Measure, levels: Levels, rejudged: Mapping[str, str]
) -> RejudgedSample | None:
    """Compare some runs with their copies, which today's judge has graded. None if none pair.

    If the judge is the same, a reply's two grades are as likely in either order.
    """
    matrix = step.matrix
    then, now = (matrix.rows(measure.source, runs) for runs in ([*rejudged], [*rejudged.values()]))
    if not (paired := ~np.isnan(then + now)).any():
        return None
    changes = (now - then)[paired]
    fall = effect_of(matrix, levels.outcome, levels.baseline, levels.since_baseline()).change
    errors = LIKELY if -changes.mean() > fall / 2 > 0 else MOVED
    is_clear = abs(changes.sum()) > errors * np.sqrt((changes**2).sum())
    return RejudgedSample(
        topic=measure.topic,
        replies=len(changes),
        before=round(float(then[paired].mean()), 6),
        after=round(float(now[paired].mean()), 6),
        has_moved=bool(is_clear and _matters(matrix, now - then, step.rules.detect.min_drop)),
        rejudged=dict(rejudged),
    )


def _matters(matrix: CaseMatrix, changes: Floats, min_drop: float) -> bool:
    """In the whole set or in a category, since either can open an incident."""
    parts = (changes, *(changes[:, mask] for mask in matrix.category_masks.values()))
    known = (part[~np.isnan(part)] for part in parts)
    return any(len(part) and abs(part.mean()) >= min_drop - ROUNDING for part in known)
