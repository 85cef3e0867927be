"""A live monitor's incidents: storing each step, and what people can do about them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from monitor.alerts.changes import onset_note
from monitor.alerts.channels import hears, is_paging
from monitor.alerts.events import publish
from monitor.alerts.lifecycle import advance
from monitor.alerts.message import Update
from monitor.alerts.routing import announce, post, tell
from monitor.alerts.wording import evidence_of
from monitor.clock import now
from monitor.config.load import Config
from monitor.config.section import parse_duration
from monitor.detection.evalue import MAX_WINDOW
from monitor.detection.findings import Event, Recovery, Reset
from monitor.domain.incident import Incident, Present
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.monitor import MonitorState
from monitor.domain.run import Run
from monitor.domain.secret_params import without_secrets
from monitor.errors import ConflictError, InputError
from monitor.formats import shorten
from monitor.store import incidents, monitors, outbox, runs
from monitor.store.database import Connection

DECISIONS = {
    "accept": "accepted it as the baseline",
    "set": "set the baseline",
    "undo": "took back a decision",
}


def record_events(
    connection: Connection,
    config: Config,
    monitor: str,
    events: Sequence[Event],
    run: Run | None = None,
    presents: Mapping[str, Present] | None = None,
    by: str | None = None,
) -> None:
    """Store them, and queue their alerts. The caller holds the monitor's lock.

    `by` is the person whose decision brought them about.
    """
    unresolved = incidents.open_by_topic(connection, monitor) if events else {}
    run_id, revision = (run.id, run.revision) if run else (None, None)
    updates = []
    for event in events:
        evidence = evidence_of(event, run_id)
        if event.kind == "info" or event.kind == "warning":
            notes = " ".join(evidence.notes)
            tell(connection, config, monitor, evidence.headline, notes, kind=event.kind)
            continue
        if event.kind == "worsened" and event.topic not in unresolved:  # nobody knows of it yet
            event = replace(event, kind="opened")
        elif _is_outage_after_all(event, unresolved.get(event.topic)):
            event = replace(event, kind="worsened")
        if incident := advance(unresolved, monitor, event, now(), run_id, revision):
            if run and event.kind in ("opened", "worsened"):
                _add_causes(connection, incident, run)
                if present := (presents or {}).get(event.topic):
                    incident.evidence.present = present.found_after(run.id)
            if by and isinstance(event.finding, Reset) and event.finding.cause in DECISIONS:
                evidence.headline += f" by {by}"
                decided = DECISIONS[event.finding.cause]
                incident.evidence.notes.append(f"Incident {incident.id} closed: {by} {decided}.")
            incidents.save(connection, incident)
            updates.append(Update(event.kind, incident, evidence))
    if updates:
        announce(connection, config, monitor, updates, run)


def _is_outage_after_all(event: Event, known: Incident | None) -> bool:
    """Runs were only overdue, and now they show that the endpoint fails."""
    is_outage = (event.kind, event.topic, event.is_ours) == ("opened", "availability", False)
    return is_outage and known is not None and known.severity != "critical"


def _add_causes(connection: Connection, incident: Incident, run: Run) -> None:
    """Add what the database knows and detection does not."""
    evidence = incident.evidence
    if evidence.edit and evidence.edit.cause == "setup":
        evidence.edit.before, evidence.edit.after = _edited_settings(connection, run)
    is_harm = incident.metric in REGRESSIONS and incident.metric != "availability"
    if is_harm and (note := onset_note(connection, run, incident.since_run)):
        evidence.notes.insert(0, note)


def _edited_settings(connection: Connection, run: Run) -> tuple[str, str]:
    """What differs between this run's setup and the one before it, as it was and as it is."""
    earlier = runs.page(connection, Run, runs.RunFilter(run.monitor).measured(), MAX_WINDOW + 1)
    old = next((one.params or {} for one in earlier if one.setup != run.setup), run.params or {})
    new = run.params or {}
    if not (names := sorted(name for name in old | new if old.get(name) != new.get(name))):
        return "the old template", "the new one"
    shown = without_secrets(old), without_secrets(new)
    before, after = (
        ", ".join(
            f"{name} {shorten(json.dumps(side[name]), 60) if name in side else 'unset'}"
            for name in names
        )
        for side in shown
    )
    return before, after


def reconcile(
    connection: Connection,
    config: Config,
    monitor: MonitorState,
    alarms: Mapping[str, str],
    presents: Mapping[str, Present],
    run: Run,
) -> None:
    """Bring incidents into line with the detector after a run. The caller saves the monitor.

    An alarm lacks its incident if a regrade uncovered it, or its monitor was out of the config.
    """
    unresolved = incidents.open_by_topic(connection, run.monitor)
    if run.verdict == "unmeasured":
        alarms = {topic: since for topic, since in alarms.items() if topic == "availability"}
    for topic in sorted(alarms.keys() - unresolved.keys()):
        if earlier := incidents.last_like(connection, monitor, topic, alarms[topic]):
            reopen(connection, config, earlier, presents.get(topic), monitor, run)
    if run.verdict != "unmeasured":
        monitor.uncovered = []
        note_present(connection, run.monitor, presents, run.id)
        if "availability" in unresolved.keys() - alarms.keys():  # runs were overdue
            event = Event("resolved", "availability", None, Recovery())
            record_events(connection, config, run.monitor, [event], run)


