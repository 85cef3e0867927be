"""Whether a monitor's model can be recommended now. `rank` and alerts share this one rule."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from monitor.clock import now
from monitor.config.load import Config
from monitor.config.schedule import parse_schedule
from monitor.domain.run import Run
from monitor.formats import moment, percent, span
from monitor.history.destinations import Destination
from monitor.history.overview import MonitorCondition, MonitorStatus
from monitor.history.probe_status import probe_of
from monitor.store import probes
from monitor.store.database import Connection

STALE_AFTER = timedelta(days=7)
MOST_FAILED = 0.2  # of its calls; the share that makes a run `partial`

OBJECTIONS: dict[MonitorCondition, str] = {
    "unmeasured": "down, as it cannot be measured",
    "stalled": "stalled, as its current run hangs or fails",
    "regressed": "regressed",
    "paused": "paused",
    "suspect": "suspect, as it may have dropped",
    "partial": "partial, as too few cases were graded",
    "unwatched": "unwatched, as it scores too low for a drop to show",
}


def is_imported(status: MonitorStatus) -> bool:
    """Such results can be ranked, but say nothing of whether an endpoint is up."""
    return status.last_run is not None and status.last_run.purpose == "import"


def state_of(status: MonitorStatus, config: Config | None) -> MonitorCondition:
    """With no service running, the database may not have heard of a pause."""
    monitor = config.monitors.get(status.name) if config else None
    return "paused" if monitor and monitor.paused else status.state


def objection(
    connection: Connection,
    status: MonitorStatus,
    latest: Sequence[Run],
    destination: Destination,
    config: Config | None,
) -> str | None:
    """`latest` are its measured runs, newest first, and `destination` is where it points now.

    The config is given if it is known: only a service records that a monitor was removed.
    """
    if not is_imported(status):
        if not status.configured or (config and status.name not in config.monitors):
            return "removed from the config"
        if replaced := _replacement(latest[0], destination):
            return replaced
        if (state := state_of(status, config)) in OBJECTIONS:
            return OBJECTIONS[state]
        if seen := _seen_by_probe(connection, latest[0], destination, config):
            return seen
        if _is_stale(status, latest[0].time):
            return f"stale, last measured {span(now() - latest[0].time)} ago"
    elif latest[0].verdict == "regressed":
        return OBJECTIONS["regressed"]
    failed, graded = sum(run.failed or 0 for run in latest), sum(run.graded or 0 for run in latest)
    if failed > MOST_FAILED * (failed + graded):
        return f"{percent(failed / (failed + graded), 0)} of its calls failed"
    return None


def _replacement(last: Run, today: Destination) -> str | None:
    if not (last.endpoint or today.endpoint):  # a harness or a push names its own model
        return None
    if last.asked(today.target, today.endpoint, today.model):
        return None
    if today.endpoint != last.endpoint:
        change = f"it now uses {today.endpoint or 'no endpoint'}"
    elif today.model and today.model != last.model:
        change = f"{today.endpoint} now has the model {today.model}"
    else:
        change = f"{today.endpoint} now has another address or other settings"
    return f"replaced in the config and not measured since, as {change}"


def _seen_by_probe(
    connection: Connection, last: Run, today: Destination, config: Config | None
) -> str | None:
    """What the endpoint's probe knows, and the last run does not."""
    # A renamed endpoint's checks keep the former name until its next one.
    checks = (probes.latest(connection, name) for name in (today.endpoint, last.endpoint) if name)
    if not (check := next(filter(None, checks), None)):
        return None
    probe = probe_of(connection, config, check.endpoint) if config else None
    # A probe that has stopped still has the last word, until a run has a later one.
    if (probe and probe.state == "failing") or (check.has_failed and check.time > last.time):
        return f"its probe is failing, as of {moment(check.time)}"
    for change in probes.changes(connection, check.endpoint, last.time):
        if change.since > last.time and change.routine != "daily":
            return f"its probe saw a change at {moment(change.since)}, which no run has measured"
    return None


def _is_stale(status: MonitorStatus, measured_at: datetime) -> bool:
    """A weekly or monthly monitor is not stale until it has missed two runs."""
    if now() - measured_at <= STALE_AFTER:
        return False
    if not status.schedule:
        return True
    schedule = parse_schedule(status.schedule, anchor=measured_at)
    return schedule.next_slot(schedule.next_slot(measured_at)) < now()
