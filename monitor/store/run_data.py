"""Stored runs as the columns that detection works on, and a monitor's stored detector."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from monitor.config.detect import Rules
from monitor.detection.detector import Detector
from monitor.detection.run_data import RunData, key_of, places_in
from monitor.domain.columns import DETECTED_FROM, Columns
from monitor.domain.run import Run
from monitor.store import decisions, monitors, results, runs
from monitor.store.database import Database

FIELDS = (
    "case_hash",
    "grader_revision",
    "case",
    "category",
    "repeat",
    "status",
    "correct",
    "scores",
)
IDENTITY = ("served_model", "fingerprint", "weights", "upstream")


def load(connection: Connection, run: Run) -> RunData:
    identity = IDENTITY if len(run.served) > 1 else ()
    found = results.columns(connection, run.id, (*FIELDS, *DETECTED_FROM, *identity))
    identities = zip(*(found[name] for name in identity), strict=True)
    return RunData(
        id=run.id,
        time=run.time,
        keys=_shared(list(map(key_of, found["case_hash"], found["grader_revision"]))),
        case_ids=_shared(found["case"]),
        categories=_shared(found["category"]),
        repeats=np.array(found["repeat"], np.int32),
        **vars(Columns.of_fields(found, DETECTED_FROM)),
        trigger=run.recorded_trigger or run.trigger,
        setup=run.setup,
        model=run.model,
        judge=run.judge_model,
        lax_judges=run.lax_judges or {},
        rejudged=run.rejudged or {},
        unchecked_judge=run.unchecked_judge or {},
        refusal_revision=run.refusal_revision,
        has_own_fault=run.has_own_fault,
        served=run.served,
        served_by=places_in(run.served, identities) if identity else None,
        metadata=run.metadata,
        price=run.price,
        rules=None if run.rules is None else Rules.model_validate(run.rules),
    )


def load_many(connection: Connection, run_ids: Sequence[str]) -> list[RunData]:
    return [load(connection, run) for run in runs.get_many(connection, Run, run_ids)]


def history(database: Database, monitor: str | None) -> Iterator[tuple[str, RunData]]:
    """One monitor after another, each in time order."""
    with database.read() as connection:
        chosen = [monitors.get(connection, monitor)] if monitor else monitors.every(connection)
    for one in chosen:
        for run in runs.oldest_first(database, runs.RunFilter(one.name).replayed()):
            with database.read() as connection:
                data = load(connection, run)
                rows = decisions.before_run(connection, one.name, run.id)
            yield one.name, replace(data, decisions=[row.decision for row in rows])


def detector_of(connection: Connection, monitor: str) -> Detector:
    """It reads the runs that it names only if it needs them, and through this connection."""
    state = monitors.detector_state(connection, monitor)
    return Detector(state, lambda run_ids: load_many(connection, run_ids))


def _shared(names: Sequence[Any]) -> list[Any]:
    """Runs repeat the same names, and many runs are held at once."""
    return [name and sys.intern(name) for name in names]
