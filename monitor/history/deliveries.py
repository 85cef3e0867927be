"""Whether people have heard of an incident."""

from typing import NamedTuple

from monitor.domain.alert import Alert
from monitor.domain.incident import Incident
from monitor.formats import count, moment
from monitor.store import outbox
from monitor.store.database import Connection


class Deliveries(NamedTuple):
    reached: list[str]  # the channels that have taken all of its alerts
    failures: list[str]  # a sentence for each of the others


def deliveries_of(connection: Connection, incident: Incident) -> Deliveries:
    by_channel: dict[str, list[Alert]] = {}
    for alert in outbox.about(connection, incident):
        by_channel.setdefault(alert.channel, []).append(alert)
    errors = {one.channel: one.error for one in outbox.failing_channels(connection)}
    found = Deliveries([], [])
    for channel, alerts in sorted(by_channel.items()):
        waiting = [one for one in alerts if one.state == "pending"]
        dropped = [one for one in alerts if one.state == "dropped"]
        if dropped:
            lead = f"{count(len(dropped), 'alert')} did not reach {channel}: {dropped[-1].error}"
            found.failures.append(f"{lead}. driftbell has stopped trying.")
        if waiting:
            found.failures.append(_waiting(waiting, errors.get(channel)))
        if not (dropped or waiting):
            found.reached.append(channel)
    return found


def _waiting(alerts: list[Alert], channel_error: str | None) -> str:
    first = alerts[0]
    lead = f"{count(len(alerts), 'alert')} not yet delivered to {first.channel}"
    if first.error:
        tried = f"after {count(first.attempts, 'attempt')}, next at {moment(first.next_attempt_at)}"
        return f"{lead}: {first.error}. It is still being tried, {tried}."
    if channel_error:
        return f"{lead}: {channel_error}. It waits behind an earlier alert, which is being tried."
    return f"{lead}. It is queued, and has not been tried yet."
