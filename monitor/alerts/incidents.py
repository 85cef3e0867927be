"""A live monitor's incidents: storing each step, and what people can do about them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from monitor.alerts import next_steps
from monitor.alerts.changes import onset_note
from monitor.alerts.channels import hears, is_paging
from monitor.alerts.edits import explain_edits, what_was_before
from monitor.alerts.events import publish
from monitor.alerts.lifecycle import advance
from monitor.alerts.message import Update
from monitor.alerts.routing import announce, post, tell
from monitor.alerts.wording import evidence_of, without_interval
from monitor.clock import now
from monitor.config.load import Config
from monitor.config.section import parse_duration
from monitor.detection.findings import CasesGone, Event, Recovery, Reset
from monitor.domain.alert import AlertType
from monitor.domain.incident import Incident, Present
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.monitor import MonitorState
from monitor.domain.run import Run
from monitor.errors import ConflictError, InputError
from monitor.store import incidents, monitors, outbox, runs
from monitor.store.database import Connection

DECISIONS = {
    "accept": "accepted it as the baseline",
    "set": "set the baseline",
    "undo": "took back a decision",
}
# The notes of how an incident was closed or opened again, which are not true of its successor.
OF_ITS_FATE = re.compile(r"^Open again: | closed: ")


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
    explain_edits(connection, events)
    for event in events:
        if run and event.is_news_of_the_monitor:
            _tell_news(connection, config, run, event, unresolved.get(event.topic))
            continue
        evidence = evidence_of(event, run_id)
        if event.kind == "worsened" and event.topic not in unresolved:  # nobody knows of it yet
            event = replace(event, kind="opened")
        elif _is_outage_after_all(event, unresolved.get(event.topic)):
            event = replace(event, kind="worsened")
        if incident := advance(unresolved, monitor, event, now(), run_id, revision):
            if run and event.kind in ("opened", "worsened"):
                _add_onset(connection, incident, run, (presents or {}).get(event.topic))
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


def _tell_news(
    connection: Connection, config: Config, run: Run, event: Event, known: Incident | None
) -> None:
    """`known` is the open incident on its topic."""
    evidence = evidence_of(event, run.id)
    lines = what_was_before(connection, run, event.finding) + evidence.notes
    steps = next_steps.for_finding(config, run, event.finding)
    if known and isinstance(event.finding, CasesGone):
        steps = next_steps.for_incidents(connection, config, [known])
    kind: AlertType = "warning" if event.kind == "warning" else "info"
    headline = without_interval(evidence.headline)
    tell(connection, config, run.monitor, headline, *lines, kind=kind, steps=steps)


def _add_onset(
    connection: Connection, incident: Incident, run: Run, present: Present | None
) -> None:
    """Add where its latest step began, and what the probe saw then."""
    evidence, since_run = incident.evidence, incident.since_run
    if present:
        evidence.present = present.found_after(run.id)
    if len(evidence.steps) > 1:
        # A level that began before the last step is no news of this one.
        is_new = present and is_later(connection, present.since_run, evidence.steps[-2].run)
        since_run = evidence.steps[-1].since_run = present.since_run if present and is_new else None
    is_harm = incident.metric in REGRESSIONS and incident.metric != "availability"
    if is_harm and (note := onset_note(connection, run, since_run)):
        evidence.notes.insert(0, note)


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
) -> Incident:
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
    incident.evidence.notes = [one for one in earlier.evidence.notes if not OF_ITS_FATE.search(one)]
    if undone_by:
        incident.evidence.notes.insert(0, f"Open again: {undone_by} {DECISIONS['undo']}.")
    incidents.save(connection, incident)
    announce(connection, config, monitor.name, [Update("opened", incident, incident.evidence)], run)
    return incident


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
    if reopened := incidents.successor(connection, incident):
        cause = f"incident {incident.id} was closed, and opened again as incident {reopened}"
        raise ConflictError(f"nothing was acknowledged: {cause}")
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
