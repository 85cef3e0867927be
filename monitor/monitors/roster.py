"""Keeping the monitors table in step with the config."""

from collections.abc import Mapping, Set
from datetime import timedelta

from monitor.alerts.incidents import close_all
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.config.detect import Detect
from monitor.config.load import Config
from monitor.domain.monitor import MonitorState
from monitor.domain.worker import Share
from monitor.history.destinations import destination_in
from monitor.monitors import renaming
from monitor.store import blind, leases, monitors, outbox, queue, run_data, runs, workers
from monitor.store.database import Connection, Database

UNASKED = ("schedule", "warmup", "probe", "confirm")  # the triggers that a pause stops
WARM_UPS_A_DAY = 2  # rounds, after which a monitor learns from its scheduled runs alone
GRACE = timedelta(minutes=5)  # for a monitor to come back, as it does when a deploy is undone


def enrol(connection: Connection, config: Config, name: str) -> None:
    """For a command or a push, whose config does not overrule a worker's. Takes the lock.

    Raises RenamedError if the config is from before the monitor was renamed.
    """
    if workers.has_monitor(connection, name):
        stored = monitors.lock_if_current(connection, name)
        if stored and stored.configured:
            return
    _enrol(connection, config, name, config.monitors[name].renamed_from)


def _enrol(connection: Connection, config: Config, name: str, former: str | None) -> None:
    renaming.follow(connection, config, name, former)
    settings, stored = config.monitors[name], monitors.ensure(connection, name)
    monitor = stored.model_copy()
    monitor.configured, monitor.missing_since = True, None
    monitor.source, monitor.endpoint = settings.source, settings.endpoint
    monitor.model = config.endpoints[settings.endpoint].model if settings.endpoint else None
    destination = destination_in(config, name)
    monitor.target, monitor.server = destination.target, destination.server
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
        removed.configured, removed.missing_since = False, None
        monitors.save(connection, removed)
        close_all(connection, config, name)


def synchronise(
    database: Database, config: Config, runnable: Mapping[str, Plan], share: Share
) -> dict[str, renaming.RenamedError]:
    """Returns the monitors that it left out, since a newer config has renamed them.

    A transaction for each monitor, so that workers starting together cannot deadlock.
    """
    outdated = {}
    for name, monitor in config.monitors.items():
        if name not in share.monitors:
            continue
        try:
            with database.write() as connection:
                if _must_wait_to_rename(connection, monitor.renamed_from, share):
                    continue
                _enrol(connection, config, name, monitor.renamed_from)
                if name in runnable:
                    blind.hold_back(connection, name, runnable[name].evalset.cases)
                if name in runnable or monitor.harness:
                    _warm_up_if_new(connection, config, name)
        except renaming.RenamedError as error:
            outdated[name] = error
    if share.governs:
        _note_missing(database, share.monitors | share.others_monitors)
        with database.write() as connection:
            outbox.forget_other_channels(connection, share.channels | share.others_channels)
    return outdated


def _must_wait_to_rename(connection: Connection, former: str | None, share: Share) -> bool:
    """A rename is part of a config, so it too takes effect when the old workers have gone."""
    if share.governs or former is None or former not in share.others_monitors:
        return False
    return monitors.find(connection, former) is not None


def _note_missing(database: Database, served: Set[str]) -> None:
    with database.read() as connection:
        configured = {one.name for one in monitors.every(connection) if one.configured}
    for name in sorted(configured - served):
        with database.write() as connection:
            monitor = monitors.find(connection, name, lock=True)
            if monitor and not workers.has_monitor(connection, name):  # one may just have joined
                monitor.configured, monitor.missing_since = False, now()
                monitors.save(connection, monitor)


def retire_missing(database: Database, config: Config) -> None:
    """Close the incidents of monitors that have stayed away. A rename that was undone goes back."""
    with database.read() as connection:
        gone = [one.name for one in monitors.every(connection) if _has_stayed_away(one)]
    for name in gone:
        with database.write() as connection:
            heirs = [one for one in config.monitors if monitors.successor(connection, one) == name]
            if heirs:
                _enrol(connection, config, heirs[0], name)
            elif _has_stayed_away(monitors.find(connection, name, lock=True)):
                retire(connection, config, name)


def _has_stayed_away(monitor: MonitorState | None) -> bool:
    return bool(monitor and monitor.missing_since and now() - monitor.missing_since > GRACE)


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
