"""One case's answers over time."""

from typing import Any

from sqlalchemy import Connection

from monitor.errors import NotFoundError, suggest
from monitor.history.documents import result_document
from monitor.history.filters import run_filter
from monitor.store import results, runs


def case_history(
    connection: Connection, monitor: str, case: str, limit: int, *, reveal: bool = False
) -> list[dict[str, Any]]:
    """Newest first, over the monitor's last `limit` runs."""
    columns = ("id", "started_at", "model_version", "revision")
    latest = {
        run.id: run
        for run in runs.page(connection, run_filter(connection, monitor), limit, columns=columns)
    }
    if not (found := results.of_case(connection, list(latest), case)):
        hint = suggest(case, {row.case_id for row in results.grades(connection, list(latest)[:1])})
        raise NotFoundError(f"the latest runs of {monitor} have no case '{case}'{hint}")
    return [
        {"run": str(row.run_id)}
        | {name: latest[row.run_id]._mapping[name] for name in columns[1:]}
        | result_document(row, reveal=reveal)
        for row in found
    ]
