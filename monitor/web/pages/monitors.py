"""The pages that say how things stand: the overview, and a monitor."""

from collections import Counter
from datetime import timedelta
from functools import partial

from fastapi import APIRouter, Request, Response

from monitor.clock import now
from monitor.domain.metrics import Measure
from monitor.domain.run import RunSummary
from monitor.errors import InputError
from monitor.history import answers, notes, probe_status, trends, versions
from monitor.history.baseline import baseline_runs, latest_decisions, not_watched
from monitor.history.filters import run_filter
from monitor.history.overview import MonitorStatus, overview
from monitor.history.paging import page_of, page_of_list, page_of_runs
from monitor.store import incidents, outbox, probes, runs
from monitor.store import notes as stored_notes
from monitor.store.database import Connection
from monitor.store.runs import RunFilter
from monitor.web import charts
from monitor.web.probe_charts import distance_over_time, distance_sparklines
from monitor.web.render import render
from monitor.web.site import Reading, TheSite

router = APIRouter()

MONITORS_A_PAGE = 50
LISTED = 10  # runs or incidents, on a page that links to the rest
GRID_CASES = 40
CHART_RUNS = 60  # without a range
TREND_RUNS = 40
TREND_CHECKS = 40
PROBE_RANGE = timedelta(days=1)  # at least, without a range


@router.get("/")
def home(request: Request, site: TheSite, connection: Reading, cursor: str = "") -> Response:
    every = overview(connection)
    page = page_of_list(every, MONITORS_A_PAGE, cursor)
    shown = page.items
    latest = page_of(partial(incidents.page, connection), LISTED, None)
    probed = [] if cursor else probe_status.probe_statuses(connection, site.context.config)
    probed = [one for one in probed if one.state != "off"]
    checks = {
        one.endpoint: probes.checks(connection, one.endpoint, limit=TREND_CHECKS) for one in probed
    }
    return render(
        request,
        "overview",
        probes=probed,
        distances={name: (distance_sparklines(own), len(own)) for name, own in checks.items()},
        monitors=shown,
        trends={one.name: _recent_trend(connection, one) for one in shown},
        states=Counter(one.state for one in every),
        last_measured={
            one.name: runs.last_measured(connection, RunFilter(one.name))
            for one in shown
            if one.last_run and one.last_run.verdict == "unmeasured"
        },
        page=page,
        cursor=cursor,
        total=len(every),
        incidents=latest.items,
        has_more_incidents=bool(latest.next),
        undelivered=outbox.failing_channels(connection),
    )


def _recent_trend(
    connection: Connection, monitor: MonitorStatus
) -> tuple[Measure, str | None, int]:
    recent = runs.latest_grades(connection, monitor.name, TREND_RUNS)
    measure = trends.leading_measure(recent, monitor.incidents)
    return measure, charts.sparkline([measure.stored(run) for run in recent]), len(recent)


@router.get("/monitors/{name:path}")
def monitor_page(
    request: Request,
    site: TheSite,
    connection: Reading,
    name: str,
    since: str = "",
    until: str = "",
    all_cases: bool = False,
) -> Response:
    monitor, mistake = overview(connection, name)[0], None
    try:
        which = run_filter(connection, name, since=since, until=until)
    except InputError as error:  # the page stays, with what was typed
        which, mistake = RunFilter(name), str(error)
    limit = trends.MAX_RUNS if which.since else CHART_RUNS
    found = runs.series(connection, which.recorded(), limit + 1)
    shown = found[:limit][::-1]
    measured = trends.measured(found[:limit])
    periods = trends.periods_shown(connection, name, shown, which.until)
    marks, probe_chart = trends.version_marks(shown) + trends.judge_marks(periods), None
    noted_since = found[limit].time if len(found) > limit else which.since
    noted = notes.note_marks(connection, name, noted_since, which.until)
    if probe := probe_status.probe_of(connection, site.context.config, monitor.endpoint):
        start = (which.until or now()) - PROBE_RANGE
        start = which.since or min([start, *(run.time for run in shown[:1])])
        distances = probe_status.probe_trend(connection, probe, start, which.until)
        marks += probe_status.change_marks(distances.changes)
        probe_chart = distance_over_time(distances)
    drawn = trends.monitor_trends(connection, name, shown, periods)
    leading = trends.leading_measure(shown, monitor.incidents)
    last_in_range = runs.last_measured(connection, which)
    listed = page_of_runs(connection, which, LISTED)
    own_notes = stored_notes.NoteFilter([name], which.since, which.until)
    return render(
        request,
        "monitor",
        400 if mistake else 200,
        monitor=monitor,
        probe=probe,
        probe_chart=probe_chart,
        last=runs.last_measured(connection, RunFilter(name)),
        baseline=versions.quality_of(baseline_runs(connection, RunSummary, name)),
        not_watched=not_watched(connection, name),
        decisions=latest_decisions(connection, name, LISTED),
        notes=page_of(partial(stored_notes.page, connection, own_notes), LISTED, None),
        typed={"since": since, "until": until},
        dates={} if mistake else {"since": since, "until": until},
        mistake=mistake,
        charts=[charts.over_time(trend, marks, noted) for trend in drawn],
        cut_at=shown[0].time if len(found) > limit else None,
        last_in_range=last_in_range,
        profile=last_in_range and versions.quality_of([last_in_range]),
        grid=measured and answers.case_grid(connection, measured, leading),
        grid_cases=None if all_cases else GRID_CASES,
        measured_runs=len(measured),
        runs=listed.items,
        has_more_runs=bool(listed.next),
        incidents=incidents.during(connection, name, which.since, which.until, LISTED),
        incident_count=incidents.count_during(connection, name, which.since, which.until),
    )
