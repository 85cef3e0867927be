"""The page of an endpoint's probe."""

from fastapi import APIRouter, Request, Response

from monitor.errors import InputError
from monitor.history.consequences import consequences_of
from monitor.history.filters import run_filter
from monitor.history.probe_status import check_state, probe_status, probe_trend
from monitor.store import probe_history
from monitor.web.probe_charts import distance_over_time
from monitor.web.render import render
from monitor.web.site import Reading, TheSite

router = APIRouter()

USUAL_RANGE = "7d"
LISTED = 20  # checks or changes; the API has the rest


@router.get("/probes/{endpoint}")
def probe_page(
    request: Request,
    site: TheSite,
    connection: Reading,
    endpoint: str,
    since: str = "",
    until: str = "",
) -> Response:
    probe, mistake = probe_status(connection, site.context.config, endpoint), None
    since = since or ("" if until else USUAL_RANGE)
    try:
        which = run_filter(connection, since=since, until=until)
    except InputError as error:  # the page stays, with what was typed
        which, mistake = run_filter(connection, since=USUAL_RANGE), str(error)
    trend = probe_trend(connection, probe, which.since, which.until)
    return render(
        request,
        "probe",
        400 if mistake else 200,
        probe=probe,
        typed={"since": since, "until": until},
        dates={} if mistake else {"since": since, "until": until},
        mistake=mistake,
        chart=distance_over_time(trend),
        changes=[(one, consequences_of(connection, one)) for one in trend.changes[::-1][:LISTED]],
        change_count=len(trend.changes),
        check_state=check_state,
        checks=probe_history.page(connection, endpoint, which.since, which.until, LISTED),
    )
