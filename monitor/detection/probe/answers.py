"""Answers that a fresh start predicts better than the baseline's favourites do."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from statistics import fmean

import numpy as np

from monitor.detection.probe.baseline import ANSWER_REPEATS, ProbeBaseline, Sample, spread
from monitor.detection.probe.evidence import ONE_CHECK, SignalEvidence, window
from monitor.detection.probe.vectors import Floats

LOG_RATIO = math.log(3e4)
LEANINGS = np.array([1, 4, 16])[:, None, None]  # how many answers a fresh start's guess is worth
SURPRISE = 0.15  # the share of that guess which ignores the favourites
UNSEEN_ANSWERS = 100  # among which the chance of a new answer is divided
REPEATS = 0.4  # divided by the correlation of a check's repeats, how many of them count

Checks = list[list[int]]  # the answers to one prompt


def evidence(baseline: ProbeBaseline, samples: Sequence[Sample]) -> SignalEvidence | None:
    history = {k: known.answers for k, known in sorted(baseline.prompts.items()) if known.answers}
    given = [{k: new.answers[0] for k, new in s.prompts.items() if new.answers} for s in samples]
    if not (asked := [prompt for prompt in history if prompt in given[-1]]):
        return None
    most, logs = _repeats_to_count(list(history.values())), np.zeros((len(given), len(given)))
    for prompt, known in history.items():
        if any(new := [check.get(prompt, []) for check in given]):
            logs += _log_ratios([spread(one, most) for one in known], _counted(new, known, most))
    gains = np.diff(logs, prepend=0) / LOG_RATIO
    # What a check gains by itself is capped, unlike what it gains by agreeing with earlier ones.
    capped = np.maximum(gains - (gains.diagonal() - ONE_CHECK).clip(0), gains.clip(max=ONE_CHECK))
    strengths = capped.sum(axis=1)[::-1]
    checks = window(strengths)
    distance = 1 - fmean(_agreement(history[one], [given[-1][one]]) for one in asked)
    usual = 1 - fmean(_agreement(history[one], history[one]) for one in asked)
    return SignalEvidence(
        float(strengths.max()), checks, float(gains[-checks, -1]), distance, usual
    )


def _counted(new: Checks, known: Checks, most: int) -> Checks:
    """Repeats that are all alike may be a cache's. They count once, unless a new answer lasts."""
    usual, kept = set(chain(*known)), []
    for place, one in enumerate(new):
        times = 1 if usual.issuperset(one) else new[: place + 1].count(one)
        kept.append(spread(one, most if len(set(one)) > 1 else min(times, most)))
    return kept


def _log_ratios(known: Checks, new: Checks) -> Floats:
    """Of one prompt, with a row for each check that a change may date from and a column an end.

    Each prediction is a Chinese-restaurant process: an answer is as likely as its weight, and each
    time it is given adds to that. One carries the baseline on, and the others start afresh.
    """
    counts, answers = Counter(chain(*known)), list(chain(*new))
    checks = np.repeat(np.arange(len(new)), [len(one) for one in new])
    # After Good and Turing, new answers are as likely as those that came in one check only.
    sightings = Counter(chain(*map(set, known)))
    unseen = 1 + sum(counts[one] for one in counts if sightings[one] == 1)
    total = counts.total() + unseen
    usual = np.array([counts[one] or unseen / UNSEEN_ANSWERS for one in answers]) / total
    even = np.array([1 if one in counts else 1 / UNSEEN_ANSWERS for one in answers])
    guess = (1 - SURPRISE) * usual + SURPRISE * even / (len(counts) + 1)
    counted = 1.0 * (checks >= np.arange(len(new))[:, None])
    own = counted @ np.triu(np.equal.outer(answers, answers), 1)
    everyone = counted.cumsum(axis=1) - counted
    carried = (total * usual + own) / (total + everyone)
    afresh = (LEANINGS * guess + own) / (LEANINGS + everyone)
    logs = counted * np.log(afresh / carried) @ (checks[:, None] <= np.arange(len(new)))
    # Each prompt has its own leaning, or has not changed at all.
    mixed: Floats = np.logaddexp.reduce(logs, axis=0, initial=0) - math.log(len(LEANINGS) + 1)
    return mixed


def _repeats_to_count(history: list[Checks]) -> int:
    """Fewer, the more a check's repeats have been alike, as with a cache or a sticky route."""
    excess, room = 0.05, 0.5  # a guess of 0.1, for answers that never vary
    for checks in history:
        usual = _agreement(checks, checks)
        for one in (one for one in checks if len(one) > 1):
            excess += (sum(map(one.count, one)) / len(one) - 1) / (len(one) - 1) - usual
            room += 1 - usual
    return max(int(REPEATS * room / excess), 1) if excess > 0 else ANSWER_REPEATS


def _agreement(these: Checks, those: Checks) -> float:
    """The chance that an answer from each is the same."""
    ours, theirs = Counter(chain(*these)), Counter(chain(*those))
    return sum(ours[one] * theirs[one] for one in theirs) / (ours.total() * theirs.total())
