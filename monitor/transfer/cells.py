"""The cells of a results CSV. Each reader raises ValueError with the cause."""

import math
import re
from contextlib import suppress

from monitor.domain.columns import STATUSES
from monitor.errors import suggest

UNKNOWN = ("", "na", "n/a", "nan", "null", "none", "-", "#n/a")
TRUTHS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "pass": 1, "correct": 1}
TRUTHS |= {"0": 0, "0.0": 0, "false": 0, "no": 0, "fail": 0, "incorrect": 0}
TRIGGERS = ("schedule", "warmup", "confirm", "manual", "import", "push", "probe", "rejudged")
MAX_NUMBER = 1e12
FORMULA = re.compile(r"'*[=+\-@\t\r]")
# An export reaches a terminal through `head` or `cat` too, so it spells out control characters.
STEERING = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|␛(?=[0-9a-f]{2,4};)")
SPELT_OUT = re.compile(r"␛(0[1-9a-f]|[189][0-9a-f]|7f|241b);")


def as_cell(text: str | None) -> str | None:
    """Text that is no formula and steers no terminal. `read_name` undoes it."""
    if not text:
        return text
    text = STEERING.sub(lambda found: f"␛{ord(found[0]):02x};", text)
    return f"'{text}" if FORMULA.match(text) else text


def read_name(cell: str) -> str:
    cell = cell.strip().replace("\0", "")
    cell = cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
    return SPELT_OUT.sub(lambda found: chr(int(found[1], 16)), cell)


def read_truth(cell: str) -> int:
    word = cell.strip().lower().replace(",", ".")
    if word not in TRUTHS and word not in UNKNOWN:
        raise ValueError("should be 1, 0, true, false or empty")
    return TRUTHS.get(word, -1)


def read_status(cell: str) -> int:
    word = cell.strip().lower()
    if word and word not in STATUSES:
        raise ValueError(f"is not a status{suggest(word, STATUSES)}")
    return STATUSES.index(word) if word else -1


def read_trigger(cell: str) -> str:
    word = cell.strip().lower()
    if word and word not in TRIGGERS:
        raise ValueError(f"is not a trigger{suggest(word, TRIGGERS)}")
    return word


def read_repeat(cell: str) -> int:
    if not re.fullmatch(r"\d{0,6}([.,]0+)?", cell.strip()):
        raise ValueError("should be a whole number")
    return int(read_number(cell)) if cell.strip() else -1


def read_revision(cell: str) -> int:
    if (revision := read_repeat(cell)) == 0:
        raise ValueError("should be 1 or more")
    return max(revision, 1)


def read_number(cell: str) -> float:
    text = cell.strip().removeprefix("$")
    if text.lower() in UNKNOWN:
        return math.nan
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("could have a decimal comma or a thousands separator; use neither")
    if re.fullmatch(r"\d+,\d+([eE][-+]?\d+)?", text):
        text = text.replace(",", ".")
    elif re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    with suppress(ValueError):
        if 0 <= float(text) < MAX_NUMBER:
            return float(text)
    raise ValueError("should be a number that is not negative, such as 812.5")


def read_score(cell: str) -> float:
    """No score has thousands, so a comma is a decimal one. A spreadsheet may show a percentage."""
    text = cell.strip().replace(",", ".")
    if text.lower() in UNKNOWN:
        return math.nan
    with suppress(ValueError):
        score = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= score <= 1:
            return score
    raise ValueError("should be a score from 0 to 1, or empty")
