"""A worker's part, played by a test in its own process."""

from datetime import timedelta

from sqlalchemy import update

from monitor.clock import now
from monitor.domain.worker import Share, Worker
from monitor.monitors import roster
from monitor.store import tables, workers


def synchronise(database, config, plans=()):
    """As the only worker does when it starts."""
    share = Share(True, frozenset(config.monitors), channels=frozenset(config.alerts))
    return roster.synchronise(database, config, plans, share)


def check_in(connection):
    worker = Worker(host="here", config="", monitors=[], channels=[])
    workers.check_in(connection, worker, timedelta(minutes=5))


def end_grace(database):
    """Make the missing monitors have been away for long enough. Returns how many there are."""
    missing = update(tables.monitors).where(tables.monitors.c.missing_since.is_not(None))
    with database.write() as connection:
        return connection.execute(missing.values(missing_since=now() - 2 * roster.GRACE)).rowcount
