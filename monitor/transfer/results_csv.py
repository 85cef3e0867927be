"""The runs in a results CSV, whatever the order of its rows.

The file is read into arrays a slice at a time, so that a large one fits in memory.
"""

import gc
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from monitor.cases import tables
from monitor.config.detect import Rules
from monitor.config.endpoint import Price
from monitor.config.templates import name_key
from monitor.detection.run_data import RunData, hash_of, key_of, places_in
from monitor.domain.columns import (
    DETECTED_FROM,
    ERROR,
    OK,
    REFUSED,
    SCORE,
    STATUSES,
    UNGRADED,
    Columns,
    Counts,
    Floats,
)
from monitor.domain.defects import MAX_SCAN
from monitor.domain.record import Record
from monitor.domain.result import Result
from monitor.domain.run import WhyUnchecked
from monitor.domain.totals import served_mix
from monitor.errors import InputError, suggest
from monitor.files import ENCODING_FLAG, open_text
from monitor.formats import read_time, shorten
from monitor.transfer import cells
from monitor.transfer.recorded_decisions import read_changes, with_decisions

REQUIRED = ("monitor", "run", "time", "case", "correct")  # a score can stand for the last
NO_TIME = datetime.min.replace(tzinfo=UTC)
OF_ONE_RUN = {"monitor": "-", "run": "-", "time": NO_TIME}  # for the columns that it may lack
SCORE_HEADER = re.compile(r"score\s*\.(.*)", re.I | re.S)
SERVED = ("model_version", "fingerprint", "weights", "upstream")
READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("monitor", "run", "case", "case_hash", "setup", "category"), cells.read_name),
    **dict.fromkeys(SERVED, cells.read_name),
    "time": read_time,
    "correct": cells.read_truth,
    "blind": cells.read_truth,
    "status": cells.read_status,
    "repeat": cells.read_repeat,
    "grader_revision": cells.read_revision,
    "trigger": cells.read_trigger,
    "run_details": lambda cell: json.loads(cell) if cell.strip() else None,
}
SLICE_ROWS = 20_000
MAX_FALLBACKS = 2**31  # of a database column
CLOSING_FENCE = ["```"]  # the last row of a table copied from a chat
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*$')


@dataclass
class Coded:
    """A column of few distinct values: each is read once, and rows hold its number."""

    values: list[Any] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    codes: Counts = field(default_factory=lambda: np.zeros(0, np.int32))

    def at(self, rows: Counts) -> list[Any]:
        return [self.values[code] for code in self.codes[rows].tolist()]


@dataclass
class ResultColumns:
    lines: Counts
    coded: dict[str, Coded]
    measures: dict[str, Floats]
    scores: dict[str, Floats]


class RecordedChecks(Record):
    """What a run's details say about checks of its judges."""

    lax_judges: dict[str, list[str]] = Field(default_factory=dict)
    rejudged: dict[str, str] = Field(default_factory=dict)
    unchecked_judge: dict[str, WhyUnchecked] = Field(default_factory=dict)


