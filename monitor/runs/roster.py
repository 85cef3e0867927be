"""Keeping the monitors table in step with the config."""

from collections.abc import Mapping

from monitor.alerts.incidents import close_all
from monitor.clock import now
from monitor.config.load import Config
from monitor.runs import renaming
from monitor.runs.finish import abandon, warm_up
from monitor.runs.pausing import follow_pause
from monitor.runs.plan import Plan
from monitor.store import blind, monitors, outbox, queue, run_data
from monitor.store.database import Connection, Database


def enrol(connection: Connection, config: Config, name: str) -> None:
    """Raises RenamedError if the config is from before the monitor was renamed."""
    renaming.follow(connection, config, name)
    settings, stored = config.monitors[name], monitors.ensure(connection, name)
    monitor = stored.model_copy()
    monitor.configured = True
    monitor.endpoint, monitor.model = settings.endpoint, config.endpoints[settings.endpoint].model
    monitor.schedule, monitor.timezone = settings.schedule, settings.timezone
    if not stored.configured or (stored.schedule, stored.timezone) != (
        settings.schedule,
        settings.timezone,
    ):
        monitor.scheduled_at = now()
    follow_pause(connection, monitor, settings)
    if monitor != stored:
        monitors.save(connection, monitor)


def retire(connection: Connection, config: Config, name: str) -> None:
    if removed := monitors.find(connection, name, lock=True):  # or it has just been renamed
        removed.configured = False
        monitors.save(connection, removed)
        close_all(connection, config, name)


def synchronise(
    database: Database, config: Config, runnable: Mapping[str, Plan]
) -> dict[str, renaming.RenamedError]:
    """Returns the monitors that it left out, since a newer config has renamed them.

    A transaction for each monitor, so that workers starting together cannot deadlock.
    """
    outdated = {}
    with database.read() as connection:
        configured = {one.name for one in monitors.every(connection) if one.configured}
    for name in config.monitors:
        try:
            with database.write() as connection:
                enrol(connection, config, name)
                if name in runnable:
                    blind.hold_back(connection, name, runnable[name].evalset.cases)
                    _warm_up(connection, config, name)
        except renaming.RenamedError as error:
            outdated[name] = error
    successors = {error.successor for error in outdated.values()}
    for name in sorted(configured - config.monitors.keys() - successors):
        with database.write() as connection:
            retire(connection, config, name)
    with database.write() as connection:
        outbox.forget_other_channels(connection, config.alerts)
    return outdated


def tidy_orphans(connection: Connection) -> None:
    """End the runs that nobody will resume: of removed monitors, and interrupted trials."""
    if not (orphans := [run for run in queue.unfinished(connection) if not run.is_held]):
        return
    removed = {one.name for one in monitors.every(connection) if not one.configured}
    for run in orphans:
        if run.monitor in removed or run.purpose != "monitor":
            if run.started_at:
                abandon(connection, run.id, "interrupted, and not resumed")
            else:
                queue.cancel_waiting(connection, [run.id])


def _warm_up(connection: Connection, config: Config, name: str) -> None:
    monitor = config.monitors[name]
    if monitor.schedule and monitor.detect.warmup:
        is_learning = run_data.detector_of(connection, name).is_learning(monitor.detect)
        if is_learning and not queue.line(connection, name):
            warm_up(connection, name, monitor.detect)
