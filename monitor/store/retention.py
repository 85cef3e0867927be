"""Every stored copy of what an endpoint said, and how it is dropped.

Alerts and incidents hold none: they refer to results, whose text is looked up on reading.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import datetime

from sqlalchemy import Connection, func, select, update

from monitor.domain.result import HELD_BACK
from monitor.store import probes, results
from monitor.store.database import Database
from monitor.store.results import GONE
from monitor.store.tables import grades, probe_checks, replies, runs

# A run's problem may quote an error, a grader or a harness. These two are in our own words.
MAY_QUOTE = (
    runs.c.problem.is_not(None),
    runs.c.over_budget.is_not(True),
    runs.c.purpose != "abandoned",
)


def runs_with_replies(connection: Connection, finished_before: datetime) -> dict[str, str]:
    """Return each one's monitor, by run id."""
    query = select(runs.c.id, runs.c.monitor).where(
        runs.c.finished_at < finished_before, runs.c.replies_dropped.is_(None)
    )
    return dict(connection.execute(query).all())


def runs_without_replies(connection: Connection) -> list[str]:
    return list(connection.scalars(select(runs.c.id).where(runs.c.replies_dropped)))


def still_quoting(connection: Connection, run_ids: Sequence[str]) -> set[str]:
    """Return those of these runs in which a reason, an error or the problem may quote a reply."""
    queries = (
        select(grades.c.run_id).where(grades.c.run_id.in_(run_ids), grades.c.reason.is_not(None)),
        select(replies.c.run_id).where(
            replies.c.run_id.in_(run_ids), replies.c.error != results.ERROR_WITHOUT_TEXT
        ),
        select(runs.c.id).where(runs.c.id.in_(run_ids), *MAY_QUOTE, ~runs.c.problem.contains(GONE)),
    )
    return {run for query in queries for run in connection.scalars(query.distinct())}


def drop_text(connection: Connection, run_id: str) -> None:
    """Drop a run's replies and all that may quote them. What kind of failure it had stays."""
    results.drop_replies(connection, run_id)
    asked = select(func.max(replies.c.error_summary)).where(replies.c.run_id == run_id)
    summary = connection.scalar(asked.where(replies.c.attempts > 0)) or ""
    problem = f"{summary.replace(f' {HELD_BACK}', '')} {GONE}".strip()
    connection.execute(update(runs).where(runs.c.id == run_id, *MAY_QUOTE).values(problem=problem))


def drop_probe_replies(connection: Connection, before: datetime) -> None:
    """A probe's baseline is stored apart, as numbers."""
    old = update(probe_checks).where(
        probe_checks.c.endpoint.in_(probes.endpoints(connection)),  # for the index
        probe_checks.c.time < before,
        probe_checks.c.replies.is_not(None),
    )
    connection.execute(old.values(replies=None))


def empty_log(database: Database) -> None:
    """SQLite's log keeps old pages until they are written over. A busy one waits for next time."""
    if database.file:
        # With no wait, since waiting for a slow reader would hold up every writer.
        connection = sqlite3.connect(database.file, timeout=0)
        with closing(connection), suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
