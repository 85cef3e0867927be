"""The pages of model versions, and of comparing two sides."""

from fastapi import APIRouter, Request, Response

from monitor.errors import InputError
from monitor.history import versions
from monitor.history.changed_cases import page_of_changes
from monitor.history.compare import compare_stored
from monitor.history.filters import run_filter
from monitor.history.paging import page_of_runs
from monitor.history.run_names import AmbiguousVersionError
from monitor.history.switching import read_margin
from monitor.store import monitors, runs
from monitor.web.render import render
from monitor.web.site import Reading

router = APIRouter()

ROWS_A_PAGE, CARDS_A_PAGE = 25, 6  # each reads the totals of all its runs
LISTED_RUNS = 50


@router.get("/versions")
def versions_page(
    request: Request,
    connection: Reading,
    monitor: str = "",
    since: str = "",
    until: str = "",
    cursor: str = "",
) -> Response:
    chosen, found, problem = {"monitor": monitor, "since": since, "until": until}, None, None
    try:
        which = run_filter(connection, monitor, None, since, until)
        found = versions.page(connection, which, ROWS_A_PAGE, cursor)
    except InputError as error:
        problem = str(error)
    names = [row.name for row in monitors.every(connection)]
    values = {"found": found, "chosen": chosen, "names": names, "cursor": cursor}
    return render(request, "versions", 400 if problem else 200, problem=problem, **values)


@router.get("/versions/{name:path}")
def version_page(
    request: Request, connection: Reading, name: str, monitor: str = "", cursor: str = ""
) -> Response:
    which = run_filter(connection, monitor, name)
    found = versions.page(connection, which, CARDS_A_PAGE, cursor)
    latest = page_of_runs(connection, which, LISTED_RUNS)
    values = {"name": name, "monitor": monitor, "found": found, "cursor": cursor, "runs": latest}
    return render(request, "version", 200, **values)


@router.get("/compare")
def compare_page(
    request: Request,
    connection: Reading,
    a: str = "",
    b: str = "",
    monitor: str = "",
    monitor_a: str = "",
    monitor_b: str = "",
    margin: str = "",
    score: str = "",
    lost: str = "",
    gained: str = "",
    reveal: bool = False,
) -> Response:
    """`lost` and `gained` are the cursors of its two lists of cases, which are of one `score`."""
    comparison, listed, changes, problem = None, None, {}, None
    try:
        if a and b:
            points = read_margin(margin.strip() or None)
            comparison = compare_stored(connection, a, b, monitor, monitor_a, monitor_b, points)
            listed = comparison.scores.get(score) or next(iter(comparison.qualities), None)
        if listed:
            changes = {
                "lost": page_of_changes(connection, listed.fallen_cases, lost, reveal=reveal),
                "gained": page_of_changes(connection, listed.risen_cases, gained, reveal=reveal),
            }
    except AmbiguousVersionError as error:
        problem = f"{error.ambiguity}; choose that side's monitor"
    except InputError as error:
        problem = str(error)
    names = [row.name for row in monitors.every(connection)]
    return render(
        request,
        "compare",
        400 if problem else 200,
        comparison=comparison,
        listed=listed,
        changes=changes,
        margin=margin,
        score=score,
        cursors={"lost": lost, "gained": gained},
        problem=problem,
        reveal=reveal,
        sides={"a": (a, monitor_a or monitor), "b": (b, monitor_b or monitor)},
        names=names,
        choices=[f"monitor:{name}" for name in names] + sorted(runs.version_names(connection)),
    )
