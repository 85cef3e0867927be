"""The evidence that a case's latest values are worse than its earlier ones.

A value is a loss from 0 to 1, and a wrong answer is a loss of 1. If nothing has changed, a case's
values are as likely in any order. Each value gets a weight that does not depend on that order. The
product of the last k weights, over its mean for any k of them, then has mean 1, and so has a
product of such ratios over independent cases.
"""

from functools import lru_cache

import numpy as np

from monitor.domain.columns import Floats

MAX_WINDOW = 32  # bounds a step's time

# Each kind of fault is tried at sizes about a factor of three apart, from the least that 200 cases
# can show to one that a single run shows. A fault between two sizes loses little evidence.
SPOILS = np.array([0.02, 0.05, 0.15], np.float32)  # the share of replies that go bad at random
SLIPS = np.array([0.3, 0.7, 1.5, 4], np.float32)  # the rise in every case's log odds of failing
BREAKS = 0.03  # the share of cases that take the largest slip, while the rest stay as they were
LARGEST_SLIP = len(SPOILS) + len(SLIPS) - 1  # its place among the faults

# By judgement. Poor weights cost power, and never validity.
PRIOR_FAILURES = 0.15  # most cases nearly always pass
OTHERS = 0.5  # of the weight of a case's other failures, since some may be part of the same fault

MAX_EXPONENT = 80  # of a 32-bit float
MAX_REMEMBERED = 8192  # sets of values; passes and fails make only a few thousand
_remembered: dict[bytes, Floats] = {}


def log_ratios(losses: Floats) -> Floats:
    """Return each window's log ratio by case and fault, from runs by cases with NaN for a gap.

    The first window is the last run, and the longest leaves one run before it.
    """
    latest = losses[:0:-1][:MAX_WINDOW]
    products = _log_weights(latest, losses).cumsum(0)
    values_in_window = (~np.isnan(latest)).cumsum(0)
    ratios = products - _log_means(losses)[np.arange(losses.shape[1]), values_in_window]
    return _with_breaks(ratios)


@lru_cache(maxsize=512)
def pass_ratios(earlier: int, latest: int) -> Floats:
    """Return the same for so many passes and fails, by the failures on each side and the fault."""
    runs = earlier + latest
    losses = (np.arange(runs)[:, None] < np.arange(runs + 1)).astype(np.float32)
    before, after = np.arange(earlier + 1)[:, None], np.arange(latest + 1)
    of_a_failure = _log_weights(np.ones((1, runs + 1), np.float32), losses)[0]
    total = before + after
    return _with_breaks(after[:, None] * of_a_failure[total] - _log_means(losses)[total, latest])


def log_mean_exp(values: Floats, axis: int) -> Floats:
    top = values.max(axis)
    mean: Floats = top + np.log(np.exp(values - np.expand_dims(top, axis)).mean(axis))
    return mean


def _log_weights(values: Floats, losses: Floats) -> Floats:
    """Weigh some of each case's values by run, case and fault. A gap weighs 1."""
    values = np.fmax(values, 0)
    badness = _badness(values)
    of_others = (_badness(np.fmax(losses, 0)).sum(0) - badness).clip(0)
    rarity = (~np.isnan(losses)).sum(0, np.float32) / (OTHERS * of_others + PRIOR_FAILURES)
    spoilt = np.log1p((badness * rarity)[..., None] * (SPOILS / (1 - SPOILS)))
    return np.concatenate([spoilt, values[..., None] * SLIPS], axis=2)


def _badness(losses: Floats) -> Floats:
    """The fourth power, so that of a score only a very bad value counts as spoilt."""
    return np.square(np.square(losses))


def _with_breaks(ratios: Floats) -> Floats:
    broken = np.log1p(BREAKS * np.expm1(ratios[..., LARGEST_SLIP:].clip(max=MAX_EXPONENT)))
    return np.concatenate([ratios, broken], axis=2, dtype=np.float32)


def _log_means(losses: Floats) -> Floats:
    """Return the log of the mean product of any k weights, by case, k and fault."""
    counts = (~np.isnan(losses)).sum(0)
    keys = [row[:n].tobytes() for row, n in zip(np.sort(losses.T), counts.tolist(), strict=True)]
    known = {key: found for key in keys if (found := _remembered.get(key)) is not None}
    if new := {key: case for case, key in enumerate(keys) if key not in known}:
        known |= zip(new, _symmetric_means(losses[:, list(new.values())]), strict=True)
        if len(_remembered) > MAX_REMEMBERED:
            _remembered.clear()
        _remembered.update(known)
    means = np.array([known[key] for key in keys], np.float32)
    return means.reshape(len(keys), MAX_WINDOW + 1, LARGEST_SLIP + 1)


def _symmetric_means(losses: Floats) -> list[Floats]:
    """One pass over the values gives the elementary symmetric polynomial of every degree."""
    losses = np.sort(losses, axis=0)  # so that rounding does not depend on the order
    is_there = ~np.isnan(losses)[..., None]
    weights = np.exp(_log_weights(losses, losses), dtype=np.float64) * is_there
    weights = np.concatenate([weights, is_there], axis=2)  # weights of 1 count the ways to choose
    sums = np.zeros((MAX_WINDOW + 1, *weights.shape[1:]))
    sums[0] = 1
    for done, weight in enumerate(weights):
        degree = min(done + 1, MAX_WINDOW)
        sums[1 : degree + 1] += weight * sums[:degree]
    logs = np.log(sums.clip(1))
    return [one.astype(np.float32) for one in (logs[..., :-1] - logs[..., -1:]).swapaxes(0, 1)]
