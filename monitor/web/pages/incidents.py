"""The list of incidents, the page of one, and that of an edit."""

from datetime import timedelta
from functools import partial

from fastapi import APIRouter, Request, Response

from monitor.alerts import next_steps
from monitor.alerts.message import endpoint_edit
from monitor.alerts.wording import interval_of
from monitor.history import answers, edits, notes, probe_status, trends
from monitor.history.baseline import can_undo
from monitor.history.consequences import consequences_of
from monitor.history.deliveries import deliveries_of
from monitor.history.examples import defective_replies
from monitor.history.overview import overview
from monitor.history.paging import page_of
from monitor.store import incidents, monitors, probes, runs
from monitor.store.runs import RunFilter
from monitor.web import charts
from monitor.web.probe_charts import distance_over_time
from monitor.web.render import render
from monitor.web.site import Reading, TheSite

router = APIRouter()

INCIDENTS_A_PAGE = 100
CONFIRMED_WITHIN = timedelta(days=1)  # a probe confirms a change after it begins


@router.get("/incidents")
def incidents_page(
    request: Request, connection: Reading, monitor: str = "", cursor: str = ""
) -> Response:
    if monitor:
        monitors.get(connection, monitor)
    read = partial(incidents.page, connection, monitor or None)
    page = page_of(read, INCIDENTS_A_PAGE, cursor)
    return render(request, "incidents", monitor=monitor, page=page, cursor=cursor)


@router.get("/incidents/{incident_id}")
def incident_page(
    request: Request, site: TheSite, connection: Reading, incident_id: str, reveal: bool = False
) -> Response:
    config, incident = site.context.config, incidents.get(connection, incident_id)
    first = runs.get(connection, incident.since_run) if incident.since_run else None
    last_good = first and runs.last_measured(
        connection, RunFilter(incident.monitor, until=first.time)
    )
    trend = trends.incident_trend(connection, incident)
    monitor = overview(connection, incident.monitor)[0]
    change = probe_status.change_of(connection, incident)
    changes = []
    if monitor.endpoint and trend.runs:
        latest = trend.runs[-1].time + CONFIRMED_WITHIN
        changes = probes.changes(connection, monitor.endpoint, trend.runs[0].time, latest)
    marks = trends.version_marks(trend.runs) + probe_status.change_marks(changes)
    noted = []
    if trend.runs:
        is_latest = not monitor.last_run or monitor.last_run.id == trend.runs[-1].id
        until = None if is_latest else trend.runs[-1].time
        noted = notes.note_marks(connection, incident.monitor, trend.runs[0].time, until)
    return render(
        request,
        "incident",
        incident=incident,
        interval=interval_of(incident.summary),
        monitor=monitor,
        runbooks=next_steps.runbooks(config, next_steps.monitors_of(config, incident)),
        deliveries=deliveries_of(connection, incident),
        successor=incidents.successor(connection, incident),
        edit=edits.edit_of(connection, incident),
        change=change,
        consequences=change and consequences_of(connection, change),
        probe_chart=change and distance_over_time(probe_status.trend_around(connection, change)),
        first=first,
        endpoint_edit=endpoint_edit(connection, first) if first else [],
        mentions=notes.before_incident(connection, incident),
        can_accept=next_steps.can_accept(connection, config, incident),
        can_undo=incident.resolution == "closed" and can_undo(connection, incident),
        opened=incident.opened_run and runs.get(connection, incident.opened_run),
        last_good=last_good and last_good.id,
        chart=charts.over_time(trend, marks, noted),
        answers=answers.before_and_after(connection, incident, reveal=reveal),
        examples=defective_replies(connection, incident, reveal=reveal),
        reveal=reveal,
    )


@router.get("/runs/{run_id}/edit")
def edit_page(request: Request, site: TheSite, connection: Reading, run_id: str) -> Response:
    run = runs.get(connection, run_id)
    runbooks = next_steps.runbooks(site.context.config, [run.monitor])
    edit = edits.edit_before(connection, run)
    return render(request, "edit", run=run, edit=edit, runbooks=runbooks)
