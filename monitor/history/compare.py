"""B against A, case by case."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from monitor.detection.effect import Z_95
from monitor.formats import count, dollars, milliseconds, percent
from monitor.history.sides import CaseScore, Side
from monitor.history.statistics import exact_p_value, standard_error

Document = dict[str, Any]
Pair = tuple[str, CaseScore, CaseScore]

MIN_PAIRED = 0.8
SIGNIFICANT = 0.05
ERRORS_FOR_POWER = 2.8  # a drop of this many standard errors is seen four times in five
FEWEST_LOSSES = 6  # with fewer, not even all-one-way reaches p < 0.05
MOVED = 0.5  # of a case's pass rate, for it to count as lost or gained
# The name, the title, the field that it sums up, how, and how it is written.
MEASURES: tuple[tuple[str, str, str, Callable[[Any], Any], Callable[[float], str]], ...] = (
    ("latency_p50_ms", "p50 latency", "latency_ms", np.median, milliseconds),
    (
        "latency_p95_ms",
        "p95 latency",
        "latency_ms",
        lambda all_: np.percentile(all_, 95),
        milliseconds,
    ),
    ("ttft_p50_ms", "Time to first token", "ttft_ms", np.median, milliseconds),
    ("output_tokens", "Output tokens per case", "output_tokens", np.mean, "{:,.0f}".format),
    (
        "reasoning_tokens",
        "Reasoning tokens per case",
        "reasoning_tokens",
        np.mean,
        "{:,.0f}".format,
    ),
    ("cost_usd", "Cost per case", "cost_usd", np.mean, dollars),
    ("cost_per_correct_usd", "Cost per correct answer", "cost_usd", np.mean, dollars),
)


def compare(a: Side, b: Side) -> Document:
    pairs, cases = pair_up(a, b), max(len(a.cases), len(b.cases))
    is_comparable = bool(pairs) and len(pairs) >= MIN_PAIRED * cases
    accuracy = _accuracy(pairs)
    verdict = "inconclusive"
    if is_comparable and accuracy["p_value"] < SIGNIFICANT:
        verdict = "worse" if accuracy["b"] < accuracy["a"] else "better"
    categories = sorted({new.category for _, _, new in pairs if new.category})
    comparison = {
        "verdict": verdict,
        "a": a.model_dump(exclude={"cases", "format"}),
        "b": b.model_dump(exclude={"cases", "format"}),
        "cases": cases,
        "paired": len(pairs),
        "comparable": is_comparable,
        "smallest_drop": accuracy.pop("smallest_drop"),
        "accuracy": accuracy,
        "categories": [
            {"name": name} | _accuracy([pair for pair in pairs if pair[2].category == name])
            for name in categories
        ],
        "measures": [found for measure in MEASURES if (found := _measure(pairs, *measure))],
        "lost_cases": [_case(pair) for pair in pairs if _change(pair) <= -MOVED],
        "gained_cases": [_case(pair) for pair in pairs if _change(pair) >= MOVED],
    }
    return comparison | {"summary": _summary(comparison)}


def pair_up(a: Side, b: Side) -> list[Pair]:
    """By hash, or by id where one side was imported without hashes. Both must be graded."""
    old = a.cases
    if any(all(key == score.case for key, score in side.cases.items()) for side in (a, b)):
        by_id = {score.case: score for score in a.cases.values()}
        old = {key: by_id[score.case] for key, score in b.cases.items() if score.case in by_id}
    return [
        (key, old[key], new)
        for key, new in b.cases.items()
        if key in old and old[key].graded and new.graded
    ]


def _change(pair: Pair) -> float:
    _, old, new = pair
    return new.correct / new.graded - old.correct / old.graded


def _case(pair: Pair) -> Document:
    key, old, new = pair
    rates = {"a": old.correct / old.graded, "b": new.correct / new.graded}
    return {"case": new.case, "case_hash": key, "category": new.category} | rates


def _accuracy(pairs: Sequence[Pair]) -> Document:
    if not pairs:
        unknown = dict.fromkeys(("a", "b", "low", "high", "p_value", "smallest_drop"))
        return unknown | {"lost": 0, "gained": 0}
    counts = np.array(
        [(old.correct, old.graded, new.correct, new.graded) for _, old, new in pairs]
    ).T
    old, new = counts[0] / counts[1], counts[2] / counts[3]
    changes = new - old
    change, error = float(changes.mean()), standard_error(changes)
    smallest = max(ERRORS_FOR_POWER * error, FEWEST_LOSSES / len(pairs))
    return {
        "a": float(old.mean()),
        "b": float(new.mean()),
        "low": max(change - Z_95 * error, -1),
        "high": min(change + Z_95 * error, 1),
        "p_value": exact_p_value(*counts),
        "lost": int((changes <= -MOVED).sum()),
        "gained": int((changes >= MOVED).sum()),
        "smallest_drop": smallest if smallest <= 1 else None,
    }


def _measure(
    pairs: Sequence[Pair],
    name: str,
    title: str,
    field: str,
    summarise: Callable[[Any], Any],
    show: Callable[[float], str],
) -> Document | None:
    known = [both for _, *both in pairs if all(getattr(one, field) is not None for one in both)]
    figures = []
    for side in zip(*known, strict=True):
        figure = float(summarise([getattr(score, field) for score in side]))
        if name == "cost_per_correct_usd":
            if not (right := np.mean([score.correct / score.graded for score in side])):
                return None
            figure /= float(right)
        figures.append(figure)
    if not any(figures):
        return None
    old, new = figures
    shown = [show(old), show(new), f"{new / old - 1:+.0%}" if old else "-"]
    return {"name": name, "title": title, "a": old, "b": new, "shown": shown}


def _summary(comparison: Document) -> list[str]:
    accuracy, smallest = comparison["accuracy"], comparison["smallest_drop"]
    lines = [
        f"{side.upper()}: {about['label']} ({about['monitor']}, "
        f"{about['model_version'] or 'version unknown'}, {count(len(about['runs']), 'run')})"
        for side in "ab"
        if (about := comparison[side])
    ]
    paired = f"{comparison['paired']} of {comparison['cases']} cases"
    if not comparison["comparable"]:
        return [*lines, f"Cannot compare: only {paired} are graded on both sides, under 80%."]
    lead = {"worse": "B is worse", "better": "B is better", "inconclusive": "Inconclusive"}
    lines.append(
        f"{lead[comparison['verdict']]}: {percent(accuracy['a'])} -> {percent(accuracy['b'])} on "
        f"{paired} (95% interval {100 * accuracy['low']:+.1f} to {100 * accuracy['high']:+.1f} "
        f"points, p = {accuracy['p_value']:.2g})."
    )
    reach = f"about {100 * smallest:.1f} points" if smallest else "none: there are too few cases"
    caveat = " That is not evidence that they are the same."
    lines.append(
        f"The smallest drop that this comparison could see is {reach}."
        + (caveat if comparison["verdict"] == "inconclusive" else "")
    )
    return lines
