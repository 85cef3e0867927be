"""A run's totals, worked out once from its results and stored on its row."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from sqlalchemy import Row

Key = TypeVar("Key", bound=Hashable)

TOTALS = (
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
    "judge_cost_usd",
)
SERVED = ("model", "fingerprint", "weights", "upstream")


def summarise(results: Sequence[Row[Any]]) -> dict[str, Any]:
    """Values for the runs table, from the rows of `store.results.scores`."""
    statuses = Counter(result.status for result in results)
    grades = _known(results, "correct")
    splits = _tallies(results, lambda result: "blind" if result.blind else "dev")
    return {
        "cases": len({result.case_hash for result in results}),
        "graded": len(grades),
        "correct": sum(grades),
        "accuracy": sum(grades) / len(grades) if grades else None,
        "errors": statuses["error"],
        **{name: statuses[name] for name in ("ungraded", "unsupported", "refused", "truncated")},
        **_speed(results),
        **{name: sum(known) if (known := _known(results, name)) else None for name in TOTALS},
        "cost_per_correct_usd": _cost_per_correct(results),
        "price": _price(results),
        **_served(results),
        "categories": _tallies(results, lambda result: result.category),
        "splits": splits if "blind" in splits else None,
    }


def context_map(
    results: Sequence[Row[Any]], places: Mapping[str, tuple[int, float]]
) -> list[dict[str, Any]] | None:
    """Scores by prompt length and depth of the fact. `places` has those, by case hash."""
    cells = _tallies(results, lambda result: places.get(result.case_hash))
    refused = Counter(places.get(row.case_hash) for row in results if row.status == "unsupported")
    return [
        {"tokens": tokens, "depth": depth, "unsupported": refused[tokens, depth]} | tally
        for (tokens, depth), tally in sorted(cells.items())
    ] or None


def _known(results: Sequence[Row[Any]], name: str) -> list[Any]:
    return [value for result in results if (value := getattr(result, name)) is not None]


def _tallies(
    results: Sequence[Row[Any]], group: Callable[[Row[Any]], Key | None]
) -> dict[Key, dict[str, Any]]:
    tallies: dict[Key, dict[str, Any]] = {}
    for result in results:
        if (key := group(result)) is not None:
            tally = tallies.setdefault(key, {"graded": 0, "correct": 0})
            tally["graded"] += result.correct is not None
            tally["correct"] += bool(result.correct)
    return tallies


def _speed(results: Sequence[Row[Any]]) -> dict[str, float | None]:
    answered = [result for result in results if result.status != "error"]
    latencies = _known(answered, "latency_ms")
    if typical := _percentile(latencies, 50):
        # A timeout took at least its limit. Leaving it out would flatter the endpoint, and so
        # would counting a quick failure.
        failed = _known([result for result in results if result.status == "error"], "latency_ms")
        latencies += [latency for latency in failed if latency > typical]
    return {
        "latency_p50_ms": _percentile(latencies, 50),
        "latency_p95_ms": _percentile(latencies, 95),
        "ttft_p50_ms": _percentile(_known(answered, "ttft_ms"), 50),
        "tokens_per_second": _percentile(_known(answered, "tokens_per_second"), 50),
    }


def _percentile(values: Sequence[float], rank: int) -> float | None:
    return round(float(np.percentile(values, rank)), 3) if values else None


def _cost_per_correct(results: Sequence[Row[Any]]) -> float | None:
    priced = [row for row in results if row.cost_usd is not None and row.correct is not None]
    correct = sum(result.correct for result in priced)
    return sum(result.cost_usd for result in priced) / correct if correct else None


def _price(results: Sequence[Row[Any]]) -> Any:
    """The most used price list, which is None where the provider did the billing."""
    lists = Counter(json.dumps(row.price) for row in results if row.cost_usd is not None)
    return json.loads(lists.most_common(1)[0][0]) if lists else None


def _served(results: Sequence[Row[Any]]) -> dict[str, Any]:
    identities = ((row.served_model, row.fingerprint, row.weights, row.upstream) for row in results)
    names = Counter(_known(results, "served_model"))
    return {
        "model_version": names.most_common(1)[0][0] if names else None,
        "served": served_mix(identities),
    }


def served_mix(identities: Iterable[tuple[str | None, ...]]) -> list[dict[str, Any]]:
    """From each reply's model, fingerprint, weights and upstream. Most common first."""
    mix = Counter({identity: n for identity, n in Counter(identities).items() if any(identity)})
    return [
        {name: part or None for name, part in zip(SERVED, identity, strict=True)}
        | {"share": replies / mix.total()}
        for identity, replies in mix.most_common()
    ]
