"""Finding a judge's own number on a scale, with the care that a verdict gets."""

import re
from functools import cache

from monitor.graders.verdicts import Verdicts

NUMBER = r"[-\u2212.]?\d++(?:[.,]\d++)?+"
OUT_OF = r"[ *_(]{0,4}(?:/|out of|of)[ *_]{0,3}"
RANGE = r" ?(?:[-\u2013]|to|or) ?"
# A range or another scale is taken whole, so that its first number does not pass for the score.
SPELLING = rf"{NUMBER}(?:{RANGE}{NUMBER})?+(?:{OUT_OF}{NUMBER})?+"
LABEL = r"(?:score|rating|grade|verdict)(?![.!?])(?: of| ?\((?:1[-\u2013]|out of )\d+\))?+"


class Scale(Verdicts):
    """The numbers from 1 to `top`. Any other number is found too, and has no score."""

    def __init__(self, top: int) -> None:
        super().__init__({"number": SPELLING}, LABEL)
        self._top = top

    def read(self, text: str) -> set[str]:
        """A reason may name other numbers, so the last line that was asked for comes first."""
        last = text.strip().rpartition("\n")[2]
        if last.startswith("SCORE:") and text.upper().count("SCORE:") == 1:
            return super().read(last)
        return super().read(text)

    def score(self, verdict: str) -> float | None:
        """From 0 to 1, or None for a verdict that is not on the scale."""
        if not re.fullmatch(r"\d+(\.\d+)?", verdict) or not 1 <= float(verdict) <= self._top:
            return None
        return (float(verdict) - 1) / (self._top - 1)

    def _name(self, written: str) -> str:
        """4, 4.0 and 4/5 are one verdict."""
        plain = re.fullmatch(rf"(\d+(?:[.,]\d+)?)(?:{OUT_OF}{self._top}(?:\.0)?)?", written, re.I)
        return f"{float(plain[1].replace(',', '.')):g}" if plain else written


scale_of = cache(Scale)
