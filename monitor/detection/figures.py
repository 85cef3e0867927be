"""The figures behind a change: its size, the worst categories and the cases that broke."""

from collections.abc import Sequence

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.deployments import where_failed
from monitor.detection.effect import Effect, paired_effect
from monitor.detection.run_data import hash_of
from monitor.detection.scan import BETTER, WORSE, Split
from monitor.detection.versions import version_change
from monitor.domain.columns import Floats, Mask, column_means, ratio
from monitor.domain.incident import BrokenCase, CategoryChange, Figures
from monitor.domain.metrics import Measure

# These only keep an incident's stored evidence small.
MAX_CASES = 50
MAX_CATEGORIES = 5
DATING_SLACK = 2  # runs by which a small drop is often dated late
LEAST_LISTED_CHANGE = 0.005  # less would be shown as the same whole percentage


def effect_of(
    matrix: CaseMatrix,
    outcome: str,
    baseline: Sequence[str],
    changed: Sequence[str],
    scope: Mask | None = None,
) -> Effect:
    before, after = (matrix.rows(outcome, runs) for runs in (baseline, changed))
    return paired_effect(before, after, matrix.clusters, scope)


def context_figures(matrix: CaseMatrix, baseline: Sequence[str], changed: Sequence[str]) -> Figures:
    """Return what else differs between the two sets of runs, which may explain a change."""
    cut = max(len(baseline) - DATING_SLACK, 1)
    served = version_change(matrix, baseline[:cut], [*baseline[cut:], *changed])
    run, before, after = served or (None, None, None)
    return Figures(
        version_run=run,
        version_before=before,
        version_after=after,
        output_tokens_change=relative_change(matrix, "output_tokens", baseline, changed),
        reasoning_tokens_change=relative_change(matrix, "reasoning_tokens", baseline, changed),
    )


def split_figures(measure: Measure, split: Split) -> Figures:
    """Return the figures of a tested change, with its interval."""
    scan, effect = split.scan, split.effect
    figures = rate_figures(scan.matrix, measure, scan.outcome, split.earlier, split.later, effect)
    low, high = effect.interval(split.evidence(WORSE if effect.change > 0 else BETTER))
    figures.low, figures.high = (-high, -low) if measure.worse == "lower" else (low, high)
    if measure.metric == "refusals" or effect.change < 0:  # never refused is not always passed
        figures.broken_cases, figures.broken_count = [], 0
    return figures


def rate_figures(
    matrix: CaseMatrix,
    measure: Measure,
    outcome: str,
    baseline: Sequence[str],
    changed: Sequence[str],
    effect: Effect,
) -> Figures:
    before, after = (matrix.rows(outcome, runs) for runs in (baseline, changed))
    broken = (_fallen_cases if measure.metric == "score" else _broken_cases)(matrix, before, after)
    figures = context_figures(matrix, baseline, changed)
    figures.measure = measure.name
    figures.before, figures.after = as_measured(measure, effect)
    figures.confirmations = sum(matrix[run].trigger == "confirm" for run in changed[1:])
    figures.deployments = where_failed(matrix, outcome, baseline, changed)
    if not figures.deployments:
        figures.categories = _worst_categories(matrix, measure, before, after)
    figures.broken_cases, figures.broken_count = broken[:MAX_CASES], len(broken)
    return figures


def relative_change(
    matrix: CaseMatrix, quantity: str, baseline: Sequence[str], changed: Sequence[str]
) -> float | None:
    before, after = (column_means(matrix.rows(quantity, runs)) for runs in (baseline, changed))
    paired = ~np.isnan(before + after)
    total = before[paired].sum()
    return round(float(after[paired].sum() / total - 1), 6) if total > 0 else None


def as_measured(measure: Measure, effect: Effect) -> tuple[float, float]:
    """Before and after. An effect is on failures, the opposite of accuracy and of a score."""
    if measure.worse == "lower":
        return 1 - effect.before, 1 - effect.after
    return effect.before, effect.after


def _fallen_cases(matrix: CaseMatrix, before: Floats, after: Floats) -> list[BrokenCase]:
    """Cases whose score fell, by most first. A case's repeats count together."""
    old, new = (1 - _case_means(matrix, side) for side in (before, after))
    fallen = {matrix.keys[at]: at for at in np.flatnonzero(old - new > LEAST_LISTED_CHANGE)}
    ranked = sorted(fallen.values(), key=lambda at: (new[at] - old[at], matrix.case_ids[at]))
    return [
        BrokenCase(
            key=hash_of(matrix.keys[at]),
            id=matrix.case_ids[at],
            before=round(float(old[at]), 4),
            after=round(float(new[at]), 4),
        )
        for at in ranked
    ]


def _case_means(matrix: CaseMatrix, rows: Floats) -> Floats:
    """Return for each column the mean of all of its case's values."""
    totals = np.bincount(matrix.clusters, np.nansum(rows, 0))
    counts = np.bincount(matrix.clusters, (~np.isnan(rows)).sum(0))
    return ratio(totals, counts)[matrix.clusters]


def _broken_cases(matrix: CaseMatrix, before: Floats, after: Floats) -> list[BrokenCase]:
    """Cases of which no repeat failed in the baseline, those least likely to be chance first."""
    passed, flawed, graded, failed = (
        np.bincount(matrix.clusters, found.sum(0))[matrix.clusters].astype(int)
        for found in (before == 0, before == 1, ~np.isnan(after), after == 1)
    )
    broken = {
        matrix.keys[at]: at for at in np.flatnonzero((passed > 0) & (flawed == 0) & (failed > 0))
    }
    ranked = sorted(
        broken.values(), key=lambda at: (-failed[at], graded[at], -passed[at], matrix.case_ids[at])
    )
    return [
        BrokenCase(
            key=hash_of(matrix.keys[at]),
            id=matrix.case_ids[at],
            failed=int(failed[at]),
            out_of=int(graded[at]),
        )
        for at in ranked
    ]


def _worst_categories(
    matrix: CaseMatrix, measure: Measure, before: Floats, after: Floats
) -> list[CategoryChange]:
    effects = {
        name: paired_effect(before, after, matrix.clusters, mask)
        for name, mask in matrix.category_masks.items()
    }
    worse = [name for name, effect in effects.items() if effect.change > LEAST_LISTED_CHANGE]
    # Weighed by size, so that one miss among three cases does not lead the list.
    worse.sort(key=lambda name: -effects[name].change * effects[name].cases ** 0.5)
    sides = {name: as_measured(measure, effects[name]) for name in worse[:MAX_CATEGORIES]}
    return [CategoryChange(name=name, before=at[0], after=at[1]) for name, at in sides.items()]