class ResultsFile:
    """Checks every cell when it is made, and each run as it is given out."""

    def __init__(
        self, path: Path, encoding: str | None = None, *, of_one_run: bool = False
    ) -> None:
        self._path = path
        defaults = OF_ONE_RUN if of_one_run else {}
        required = [name for name in REQUIRED if name not in defaults]
        self._columns: ResultColumns = _read_columns(path, encoding, required)
        for name, value in defaults.items():
            self._columns.coded.setdefault(
                name, Coded([value], codes=np.zeros(len(self), np.int32))
            )
        for name in ("monitor", "run"):
            column = self._columns.coded[name]
            if "" in column.values:
                row = np.flatnonzero(column.codes == column.values.index(""))[0]
                raise self._error(f"{name} is empty", row)
        scans = self._columns.measures.get("reply_scan", np.zeros(0))
        if len(wrong := np.flatnonzero((scans >= MAX_SCAN) | (scans % 1 > 0))):
            raise self._error("reply_scan is not as `export` writes it", wrong[0])
        fallbacks = self._columns.measures.get("fallbacks", np.zeros(0))
        if len(wrong := np.flatnonzero((fallbacks >= MAX_FALLBACKS) | (fallbacks % 1 > 0))):
            raise self._error("fallbacks should be a count", wrong[0])

    def __len__(self) -> int:
        return len(self._columns.lines)

    @property
    def monitors(self) -> list[str]:
        return self._columns.coded["monitor"].values

    def runs(self, monitor: str | None = None) -> Iterator[tuple[str, RunData]]:
        """One monitor after another, each in time order."""
        for name, own in groupby(self._runs(monitor), key=lambda pair: pair[0]):
            for run in with_decisions([run for _, run in own]):
                yield name, run

    def _runs(self, monitor: str | None) -> Iterator[tuple[str, RunData]]:
        coded = self._columns.coded
        if monitor is not None and monitor not in (names := coded["monitor"].values):
            raise InputError(
                f"there is no monitor '{monitor}'{suggest(monitor, names)}", self._path
            )
        monitors, labels, times = (self._ranks(name) for name in ("monitor", "run", "time"))
        order = np.lexsort((labels, monitors))
        starts = np.flatnonzero(np.diff(monitors[order]) | np.diff(labels[order])) + 1
        runs = np.split(order, starts)
        for rows in sorted(runs, key=lambda rows: (monitors[rows[0]], times[rows].min(), rows[0])):
            earliest = rows[times[rows].argmin()][None]
            name = coded["monitor"].at(earliest)[0]
            if monitor is None or monitor == name:
                yield name, self._run(rows, coded["time"].at(earliest)[0])

    def _ranks(self, name: str) -> Counts:
        column = self._columns.coded[name]
        rank = dict(zip(sorted(set(column.values)), count()))
        return np.array([rank[value] for value in column.values], np.int32)[column.codes]

    def _run(self, all_rows: Counts, time: Any) -> RunData:
        details = self._one("run_details", all_rows) or {}
        # An exported run with no results has one row, which names no case.
        nameless = np.array([not name for name in self._cells("case", all_rows)])
        if nameless.any() and not details:
            raise self._error("case is empty", all_rows[nameless][0])
        rows = all_rows[~nameless]
        case_ids = self._cells("case", rows)
        keys = [
            key or name for key, name in zip(self._cells("case_hash", rows), case_ids, strict=True)
        ]
        graded = self._grades(rows)
        parts = ([cell or None for cell in self._cells(name, rows)] for name in SERVED)
        identities = list(zip(*parts, strict=True))
        served = served_mix(identities, graded)
        by_row = {
            "blind": self._cells("blind", rows, 0),
            "revisions": self._cells("grader_revision", rows, 1),
            "served": identities,
        }
        try:
            return RunData(
                id=self._one("run", all_rows),
                time=time,
                keys=list(map(key_of, keys, by_row["revisions"])),
                case_ids=case_ids,
                categories=[name or None for name in self._cells("category", rows)],
                repeats=self._repeats(rows, keys),
                status=graded.status,
                correct=graded.correct,
                scores=graded.scores,
                measures={name: values[rows] for name, values in self._columns.measures.items()},
                trigger=self._one("trigger", all_rows) or "schedule",
                setup=self._one("setup", all_rows),
                served=served,
                served_by=places_in(served, identities) if len(served) > 1 else None,
                **_recorded(details | by_row),
            )
        except (ValueError, TypeError, KeyError):
            raise self._error("run_details is not as `export` writes it", all_rows[0]) from None

    def _grades(self, rows: Counts) -> Columns:
        correct = np.array(self._cells("correct", rows, -1), np.int8)
        scores = {name: values[rows] for name, values in self._columns.scores.items()}
        status = np.array(self._cells("status", rows, -1), np.int8)
        has_grade = Columns(status=status, correct=correct, scores=scores, measures={}).graded
        status = np.where(status < 0, np.where(has_grade, OK, ERROR), status).astype(np.int8)
        status[(status < REFUSED) & ~has_grade] = UNGRADED
        correct[status > REFUSED] = -1  # a failed call is not a wrong answer
        for values in scores.values():
            values[status > REFUSED] = np.nan
        given = {name: values for name, values in scores.items() if not np.isnan(values).all()}
        return Columns(status=status, correct=correct, scores=given, measures={})

    def _repeats(self, rows: Counts, keys: list[str]) -> Any:
        given = self._cells("repeat", rows, -1)
        if len(set(keys)) == len(keys):
            return np.array(given, np.int32).clip(0)
        listed: Counter[str] = Counter()
        seen: dict[tuple[str, int], int] = {}
        for row, key, repeat in zip(rows, keys, given, strict=True):
            unit = key, listed[key] if repeat < 0 else repeat
            if unit in seen:
                first = self._columns.lines[seen[unit]]
                raise self._error(f"this run has this case and repeat on line {first} too", row)
            seen[unit] = row
            listed[key] += 1
        return np.array([repeat for _, repeat in seen], np.int32)

    def _cells(self, name: str, rows: Counts, absent: Any = None) -> list[Any]:
        column = self._columns.coded.get(name)
        return column.at(rows) if column else [absent] * len(rows)

    def _one(self, name: str, rows: Counts) -> Any:
        """A value that is the whole run's, though it may stand on only some of its rows."""
        if not (column := self._columns.coded.get(name)):
            return None
        values = [
            value for code in set(column.codes[rows].tolist()) if (value := column.values[code])
        ]
        if any(value != values[0] for value in values):
            raise self._error(f"the rows of this run differ in {name}", rows[0])
        return values[0] if values else None

    def _error(self, cause: str, row: Any) -> InputError:
        return InputError(cause, self._path, int(self._columns.lines[row]))


