"""A run's totals, worked out once from its results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import Any, TypeVar

from monitor.domain.columns import Columns
from monitor.domain.metrics import MEASURES
from monitor.domain.result import Result
from monitor.domain.run import CategoryTally, ContextCell, Identity, Served, Tally, Totals

Key = TypeVar("Key", bound=Hashable)


def totals_of(
    results: Sequence[Result], places: Mapping[str, tuple[float, float]] | None = None
) -> Totals:
    """`places` has the length and depth of each long-context case, by its hash."""
    columns, statuses = Columns.of(results), Counter(result.status for result in results)
    splits = _grouped(results, lambda result: "blind" if result.blind else "dev")
    categories = _grouped(results, lambda result: result.category)

    def speed(name: str) -> float | None:
        return (figure := MEASURES[name].of(columns)) and round(figure, 3)

    answered = list(compress(results, columns.answered))
    judged = [result for result in results if result.judge_model or result.judge_cost_usd]

    def token_total(name: str, reported_with: str) -> int | None:
        found = _total(results, answered, name, reported_with)
        return found if found is None else round(found)

    return Totals(
        cases=len({result.case_hash for result in results}),
        **_tally(results),
        errors=statuses["error"],
        ungraded=statuses["ungraded"],
        unsupported=statuses["unsupported"],
        refused=statuses["refused"],
        truncated=statuses["truncated"],
        accuracy=MEASURES["accuracy"].of(columns),
        latency_p50_ms=speed("latency_p50_ms"),
        latency_p95_ms=speed("latency_p95_ms"),
        ttft_p50_ms=speed("ttft_p50_ms"),
        tokens_per_second=speed("tokens_per_second"),
        input_tokens=token_total("input_tokens", "input_tokens"),
        cached_tokens=token_total("cached_tokens", "input_tokens"),
        output_tokens=token_total("output_tokens", "output_tokens"),
        reasoning_tokens=token_total("reasoning_tokens", "output_tokens"),
        cost_usd=_total(results, answered, "cost_usd", "cost_usd"),
        judge_cost_usd=_total(results, judged, "judge_cost_usd", "judge_cost_usd"),
        cost_per_correct_usd=MEASURES["cost_per_correct_usd"].of(columns),
        price=_usual_price(results),
        model_version=_commonest(result.served_model for result in results),
        judge_model=_commonest(result.judge_model for result in results),
        served=served_mix(
            [(one.served_model, one.fingerprint, one.weights, one.upstream) for one in results],
            columns.correct.tolist(),
        ),
        categories=[CategoryTally(name=name, **_tally(own)) for name, own in categories.items()],
        splits={name: Tally(**_tally(own)) for name, own in splits.items()}
        if "blind" in splits
        else None,
        context_map=_context_map(results, places or {}),
    )


def served_mix(identities: Sequence[Identity], grades: Sequence[int]) -> list[Served]:
    """From each result's identity, and its grade as in Columns. Most common first."""
    mix = Counter({identity: n for identity, n in Counter(identities).items() if any(identity)})
    tally = Counter(zip(identities, grades, strict=True))
    return [
        Served(
            **dict(zip(("model", "fingerprint", "weights", "upstream"), identity, strict=True)),
            share=replies / mix.total(),
            graded=tally[identity, 0] + tally[identity, 1],
            correct=tally[identity, 1],
        )
        for identity, replies in mix.most_common()
    ]


def _total(
    results: Sequence[Result], used: Sequence[Result], name: str, reported_with: str
) -> float | None:
    """Each of the `used` results that reported nothing counts at the mean of those that did."""
    known: list[float] = [value for one in results if (value := getattr(one, name)) is not None]
    if not known:
        return None
    reported = [getattr(one, name) or 0 for one in used if getattr(one, reported_with) is not None]
    silent = len(used) - len(reported)
    return sum(known) + (silent * fmean(reported) if silent and reported else 0)


def _commonest(names: Iterable[str | None]) -> str | None:
    return next((name for name, _ in Counter(filter(None, names)).most_common(1)), None)


def _context_map(
    results: Sequence[Result], places: Mapping[str, tuple[float, float]]
) -> list[ContextCell] | None:
    cells = _grouped(results, lambda result: places.get(result.case_hash))
    return [
        ContextCell(
            tokens=tokens,
            depth=depth,
            unsupported=sum(result.status == "unsupported" for result in cells[tokens, depth]),
            **_tally(cells[tokens, depth]),
        )
        for tokens, depth in sorted(cells)
    ] or None


def _grouped(
    results: Sequence[Result], group: Callable[[Result], Key | None]
) -> dict[Key, list[Result]]:
    groups: defaultdict[Key, list[Result]] = defaultdict(list)
    for result in results:
        if (key := group(result)) is not None:
            groups[key].append(result)
    return groups


def _tally(results: Sequence[Result]) -> dict[str, Any]:
    grades = [result.correct for result in results if result.correct is not None]
    return {"graded": len(grades), "correct": sum(grades)}


def _usual_price(results: Sequence[Result]) -> dict[str, float] | None:
    priced = (result for result in results if result.cost_usd is not None)
    lists = Counter(tuple((result.price or {}).items()) for result in priced)
    return dict(lists.most_common(1)[0][0]) or None if lists else None
