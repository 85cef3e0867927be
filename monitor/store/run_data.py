"""Stored runs as the columns that detection and comparisons work on."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, select

from monitor.config.detect import Rules
from monitor.detection.model import MEASURES, STATUSES, BaselineChange, RunData
from monitor.store.tables import results, runs

LABELS = ("case_hash", "case_id", "category", "repeat", "status", "correct")
OF_THE_RUN = (
    *("id", "started_at", "trigger", "recorded_trigger", "setup", "served", "metadata", "price"),
    *("rules", "baseline_changes", "cases"),
)
RESULTS_PER_QUERY = 5000
STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}


def load_many(connection: Connection, run_ids: Sequence[str | int]) -> list[RunData]:
    """Oldest first."""
    query = select(*runs.c[OF_THE_RUN]).where(runs.c.id.in_([int(one) for one in run_ids]))
    found = connection.execute(query.order_by(runs.c.started_at, runs.c.id)).all()
    batch = max(1, RESULTS_PER_QUERY // max(((run.cases or 1) for run in found), default=1))
    return [
        data
        for start in range(0, len(found), batch)
        for data in _load(connection, found[start : start + batch])
    ]


def load(connection: Connection, run: Row[Any]) -> RunData:
    return _load(connection, [run])[0]


def _load(connection: Connection, some: Sequence[Row[Any]]) -> list[RunData]:
    rows: dict[int, list[Row[Any]]] = {run.id: [] for run in some}
    query = select(*results.c[("run_id", *LABELS, *MEASURES)]).where(results.c.run_id.in_(rows))
    for row in connection.execute(query.order_by(results.c.position, results.c.repeat)).all():
        rows[row[0]].append(row)
    return [_as_columns(run, rows[run.id]) for run in some]


def _as_columns(run: Row[Any], rows: Sequence[Row[Any]]) -> RunData:
    columns = list(zip(*rows, strict=True)) or [()] * (1 + len(LABELS) + len(MEASURES))
    _, keys, case_ids, categories, repeats, statuses, correct, *measures = columns
    return RunData(
        id=str(run.id),
        time=run.started_at,
        keys=_shared(keys),
        case_ids=_shared(case_ids),
        categories=_shared(categories),
        repeats=np.array(repeats, np.int32),
        status=np.array([STATUS_CODES[status] for status in statuses], np.int8),
        correct=np.array([-1 if value is None else value for value in correct], np.int8),
        measures=dict(zip(MEASURES, np.array(measures, np.float64), strict=True)),
        trigger=run.recorded_trigger or run.trigger,
        setup=run.setup,
        served=run.served or (),
        metadata=run.metadata or {},
        price=run.price,
        rules=None if run.rules is None else Rules.model_validate(run.rules),
        baseline_changes=list(map(BaselineChange.from_json, run.baseline_changes or ())),
    )


def _shared(names: Sequence[Any]) -> list[Any]:
    """Runs repeat the same names, and many runs are held at once."""
    return [name and sys.intern(name) for name in names]