def results_of(data: RunData) -> list[Result]:
    quantities = {name: values.tolist() for name, values in data.measures.items()}
    scores = {name: values.tolist() for name, values in data.scores.items()}
    found = []
    for at, key in enumerate(data.keys):
        status = STATUSES[data.status[at]]
        model, fingerprint, weights, upstream = data.details["served"][at]
        found.append(
            Result(
                case=data.case_ids[at],
                case_hash=hash_of(key),
                asked_hash=hash_of(key),
                repeat=int(data.repeats[at]),
                position=at,
                category=data.categories[at],
                blind=data.details["blind"][at] == 1,
                reply_status="ok" if status == "ungraded" else status,
                status=status,
                correct=None if data.correct[at] < 0 else bool(data.correct[at]),
                scores={name: own[at] for name, own in scores.items() if not math.isnan(own[at])},
                grader_revision=data.details["revisions"][at],
                served_model=model,
                fingerprint=fingerprint,
                weights=weights,
                upstream=upstream,
                **{name: _stored(name, values[at]) for name, values in quantities.items()},
            )
        )
    return found


def _stored(name: str, value: float) -> Any:
    if math.isnan(value):
        return None
    return round(value) if name.endswith(("_tokens", "_scan", "fallbacks")) else value


def _recorded(details: dict[str, Any]) -> dict[str, Any]:
    price, judge, model = (details.get(key) for key in ("price", "judge_model", "model"))
    return {
        "metadata": dict(details.get("metadata") or {}),
        "price": Price.model_validate(price).model_dump(exclude_none=True) if price else None,
        "rules": Rules.model_validate(details.get("rules") or {}),
        "judge": str(judge) if judge else None,
        **dict(RecordedChecks.model_validate({key: one for key, one in details.items() if one})),
        "refusal_revision": int(details.get("refusal_revision") or 0) or None,
        "model": str(model) if model else None,
        "details": details | {"changes": read_changes(details.get("baseline_changes") or [])},
    }


