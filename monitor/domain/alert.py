"""An alert: one message to one channel, until and after it is delivered."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from monitor.clock import now
from monitor.domain.incident import Incident
from monitor.domain.lease import Leased
from monitor.domain.record import Internal, Record

AlertType = Literal["info", "success", "warning", "failure"]  # Apprise's
EventType = Literal["incident.opened", "incident.worsened", "incident.resolved", "notice"]
EVENT = "event "  # begins the `once` of a webhook's event


def event_key(kind: EventType, occasion: str = "") -> str:
    return f"{EVENT}{kind} {occasion}"


class Alert(Leased):
    id: str = ""
    channel: str  # its name, since URLs hold secrets
    monitor: str | None = None
    type: AlertType
    title: str
    body: str
    created_at: datetime = Field(default_factory=now)
    state: Literal["pending", "delivered", "dropped"] = "pending"
    attempts: int = 0
    next_attempt_at: datetime = Field(default_factory=now)
    delivered_at: datetime | None = None
    error: str | None = None

    # The link and the next step, which stay if the body is cut. An event keeps its incident here.
    footer: Internal[str] = ""
    incident_id: Internal[str | None] = None  # set for paging channels and events
    once: Internal[str | None] = None  # a key under which a channel gets only one alert
    missed: Internal[bool] = False  # dropped, and the channel has taken nothing since

    @property
    def event(self) -> EventType | None:
        """Set if this is an incident's step, for a webhook."""
        kinds: tuple[EventType, ...] = get_args(EventType)
        return next((one for one in kinds if (self.once or "").startswith(event_key(one))), None)

    @property
    def snapshot(self) -> Incident:
        """An event's incident, as it was then."""
        return Incident.model_validate_json(self.footer)


class Backlog(Record):
    """A channel's alerts that have not left."""

    first: Alert
    waiting: int


class FailingChannel(Record):
    """A channel whose latest attempt failed."""

    channel: str
    undelivered: int  # waiting or dropped
    error: str
