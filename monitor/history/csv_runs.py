"""The runs in a results CSV, whatever the order of its rows."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from monitor.config.detect import Rules
from monitor.config.endpoint import Price
from monitor.detection.model import (
    ERROR,
    OK,
    REFUSED,
    UNGRADED,
    BaselineChange,
    Counts,
    RunData,
)
from monitor.errors import InputError, suggest
from monitor.history.csv_columns import SERVED, Columns, read_columns
from monitor.history.summary import served_mix


class ResultsFile:
    """Checks every cell when it is made, and each run as it is given out."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._columns: Columns = read_columns(path)
        for name in ("monitor", "run"):
            column = self._columns.coded[name]
            if "" in column.values:
                row = np.flatnonzero(column.codes == column.values.index(""))[0]
                raise self._error(f"{name} is empty", row)

    def runs(self, monitor: str | None = None) -> Iterator[tuple[str, RunData]]:
        """One monitor after another, each in time order."""
        coded = self._columns.coded
        if monitor is not None and monitor not in (names := coded["monitor"].values):
            raise InputError(
                f"there is no monitor '{monitor}'{suggest(monitor, names)}", self._path
            )
        monitors, labels, times = (self._ranks(name) for name in ("monitor", "run", "time"))
        order = np.lexsort((labels, monitors))
        starts = np.flatnonzero(np.diff(monitors[order]) | np.diff(labels[order])) + 1
        runs = np.split(order, starts) if len(order) else []
        for rows in sorted(runs, key=lambda rows: (monitors[rows[0]], times[rows].min(), rows[0])):
            earliest = rows[times[rows].argmin()][None]
            if monitor in (None, name := coded["monitor"].at(earliest)[0]):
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
        correct = np.array(self._cells("correct", rows), np.int8)
        status = np.array(self._cells("status", rows, -1), np.int8)
        status = np.where(status < 0, np.where(correct < 0, ERROR, OK), status)
        status[(status < REFUSED) & (correct < 0)] = UNGRADED
        correct[status > REFUSED] = -1  # a failed call is not a wrong answer
        served = list(zip(*(self._cells(name, rows) for name in SERVED), strict=True))
        try:
            return RunData(
                id=self._one("run", all_rows),
                time=time,
                keys=keys,
                case_ids=case_ids,
                categories=[name or None for name in self._cells("category", rows)],
                repeats=self._repeats(rows, keys),
                status=status.astype(np.int8),
                correct=correct,
                measures={name: values[rows] for name, values in self._columns.measures.items()},
                trigger=self._one("trigger", all_rows) or "schedule",
                setup=self._one("setup", all_rows),
                served=served_mix(served),
                **_recorded(details | {"blind": self._cells("blind", rows, 0), "served": served}),
            )
        except (ValueError, TypeError, KeyError):
            raise self._error("run_details is not as `export` writes it", all_rows[0]) from None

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


def _recorded(details: dict[str, Any]) -> dict[str, Any]:
    price = details.get("price")
    return {
        "metadata": dict(details.get("metadata") or {}),
        "price": price and Price.model_validate(price).model_dump(exclude_none=True),
        "rules": Rules.model_validate(details.get("rules") or {}),
        "baseline_changes": list(
            map(BaselineChange.from_json, details.get("baseline_changes") or ())
        ),
        "details": details,
    }
