"""Replies whose logprobs lie farther from the baseline's than those of earlier checks did."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.detection.probe.baseline import ProbeBaseline, Sample
from monitor.detection.probe.evidence import LOG_RATIO, SignalEvidence, weigh
from monitor.detection.probe.vectors import RESOLUTION, Floats, distances

NEIGHBOURS = 3  # a server returns a few recurring vectors, so a mean vector would fit none
MIN_SCORES = 5
# Each bet is that a share of replies now has a p-value at or under a level.
SHARES, LEVELS = (grid.ravel() for grid in np.meshgrid([0.2, 0.5, 0.9], [0.003, 0.02, 0.1, 0.3]))
WON, LOST = np.log(1 - SHARES + SHARES / LEVELS), np.log(1 - SHARES)


def scored(baseline: ProbeBaseline, sample: Sample) -> Sample:
    """A copy, in which each vector has its mean distance to the nearest in the baseline."""
    prompts = {k: new.model_copy(update={"scores": []}) for k, new in sample.prompts.items()}
    for prompt, new in prompts.items():
        if new.vectors and (known := baseline.prompts.get(prompt)) and known.vectors:
            most = min(math.ceil(len(known.vectors) / 3), NEIGHBOURS)  # of few, the nearest third
            nearest = np.sort(distances(new.vectors, known.vectors))[:, :most]
            new.scores = nearest.mean(axis=1).round(3).tolist()
    return sample.model_copy(update={"prompts": prompts})


def evidence(baseline: ProbeBaseline, samples: Sequence[Sample]) -> SignalEvidence | None:
    latest = [one for new in samples[-1].prompts.values() for one in new.scores]
    if not latest or len(baseline.scores) < MIN_SCORES:
        return None
    usual = np.sort(baseline.scores)
    gains = _gains(usual, samples) / LOG_RATIO
    return weigh(gains, float(np.mean(latest)), float(usual.mean()))


def _gains(usual: Floats, samples: Sequence[Sample]) -> Floats:
    # Repeats of a prompt often share a batch, so n of them count as the root of n.
    checks, scores, weights = np.array(
        [
            (check, one, 1 / math.sqrt(len(new.scores)))
            for check, sample in enumerate(samples)
            for new in sample.prompts.values()
            for one in new.scores
        ]
    ).T
    p_values = (len(usual) + 1 - usual.searchsorted(scores)) / (len(usual) + 1)
    # Few prompts give few ranks. Past the last one, a heavy tail tells far from very far.
    farthest = max(usual[-1], RESOLUTION)
    p_values *= (farthest / np.maximum(scores, farthest)) ** 2
    p_values[scores < RESOLUTION] = 1
    by_check = weights * (checks == np.arange(len(samples))[:, None])
    gains: Floats = by_check @ np.where(p_values[:, None] <= LEVELS, WON, LOST)
    return gains
