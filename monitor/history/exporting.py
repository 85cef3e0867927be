"""Stored results as a results CSV, a run at a time."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TextIO

from sqlalchemy import Row

from monitor.detection.model import MEASURES
from monitor.formats import iso
from monitor.history.cells import as_cell
from monitor.history.stored import oldest_first
from monitor.store import results, runs
from monitor.store.database import Database

HEADER = (
    *("monitor", "run", "time", "trigger", "setup", "case", "correct", "status", "repeat"),
    *("case_hash", "category", "blind", "model_version", "fingerprint", "weights", "upstream"),
    *MEASURES,
    "run_details",
)
STORED_AS = {"case": "case_id", "model_version": "served_model"}
OF_THE_RESULT = [STORED_AS.get(name, name) for name in HEADER[HEADER.index("case") : -1]]
TEXT = ("output", "reasoning", "reason")
# On a run's first row, as JSON: what `backtest` needs to decide as the live detector did.
DETAILS = ("model", "evalset", "evalset_pin", "metadata", "price", "rules", "baseline_changes")


def export_results(
    database: Database, which: runs.RunFilter, out: TextIO, *, replies: bool, reveal: bool
) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow((*HEADER, *(TEXT if replies else ())))
    for run in oldest_first(database, replace(which, purposes=runs.OF_RECORD, finished=True)):
        with database.read() as connection:
            rows = (results.of_run if replies else results.scores)(connection, run.id)
        trigger = run.recorded_trigger or run.trigger
        lead = as_cell(run.monitor), run.id, iso(run.started_at), trigger, as_cell(run.setup)
        details: str | None = json.dumps({name: run._mapping[name] for name in DETAILS})
        for row, cells in zip(rows, _cells(rows), strict=True):
            writer.writerow((*lead, *cells, details, *(_text(row, reveal) if replies else ())))
            details = None
        if details:
            writer.writerow((*lead, *[None] * (len(HEADER) - len(lead) - 1), details))


def _cells(rows: Sequence[Row[Any]]) -> Iterator[tuple[Any, ...]]:
    """A column at a time, which is several times quicker than a cell at a time."""
    if not rows:
        return iter(())
    columns = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
    return zip(*(_written(name, columns[name]) for name in OF_THE_RESULT), strict=True)


def _written(name: str, values: Sequence[Any]) -> Iterable[Any]:
    if name in MEASURES:
        return values
    forms = {one: as_cell(one) if isinstance(one, str) else _whole(one) for one in set(values)}
    return map(forms.get, values)


def _whole(value: int | None) -> int | None:
    return None if value is None else int(value)


def _text(row: Row[Any], reveal: bool) -> list[str | None]:
    return [as_cell(row._mapping[name]) if reveal or not row.blind else None for name in TEXT]
