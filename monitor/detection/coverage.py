"""Accounting for every case of a run: compared with earlier runs, too new, or not graded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.errors import ErrorWatch
from monitor.detection.scan import MANY_CASES
from monitor.domain.columns import Mask, column_means

MIN_GRADED = 0.8  # of the cases that the baseline holds; the same share that `compare` asks for


@dataclass(frozen=True)
class Coverage:
    """Numbers of cases."""

    watched: int = 0  # graded, and compared with earlier runs
    new: int = 0  # graded, with nothing to be compared with yet
    ungraded: int = 0  # in the run, with no grade
    expected: int = 0  # held by the baseline, and in this run or the one before

    @property
    def is_partial(self) -> bool:
        return self.watched < MIN_GRADED * self.expected

    @property
    def is_mostly_new(self) -> bool:
        return self.new > self.watched


def expected_cases(matrix: CaseMatrix, earlier: Sequence[str], errors: ErrorWatch) -> Mask:
    """Return those that have been graded, unless a person has accepted that they now fail."""
    held = _ever_graded(matrix, earlier)
    if errors.is_accepted:
        was_asked = ~np.isnan(matrix.rows("missed", errors.baseline)).all(0)
        held &= ~was_asked | _ever_graded(matrix, errors.baseline)
    return held


def cover(matrix: CaseMatrix, earlier: Sequence[str], expected: Mask, run_id: str) -> Coverage:
    """Cases that leave the set are missed in one run, and then no longer."""
    is_asked = ~np.isnan(matrix.rows("missed", [*earlier[-1:], run_id]))
    is_graded = _ever_graded(matrix, [run_id])
    cases = matrix.count_cases
    watched = cases(is_graded & _ever_graded(matrix, earlier))
    return Coverage(
        watched=watched,
        new=cases(is_graded) - watched,
        ungraded=cases(is_asked[-1]) - cases(is_graded),
        expected=cases(expected & is_asked.any(0)),
    )


def sharing_cases(matrix: CaseMatrix, runs: Sequence[str], run_id: str) -> list[str]:
    """Return those of the runs that this one can be compared with."""
    is_shared = ~np.isnan(matrix.rows("missed", runs) + matrix.rows("missed", [run_id]))
    return [run for run, shares in zip(runs, is_shared, strict=True) if shares.any()]


def floor_of(
    matrix: CaseMatrix,
    source: str,
    runs: Sequence[str],
    run_id: str,
    min_drop: float,
    margin: float,
) -> float | None:
    """Return accuracy or a score of these runs on that run's cases, if no drop from it could show.

    A regression must lose `min_drop`, and in a large set more than one case. `margin` multiplies
    that.
    """
    is_asked = ~np.isnan(matrix.rows("missed", [run_id])[0])
    means = column_means(matrix.rows(source, runs))
    if not (known := is_asked & ~np.isnan(means)).any():
        return None
    level, cases = float(means[known].mean()), matrix.count_cases(known)
    least = max(min_drop, (1.5 if cases > MANY_CASES else 0.25) / cases)
    return level if level < margin * least else None


def _ever_graded(matrix: CaseMatrix, runs: Sequence[str]) -> Mask:
    return np.asarray((matrix.rows("missed", runs) == 0).any(0))
