"""How the gains of single checks add up to a change."""

import math
from typing import NamedTuple

import numpy as np

from monitor.detection.probe.vectors import Floats

# Evidence is a log likelihood ratio, as a share of the one that makes a change.
LOG_RATIO = math.log(1e6)
CHANGE = 1.0
ONE_CHECK = 0.55  # the most that one check gives, so that a change takes two
TRACE = 0.15  # judgement: so little counts as none
DOUBT = 0.4  # judgement: two failed steady cases reach it, and few healthy checks do


class SignalEvidence(NamedTuple):
    strength: float
    checks: int  # how many of the latest checks it rests on
    latest: float  # what the last check added
    distance: float  # of the last check from the baseline
    usual_distance: float

    @property
    def excess(self) -> float:
        return self.distance - self.usual_distance


def weigh(gains: Floats, distance: float, usual_distance: float) -> SignalEvidence:
    """A CUSUM for each bet. `gains` has a row for each check, oldest first, and a column a bet."""
    sums = np.minimum(gains[::-1], ONE_CHECK).cumsum(axis=0).max(axis=1)
    checks = window(sums)
    return SignalEvidence(float(sums.max()), checks, float(sums[0]), distance, usual_distance)


def window(strengths: Floats) -> int:
    """Of the last check, the last two and so on, the fewest that hold nearly all the evidence."""
    return int((strengths >= strengths.max() - TRACE).argmax()) + 1
