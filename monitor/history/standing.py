"""Whether a monitor's model can be recommended now. `rank` and alerts share this one rule."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from monitor.clock import now
from monitor.config.model import Monitor
from monitor.config.schedule import parse_schedule
from monitor.domain.run import Run
from monitor.formats import percent, span
from monitor.history.overview import MonitorCondition, MonitorStatus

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


def state_of(status: MonitorStatus, configured: Mapping[str, Monitor] | None) -> MonitorCondition:
    """With no service running, the database may not have heard of a pause."""
    monitor = (configured or {}).get(status.name)
    return "paused" if monitor and monitor.paused else status.state


def objection(
    status: MonitorStatus, latest: Sequence[Run], configured: Mapping[str, Monitor] | None
) -> str | None:
    """`latest` are its measured runs, newest first.

    `configured` are the config's monitors, if known: only a service records that one was removed.
    """
    if not is_imported(status):
        if not status.configured or (configured is not None and status.name not in configured):
            return "removed from the config"
        if (state := state_of(status, configured)) in OBJECTIONS:
            return OBJECTIONS[state]
        if _is_stale(status, latest[0].time):
            return f"stale, last measured {span(now() - latest[0].time)} ago"
    elif latest[0].verdict == "regressed":
        return OBJECTIONS["regressed"]
    failed, graded = sum(run.failed or 0 for run in latest), sum(run.graded or 0 for run in latest)
    if failed > MOST_FAILED * (failed + graded):
        return f"{percent(failed / (failed + graded), 0)} of its calls failed"
    return None


def _is_stale(status: MonitorStatus, measured_at: datetime) -> bool:
    """A weekly or monthly monitor is not stale until it has missed two runs."""
    if now() - measured_at <= STALE_AFTER:
        return False
    if not status.schedule:
        return True
    schedule = parse_schedule(status.schedule, anchor=measured_at)
    return schedule.next_slot(schedule.next_slot(measured_at)) < now()
