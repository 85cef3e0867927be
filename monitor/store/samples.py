"""Each finished run's latencies and costs in one row.

A percentile cannot be had from the runs' own, and a version may have millions of results. The row
is only a copy: a run that lacks one is read from its results.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from monitor.domain.columns import Columns
from monitor.store import results
from monitor.store.database import put
from monitor.store.tables import samples

MEASURED = ("latency_ms", "ttft_ms", "cost_usd")
# Of one result, as Columns has it. Another layout needs a migration.
LAYOUT = np.dtype([("status", "i1"), ("correct", "i1"), *((name, "<f8") for name in MEASURED)])
RUNS_AT_ONCE = 500


def refresh(connection: Connection, run_id: str) -> None:
    put(connection, samples, run_id=run_id, results=_from_results(connection, run_id).tobytes())


def pooled(connection: Connection, run_ids: Sequence[str]) -> Columns:
    """Every result of these runs, without scores."""
    rows = np.frombuffer(b"".join(_packed(connection, run_ids)), LAYOUT)
    return Columns(
        status=rows["status"].copy(),
        correct=rows["correct"].copy(),
        measures={name: rows[name].copy() for name in MEASURED},
    )


def _packed(connection: Connection, run_ids: Sequence[str]) -> Iterator[bytes]:
    for start in range(0, len(run_ids), RUNS_AT_ONCE):
        some = run_ids[start : start + RUNS_AT_ONCE]
        query = select(samples.c.run_id, samples.c.results).where(samples.c.run_id.in_(some))
        stored = dict(connection.execute(query).all())
        for run_id in some:
            yield stored.get(run_id) or _from_results(connection, run_id).tobytes()


def _from_results(connection: Connection, run_id: str) -> NDArray[Any]:
    fields = results.columns(connection, run_id, ("status", "correct", *MEASURED))
    columns = Columns.of_fields(fields | {"scores": ()}, MEASURED)
    rows = np.empty(len(columns.status), LAYOUT)
    rows["status"], rows["correct"] = columns.status, columns.correct
    for name in MEASURED:
        rows[name] = columns.measures[name]
    return rows
