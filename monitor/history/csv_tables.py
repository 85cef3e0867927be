"""Lists of runs and versions as CSV, for a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from datetime import datetime

from monitor.formats import iso, plain
from monitor.history.cells import as_cell
from monitor.history.documents import RUN_FIELDS, Document

NESTED = ("served", "metadata", "params", "price")
RUN_COLUMNS = tuple(name for name in RUN_FIELDS if name not in NESTED)
VERSION_COLUMNS = (
    *("monitor", "model_version", "revision", "first_seen", "last_seen", "runs", "accuracy"),
    *("low", "high", "latency_p95_ms", "cost_per_correct_usd"),
)


def as_csv_table(documents: Sequence[Document], columns: Sequence[str]) -> str:
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(document[name]) for name in columns] for document in documents)
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return iso(value)
    return as_cell(plain(value)) if isinstance(value, str) else value