def reopen(
    connection: Connection,
    config: Config,
    earlier: Incident,
    present: Present | None,
    monitor: MonitorState,
    run: Run | None = None,
    undone_by: str | None = None,
) -> None:
    """Open an incident on the evidence of an earlier one about the same alarm."""
    incident = Incident(
        monitor=monitor.name,
        metric=earlier.metric,
        severity=earlier.severity,
        opened_at=now(),
        since_run=earlier.since_run,
        opened_run=run.id if run else None,
        evidence=earlier.evidence.model_copy(deep=True),
    )
    incident.evidence.present = present.found_after(monitor.last_run_id) if present else None
    if undone_by:
        incident.evidence.notes.insert(0, f"Open again: {undone_by} {DECISIONS['undo']}.")
    incidents.save(connection, incident)
    announce(connection, config, monitor.name, [Update("opened", incident, incident.evidence)], run)


def note_present(
    connection: Connection, monitor: str, presents: Mapping[str, Present], run_id: str | None
) -> None:
    """Store where each open incident stands after this run. Nobody is alerted."""
    for incident in incidents.page(connection, monitor, state="open") if presents else ():
        if present := presents.get(incident.topic):
            shown = incident.evidence.present
            is_same_level = shown and shown.since_run == present.since_run
            found_run = shown.found_run if shown and is_same_level else run_id
            incident.evidence.present = present.found_after(found_run)
            incidents.save(connection, incident)


def close_quietly(connection: Connection, config: Config, incident: Incident, event: Event) -> None:
    """Only pagers and webhooks hear of it, since their own incident would otherwise stay open."""
    advance({incident.topic: incident}, incident.monitor, event, now(), None, None)
    evidence = evidence_of(event, None)
    incident.evidence.notes.append(f"{evidence.headline.capitalize()}.")
    incidents.save(connection, incident)
    outbox.withdraw_reminders(connection, incident.id)
    publish(connection, config, incident)
    for name, channel in config.channels_of(incident.monitor).items():
        if incident.announced_at and is_paging(channel) and hears(channel, incident):
            post(connection, config, name, [Update("closed", incident, evidence)], None)


def close_all(connection: Connection, config: Config, monitor: str) -> None:
    topics = incidents.open_by_topic(connection, monitor)
    events = [Event("closed", topic, None, Reset("removed")) for topic in topics]
    record_events(connection, config, monitor, events)


def is_later(connection: Connection, run_id: str | None, seen_run: str | None) -> bool:
    """Whether that run came after the last one that a person says they have seen, if they say."""
    if run_id is None or seen_run is None:
        return False
    if not seen_run:  # their page was from before any run had told of it
        return True
    run, seen = (runs.get(connection, one) for one in (run_id, seen_run))
    if seen.monitor != run.monitor:
        raise InputError(f"run {seen.id} is of {seen.monitor}, not of {run.monitor}")
    return (run.time, int(run.id)) > (seen.time, int(seen.id))


def acknowledge(
    connection: Connection, incident_id: str, seen_run: str | None = None, by: str | None = None
) -> Incident:
    """With `seen_run`, only if the incident has not got worse since."""
    monitors.get(connection, incidents.get(connection, incident_id).monitor, lock=True)
    incident = incidents.get(connection, incident_id)
    if is_later(connection, incident.evidence.run, seen_run):
        cause = f"incident {incident.id} has got worse: {incident.summary}"
        raise ConflictError(f"nothing was acknowledged: {cause}")
    if not incident.acknowledged_at:
        incident.acknowledged_at, incident.acknowledged_by = now(), by
    incident.worsened_in_silence = False
    incidents.save(connection, incident)
    outbox.withdraw_reminders(connection, incident.id)
    return incident


def silence(
    connection: Connection,
    name: str,
    length: str | None,
    by: str | None = None,
    *,
    is_configured: bool = False,
) -> datetime | None:
    """With no length, the silence ends. A configured monitor need not have run yet."""
    if is_configured:
        monitors.ensure(connection, name)
    monitor = monitors.get(connection, name, lock=True)
    try:
        monitor.silenced_until = now() + parse_duration(length) if length else None
    except (ValueError, OverflowError):
        raise InputError(f"'{length}' is not a duration; write it like 30m, 2h or 7d") from None
    monitor.silenced_at, monitor.silenced_by = (now(), by) if length else (None, None)
    monitors.save(connection, monitor)
    if length:
        for incident in incidents.page(connection, name, state="open"):
            outbox.withdraw_reminders(connection, incident.id)
    return monitor.silenced_until
