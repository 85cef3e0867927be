"""Whether two endpoints differ, with no baseline: a permutation test for each signal."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from monitor.detection.probe.baseline import PromptReplies, by_prompt
from monitor.detection.probe.vectors import RESOLUTION, Floats, distances
from monitor.domain.probe import ProbeReply, Signal
from monitor.domain.probe_comparison import ProbeComparison, SignalComparison

PERMUTATIONS = 9999
LEVEL = 0.001  # for each signal
# For each signal, what a reply holds, and the table of distances between two lists of that.
MEASURES: dict[
    Signal, tuple[Callable[[PromptReplies], list[Any]], Callable[[Any, Any], Floats]]
] = {
    "logprobs": (lambda group: group.vectors, distances),
    "answers": (lambda group: list(chain(*group.answers)), np.not_equal.outer),
    "input_tokens": (lambda group: group.lengths, lambda a, b: np.abs(np.subtract.outer(a, b))),
}


def compare(a: list[list[ProbeReply]], b: list[list[ProbeReply]]) -> ProbeComparison:
    """Each side is the replies of a model's checks, with one to each prompt."""
    sides = [[by_prompt(check) for check in side] for side in (a, b)]
    signals = [one for signal in MEASURES if (one := _compare(signal, *sides))]
    return ProbeComparison(differ=any(one.differs for one in signals), signals=signals)


def _compare(
    signal: Signal, a: list[dict[str, PromptReplies]], b: list[dict[str, PromptReplies]]
) -> SignalComparison | None:
    values, measure = MEASURES[signal]
    a, b = ([check for check in side if any(map(values, check.values()))] for side in (a, b))
    # A check's replies may all come from one replica, so whole checks are exchanged.
    true = np.repeat([1.0, 0.0], [len(a), len(b)])
    shuffled = np.random.default_rng(0).permuted(np.tile(true, (PERMUTATIONS, 1)), axis=1)
    splits = np.vstack([true, shuffled])  # with a 1 for each check of the first side
    excess, observed = np.zeros(PERMUTATIONS + 1), []
    for prompt in sorted(set(chain(*a)) & set(chain(*b))):
        given = [values(check[prompt]) if prompt in check else [] for check in a + b]
        has_reply, replies = [bool(one) for one in given], [one[0] for one in given if one]
        if min(sum(has_reply[: len(a)]), sum(has_reply[len(a) :])) < 2:
            continue
        between, within_a, within_b = _means(measure(replies, replies), splits[:, has_reply])
        excess += np.nan_to_num(between - (within_a + within_b) / 2)
        observed.append((between[0], within_a[0], within_b[0]))
    if not observed:
        return None
    apart, spread_a, spread_b = np.mean(observed, axis=0).tolist()
    p_value = float(np.mean(excess >= excess[0] - 1e-9))
    return SignalComparison(
        signal=signal,
        differs=p_value <= LEVEL and (signal != "logprobs" or apart >= RESOLUTION),
        between=apart,
        within_a=spread_a,
        within_b=spread_b,
        p_value=p_value,
        prompts=len(observed),
    )


def _means(table: Floats, splits: Floats) -> tuple[Floats, Floats, Floats]:
    """For each split, the distance between the sides and within each. NaN if one is too small."""
    others = 1 - splits
    ours, theirs, from_ours = splits.sum(axis=1), others.sum(axis=1), splits @ table
    with np.errstate(invalid="ignore"):
        return (
            (from_ours * others).sum(axis=1) / (ours * theirs),
            (from_ours * splits).sum(axis=1) / (ours * (ours - 1)),
            (others @ table * others).sum(axis=1) / (theirs * (theirs - 1)),
        )
