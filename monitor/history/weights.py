"""The weights and limits of a ranking, from what a person typed."""

import math
from collections.abc import Collection, Iterator, Sequence

from monitor.errors import InputError, suggest
from monitor.formats import shorten


def read_weights(written: Sequence[str], categories: Collection[str]) -> dict[str, float]:
    """From `category=weight`, one or several to an entry. A name may hold `,` and `=` itself."""
    known = {name.strip(): name for name in categories}
    weights = {}
    for entry in (entry for text in written for entry in _entries(text, known)):
        name, weight = _split(entry)
        if not name or weight is None:
            cause = f"'{shorten(entry, 80)}' is not a weight; write it like reasoning=3"
            raise InputError(cause)
        if name not in known:
            raise InputError(f"there is no category '{shorten(name, 80)}'{suggest(name, known)}")
        if known[name] in weights:
            raise InputError(f"'{shorten(name, 80)}' has two weights; give it one")
        weights[known[name]] = weight
    if weights and not any(weights.values()):
        raise InputError("at least one weight must be above 0")
    return weights


def read_limit(written: str | float | None, what: str) -> float | None:
    """A blank is no limit."""
    if written is None or not (text := str(written).strip()):
        return None
    if (limit := _amount(text)) is None:
        raise InputError(f"the {what} limit must be a number, 0 or more, not '{shorten(text, 40)}'")
    return limit


def _entries(text: str, known: Collection[str]) -> Iterator[str]:
    """Cut the text at each comma that is no part of a category's name."""
    pieces = text.split(",")
    most = 1 + max((name.count(",") for name in known), default=0)
    while pieces:
        starts = [",".join(pieces[:size]) for size in range(1, min(most, len(pieces)) + 1)]
        if named := [one for one in starts if _is_known(one, known)]:
            entry = named[-1]
        elif pieces[0].strip():  # a misspelt name is kept whole, for the error to quote
            entry = next((one for one in starts if "=" in one), pieces[0])
        else:
            entry = pieces[0]
        del pieces[: entry.count(",") + 1]
        if entry.strip():
            yield entry


def _is_known(entry: str, known: Collection[str]) -> bool:
    name, weight = _split(entry)
    return name in known and weight is not None


def _split(entry: str) -> tuple[str, float | None]:
    name, _, number = (part.strip() for part in entry.rpartition("="))
    return name, _amount(number.removesuffix("%"))


def _amount(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None
