"""The alerts table."""

from collections.abc import Collection, Iterable
from datetime import timedelta
from functools import cache

from sqlalchemy import (
    ColumnElement,
    Connection,
    delete,
    except_,
    exists,
    func,
    insert,
    select,
    text,
    update,
)

from monitor.clock import now
from monitor.domain.alert import Alert, AlertType, Backlog, FailingChannel, Notice, Quote
from monitor.domain.incident import Incident
from monitor.formats import defuse
from monitor.store import leases, quotes
from monitor.store.database import records, row_of, select_as, upsert
from monitor.store.tables import alerts, incidents

# Spelt out, since SQLite uses a partial index only if it can see the value.
PENDING = text("alerts.state = 'pending'")
MISSED = text("alerts.missed")
DELIVERY = ("state", "attempts", "next_attempt_at", "delivered_at", "error", "missed")


def add(connection: Connection, notice: Notice, channels: Iterable[str]) -> int:
    """Queue the notice for each channel that has not had one with the same `once`. Counts them."""
    adding = upsert(connection, alerts).on_conflict_do_nothing().returning(alerts.c.id)
    rows = (row_of(Alert(**dict(notice), channel=channel)) for channel in channels)
    return sum(connection.scalar(adding, row) is not None for row in rows)


def set_aside(connection: Connection, notice: Notice, channel: str) -> None:
    """For a webhook that is out of the config. `queue_set_aside` sends it if that comes back."""
    alert = Alert(**dict(notice), channel=channel, state="dropped", error="not in the config")
    alert.monitor = None  # it must outlive the monitor
    connection.execute(insert(alerts), row_of(alert))


def has_set_aside(connection: Connection, channel: str) -> bool:
    return bool(connection.scalar(select(exists().where(_set_aside(channel)))))


def queue_set_aside(connection: Connection, channel: str) -> None:
    waiting = {"state": "pending", "error": None, "missed": False}
    connection.execute(update(alerts).where(_set_aside(channel)).values(waiting))


def _set_aside(channel: str) -> ColumnElement[bool]:
    """The ends of deleted incidents, which nothing could work out again."""
    is_end = (alerts.c.channel == channel) & (alerts.c.event == "incident.resolved")
    return is_end & alerts.c.incident_id.is_(None) & (alerts.c.state == "dropped")


def backlog(connection: Connection) -> list[Backlog]:
    counting = select(func.min(alerts.c.id), func.count()).where(PENDING).group_by(alerts.c.channel)
    if not (waiting := {str(first): count for first, count in connection.execute(counting)}):
        return []
    firsts = records(connection, Alert, select_as(Alert, alerts).where(alerts.c.id.in_(waiting)))
    return [Backlog(first=alert, waiting=waiting[alert.id]) for alert in firsts]


def failing_channels(connection: Connection) -> list[FailingChannel]:
    """A channel stays here after its alerts are dropped, until it takes another."""
    lines = backlog(connection)
    waiting = {one.first.channel: one.waiting for one in lines}
    counting = select(func.max(alerts.c.id), func.count()).where(MISSED).group_by(alerts.c.channel)
    counts = {str(last): count for last, count in connection.execute(counting)}
    lasts = records(connection, Alert, select_as(Alert, alerts).where(alerts.c.id.in_(counts)))
    missed = {alert.channel: counts[alert.id] for alert in lasts}
    latest = (*lasts, *(one.first for one in lines))
    errors = {alert.channel: alert.error for alert in latest if alert.error}
    return [
        FailingChannel(
            channel=name, undelivered=waiting.get(name, 0) + missed.get(name, 0), error=error
        )
        for name, error in sorted(errors.items())
    ]


def clear_missed(connection: Connection, channel: str) -> list[AlertType]:
    """The types of the alerts that the channel missed."""
    clearing = update(alerts).where(MISSED, alerts.c.channel == channel).values(missed=False)
    return list(connection.scalars(clearing.returning(alerts.c.type)))


def forget_other_channels(connection: Connection, channels: Collection[str]) -> None:
    others = update(alerts).where(MISSED, alerts.c.channel.not_in(list(channels)))
    connection.execute(others.values(missed=False))


def is_waiting(connection: Connection, channel: str, **fields: str) -> bool:
    """Whether the channel has yet to get an alert with these fields."""
    query = select(alerts.c.id).where(PENDING).filter_by(channel=channel, **fields)
    return connection.scalar(query.limit(1)) is not None


