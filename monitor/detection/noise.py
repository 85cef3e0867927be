"""Overdispersion: by how much whole runs vary more than their cases would by themselves."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.columns import Counts, Floats, Mask, column_means

SWING_VARIANCE = 3  # of a mean of swings, times their number; neighbouring ones share a run
# The rest are judgement.
OUTLIER = 16  # times the median swing, which chance exceeds in under one pair of runs in 100
# A bad day sways the flaky cases, by a variance of at most this in their log odds. More than that,
# as in a set that seldom varies, is a change of level that was missed, and must excuse no other.
MAX_SWAY = 0.5
# A calm endpoint, an ordinary one and a restless one. Such a sway is lost in the noise of passes,
# but is most of that of a fine score, so a few calm runs must not rule it out.
SWAYS = np.array([0, 0.1, 0.2]) ** 2
BEND_SLACK = 5  # since a few runs show their variance only roughly
MAX_LINGER = 0.9  # 50 runs cannot tell a higher correlation from a real change
MOST_SHARING = 3  # runs that can share one spell of bad luck by being back to back


def swings(losses: Floats) -> Floats:
    """Return the squared net change between neighbouring runs, over what chance would give.

    A change of level disturbs only one of them.
    """
    steps = np.nan_to_num(np.diff(losses, axis=0))
    by_chance = (steps**2).sum(1)
    return np.where(by_chance > 0, steps.sum(1) ** 2 / by_chance.clip(1e-9), 1)


def overdispersion(
    losses: Floats, windows: Counts, earlier_swings: Sequence[float], is_confirmation: Mask
) -> Floats:
    """Return it for the mean of each window of latest runs. It is at least 1."""
    own_swings = np.concatenate([earlier_swings, swings(losses)])
    by_chance, reach = _chance_and_reach(losses)
    of_scores = SWAYS * (reach**2 - by_chance**2) / max(by_chance, 1e-9)
    passing = _passing_excess(own_swings, windows, of_scores.clip(max=losses.shape[1]))
    lingering = _lingering_excess(losses, windows)
    excess = passing + lingering
    if not excess.any():
        return 1 + excess
    # What lingers from run to run does not average out over a window.
    correlation = (lingering / excess.clip(1e-9)).clip(max=MAX_LINGER)
    excess = excess.clip(max=_most_excess(losses, by_chance, reach))
    pairs = (1 - windows / windows[:, None]).clip(0) * correlation[:, None] ** windows
    back_to_back = (1 + is_confirmation[::-1].cumsum()[windows - 1]).clip(max=MOST_SHARING)
    found: Floats = 1 + excess * np.maximum(1 + 2 * pairs.sum(1), back_to_back)
    return found


def _chance_and_reach(losses: Floats) -> tuple[float, float]:
    """Return the variance of a run's total by chance, and how far a sway of 1 moves that total.

    A sway moves a case by its mean times 1 less its mean. For passes that is its variance too. A
    score moves as far with less variance, but only where cases usually move from run to run.
    """
    steps = np.nan_to_num(np.diff(losses, axis=0))
    by_chance, moving = (
        float(np.sort(each)[(len(each) - 1) // 2])
        for each in ((steps**2).sum(1) / 2, (steps != 0).sum(1) / max(steps.shape[1], 1))
    )
    of_scores = float(np.nansum(column_means(losses * (1 - losses))))
    return by_chance, by_chance + min(2 * moving, 1) * of_scores


def _most_excess(losses: Floats, by_chance: float, reach: float) -> float:
    """Scores may sway more than passes. But a sway comes and goes, and a steady slide does not."""
    most = MAX_SWAY * reach**2 / max(by_chance, 1e-9)
    if len(losses) > 2:
        bends = np.nansum(np.diff(losses, 2, axis=0), axis=1)
        variance = float((bends**2).mean()) / 6  # of a run's total, about a straight line
        most = min(most, BEND_SLACK * variance / max(by_chance, 1e-9))
    return max(most, MAX_SWAY * by_chance)


def _passing_excess(swings: Floats, windows: Counts, plausible: Floats) -> Floats:
    """It is at least the mean of the plausible excesses, weighed by how well each fits the swings.

    The swing into a window is what is being tested, so it is left out.
    """
    is_usual = swings <= OUTLIER * max(np.sort(swings)[len(swings) // 2], 1)
    usual = swings * is_usual
    pairs = (is_usual.sum() - is_usual[-windows]).clip(1)
    excess = (usual.sum() - usual[-windows]) / pairs - 1
    # Most of a small excess is the estimate's own noise, and would only cost power.
    clear = (excess - SWING_VARIANCE / pairs / excess.clip(1e-9)).clip(0)
    misfit = (1 + excess[:, None]) / (1 + plausible) + np.log1p(plausible)  # by the chi-square law
    weights = np.exp((misfit.min(1, keepdims=True) - misfit) * pairs[:, None] / SWING_VARIANCE)
    return np.asarray(np.maximum(clear, weights @ plausible / weights.sum(1)))


def _lingering_excess(losses: Floats, windows: Counts) -> Floats:
    """Neighbouring runs share a spell, so it shows only in the runs before the window together."""
    deviations = np.nan_to_num(losses - column_means(losses))
    by_chance = max(float((deviations**2).sum()) / len(losses), 1e-9)
    runs = len(losses) - windows
    is_before = np.arange(len(losses)) < runs[:, None]
    totals = deviations.sum(1)
    surplus = (totals - (is_before @ totals / runs)[:, None]) * is_before
    variance = (surplus**2).sum(1) / runs / by_chance
    carried = (surplus[:, 1:] * surplus[:, :-1]).sum(1) / runs / by_chance
    is_clear = (variance > 1 + np.sqrt(2 / runs)) & (carried > variance / np.sqrt(runs))
    return np.where(is_clear, np.minimum(carried, variance - 1), 0)