def _read_columns(path: Path, encoding: str | None, required: list[str]) -> ResultColumns:
    with open_text(path, encoding, named_by=ENCODING_FLAG) as file:
        file.reconfigure(newline=None)
        if JSON_START.match(start := file.read(tables.SAMPLE)):
            cause = f"this is JSON, but results are read from a CSV with {','.join(REQUIRED)}"
            raise InputError(f"{cause}, as `driftbell export` writes it", path, 1)
        separator = tables.find_separator(start, READERS)
        file.seek(0)
        gc.disable()  # rows make no cycles, and searching them for some is slow
        try:
            return _read(tables.read_rows(file, separator), required)
        except InputError as error:
            raise InputError(error.cause, path, error.line) from None
        finally:
            gc.enable()


def _read(rows: Iterator[tables.Row], required: list[str]) -> ResultColumns:
    (header_line, header), body = tables.split_header(rows, READERS)
    if not header:
        raise InputError("the file is empty", line=1)
    places = _places(header, header_line, required)
    coded = {name: Coded() for name in places if name in READERS}
    parts: dict[str, list[Any]] = {name: [np.zeros(0, np.int32)] for name in (*places, "lines")}
    while batch := list(islice(body, SLICE_ROWS)):
        if batch[-1][1] == CLOSING_FENCE:
            batch.pop()
        if not batch:
            continue
        lines = [line for line, _ in batch]
        columns = list(zip(*(_fit(row, len(header)) for row in batch), strict=True))
        parts["lines"].append(np.array(lines, np.int32))
        for name, place in places.items():
            column = columns[place]
            if name in coded:
                parts[name].append(_code(name, column, lines, coded[name]))
            elif name.startswith(SCORE):
                parts[name].append(_scores(header[place].strip(), column, lines))
            else:
                parts[name].append(_numbers(name, column, lines))
    whole = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    if not len(whole["lines"]):
        raise InputError("the file has a header but no rows of results", line=header_line)
    for name, column_of_codes in coded.items():
        column_of_codes.codes = whole.pop(name)
    named = sorted(name for name in whole if name.startswith(SCORE))
    scores = {name.removeprefix(SCORE): whole.pop(name) for name in named}
    return ResultColumns(whole.pop("lines"), coded, whole, scores)


def is_results_header(header: list[str]) -> bool:
    names = {_column_name(cell, 1) for cell in header if len(cell) < 200}
    return "case" in names and any(name == "correct" or name.startswith(SCORE) for name in names)


def _places(header: list[str], line: int, required: list[str]) -> dict[str, int]:
    names = [_column_name(cell, line) for cell in header]
    scores = [name for name in names if name.startswith(SCORE)]
    for name in required[:-1] if scores else required:
        if name not in names:
            near = suggest(name, set(names) - set(READERS))
            cause = f"there is no column '{name}'; a results CSV has {','.join(required)}"
            if name == "correct":
                cause += ", or `score` in place of the last"
            raise InputError(cause + (near if "mean" in near else ""), line=line)
    known = [name for name in names if name in (*READERS, *DETECTED_FROM, *scores)]
    if twice := [name for name in known if known.count(name) > 1]:
        raise InputError(f"two columns are named '{twice[0]}'", line=line)
    return {name: names.index(name) for name in known}


def _column_name(cell: str, line: int) -> str:
    """A score's own name keeps its letter case. Plain `score` is one of that name."""
    if not (named := SCORE_HEADER.fullmatch(cell.strip())):
        return f"{SCORE}score" if name_key(cell) == "score" else name_key(cell)
    if not (name := cells.read_name(named[1])):
        raise InputError(f"the column '{cell.strip()}' needs the score's name", line=line)
    return SCORE + name


def _fit(row: tables.Row, width: int) -> list[str]:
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


def _scores(name: str, column: Sequence[str], lines: list[int]) -> Floats:
    read = {
        cell: _read_cell(cells.read_score, name, cell, column, lines)
        for cell in dict.fromkeys(column)
    }
    return np.array([read[cell] for cell in column])


def _read_cell(
    reader: Callable[[str], Any], name: str, cell: str, column: Sequence[str], lines: list[int]
) -> Any:
    try:
        return reader(cell)
    except (ValueError, RecursionError) as error:
        cause = f"{name} '{shorten(cell, 40)}' {error}"
        raise InputError(cause, line=lines[column.index(cell)]) from None
