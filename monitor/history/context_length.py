"""How long a prompt the model can still use, from a run's length-by-depth map."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

USABLE_ACCURACY = 0.8


def effective_context_tokens(context_map: Sequence[Mapping[str, Any]]) -> int | None:
    """The longest length that scored at least 80%, as did every shorter one; 0 if none did.

    A length that the endpoint's window refuses ends the search. Unknown if nothing was graded.
    """
    tried: Counter[int] = Counter()
    correct: Counter[int] = Counter()
    for cell in context_map:
        tried[cell["tokens"]] += cell["graded"] + cell["unsupported"]
        correct[cell["tokens"]] += cell["correct"]
    lengths = sorted(+tried)
    longest = 0
    for tokens in lengths:
        if correct[tokens] / tried[tokens] < USABLE_ACCURACY:
            break
        longest = tokens
    return longest if lengths else None
