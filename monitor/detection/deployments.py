"""Finding the deployments that a change sits on, where several serve one endpoint."""

from collections.abc import Sequence

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.domain.columns import SHORTFALL, Floats, column_means
from monitor.domain.incident import Deployment
from monitor.domain.metrics import Measure

NAMED_BY = ("upstream", "model", "fingerprint")  # the first that explains the change
# By judgement. Two deployments must differ by three standard errors. Each further one doubles the
# ways to split them, which adds 2 ln 2 to the square of that bar.
SQUARED_ERRORS, PER_FURTHER_ONE = 9, 1.4
FEWEST_RESULTS = 4  # on each side
MOST_ELSEWHERE = 1 / 3  # of the change on the blamed ones
MAX_LISTED = 6


def where_failed(
    matrix: CaseMatrix, outcome: str, baseline: Sequence[str], changed: Sequence[str]
) -> list[Deployment]:
    """Each result counts against its case's baseline, since a router may pick by the case."""
    failed = matrix.rows(outcome, changed)
    excess = failed - column_means(matrix.rows(outcome, baseline))
    found = []
    for name, is_blamed, own in _split(matrix, changed, failed, excess):
        found.append(Deployment(name=name, is_blamed=is_blamed, results=len(own)))
        if outcome.startswith(SHORTFALL):
            found[-1].value = 1 - float(own.mean())
        else:
            found[-1].failed = int(own.sum())
    return found


def where_slow(
    matrix: CaseMatrix, measure: Measure, baseline: Sequence[str], changed: Sequence[str]
) -> list[Deployment]:
    values = matrix.rows(measure.source, changed)
    usual = column_means(matrix.rows(measure.source, baseline))
    excess = np.log1p(values) - np.log1p(usual)
    excess *= -1 if measure.worse == "lower" else 1
    return [
        Deployment(
            name=name, is_blamed=is_blamed, results=len(own), value=measure.of_values(own, None)
        )
        for name, is_blamed, own in _split(matrix, changed, values, excess)
    ]


def _split(
    matrix: CaseMatrix, runs: Sequence[str], values: Floats, excess: Floats
) -> list[tuple[str, bool, Floats]]:
    """Each deployment with its values, the worst first. Empty unless some are to blame."""
    if all(len(matrix[run].served) < 2 for run in runs):
        return []
    for part in NAMED_BY:
        names = matrix.served_by(part, runs)
        names[np.isnan(excess)] = ""
        places = {name: names == name for name in np.unique(names) if name}
        ranked = sorted(places, key=lambda name: -excess[places[name]].mean())
        if blamed := _count_blamed([excess[places[name]] for name in ranked]):
            found = [(name, at < blamed, values[places[name]]) for at, name in enumerate(ranked)]
            *worst, best = found
            return [*worst[: MAX_LISTED - 1], best]
    return []


def _count_blamed(groups: list[Floats]) -> int:
    """How many of the first groups stand apart from the rest most clearly, or 0."""
    if len(groups) < 2:
        return 0
    excess = np.concatenate(groups, dtype=np.float64)
    best, blamed = SQUARED_ERRORS + PER_FURTHER_ONE * (len(groups) - 2), 0
    for count, size in enumerate(np.cumsum([len(one) for one in groups[:-1]]), 1):
        worse, rest = excess[:size], excess[size:]
        if min(len(worse), len(rest)) < FEWEST_RESULTS or worse.mean() <= max(rest.mean(), 0):
            continue
        gap = (worse.mean() - rest.mean()) ** 2 / (excess.var() * (1 / size + 1 / len(rest)))
        if gap > best and rest.mean() <= MOST_ELSEWHERE * worse.mean():
            best, blamed = gap, count
    return blamed
