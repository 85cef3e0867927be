"""Keeping each webhook's view of the incidents true.

What a webhook is owed follows from the incident and the last event that it was given, so no silence
or change of routing can leave it with half of a story. Callers hold the monitor's lock.
"""

from monitor.alerts import next_steps
from monitor.alerts.channels import hears
from monitor.alerts.wording import without_interval
from monitor.config.load import Config
from monitor.domain.alert import AlertType, EventType, Notice
from monitor.domain.incident import Incident
from monitor.domain.metrics import REGRESSIONS
from monitor.formats import defuse
from monitor.store import incidents, monitors, outbox
from monitor.store.database import Connection, Database

ALERT_TYPES: dict[EventType, AlertType] = {
    "incident.opened": "failure",
    "incident.worsened": "warning",
    "incident.resolved": "success",
    "notice": "info",
}


def publish(connection: Connection, config: Config, incident: Incident) -> None:
    """Queue the incident's latest step for each webhook that lacks it."""
    for name in _webhooks(config):
        if known := outbox.last_told(connection, name, incident.id):
            kind = _step_since(known, incident)
        else:
            is_news = not incident.resolved_at or incident.resolution == "notice"
            kind = "incident.opened" if is_news and _is_for(config, name, incident) else None
        if kind:
            event = kind if incident.metric in REGRESSIONS else "notice"
            outbox.add(connection, notice_of(connection, config, event, incident), [name])


def notice_of(
    connection: Connection, config: Config, event: EventType, incident: Incident
) -> Notice:
    step, headline = event.removeprefix("incident."), without_interval(incident.summary)
    return Notice(
        type=ALERT_TYPES[event],
        monitor=incident.monitor,
        incident_id=incident.id,
        title=f"{incident.monitor}: {step}: {defuse(headline)}",
        parts=[f"Incident {incident.id}"],
        next_steps=next_steps.for_incidents(connection, config, [incident]),
        event=event,
        snapshot=incident,
    )


def catch_up(database: Database, config: Config) -> None:
    """For a webhook that is new, hears more than it did, or was out of the config for a while."""
    for name in _webhooks(config):
        with database.read() as connection:
            has_set_aside = outbox.has_set_aside(connection, name)
            believed = outbox.believed_open(connection, name)
            unresolved = incidents.page(connection, state="open")
            ended = believed - {one.id for one in unresolved}
            owed = [incidents.get(connection, one) for one in sorted(ended)]
        if has_set_aside:
            with database.write() as connection:
                outbox.queue_set_aside(connection, name)
        owed += [
            one
            for one in reversed(unresolved)
            if one.id not in believed and one.metric in REGRESSIONS and _is_for(config, name, one)
        ]
        for incident in owed:
            with database.write() as connection:
                monitors.get(connection, incident.monitor, lock=True)
                publish(connection, config, incidents.get(connection, incident.id))


def publish_last_ends(connection: Connection, config: Config, monitor: str) -> None:
    """Before a monitor's incidents are deleted, after which no webhook could catch up on them."""
    for name in outbox.webhooks_told(connection, monitor):
        for incident_id in sorted(outbox.believed_open(connection, name), key=int):
            incident = incidents.get(connection, incident_id)
            if incident.monitor == monitor and incident.resolved_at:
                end = notice_of(connection, config, "incident.resolved", incident)
                if name in _webhooks(config):
                    outbox.add(connection, end, [name])
                else:
                    outbox.set_aside(connection, end, name)


def _webhooks(config: Config) -> list[str]:
    return [name for name, channel in config.alerts.items() if channel.webhook is not None]


def _is_for(config: Config, name: str, incident: Incident) -> bool:
    is_routed = incident.monitor in config.monitors and name in config.channels_of(incident.monitor)
    return is_routed and hears(config.alerts[name], incident)


def _step_since(known: Incident, incident: Incident) -> EventType | None:
    if incident.resolved_at:
        return None if known.resolved_at else "incident.resolved"
    return "incident.worsened" if len(incident.evidence.steps) > len(known.evidence.steps) else None
