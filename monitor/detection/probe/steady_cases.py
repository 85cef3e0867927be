"""Cases that always passed and now fail, or the other way round."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from monitor.detection.probe.baseline import ProbeBaseline, Sample
from monitor.detection.probe.evidence import LOG_RATIO, SignalEvidence, weigh

MIN_RATE = 0.02  # judgement: no case is trusted to fail, or to pass, less often than this
BETS = np.array([MIN_RATE, 0.35, 0.9])  # on the rate of failures; the first sees a recovery


def evidence(baseline: ProbeBaseline, samples: Sequence[Sample]) -> SignalEvidence | None:
    history = [failed for known in baseline.prompts.values() for failed in known.failures]
    latest = [failed for new in samples[-1].prompts.values() for failed in new.failures]
    if not history or not latest:
        return None
    usual = fmean(history)
    cases = sorted({case for one in samples for case, new in one.prompts.items() if new.failures})
    gains = np.zeros((len(samples), len(cases), len(BETS)))
    for column, case in enumerate(cases):
        own = baseline.prompts[case].failures if case in baseline.prompts else []
        # A few passes do not show that a case is steadier than the rest.
        rate = max((sum(own) + usual) / (len(own) + 1), min(usual, 0.1), MIN_RATE)
        rate = min(rate, 1 - MIN_RATE)
        if_failed, if_passed = np.log(BETS / rate), np.log((1 - BETS) / (1 - rate))
        for row, sample in enumerate(samples):
            for failed in sample.prompts[case].failures if case in sample.prompts else []:
                gains[row, column] += if_failed if failed else if_passed
    # On all the cases together, and on each one alone having broken.
    bets = np.hstack([gains.sum(axis=1), gains[:, :, -1]])
    return weigh(bets / LOG_RATIO, fmean(latest), usual)
