"""A run's totals, worked out once from its results."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import Any, TypeVar

from monitor.domain.columns import Columns, mean_scores
from monitor.domain.metrics import MEASURES
from monitor.domain.result import Result
from monitor.domain.run import CategoryTally, ContextCell, Identity, Served, Tally, Totals

Key = TypeVar("Key", bound=Hashable)


def totals_of(
    results: Sequence[Result], places: Mapping[str, tuple[float, float]] | None = None
) -> Totals:
    """`places` has the length and depth of each long-context case, by its hash."""
    columns, statuses = Columns.of(results), Counter(result.status for result in results)
    splits = _tallies(columns, ["blind" if result.blind else "dev" for result in results])
    categories = _tallies(columns, [result.category for result in results])

    def speed(name: str) -> float | None:
        return (figure := MEASURES[name].of(columns)) and round(figure, 3)

    answered = list(compress(results, columns.answered))
    judged = [result for result in results if result.judge_model or result.judge_cost_usd]

    def token_total(name: str, reported_with: str) -> int | None:
        found = _total(results, answered, name, reported_with)
        return found if found is None else round(found)

    return Totals(
        cases=len({result.case_hash for result in results}),
        **_tally(columns, list(range(len(results)))),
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
            columns,
        ),
        categories=[CategoryTally(name=name, **own) for name, own in categories.items()],
        splits={name: Tally(**own) for name, own in splits.items()} if "blind" in splits else None,
        context_map=_context_map(results, columns, places or {}),
    )


def served_mix(identities: Sequence[Identity], columns: Columns) -> list[Served]:
    """From each result's identity and grade. Most common first."""
    mix = Counter({identity: n for identity, n in Counter(identities).items() if any(identity)})
    tallies = _tallies(columns, identities) if mix else {}
    return [
        Served(
            **dict(zip(("model", "fingerprint", "weights", "upstream"), identity, strict=True)),
            share=replies / mix.total(),
            **tallies[identity],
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
    results: Sequence[Result], columns: Columns, places: Mapping[str, tuple[float, float]]
) -> list[ContextCell] | None:
    cells = _tallies(columns, [places.get(result.case_hash) for result in results])
    unsupported = Counter(
        places.get(one.case_hash) for one in results if one.status == "unsupported"
    )
    return [
        ContextCell(
            tokens=tokens,
            depth=depth,
            unsupported=unsupported[tokens, depth],
            **cells[tokens, depth],
        )
        for tokens, depth in sorted(cells)
    ] or None


def _tallies(columns: Columns, groups: Sequence[Key | None]) -> dict[Key, dict[str, Any]]:
    """Return the fields of a Tally for each group, from each result's group."""
    members: defaultdict[Key, list[int]] = defaultdict(list)
    for at, group in enumerate(groups):
        if group is not None:
            members[group].append(at)
    return {group: _tally(columns, own) for group, own in members.items()}


def _tally(columns: Columns, chosen: list[int]) -> dict[str, Any]:
    graded, correct = columns.graded[chosen], columns.correct[chosen]
    scores = {name: values[chosen] for name, values in columns.scores.items()}
    return {
        "graded": int(graded.sum()),
        "score_only": int((graded & (correct < 0)).sum()),
        "correct": int((correct == 1).sum()),
        "scores": mean_scores(scores),
    }


def _usual_price(results: Sequence[Result]) -> dict[str, float] | None:
    priced = (result for result in results if result.cost_usd is not None)
    lists = Counter(tuple((result.price or {}).items()) for result in priced)
    return dict(lists.most_common(1)[0][0]) or None if lists else None
