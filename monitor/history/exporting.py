"""Stored results as a results CSV, a run at a time."""

import csv
import json
from collections.abc import Iterator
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
        for row in rows:
            writer.writerow(
                (*lead, *_cells(row), details, *(_text(row, reveal) if replies else ()))
            )
            details = None
        if details:
            writer.writerow((*lead, *[None] * (len(HEADER) - len(lead) - 1), details))


def _cells(row: Row[Any]) -> Iterator[Any]:
    values = row._mapping
    yield as_cell(row.case_id)
    yield None if row.correct is None else int(row.correct)
    yield from (
        row.status,
        row.repeat,
        as_cell(row.case_hash),
        as_cell(row.category),
        int(row.blind),
    )
    yield from (
        as_cell(values[name]) for name in ("served_model", "fingerprint", "weights", "upstream")
    )
    yield from (values[name] for name in MEASURES)


def _text(row: Row[Any], reveal: bool) -> list[str | None]:
    return [as_cell(row._mapping[name]) if reveal or not row.blind else None for name in TEXT]
