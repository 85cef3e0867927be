"""The dashboard's pages."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection, Row

from monitor.detection.detector import Detector
from monitor.errors import InputError
from monitor.history import grid, rank, versions
from monitor.history.baseline import THIN_RUNS
from monitor.history.case_history import case_history
from monitor.history.compare import compare
from monitor.history.documents import incident_document, run_document, run_with_results
from monitor.history.filters import measured, run_filter
from monitor.history.overview import overview, trend
from monitor.history.sides import find_side
from monitor.store import incidents, monitors, outbox, runs
from monitor.store.database import parse_id
from monitor.web import charts
from monitor.web.render import render
from monitor.web.site import Reading

router = APIRouter(include_in_schema=False)

MONITORS_A_PAGE = 50
RUNS_A_PAGE = 50
RESULTS_A_PAGE = 200
CHART_RUNS = 60
CHART_OF = {"latency": "Latency, p95", "cost": "Cost per case", "tokens": "Output tokens per case"}
CHART_OF |= {"accuracy": "Accuracy", "refusals": "Accuracy"}

Page = Annotated[int, Query(ge=1, le=1_000_000)]


@router.get("/")
def home(request: Request, connection: Reading, page: Page = 1) -> Response:
    every = overview(connection)
    shown = every[(page - 1) * MONITORS_A_PAGE :][:MONITORS_A_PAGE]
    return render(
        request,
        "overview",
        monitors=[
            one | {"trend": charts.sparkline(trend(connection, one["name"]))} for one in shown
        ],
        states=Counter(one["state"] for one in every),
        next_page=page + 1 if len(every) > page * MONITORS_A_PAGE else None,
        incidents=list(map(incident_document, incidents.page(connection, limit=6))),
        undelivered=[alert for alert in outbox.backlog(connection) if alert.error],
    )


@router.get("/monitors/{name:path}")
def monitor_page(request: Request, connection: Reading, name: str) -> Response:
    detector = Detector(monitors.get(connection, name).detector)
    which = runs.RunFilter(name)
    latest = runs.page(connection, measured(which), CHART_RUNS, columns=charts.COLUMNS)
    baseline = runs.get_many(connection, detector.baseline_runs(), charts.COLUMNS)
    own = incidents.page(connection, name, limit=50)
    last = runs.get(connection, latest[0].id) if latest else None
    return render(
        request,
        "monitor",
        monitor=overview(connection, name)[0],
        charts=charts.over_time(latest[::-1], baseline, _troubled(own, latest)),
        baseline=versions.profile(baseline)
        | {"runs": len(baseline), "is_thin": len(baseline) < THIN_RUNS},
        profile=versions.profile(latest[:1]),
        last=last and run_document(last),
        grid=latest and grid.case_grid(connection, latest),
        runs=list(map(run_document, runs.page(connection, which, 10))),
        incidents=list(map(incident_document, own[:8])),
    )


@router.get("/incidents")
def incidents_page(request: Request, connection: Reading, before: str = "") -> Response:
    found = list(
        map(incident_document, incidents.page(connection, limit=101, before=parse_id(before)))
    )
    return render(
        request, "incidents", incidents=found[:100], older=found[100:] and found[99]["id"]
    )


@router.get("/incidents/{incident_id}")
def incident_page(
    request: Request, connection: Reading, incident_id: str, reveal: bool = False
) -> Response:
    incident = incidents.get(connection, incident_id)
    first = runs.get(connection, incident.since_run) if incident.since_run else None
    which = measured(runs.RunFilter(incident.monitor, until=first and first.started_at))
    earlier = runs.page(connection, which, 30, columns=charts.COLUMNS) if first else []
    which = measured(runs.RunFilter(incident.monitor, since=first and first.started_at))
    later = (
        runs.page(connection, which, 20, oldest_first=True, columns=charts.COLUMNS) if first else []
    )
    around = [*earlier[::-1], *later]
    drawn = dict(charts.over_time(around, earlier, _troubled([incident], around)))
    return render(
        request,
        "incident",
        incident=incident_document(incident),
        monitor=overview(connection, incident.monitor)[0],
        first=first,
        opened=incident.opened_run and runs.get(connection, incident.opened_run),
        last_good=earlier and earlier[0].id,
        chart=drawn.get(CHART_OF.get(incident.metric, "Accuracy")),
        answers=grid.before_and_after(connection, incident, reveal=reveal),
        reveal=reveal,
    )


@router.get("/runs")
def runs_page(
    request: Request,
    connection: Reading,
    monitor: str = "",
    model_version: str = "",
    after: str = "",
) -> Response:
    shown = _runs(connection, run_filter(connection, monitor, model_version), after)
    return render(request, "runs", monitor=monitor, model_version=model_version, **shown)


@router.get("/runs/{run_id}")
def run_page(
    request: Request, connection: Reading, run_id: str, reveal: bool = False, page: Page = 1
) -> Response:
    run = run_with_results(connection, run_id, reveal=reveal)
    failures_first = sorted(run["results"], key=lambda result: bool(result["correct"]))
    which = measured(runs.RunFilter(run["monitor"], until=run["started_at"]))
    return render(
        request,
        "run",
        run=run,
        results=failures_first[(page - 1) * RESULTS_A_PAGE :][:RESULTS_A_PAGE],
        next_page=page + 1 if len(failures_first) > page * RESULTS_A_PAGE else None,
        previous=next((one.id for one in runs.page(connection, which, 1, columns=["id"])), None),
        reveal=reveal,
    )


@router.get("/cases")
def case_page(
    request: Request, connection: Reading, monitor: str, case: str, reveal: bool = False
) -> Response:
    answers = case_history(connection, monitor, case, grid.GRID_RUNS, reveal=reveal)
    return render(request, "case", monitor=monitor, case=case, answers=answers, reveal=reveal)


@router.get("/versions")
def versions_page(request: Request, connection: Reading) -> Response:
    return render(
        request, "versions", versions=versions.versions(connection, runs.RunFilter(), 100)
    )


@router.get("/versions/{name:path}")
def version_page(request: Request, connection: Reading, name: str, monitor: str = "") -> Response:
    which = run_filter(connection, monitor, name)
    found = versions.versions(connection, which, 12)
    shown = _runs(connection, which, "")
    return render(request, "version", name=name, monitor=monitor, versions=found, **shown)


@router.get("/compare")
def compare_page(
    request: Request, connection: Reading, a: str = "", b: str = "", monitor: str = ""
) -> Response:
    comparison, problem = None, None
    try:
        if a and b:
            comparison = compare(*(find_side(connection, side.strip(), monitor) for side in (a, b)))
    except InputError as error:
        problem = str(error).replace("--monitor", "the monitor field")
    names = [row.name for row in monitors.every(connection)]
    choices = [f"monitor:{name}" for name in names]
    choices += [f"version:{name}" for name in sorted(runs.version_names(connection))]
    values = {"a": a, "b": b, "monitor": monitor, "names": names, "choices": choices}
    return render(
        request,
        "compare",
        400 if problem else 200,
        comparison=comparison,
        problem=problem,
        **values,
    )


@router.get("/rank")
def rank_page(request: Request, connection: Reading, weight: str = "") -> Response:
    entries = rank.rank(connection, (), rank.read_weights([weight] if weight else []))
    return render(request, "rank", entries=entries, weight=weight)


@router.get("/alerts")
def alerts_page(request: Request, connection: Reading) -> Response:
    return render(request, "alerts", alerts=outbox.page(connection, 100))


def _runs(connection: Connection, which: runs.RunFilter, after: str) -> dict[str, Any]:
    last = runs.get(connection, after) if after else None
    found = list(map(run_document, runs.page(connection, which, RUNS_A_PAGE + 1, after=last)))
    return {"runs": found[:RUNS_A_PAGE], "older": found[RUNS_A_PAGE:] and found[-2]["id"]}


def _troubled(some: Sequence[Row[Any]], shown: Sequence[Row[Any]]) -> dict[str, Collection[int]]:
    marked: dict[str, Collection[int]] = {}
    for incident in some:
        if (title := CHART_OF.get(incident.metric)) and incident.since_run:
            inside = {
                run.id
                for run in shown
                if run.id >= incident.since_run and run.id != incident.resolved_run
                if not incident.resolved_at or run.started_at < incident.resolved_at
            }
            marked[title] = {*marked.get(title, ()), *inside}
    return marked
