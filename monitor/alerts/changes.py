"""The one notice of an endpoint's change. It waits for the runs that say whether it matters."""

from datetime import timedelta
from typing import get_args

from monitor.alerts import events, message, next_steps
from monitor.alerts.routing import hears_notices
from monitor.alerts.wording import without_interval
from monitor.clock import now
from monitor.config.load import Config
from monitor.domain.alert import Notice
from monitor.domain.incident import Evidence, Incident
from monitor.domain.metrics import METRICS
from monitor.domain.probe import EndpointChange, Signal
from monitor.domain.run import Run
from monitor.formats import defuse, shorten
from monitor.history.consequences import Consequence, Effect, consequence_of
from monitor.history.notes import before_probe_change
from monitor.store import incidents, monitors, outbox, probes, queue, runs
from monitor.store.database import Connection, Database

PATIENCE = timedelta(minutes=30)  # for slow runs, after which the notice goes without them
REPEAT_AFTER = timedelta(days=1)  # the notice that an alternating endpoint goes unmeasured
CAPPED = (
    "probes have started as many runs as `probe.max_runs_per_day` allows. "
    "Its verdict is from before the change, until it can be run again"
)
# A sign says that something differs, and never which way: only runs can tell that.
SIGNS: dict[Signal, str] = {
    "logprobs": "the same prompts get other token probabilities",
    "answers": "the same prompts get other answers",
    "input_tokens": "the same prompts count as another number of input tokens",
    "steady_cases": "the same cases get other grades",
    "served_model": "its replies name another model",
}
GISTS: dict[Effect, str] = {
    "regressed": ", and {names} regressed",
    "still regressed": ", and the incident of {names} stays open",
    "unknown": ", and the effect on the scores is not known yet",
    "recovered": ", and the scores recovered",
    "held": ", and the scores held",
}


def monitors_of(config: Config, endpoint: str) -> list[str]:
    """In the order in which to lock them."""
    return sorted(name for name, one in config.monitors.items() if one.endpoint == endpoint)


def onset_note(connection: Connection, run: Run, since_run: str | None) -> str | None:
    """When the probe saw a change, if it saw one between the last good run and the first bad."""
    first = runs.get(connection, since_run) if since_run else run
    before = runs.last_measured(connection, runs.RunFilter(run.monitor, until=first.time))
    if not before or not run.endpoint:
        return None
    ended = first.finished_at or now()
    seen = [
        one for one in probes.changes(connection, run.endpoint, before.time) if one.since < ended
    ]
    return _sighting(seen[-1]) if seen else None


def _sighting(change: EndpointChange) -> str:
    when = f"{change.since:%d %b %H:%M} UTC"
    name = f", {shorten(change.served_model, 80)}" if change.served_model else ""
    return f"The probe first saw the endpoint change at {when}: {SIGNS[change.signal]}{name}."


def _headline(change: EndpointChange) -> str:
    return "the endpoint changed" + (" back to an earlier state" if change.is_return else "")


def is_news(connection: Connection, config: Config, change: EndpointChange) -> bool:
    """A routine change is left to its runs, which alert if they regress.

    But an endpoint that alternates may now be in its bad state, so once a day people hear that a
    monitor could not be run.
    """
    if change.routine != "alternating":
        return not change.routine
    if all(name in change.runs or config.monitors[name].paused for name in change.monitors):
        return False
    lately = probes.changes(connection, change.endpoint, now() - REPEAT_AFTER)
    return not any(one.routine and one.incident for one in lately)


def open_notice(connection: Connection, change: EndpointChange) -> None:
    """Store the change's one incident, which is listed for each of its monitors."""
    if change.monitors:
        incident = Incident(
            monitor=change.monitors[0],
            endpoint=change.endpoint,
            metric="probe",
            severity=METRICS["probe"].severity,
            opened_at=change.opened_at,
            resolved_at=change.opened_at,
            resolution="notice",
            evidence=Evidence(headline=_headline(change), notes=[_sighting(change)]),
        )
        incidents.save(connection, incident)
        change.incident = incident.id


