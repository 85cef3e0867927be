"""The same prompts with other lengths, as after a new template, hidden prompt or tokenizer."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from monitor.detection.probe.baseline import ProbeBaseline, Sample
from monitor.detection.probe.evidence import ONE_CHECK, SignalEvidence, weigh

SIGHTINGS = 4  # of each length, on average; an application's lengths may never settle


def evidence(baseline: ProbeBaseline, samples: Sequence[Sample]) -> SignalEvidence | None:
    settled = {
        prompt: set(known.lengths)
        for prompt, known in baseline.prompts.items()
        if len(known.lengths) >= SIGHTINGS * len(set(known.lengths)) > 0
    }
    checks = [
        [
            min(abs(length - usual) for usual in settled[prompt])
            for prompt, new in sample.prompts.items()
            if prompt in settled
            for length in new.lengths
        ]
        for sample in samples
    ]
    if not checks[-1]:
        return None
    # A check with the usual lengths cancels one with others, and one with none says nothing.
    votes = [np.sign(sum(1 if gap else -1 for gap in gaps) - 0.5) if gaps else 0 for gaps in checks]
    return weigh(ONE_CHECK * np.array(votes, float)[:, None], fmean(checks[-1]), 0.0)
