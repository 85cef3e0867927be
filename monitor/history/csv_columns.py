"""Reading a results CSV into arrays, a slice at a time, so that a large file fits in memory."""

import gc
import io
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from monitor.cases import delimited
from monitor.cases.decoding import decode, detect_encoding
from monitor.detection.model import MEASURES, Counts, Floats
from monitor.errors import InputError, suggest
from monitor.formats import shorten
from monitor.history import cells

REQUIRED = ("monitor", "run", "time", "case", "correct")
SERVED = ("model_version", "fingerprint", "weights", "upstream")
READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("monitor", "run", "case", "case_hash", "setup", "category"), cells.read_text),
    **dict.fromkeys(SERVED, cells.read_text),
    "time": cells.read_time,
    "correct": cells.read_truth,
    "blind": cells.read_truth,
    "status": cells.read_status,
    "repeat": cells.read_repeat,
    "trigger": cells.read_trigger,
    "run_details": lambda cell: json.loads(cell) if cell.strip() else None,
}
SLICE_ROWS = 20_000
HEAD_BYTES = 400_000


@dataclass
class Coded:
    """A column of few distinct values: each is read once, and rows hold its number."""

    values: list[Any] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    codes: Counts = field(default_factory=lambda: np.zeros(0, np.int32))

    def at(self, rows: Counts) -> list[Any]:
        return [self.values[code] for code in self.codes[rows].tolist()]


@dataclass
class Columns:
    lines: Counts
    coded: dict[str, Coded]
    measures: dict[str, Floats]


def read_columns(path: Path) -> Columns:
    try:
        with path.open("rb", buffering=HEAD_BYTES) as raw:
            head = raw.peek(HEAD_BYTES)  # type: ignore[attr-defined]
            encoding = detect_encoding(head)
            if len(head) < HEAD_BYTES:
                text: io.TextIOBase = io.StringIO(start := decode(raw.read(), path))
            else:
                start = head.decode(encoding, "ignore").lstrip("\ufeff").replace("\r", "")
                text = io.TextIOWrapper(raw, encoding.replace("utf-8", "utf-8-sig"))
            separator = delimited.sniff_separator(start, READERS)
            gc.disable()  # rows make no cycles, and searching them for some is slow
            return _read(delimited.rows_of(text, separator))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", path) from None
    except UnicodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8", path) from None
    except InputError as error:
        raise InputError(error.cause, path, error.line) from None
    finally:
        gc.enable()


def _read(rows: Iterator[delimited.Row]) -> Columns:
    first = list(islice(rows, delimited.HEADER_WITHIN))
    if not first:
        raise InputError("the file is empty", line=1)
    index, _ = delimited.find_header(first, READERS)
    header_line, header = first[index]
    places = _places(header, header_line)
    coded = {name: Coded() for name in places if name in READERS}
    parts: dict[str, list[Any]] = {name: [np.zeros(0, np.int32)] for name in (*places, "lines")}
    body = (row for row in chain(first[index + 1 :], rows) if row[1] != header)
    while batch := list(islice(body, SLICE_ROWS)):
        lines = [line for line, _ in batch]
        columns = list(zip(*(_fit(row, len(header)) for row in batch), strict=True))
        parts["lines"].append(np.array(lines, np.int32))
        for name, place in places.items():
            column = columns[place]
            read = _code(name, column, lines, coded[name]) if name in coded else None
            parts[name].append(_numbers(name, column, lines) if read is None else read)
    whole = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    for name, column_of_codes in coded.items():
        column_of_codes.codes = whole.pop(name)
    return Columns(whole.pop("lines"), coded, whole)


def _places(header: list[str], line: int) -> dict[str, int]:
    names = [delimited.name_key(name) for name in header]
    for name in REQUIRED:
        if name not in names:
            near = suggest(name, set(names) - set(READERS))
            cause = f"there is no column '{name}'; a results CSV has {','.join(REQUIRED)}"
            raise InputError(cause + (near if "mean" in near else ""), line=line)
    known = [name for name in names if name in READERS or name in MEASURES]
    if twice := [name for name in known if known.count(name) > 1]:
        raise InputError(f"two columns are named '{twice[0]}'", line=line)
    return {name: names.index(name) for name in known}


def _fit(row: delimited.Row, width: int) -> list[str]:
    line, found = row
    if len(found) == width:
        return found
    if any(map(str.strip, found[width:])):
        raise InputError(f"this row has {len(found)} cells, but the header has {width}", line=line)
    return (found + [""] * width)[:width]


def _code(name: str, column: Sequence[str], lines: list[int], coded: Coded) -> Counts:
    for cell in dict.fromkeys(column):
        if cell not in coded.numbers:
            coded.numbers[cell] = len(coded.values)
            coded.values.append(_read_cell(READERS[name], name, cell, column, lines))
    return np.fromiter(map(coded.numbers.__getitem__, column), np.int32, len(column))


def _numbers(name: str, column: Sequence[str], lines: list[int]) -> Floats:
    try:
        numbers = np.array([float(cell or "nan") for cell in column])
        if not ((numbers < 0) | (numbers >= cells.MAX_NUMBER)).any():
            return numbers
    except ValueError:
        pass  # the careful reader knows more spellings, and can say which cell is wrong
    return np.array([_read_cell(cells.read_number, name, cell, column, lines) for cell in column])


def _read_cell(
    reader: Callable[[str], Any], name: str, cell: str, column: Sequence[str], lines: list[int]
) -> Any:
    try:
        return reader(cell)
    except (ValueError, RecursionError) as error:
        cause = f"{name} '{shorten(cell, 40)}' {error}"
        raise InputError(cause, line=lines[column.index(cell)]) from None
