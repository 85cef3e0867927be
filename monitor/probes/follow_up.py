"""The runs that checks start. A probe sees that something happened, and a run if it matters."""

from datetime import timedelta

from monitor.alerts import changes
from monitor.clock import now
from monitor.config.load import Config
from monitor.domain.probe import Check, EndpointChange, ProbeState
from monitor.history.probe_status import not_run_since
from monitor.store import incidents, monitors, probes, queue, runs, workers
from monitor.store.database import Connection

TRIGGER = "probe"
DAY = timedelta(days=1)
FAILURES_IN_A_ROW = 2  # one failed check is a blip, and not worth the price of a run


def follow_change(
    connection: Connection, config: Config, change: EndpointChange, obstacle: str | None
) -> None:
    """Store it, start its runs, and if it is news open the notice of what they find."""
    change.monitors = changes.monitors_of(config, change.endpoint)
    for name in change.monitors:
        monitors.ensure(connection, name)
    for name in _unpaused(config, change.endpoint):
        if not obstacle and (run := _start(connection, config, name)):
            change.runs[name] = run
    if changes.is_news(connection, config, change):
        changes.open_notice(connection, change)
        if not change.runs:
            changes.send_notice(connection, config, change, obstacle or changes.CAPPED)
    else:
        change.settled_at = now()
    probes.save_change(connection, change)


def start_owed_runs(connection: Connection, config: Config, endpoint: str) -> None:
    """The last change may have found the day's runs used up, or the service stopped."""
    if change := probes.last_change(connection, endpoint):
        for name in not_run_since(connection, config, change):
            if monitors.lock_if_current(connection, name) and (
                run := _start(connection, config, name)
            ):
                probes.add_run(connection, change, name, run)


def follow_new_dialect(connection: Connection, config: Config, endpoint: str) -> None:
    """It must be asked in another way now. That may be a swap, which no check can measure."""
    for name in _unpaused(config, endpoint):
        monitors.ensure(connection, name)
        _start(connection, config, name)


def follow_outage(connection: Connection, config: Config, state: ProbeState, check: Check) -> None:
    """Runs open and resolve an outage's incident, so start as many as that takes."""
    is_down = state.failures >= FAILURES_IN_A_ROW
    is_back = bool(state.outage_runs and check.reading)
    if not (is_down or is_back):
        return
    is_pending = False
    for name in _unpaused(config, state.endpoint):
        last = monitors.ensure(connection, name).last_run_id
        if queue.line(connection, name):  # that run may tell, and the next check looks again
            is_pending = True
            continue
        was_missed = bool(last and runs.get(connection, last).verdict == "unmeasured")
        unresolved = incidents.open_by_topic(connection, name)
        if is_down:
            is_wanted = "availability" not in unresolved and (was_missed or not state.outage_runs)
        else:
            is_wanted = was_missed or bool(unresolved.keys() & {"availability", "errors"})
        if is_wanted:
            _start(connection, config, name)
    if is_down:
        state.outage_runs += 1
    elif not is_pending:
        state.outage_runs = 0


def obstacle_to_runs(
    connection: Connection, config: Config, endpoint: str, in_service: bool
) -> str | None:
    """Why no run can be started at all."""
    settings = config.endpoints.get(endpoint)
    if not (settings and settings.probe):
        return "the endpoint has no `probe` setting"
    if not (in_service or workers.live(connection)):
        return "the service is not running"
    return None


def _unpaused(config: Config, endpoint: str) -> list[str]:
    names = changes.monitors_of(config, endpoint)
    return [name for name in names if not config.monitors[name].paused]


def _start(connection: Connection, config: Config, name: str) -> str | None:
    """The run, unless the day's share is used up. The caller holds the monitor's lock."""
    for waiting in queue.line(connection, name):
        if waiting.trigger == TRIGGER and not waiting.started_at:
            return waiting.id
    probe = config.endpoints[config.endpoint_monitor(name).endpoint].probe
    started = runs.count_started(connection, name, TRIGGER, now() - DAY)
    if probe and started < probe.max_runs_per_day:
        return queue.add(connection, name, TRIGGER)
    return None
