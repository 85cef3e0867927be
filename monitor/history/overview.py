"""Every monitor's state at a glance."""

from datetime import datetime, timedelta
from typing import Literal, get_args

from monitor.clock import now
from monitor.config.schedule import parse_schedule
from monitor.domain.incident import Incident
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.monitor import MonitorState, Source
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.store import incidents, monitors, queue, results, runs
from monitor.store.database import Connection
from monitor.store.queue import QueuedRun

# Trouble first.
MonitorCondition = Literal[
    "regressed",
    "unmeasured",
    "stalled",
    "partial",
    "unwatched",
    "suspect",
    "learning",
    "waiting",
    "paused",
    "healthy",
    "inactive",
]

# A run under way is stalled when it has taken this much longer than the last, or when this many
# of its calls, and this share of them, have failed.
STALLED_FACTOR, STALLED_SLACK = 3, timedelta(seconds=10)
STALLED_ERRORS, STALLED_SHARE = 5, 0.2


class MonitorStatus(Record):
    name: str
    state: MonitorCondition
    configured: bool
    paused: bool = False
    source: Source
    endpoint: str | None
    model: str | None
    schedule: str | None
    running: bool
    next_run_at: datetime | None
    last_measured_at: datetime | None
    silenced_until: datetime | None
    silenced_by: str | None
    last_run: Run | None
    incidents: list[Incident]  # the open ones


def overview(connection: Connection, only: str | None = None) -> list[MonitorStatus]:
    chosen = [monitors.get(connection, only)] if only else monitors.every(connection)
    last = {run.monitor: run for run in runs.last_of_monitors(connection, only)}
    unresolved = incidents.page(connection, only, state="open")
    waiting = reversed(queue.unfinished(connection, only))
    busy = {run.monitor: run for run in waiting if run.purpose == "monitor"}
    found = []
    for monitor in chosen:
        recorded = runs.RunFilter(monitor.name).recorded()
        run = last.get(monitor.name) or next(iter(runs.page(connection, Run, recorded, 1)), None)
        own = [one for one in unresolved if one.monitor == monitor.name]
        is_paused = monitor.configured and monitor.paused
        is_stalled = _is_stalled(connection, busy.get(monitor.name), run)
        found.append(
            MonitorStatus(
                name=monitor.name,
                state="paused" if is_paused else _state(monitor, run, own, is_stalled),
                configured=monitor.configured,
                paused=is_paused,
                source=monitor.source,
                endpoint=monitor.endpoint,
                model=monitor.model,
                schedule=monitor.schedule,
                running=monitor.name in busy,
                next_run_at=None if is_paused else _next_slot(monitor),
                last_measured_at=monitor.last_measured_at,
                silenced_until=monitor.silenced_until if monitor.is_silenced else None,
                silenced_by=monitor.silenced_by if monitor.is_silenced else None,
                last_run=run,
                incidents=own,
            )
        )
    return sorted(
        found, key=lambda one: (get_args(MonitorCondition).index(one.state), not one.incidents)
    )


def _next_slot(monitor: MonitorState) -> datetime | None:
    if not (monitor.configured and monitor.schedule):
        return None
    schedule = parse_schedule(monitor.schedule, monitor.timezone or "UTC", monitor.created_at)
    return schedule.next_slot(now())


def _is_stalled(connection: Connection, current: QueuedRun | None, last: Run | None) -> bool:
    """The last verdict says nothing of an endpoint that hangs or fails right now."""
    if not (current and current.started_at and last and last.finished_at):
        return False
    if now() - current.started_at > STALLED_FACTOR * (last.finished_at - last.time) + STALLED_SLACK:
        return True
    so_far = results.count_statuses(connection, current.id)
    return so_far["error"] >= max(STALLED_ERRORS, STALLED_SHARE * so_far.total())


def _state(
    monitor: MonitorState, run: Run | None, unresolved: list[Incident], is_stalled: bool
) -> MonitorCondition:
    metrics = {incident.metric for incident in unresolved}
    if not monitor.configured:
        return "inactive"
    if "availability" in metrics or (run and run.verdict == "unmeasured" and not metrics):
        return "unmeasured"
    if metrics & set(REGRESSIONS):
        return "regressed"
    if is_stalled:
        return "stalled"
    if run is None or run.verdict is None or run.purpose == "import":
        return "waiting"
    # A person has closed what the last run found, by moving the baseline.
    return "learning" if run.verdict == "regressed" else run.verdict
