"""Evidence in words and figures, for the person who gets the alert."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.detection.effect import Effect, column_means, paired_effect
from monitor.detection.frame import Frame
from monitor.detection.model import Evidence, Floats, Mask
from monitor.detection.versions import version_change

MAX_CASES = 50
MAX_CATEGORIES = 5
NOTABLE_TOKEN_CHANGE = 0.1


def category_masks(frame: Frame) -> dict[str, Mask]:
    names = sorted(set(filter(None, frame.categories)))
    labels = np.array(frame.categories, object)
    return {name: labels == name for name in names}


def effect_of(
    frame: Frame,
    outcome: str,
    baseline: Sequence[str],
    changed: Sequence[str],
    scope: Mask | None = None,
) -> Effect:
    before, after = (column_means(frame.matrix(outcome, runs)) for runs in (baseline, changed))
    return paired_effect(before, after, frame.clusters, scope)


def rate_headline(metric: str, effect: Effect, category: str | None = None) -> str:
    """`effect` is on failures, of which accuracy is the opposite."""
    before, after, low, high = _as_told(metric, effect)
    low, high = (low, high) if after >= before else (-high, -low)
    return (
        f"{metric}{f' in {category}' if category else ''} {'rose' if after >= before else 'fell'} "
        f"{100 * abs(after - before):.1f} points ({before:.1%} -> {after:.1%}, "
        f"95% interval {100 * low:.1f} to {100 * high:.1f})"
    )


def rate_evidence(
    frame: Frame,
    metric: str,
    outcome: str,
    baseline: Sequence[str],
    changed: Sequence[str],
    effect: Effect,
    headline: str,
) -> Evidence:
    before, after = (column_means(frame.matrix(outcome, runs)) for runs in (baseline, changed))
    broken = broken_cases(frame, before, after)
    old, new, low, high = _as_told(metric, effect)
    return Evidence(
        headline,
        metric,
        old,
        new,
        low,
        high,
        confirmations=sum(frame[run].trigger == "confirm" for run in changed[1:]),
        categories=_worst_categories(frame, metric, before, after),
        broken_cases=broken[:MAX_CASES],
        broken_count=len(broken),
        notes=token_notes(frame, baseline, changed),
        **version_change(frame, baseline, changed),
    )


def broken_cases(frame: Frame, before: Floats, after: Floats) -> list[dict[str, str]]:
    """Cases of which no repeat failed in the baseline, the most often failing first."""
    flawed = {frame.keys[column] for column in np.flatnonzero(before > 0)}
    columns = np.flatnonzero((before == 0) & (after > 0))
    ranked = sorted(columns, key=lambda column: (-after[column], frame.case_ids[column]))
    names = {frame.keys[column]: frame.case_ids[column] for column in ranked}
    return [{"key": key, "id": name} for key, name in names.items() if key not in flawed]


def relative_change(
    frame: Frame, measure: str, baseline: Sequence[str], changed: Sequence[str]
) -> float | None:
    before, after = (column_means(frame.matrix(measure, runs)) for runs in (baseline, changed))
    paired = ~np.isnan(before + after)
    total = before[paired].sum()
    return float(after[paired].sum() / total - 1) if total > 0 else None


def token_notes(frame: Frame, baseline: Sequence[str], changed: Sequence[str]) -> list[str]:
    for measure, name in (("reasoning_tokens", "Reasoning"), ("output_tokens", "Output")):
        change = relative_change(frame, measure, baseline, changed)
        if change is not None and abs(change) >= NOTABLE_TOKEN_CHANGE:
            return [f"{name} tokens {change:+.0%}."]
    return []


def _as_told(metric: str, effect: Effect) -> tuple[float, float, float, float]:
    low, high = effect.interval
    if metric == "accuracy":
        return 1 - effect.before, 1 - effect.after, -high, -low
    return effect.before, effect.after, low, high


def _worst_categories(
    frame: Frame, metric: str, before: Floats, after: Floats
) -> list[dict[str, Any]]:
    effects = {
        name: paired_effect(before, after, frame.clusters, mask)
        for name, mask in category_masks(frame).items()
    }
    worse = [name for name, effect in effects.items() if effect.change > 0.005]
    # Weighed by size, so that one miss among three cases does not lead the list.
    worse.sort(key=lambda name: -effects[name].change * effects[name].cases ** 0.5)
    told = {name: _as_told(metric, effects[name]) for name in worse[:MAX_CATEGORIES]}
    listed = [{"name": name, "before": old, "after": new} for name, (old, new, *_) in told.items()]
    return listed if len(effects) > 1 else []
