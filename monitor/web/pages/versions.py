"""The pages of model versions."""

from fastapi import APIRouter, Request, Response

from monitor.errors import InputError
from monitor.history import versions
from monitor.history.filters import run_filter
from monitor.history.paging import page_of_runs
from monitor.history.run_names import VERSION_RUNS
from monitor.store import runs
from monitor.web.render import render
from monitor.web.site import Reading

router = APIRouter()

ROWS_A_PAGE, CARDS_A_PAGE = 25, 6  # each reads the totals of all its runs
LISTED_RUNS = 50


@router.get("/versions")
def versions_page(
    request: Request,
    connection: Reading,
    search: str = "",
    monitor: str = "",
    since: str = "",
    until: str = "",
    cursor: str = "",
) -> Response:
    found, problem = None, None
    try:
        which = run_filter(connection, monitor, None, since, until)
        found = versions.page(connection, which, ROWS_A_PAGE, cursor, search)
    except InputError as error:
        problem = str(error)
    return render(
        request,
        "versions",
        400 if problem else 200,
        found=found,
        problem=problem,
        chosen={"search": search, "monitor": monitor, "since": since, "until": until},
        names=runs.monitor_names(connection),
        cursor=cursor,
    )


@router.get("/versions/{name:path}")
def version_page(
    request: Request,
    connection: Reading,
    name: str,
    monitor: str = "",
    since: str = "",
    until: str = "",
    search: str = "",
    cursor: str = "",
) -> Response:
    """`search` is only kept for the way back to the list."""
    which, problem = run_filter(connection, monitor, name), None
    try:
        which = run_filter(connection, monitor, name, since, until)
    except InputError as error:  # the page stays, with what was typed
        problem = str(error)
    typed = {"since": since, "until": until}
    return render(
        request,
        "version",
        400 if problem else 200,
        name=name,
        monitor=monitor,
        search=search,
        typed=typed,
        dates={} if problem else typed,
        problem=problem,
        found=versions.page(connection, which, CARDS_A_PAGE, cursor),
        cursor=cursor,
        compared_runs=VERSION_RUNS,
        runs=page_of_runs(connection, which, LISTED_RUNS),
    )