def about(connection: Connection, incident: Incident) -> list[Alert]:
    """Oldest first, with those that told of it beside another incident. Quotes stay unread."""
    others = select(incidents.c.id).where(
        incidents.c.monitor == incident.monitor,
        incidents.c.resolved_at.is_(None) | (incidents.c.resolved_at >= incident.opened_at),
    )
    if incident.resolved_at:
        others = others.where(incidents.c.opened_at <= incident.resolved_at)
    query = select_as(Alert, alerts)
    own = records(connection, Alert, query.where(alerts.c.incident_id == incident.id))
    query = query.where(alerts.c.incident_id.in_(others), alerts.c.other_incidents.is_not(None))
    shared = records(connection, Alert, query)
    own += [one for one in shared if incident.id in (one.other_incidents or ())]
    return sorted(own, key=lambda one: int(one.id))


def has_had(connection: Connection, channel: str, incident_id: str) -> bool:
    query = select(alerts.c.channel).where(alerts.c.incident_id == incident_id)
    return channel in connection.scalars(query).all()


def withdraw_reminders(connection: Connection, incident_id: str) -> None:
    reminders = delete(alerts).filter_by(kind="reminder", incident_id=incident_id)
    connection.execute(reminders.where(PENDING))


def last_told(connection: Connection, channel: str, incident_id: str) -> Incident | None:
    """The incident as a webhook will know it once it has had its queue."""
    query = select(alerts.c.snapshot).where(_events(channel), alerts.c.incident_id == incident_id)
    snapshot = connection.scalar(query.order_by(alerts.c.id.desc()).limit(1))
    return Incident.model_validate(snapshot) if snapshot else None


def believed_open(connection: Connection, channel: str) -> set[str]:
    """The incidents that a webhook will take to be open once it has had its queue."""
    opened, resolved = (
        select(alerts.c.incident_id).where(_events(channel), alerts.c.event == event)
        for event in ("incident.opened", "incident.resolved")
    )
    return {str(one) for one in connection.scalars(except_(opened, resolved)) if one}


def webhooks_told(connection: Connection, monitor: str) -> list[str]:
    """Whether or not they are still in the config."""
    query = select(alerts.c.channel).where(alerts.c.monitor == monitor, alerts.c.event.is_not(None))
    return list(connection.scalars(query.distinct()))


def add_open_incidents(connection: Connection, alert: Alert) -> None:
    """Stored, so that a retry has the same body."""
    alert.open_incidents = sorted(believed_open(connection, alert.channel), key=int)
    own = update(alerts).where(alerts.c.id == alert.id)
    connection.execute(own.values(open_incidents=alert.open_incidents))


def _events(channel: str) -> ColumnElement[bool]:
    return (
        (alerts.c.channel == channel) & alerts.c.event.is_not(None) & (alerts.c.state != "dropped")
    )


def claim(connection: Connection, channel: str, lease: timedelta, *, early: bool) -> Alert | None:
    """Take the channel's oldest pending alert; the rest wait behind it, to keep their order."""
    query = select_as(Alert, alerts).where(PENDING, alerts.c.channel == channel)
    query = query.order_by(alerts.c.id).limit(1).with_for_update()
    alert = next(iter(records(connection, Alert, query)), None)
    if alert is None or leases.is_held(alert):
        return None
    if alert.next_attempt_at > now() and not early:
        return None
    leases.take(connection, alert, lease)
    return _worded(connection, [alert])[0]


def save_attempt(connection: Connection, alert: Alert) -> None:
    """One that has been delivered or dropped stays as it is."""
    delivery = {name: getattr(alert, name) for name in DELIVERY}
    connection.execute(update(alerts).where(alerts.c.id == alert.id, PENDING), delivery)
    leases.release(connection, alert)


def page(
    connection: Connection, limit: int, *, undelivered: bool = False, before: str | None = None
) -> list[Alert]:
    """Newest first. `before` is the last id of the page before."""
    query = select_as(Alert, alerts).order_by(alerts.c.id.desc()).limit(limit)
    if undelivered:
        query = query.where(alerts.c.state != "delivered")
    if before:
        query = query.where(alerts.c.id < before)
    return _worded(connection, records(connection, Alert, query))


def _worded(connection: Connection, found: list[Alert]) -> list[Alert]:
    @cache  # each channel's alert has the same quotes
    def words(quote: Quote) -> str:
        return defuse(quotes.text_of(connection, quote))

    for alert in found:
        alert.parts = [part if isinstance(part, str) else words(part) for part in alert.parts]
    return found
