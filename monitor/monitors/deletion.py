"""Deleting the data of a monitor that is no longer configured."""

import asyncio
import time

from monitor.alerts.delivery import deliver_now
from monitor.alerts.events import publish_last_ends
from monitor.config.load import Config
from monitor.domain.record import Record
from monitor.errors import ConflictError
from monitor.monitors import roster
from monitor.store import deletion, monitors, queue, workers
from monitor.store.database import Connection, Database

PATIENCE_SECONDS = 10  # for a service to read the config, or to send an alert that it holds
POLL_SECONDS = 0.2


class Deletion(Record):
    monitor: str
    deleted: bool = False
    rows: dict[str, int]  # by kind, such as runs, results and incidents
    undelivered_alerts: int = 0  # that went with the rest
    queued_alerts: int = 0  # for webhooks and pagers, which stay until they are delivered


def survey(database: Database, config: Config, name: str) -> Deletion:
    """What deleting it would remove."""
    if name in config.monitors:
        raise ConflictError(f"{name} is still configured; remove it from the config first")
    with database.read() as connection:
        monitors.get(connection, name)
        for heir, monitor in config.monitors.items():
            if monitor.renamed_from == name:
                raise ConflictError(
                    f"{heir} is to take over the data of {name}; remove its `renamed_from` first"
                )
        return Deletion(monitor=name, rows=deletion.counts(connection, name))


def delete_monitor(database: Database, config: Config, name: str) -> Deletion:
    """If it is interrupted, the monitor is left as a removed one with less history."""
    report = survey(database, config, name)
    _wait_for_reload(database, name)
    with database.write() as connection:
        roster.retire(connection, config, name)
        _forget_baseline(connection, name)
        publish_last_ends(connection, config, name)
    _send_last_alerts(database, config, name)
    with database.write() as connection:
        report.queued_alerts = deletion.keep_last_alerts(connection, name)
        report.undelivered_alerts = len(deletion.attempts_of_pending(connection, name))
    while not report.deleted:
        began = time.monotonic()
        with database.write() as connection:
            if not (stored := monitors.find(connection, name, lock=True)):
                break  # another process has finished the job
            if stored.configured:
                raise ConflictError(f"{name} has been configured again, so the rest is kept")
            report.deleted = not deletion.delete_some(connection, name)
        if database.is_sqlite:  # its other writers poll for the lock, and would never find it free
            time.sleep(min(time.monotonic() - began, 1))
    report.deleted = True
    return report


def _wait_for_reload(database: Database, name: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with database.read() as connection:
            if not workers.has_monitor(connection, name):
                return
        if time.monotonic() > deadline:
            raise ConflictError(f"a running service still has {name}; remove it from its config")
        time.sleep(POLL_SECONDS)


def _forget_baseline(connection: Connection, name: str) -> None:
    """Nothing may rest on the runs that are about to go, or add to them."""
    queue.revoke(connection, name)
    monitor = monitors.get(connection, name, lock=True)
    monitor.last_run_id = monitor.last_measured_at = None
    monitor.uncovered = []
    monitors.save(connection, monitor)
    monitors.save_detector_state(connection, name, {})


def _send_last_alerts(database: Database, config: Config, name: str) -> None:
    """Until each has been delivered or has failed once."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with database.read() as connection:
            attempts = deletion.attempts_of_pending(connection, name)
        if not attempts or time.monotonic() > deadline:
            return
        asyncio.run(deliver_now(database, config))
        with database.read() as connection:
            attempts = deletion.attempts_of_pending(connection, name)
        if all(attempts):
            return
        time.sleep(1)
