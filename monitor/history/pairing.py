"""The cases that two sides of a comparison share."""

from collections.abc import Sequence
from typing import NamedTuple

from monitor.domain.comparison import CaseTally, Scorecard
from monitor.domain.metrics import Measure
from monitor.history.statistics import CaseMeans

MIN_PAIRED = 0.8


class Pair(NamedTuple):
    old_key: str
    key: str
    old: CaseTally
    new: CaseTally


def pair_up(a: Scorecard, b: Scorecard) -> list[Pair]:
    """By hash, or by id where one side was imported without hashes."""
    old_keys = {key: key for key in a.cases}
    if any(all(key == one.case for key, one in side.cases.items()) for side in (a, b)):
        by_id = {one.case: key for key, one in a.cases.items()}
        old_keys = {key: by_id[one.case] for key, one in b.cases.items() if one.case in by_id}
    return [
        Pair(old_keys[key], key, a.cases[old_keys[key]], new)
        for key, new in b.cases.items()
        if key in old_keys
    ]


def graded_on_both(pairs: Sequence[Pair], measure: Measure) -> list[Pair]:
    return [pair for pair in pairs if pair.old.of(measure) and pair.new.of(measure)]


def means_of(pairs: Sequence[Pair], measure: Measure) -> tuple[CaseMeans, CaseMeans]:
    """Return A's and B's, of pairs that are graded on both sides."""
    return (
        CaseMeans.of([grades for pair in pairs if (grades := pair.old.of(measure))]),
        CaseMeans.of([grades for pair in pairs if (grades := pair.new.of(measure))]),
    )
