"""The values of a record, which must mean the same in every file format."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from monitor.errors import InputError

# Limits far above real use, which are checked before memory runs out.
MAX_CASES = 200_000
MAX_VALUES = 5_000_000  # cells of a workbook, values of a YAML file of cases
MAX_DEPTH = 64
TOO_DEEP = f"nested deeper than {MAX_DEPTH} levels"
PYTHON_LIST = (
    "is a list in Python's notation, as pandas writes one to a CSV; save the file as JSONL"
)


class RawCase(NamedTuple):
    """A case as it stands in its file."""

    line: int | None
    values: dict[str, Any]
    from_cells: bool = False  # a table has only text, so its lists and objects are written as JSON


class SpeltNumber(float):
    """A number such as `1.10`, which keeps its spelling for when it is used as text."""

    text: str


def read_decimal(text: str) -> float | str:
    number = float(text)
    if repr(number) == text:
        return number
    if not math.isfinite(number):
        return text
    spelt = SpeltNumber(number)
    spelt.text = text
    return spelt


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        last = {key: index for index, (key, _) in enumerate(pairs)}
        twice = next(key for index, (key, _) in enumerate(pairs) if last[key] != index)
        raise ValueError(f"the key '{twice}' is given twice")
    return mapping


JSON = json.JSONDecoder(
    parse_float=read_decimal,
    parse_constant=lambda word: None if word == "NaN" else word,  # NaN is pandas' empty cell
    object_pairs_hook=_unique_keys,
    strict=False,  # a tab typed inside a string
)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and hasattr(value, "text"):  # a number that kept its spelling
        return str(value.text)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def is_empty(value: Any) -> bool:
    """Whether a value counts as not given. Zero, false and an empty list are given."""
    return value is None or (isinstance(value, str) and (not value or value.isspace()))


def structure_in(value: Any) -> Any:
    """The list or object that a text spells in JSON; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            parsed = JSON.decode(value)
        except (ValueError, RecursionError):
            return value
        check_depth(parsed)
        return parsed
    return value


def check_depth(value: Any, depth: int = 1) -> None:
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            check_depth(item, depth + 1)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
