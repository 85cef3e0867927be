"""Dropping the text of old replies."""

from functools import cache

from monitor.clock import now
from monitor.config.load import Config
from monitor.store import retention, run_data
from monitor.store.database import Database

RUNS_AT_ONCE = 100


def drop_old_replies(database: Database, config: Config) -> None:
    """Grades stay, and so do the replies of the runs that detection compares with."""
    if not config.retention.replies:
        return
    limit = now() - config.retention.replies
    with database.read() as connection:
        old = retention.runs_with_replies(connection, limit)
        detectors = [run_data.detector_of(connection, name) for name in set(old.values())]
    watches = [watch for one in detectors for watch in one.state.qualities]
    kept = {run for watch in watches for run in watch.levels.baseline_runs}
    _drop_leftovers(database)
    for run_id in old.keys() - kept:
        with database.write() as connection:
            retention.drop_text(connection, run_id)
    with database.write() as connection:
        retention.drop_probe_replies(connection, limit)
    retention.empty_log(database)


@cache  # once in a process, since it reads the whole history
def _drop_leftovers(database: Database) -> None:
    """A run that an earlier release marked as dropped still has what quoted its replies."""
    with database.read() as connection:
        dropped = retention.runs_without_replies(connection)
    for start in range(0, len(dropped), RUNS_AT_ONCE):
        with database.read() as connection:
            quoting = retention.still_quoting(connection, dropped[start : start + RUNS_AT_ONCE])
        for run_id in quoting:
            with database.write() as connection:
                retention.drop_text(connection, run_id)
