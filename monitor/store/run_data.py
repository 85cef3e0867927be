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
STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}


def load_many(connection: Connection, run_ids: Sequence[str | int]) -> list[RunData]:
    query = select(runs).where(runs.c.id.in_([int(one) for one in run_ids]))
    return [load(connection, run) for run in connection.execute(query).all()]


def load(connection: Connection, run: Row[Any]) -> RunData:
    query = select(*results.c[(*LABELS, *MEASURES)]).where(results.c.run_id == run.id)
    rows = connection.execute(query.order_by(results.c.position, results.c.repeat)).all()
    columns = list(zip(*rows, strict=True)) or [()] * (len(LABELS) + len(MEASURES))
    keys, case_ids, categories, repeats, statuses, correct, *measures = columns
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
