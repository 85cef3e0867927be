"""The API for monitors, their baselines, incidents and alerts."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import Field

from monitor.alerts import incidents as handling
from monitor.config.section import Section
from monitor.domain.alert import Alert
from monitor.domain.comparison import Scorecard
from monitor.domain.incident import Incident
from monitor.domain.record import Record
from monitor.history.baseline import BaselineReport, describe_baseline, export_baseline
from monitor.history.health import MonitorHealth, health_of
from monitor.history.overview import MonitorStatus, overview
from monitor.history.paging import Page, page_of
from monitor.monitors import baseline
from monitor.monitors.baseline import BaselineMove
from monitor.store import incidents, monitors, outbox
from monitor.web.api.lists import Cursor, Limit
from monitor.web.site import Reading, TheSite
from monitor.web.visitors import TheVisitor

router = APIRouter()


class Queued(Record):
    id: str


class Silence(Record):
    silenced_until: datetime | None
    silenced_by: str | None


class SilenceRequest(Section):
    length: str | None = Field(None, alias="for", description="Such as 2h. Null ends a silence.")


class AckRequest(Section):
    seen_run: str | None = Field(None, description="Refused if it has got worse since this run.")


class UndoRequest(Section):
    incident: str | None = Field(None, description="The accept of this one, and not the latest.")


class AcceptRequest(Section):
    metric: str | None = None
    incident: str | None = Field(None, description="Refused if this is no longer the open one.")
    seen_run: str | None = Field(None, description="Refused if it has changed since this run.")


class SetRequest(Section):
    runs: list[str] = Field(min_length=1, description="Each is like a side of `/compare`.")


async def _json_only(request: Request) -> None:
    """`curl -d` sends JSON as a form. To take that for no body would act on the wrong thing."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if await request.body() and not kind.endswith(("/json", "+json")):
        raise HTTPException(415, "send the body as JSON, with `Content-Type: application/json`")


async def _name(visitor: TheVisitor) -> str:
    return visitor.name or "API"


JSON_ONLY = [Depends(_json_only)]
By = Annotated[str, Depends(_name)]


@router.get("/incidents")
def list_incidents(
    connection: Reading,
    monitor: str = "",
    state: Literal["open", "resolved"] | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[Incident]:
    monitors.refuse_former_name(connection, monitor)
    return page_of(partial(incidents.page, connection, monitor or None, state=state), limit, cursor)


@router.get("/incidents/{incident_id}")
def get_incident(connection: Reading, incident_id: str) -> Incident:
    return incidents.get(connection, incident_id)


@router.get("/monitors")
def list_monitors(connection: Reading) -> Page[MonitorStatus]:
    """Trouble first."""
    return Page(items=overview(connection))


@router.get("/monitors/{monitor}/baseline")
def get_baseline(connection: Reading, monitor: str) -> BaselineReport:
    return describe_baseline(connection, monitor)


@router.get("/monitors/{monitor}/baseline/export")
def get_baseline_file(connection: Reading, monitor: str) -> Scorecard:
    return export_baseline(connection, monitor)


@router.get("/alerts")
def list_alerts(
    connection: Reading, undelivered: bool = False, limit: Limit = 100, cursor: Cursor = None
) -> Page[Alert]:
    """Newest first."""
    return page_of(partial(outbox.page, connection, undelivered=undelivered), limit, cursor)


@router.post("/incidents/{incident_id}/ack", dependencies=JSON_ONLY)
def acknowledge(
    site: TheSite, by: By, incident_id: str, body: AckRequest | None = None
) -> Incident:
    with site.context.database.write() as connection:
        return handling.acknowledge(connection, incident_id, body.seen_run if body else None, by)


@router.post("/monitors/{monitor}/run", status_code=202)
def run_now(site: TheSite, monitor: str) -> Queued:
    """Queues a run, unless one is waiting already."""
    return Queued(id=site.queue_run(monitor))


@router.post("/monitors/{monitor}/silence", dependencies=JSON_ONLY)
def silence(site: TheSite, by: By, monitor: str, body: SilenceRequest | None = None) -> Silence:
    with site.context.database.write() as connection:
        until = handling.silence(connection, monitor, body.length if body else None, by)
    return Silence(silenced_until=until, silenced_by=by if until else None)


@router.post("/monitors/{monitor}/baseline/accept", dependencies=JSON_ONLY)
def accept_baseline(
    site: TheSite, by: By, monitor: str, body: AcceptRequest | None = None
) -> BaselineMove:
    """409 if the incident is no longer the open one, or a broken limit keeps it open."""
    context, body = site.context, body or AcceptRequest()
    return baseline.accept_baseline(
        context.database, context.config, monitor, body.metric, body.incident, body.seen_run, by
    )


@router.post("/monitors/{monitor}/baseline/set", dependencies=JSON_ONLY)
def set_baseline(site: TheSite, by: By, monitor: str, body: SetRequest) -> BaselineMove:
    return baseline.set_baseline(site.context.database, site.context.config, monitor, body.runs, by)


@router.post("/monitors/{monitor}/baseline/undo", dependencies=JSON_ONLY)
def undo_baseline(
    site: TheSite, by: By, monitor: str, body: UndoRequest | None = None
) -> BaselineMove:
    """Takes back the latest accept or set that stands."""
    context, incident = site.context, body.incident if body else None
    return baseline.undo_baseline(context.database, context.config, monitor, incident, by)


@router.get("/monitors/{monitor}/health", responses={503: {"model": MonitorHealth}})
def get_health(connection: Reading, monitor: str, response: Response) -> MonitorHealth:
    """503 while a critical regression is open or the endpoint failed the last run."""
    health = health_of(connection, monitor)
    response.status_code = 200 if health.ok else 503
    return health
