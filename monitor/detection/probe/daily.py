"""Changes that come at one time of day, as when a chat template holds the date."""

from itertools import combinations
from typing import NamedTuple

from monitor.domain.probe import Signal

DAY = 86_400  # seconds
MEMORY = 13 * DAY  # so that a weekly deploy has never been seen twice
LARGER = 3  # a change of more than this many times another's size is not like it
DATE_TOKENS = 2  # by which one date may be longer than another


class Onset(NamedTuple):
    """A change came after one check and by the next, which are given as POSIX times."""

    after: float
    by: float
    sizes: dict[Signal, float]  # for each signal that showed it, how far past the usual distance


def is_daily(new: Onset, earlier: list[Onset]) -> bool:
    """Whether changes like it came on two other days, at a time of day that fits all three."""
    fits = []
    for old in earlier:
        days = round((new.after + new.by - old.after - old.by) / 2 / DAY)
        after, by = max(new.after, old.after + days * DAY), min(new.by, old.by + days * DAY)
        limits = {"input_tokens": DATE_TOKENS} | {k: LARGER * one for k, one in old.sizes.items()}
        is_like = all(size <= limits.get(signal, -1) for signal, size in new.sizes.items())
        is_timed = max(old.by - old.after, new.by - new.after) < DAY
        if 0 < days * DAY <= MEMORY and is_like and is_timed:
            fits.append((days, after, by))
    return any(
        days != other_days and max(after, other_after) < min(by, other_by)
        for (days, after, by), (other_days, other_after, other_by) in combinations(fits, 2)
    )