def settle_changes(database: Database, config: Config) -> None:
    """Send the notices whose runs have ended, or have taken too long."""
    with database.read() as connection:
        ready = [one for one in probes.unsettled(connection) if _is_ready(connection, one)]
    for change in ready:
        with database.write() as connection:
            probes.lock(connection, change.endpoint)
            if change in probes.unsettled(connection, change.endpoint):  # or another worker did
                send_notice(connection, config, change, CAPPED)
                probes.save_change(connection, change)


def _is_ready(connection: Connection, change: EndpointChange) -> bool:
    is_late = now() > change.opened_at + PATIENCE
    return is_late or not any(_is_running(connection, name) for name in change.runs)


def _is_running(connection: Connection, monitor: str) -> bool:
    return any(run.trigger in ("probe", "confirm") for run in queue.line(connection, monitor))


def send_notice(
    connection: Connection, config: Config, change: EndpointChange, why_not_run: str
) -> None:
    """Once to each channel of any of the monitors that is not silenced. The caller saves it."""
    change.settled_at = now()
    states = [monitors.ensure(connection, name) for name in monitors_of(config, change.endpoint)]
    paused = [one.name for one in states if config.monitors[one.name].paused]
    consequences = {
        one.name: _consequence(connection, change, one.name, why_not_run)
        for one in states
        if one.name not in paused
    }
    notes = [_sighting(change), *(_line(name, one) for name, one in consequences.items())]
    notes += [f"{name} is paused, so it was not run." for name in paused]
    if change.routine:
        notes.append("It keeps going back and forth, which is announced at most once a day.")
    if not states:
        notes.append("No monitor uses it, so its scores are not known.")
    evidence = Evidence(headline=_headline(change) + _gist(consequences), notes=notes)
    incident = None
    steps = [next_steps.look(config, f"probes/{change.endpoint}", "incidents")]
    if change.incident:
        incident = incidents.get(connection, change.incident)
        incident.evidence, incident.announced_at = evidence, now()
        incidents.save(connection, incident)
        steps = next_steps.for_incidents(connection, config, [incident])
    noted = message.note_lines(before_probe_change(connection, change, list(consequences)))
    listeners = [one.name for one in states if not one.is_silenced] if states else [None]
    channels = {
        name: channel for one in listeners for name, channel in config.channels_of(one).items()
    }
    notice = Notice(
        type="info",
        monitor=listeners[0] if listeners else None,
        incident_id=change.incident,
        title=f"{change.endpoint}: {defuse(evidence.headline)}",
        parts=["\n".join(map(defuse, notes + noted))],
        next_steps=steps,
    )
    for name, channel in channels.items():
        if not hears_notices(channel):
            continue
        if incident and channel.webhook is not None:
            outbox.add(connection, events.notice_of(connection, config, "notice", incident), [name])
        else:
            outbox.add(connection, notice, [name])


def _gist(consequences: dict[str, Consequence]) -> str:
    """Of the monitors that fared worst, so that no line below it is worse news."""
    effects = {one.effect for one in consequences.values()} or {"unknown"}
    worst = min(effects, key=get_args(Effect).index)
    names = ", ".join(name for name, one in consequences.items() if one.effect == worst)
    return GISTS[worst].format(names=names)


def _line(name: str, consequence: Consequence) -> str:
    incident = f"; see incident {consequence.incident.id}" if consequence.incident else ""
    return f"{name} {without_interval(consequence.words)}{incident}."


def _consequence(
    connection: Connection, change: EndpointChange, name: str, why_not: str
) -> Consequence:
    if name not in change.runs:
        return Consequence("unknown", f"was not run, since {why_not}")
    found = consequence_of(connection, change, name)
    if found.effect != "regressed" and _is_running(connection, name):
        return Consequence("unknown", "has not finished its run, and will alert if it regresses")
    return found
