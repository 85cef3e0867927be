"""Keeping the monitors table in step with the config."""

from collections.abc import Mapping
from datetime import timedelta

from monitor.alerts.incidents import close_all
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.config.detect import Detect
from monitor.config.load import Config
from monitor.monitors import renaming
from monitor.store import blind, leases, monitors, outbox, queue, run_data, runs
from monitor.store.database import Connection, Database

UNASKED = ("schedule", "warmup", "probe", "confirm")  # the triggers that a pause stops
WARM_UPS_A_DAY = 2  # rounds, after which a monitor learns from its scheduled runs alone


def enrol(connection: Connection, config: Config, name: str) -> None:
    """Raises RenamedError if the config is from before the monitor was renamed."""
    renaming.follow(connection, config, name)
    settings, stored = config.monitors[name], monitors.ensure(connection, name)
    monitor = stored.model_copy()
    monitor.configured = True
    monitor.source, monitor.endpoint = settings.source, settings.endpoint
    monitor.model = config.endpoints[settings.endpoint].model if settings.endpoint else None
    monitor.schedule, monitor.timezone = settings.schedule, settings.timezone
    monitor.paused = settings.paused
    is_rescheduled = (stored.schedule, stored.timezone) != (monitor.schedule, monitor.timezone)
    is_resumed = stored.paused and not monitor.paused
    if not stored.configured or is_rescheduled or is_resumed:
        monitor.scheduled_at = now()  # no run was owed until now, so it is not overdue
    if monitor.paused and not stored.paused:
        line = queue.line(connection, name)
        unasked = [run.id for run in line if run.trigger in UNASKED and not leases.is_held(run)]
        queue.cancel_waiting(connection, unasked)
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
                if name in runnable or config.monitors[name].harness:
                    _warm_up_if_new(connection, config, name)
        except renaming.RenamedError as error:
            outdated[name] = error
    successors = {error.successor for error in outdated.values()}
    for name in sorted(configured - config.monitors.keys() - successors):
        with database.write() as connection:
            retire(connection, config, name)
    with database.write() as connection:
        outbox.forget_other_channels(connection, config.alerts)
    return outdated


def _warm_up_if_new(connection: Connection, config: Config, name: str) -> None:
    monitor = config.monitors[name]
    if monitor.schedule and monitor.detect.warmup:
        is_learning = run_data.detector_of(connection, name).is_learning(monitor.detect)
        if is_learning and not queue.line(connection, name):
            warm_up(connection, name, monitor.detect)


def warm_up(connection: Connection, monitor: str, detect: Detect) -> None:
    """Queue a warm-up run, unless a set that keeps changing has used up the day's share."""
    if monitors.get(connection, monitor).paused:
        return
    since = now() - timedelta(days=1)
    if runs.count_started(connection, monitor, "warmup", since) < WARM_UPS_A_DAY * detect.warmup:
        queue.add(connection, monitor, "warmup")
