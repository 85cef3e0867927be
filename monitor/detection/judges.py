"""Whether a judge grades the same replies as it used to."""

from collections.abc import Mapping

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.levels import ROUNDING
from monitor.domain.columns import Floats
from monitor.domain.incident import RejudgedSample
from monitor.domain.metrics import Measure

# Standard errors, which chance reaches in one check of 100. A judge that is wrongly thought to have
# moved costs little: the model is then compared with a shorter baseline.
MOVED = 2.58


def check_judge(
    matrix: CaseMatrix, measure: Measure, rejudged: Mapping[str, str], min_drop: float
) -> RejudgedSample | None:
    """`rejudged` has, for some runs, the copy that today's judge graded. None if none pair.

    If the judge is the same, a reply's two grades are as likely in either order.
    """
    then, now = (matrix.rows(measure.source, runs) for runs in ([*rejudged], [*rejudged.values()]))
    if not (paired := ~np.isnan(then + now)).any():
        return None
    changes = (now - then)[paired]
    is_clear = abs(changes.sum()) > MOVED * np.sqrt((changes**2).sum())
    return RejudgedSample(
        topic=measure.topic,
        replies=len(changes),
        before=round(float(then[paired].mean()), 6),
        after=round(float(now[paired].mean()), 6),
        has_moved=bool(is_clear and _matters(matrix, now - then, min_drop)),
        rejudged=dict(rejudged),
    )


def _matters(matrix: CaseMatrix, changes: Floats, min_drop: float) -> bool:
    """In the whole set or in a category, since either can open an incident."""
    parts = (changes, *(changes[:, mask] for mask in matrix.category_masks.values()))
    known = (part[~np.isnan(part)] for part in parts)
    return any(len(part) and abs(part.mean()) >= min_drop - ROUNDING for part in known)
