"""Alerts that the passing of time calls for."""

from datetime import timedelta

from monitor.alerts.channels import hears, is_paging
from monitor.alerts.events import catch_up
from monitor.alerts.incidents import record_events
from monitor.alerts.message import Update
from monitor.alerts.routing import announce, post
from monitor.clock import now
from monitor.config.load import Config
from monitor.config.schedule import parse_schedule
from monitor.detection.findings import Event, Overdue
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.monitor import MonitorState
from monitor.store import incidents, monitors, outbox, runs
from monitor.store.database import Connection, Database

MIN_PATIENCE = timedelta(minutes=15)
PUSH_PATIENCE = timedelta(days=7)  # outlasts a weekend and a short holiday without commits


def remind(database: Database, config: Config) -> None:
    """Of open incidents that nobody has acknowledged, and of those that a silence held back."""
    catch_up(database, config)
    with database.read() as connection:
        unresolved = incidents.page(connection, state="open")
    for incident in unresolved:
        if not (monitor := config.monitors.get(incident.monitor)) or monitor.paused:
            continue
        channels = config.channels_of(incident.monitor).values()
        is_held_back = not incident.announced_at or incident.worsened_in_silence
        wanted = is_held_back or any(one.remind_every for one in channels)
        if wanted and not incident.acknowledged_at:
            with database.write() as connection:
                _remind(connection, config, incident.monitor, incident.id)


def _remind(connection: Connection, config: Config, name: str, incident_id: str) -> None:
    monitor = monitors.get(connection, name, lock=True)
    incident = incidents.get(connection, incident_id)
    if monitor.is_silenced or incident.resolved_at or incident.acknowledged_at:
        return
    run = runs.get(connection, monitor.last_run_id) if monitor.last_run_id else None
    evidence = incident.evidence
    if not incident.announced_at or incident.worsened_in_silence:
        kind = "worsened" if incident.announced_at else "opened"
        announce(connection, config, name, [Update(kind, incident, evidence)], run)
        return
    update = Update("reminder", incident, evidence)
    for channel_name, channel in config.channels_of(name).items():
        # A paging service escalates by itself.
        if not channel.remind_every or is_paging(channel):
            continue
        number = (now() - incident.announced_at) // channel.remind_every
        is_due = number > 0 and incident.metric in REGRESSIONS and hears(channel, incident)
        if is_due and not outbox.is_waiting(
            connection, channel_name, kind="reminder", incident_id=incident.id
        ):
            once = f"reminder {incident.id} {incident.announced_at.timestamp():.0f} {number}"
            post(connection, config, channel_name, [update], run, once)


def alert_on_overdue(database: Database, config: Config, watched_for: timedelta) -> None:
    """A monitor that has stopped being measured, for whatever reason, must not look healthy."""
    with database.read() as connection:
        unresolved = incidents.page(connection, state="open")
        known = {one.monitor for one in unresolved if one.metric == "availability"}
        late = [
            state.name
            for state in monitors.every(connection)
            if state.name not in known and _is_overdue(connection, config, state, watched_for)
        ]
    for name in late:
        with database.write() as connection:
            state = monitors.get(connection, name, lock=True)
            if _is_overdue(connection, config, state, watched_for):
                overdue = Overdue(now() - (state.last_measured_at or state.created_at))
                run = runs.get(connection, state.last_run_id) if state.last_run_id else None
                events = [Event("opened", "availability", None, overdue, is_ours=True)]
                record_events(connection, config, name, events, run)


def _is_overdue(
    connection: Connection, config: Config, state: MonitorState, watched_for: timedelta
) -> bool:
    if not (monitor := config.monitors.get(state.name)) or not state.configured or monitor.paused:
        return False
    # No run was owed while it was out of the config, or by a schedule that it did not have.
    last = max(state.last_measured_at or state.created_at, state.scheduled_at or state.created_at)
    limit = monitor.overdue_after or (PUSH_PATIENCE if monitor.push else None)
    patience = limit or MIN_PATIENCE
    # After downtime, the catch-up run gets its chance first.
    if now() < last + patience or watched_for < min(patience, MIN_PATIENCE):
        return False
    if limit or not monitor.schedule:
        return bool(limit)
    schedule = parse_schedule(monitor.schedule, monitor.timezone, state.created_at)
    second_slot = schedule.next_slot(schedule.next_slot(last))
    if now() < second_slot + patience:
        return False
    run = runs.get(connection, state.last_run_id) if state.last_run_id else None
    took = run.finished_at - run.time if run and run.finished_at else timedelta()
    return now() > second_slot + 2 * took
