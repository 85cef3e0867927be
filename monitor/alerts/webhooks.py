"""A notice as a request of the Standard Webhooks specification."""

from base64 import b64decode
from datetime import datetime

from pydantic import SecretStr
from standardwebhooks import Webhook

from monitor.clock import now
from monitor.domain.alert import EventType, NextStep, Notice
from monitor.domain.incident import Evidence, Incident
from monitor.domain.record import Record


class WebhookEvent(Record):
    id: str
    type: EventType
    timestamp: datetime
    data: Incident
    open_incidents: list[str] | None
    next_steps: list[NextStep]


def key_of(secret: SecretStr) -> bytes | None:
    """None if it is no base64. The library would skip the other characters without a word."""
    text = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    try:
        return b64decode(text + "=" * (-len(text) % 4), validate=True) or None
    except ValueError:
        return None


def request_of(notice: Notice, key: bytes | None) -> tuple[dict[str, str], bytes]:
    """The headers and the body. On a retry, only the attempt's time and signature differ."""
    event = WebhookEvent(
        id=f"msg_{notice.uid}",
        type=notice.event or "notice",
        timestamp=notice.created_at,
        data=notice.snapshot or _as_incident(notice),
        open_incidents=notice.open_incidents,
        next_steps=notice.next_steps,
    )
    body, time = event.model_dump_json(), now()
    headers = {
        "content-type": "application/json",
        "webhook-id": event.id,
        "webhook-timestamp": str(int(time.timestamp())),
    }
    if key:
        headers["webhook-signature"] = Webhook(key).sign(event.id, time, body)
    return headers, body.encode()


def _as_incident(notice: Notice) -> Incident:
    """News that is no incident takes an incident's shape, so that a receiver needs one schema."""
    lines = f"{notice.body}\n{notice.footer}".strip().splitlines()
    return Incident(
        monitor=notice.monitor or "",
        metric="message",
        severity="warning" if notice.type in ("warning", "failure") else "info",
        opened_at=notice.created_at,
        resolved_at=notice.created_at,
        resolution="notice",
        evidence=Evidence(headline=notice.title, notes=lines),
    )
