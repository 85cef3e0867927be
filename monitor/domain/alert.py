"""A notice is what driftbell has to say. An alert is one notice on its way to one channel."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import uuid4

from pydantic import Field, computed_field

from monitor.clock import now
from monitor.domain.incident import Incident, Severity
from monitor.domain.lease import Leased
from monitor.domain.record import Internal, Record
from monitor.domain.result import HELD_BACK

AlertType = Literal["info", "success", "warning", "failure"]  # Apprise's
EventType = Literal["incident.opened", "incident.worsened", "incident.resolved", "notice"]
NoticeKind = Literal["news", "reminder", "digest", "restore"]
TroubleKind = Literal[
    "budget",  # keeps a monitor from being measured
    "setup",  # of a monitor, such as its eval set, is broken
    "probe",  # a budget keeps an endpoint from being probed
    "config",  # on disk is invalid
    "channel",  # fails to take its alerts
    "missed",  # the paging channel itself lost the alert of a regression
]


class Trouble(NamedTuple):
    """Something wrong on our side. It has an end, so it may page. `alerts.troubles` finds that."""

    kind: TroubleKind
    subject: str = ""  # the monitor, the endpoint or the channel

    @property
    def pager_key(self) -> str:
        return f"driftbell:{self.kind}:{self.subject}".removesuffix(":")


@dataclass(frozen=True)
class Quote:
    """Stands for text about a case, which is looked up on reading: the case may become blind."""

    of: Literal["problem", "reason", "defect"]  # a run's, a failed result's or a reply's
    run: str
    case: str | None = None  # its hash when it was asked
    graded_as: str | None = None  # and in the grade that is quoted, which outlasts a regrade
    defect: str | None = None


BodyPart = str | Quote


class NextStep(Record):
    """Something for a notice's reader to open or to run. They come in the order of the actions."""

    action: Literal["look", "ack", "runbook", "accept"]
    url: str | None = None
    command: str | None = None


class Notice(Record):
    kind: Internal[NoticeKind] = "news"
    type: AlertType
    monitor: str | None = None
    incident_id: str | None = None
    other_incidents: Internal[list[str] | None] = None  # that the same message tells of
    title: str
    parts: Internal[list[BodyPart]]
    # These two stay if the body is cut:
    next_steps: list[NextStep] = Field(default_factory=list)
    footer: Internal[str] = ""
    created_at: datetime = Field(default_factory=now)
    once: Internal[str | None] = None  # a channel gets only one notice with this key
    uid: Internal[str] = Field(default_factory=lambda: uuid4().hex)  # a webhook's id for it
    pager_key: Internal[str | None] = None  # what a paging service knows its subject by
    severity: Internal[Severity] = "warning"  # of its incident, if it has one
    # For a webhook, the incidents that it should take to be open. Set at the first attempt.
    open_incidents: Internal[list[str] | None] = None
    # Set for an incident's step that goes to a webhook:
    event: Internal[EventType | None] = None
    snapshot: Internal[Incident | None] = None  # the incident, as it was then

    @computed_field  # type: ignore[prop-decorator]
    @property
    def body(self) -> str:
        """The outbox puts quotes into words for those who show or send an alert."""
        return "".join(part if isinstance(part, str) else HELD_BACK for part in self.parts)


class Alert(Notice, Leased):
    id: str = ""
    channel: str  # its name, since URLs hold secrets
    state: Literal["pending", "delivered", "dropped"] = "pending"
    attempts: int = 0
    next_attempt_at: datetime = Field(default_factory=now)
    delivered_at: datetime | None = None
    error: str | None = None
    missed: Internal[bool] = False  # dropped, and the channel has taken nothing since


class Backlog(Record):
    """A channel's alerts that have not left."""

    first: Alert
    waiting: int


class FailingChannel(Record):
    """A channel whose latest attempt failed."""

    channel: str
    undelivered: int  # waiting or dropped
    error: str
