"""Dropping the text of old replies."""

from monitor.clock import now
from monitor.config.load import Config
from monitor.store import results, run_data
from monitor.store.database import Database


def drop_old_replies(database: Database, config: Config) -> None:
    """Grades stay, and so do the replies of the runs that detection compares with."""
    if not config.retention.replies:
        return
    with database.read() as connection:
        old = results.runs_with_replies(connection, now() - config.retention.replies)
        detectors = [run_data.detector_of(connection, name) for name in set(old.values())]
    watches = [watch for one in detectors for watch in one.state.qualities]
    kept = {run for watch in watches for run in watch.levels.baseline_runs}
    for run_id in old.keys() - kept:
        with database.write() as connection:
            results.drop_replies(connection, run_id)
