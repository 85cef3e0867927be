"""The page that compares two sides."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from monitor.errors import InputError
from monitor.history.changed_cases import page_of_changes
from monitor.history.compare import compare
from monitor.history.run_names import AmbiguousVersionError, NamedRuns, runs_named
from monitor.history.scorecards import scorecard_of
from monitor.history.switching import read_margin
from monitor.store import runs
from monitor.web.prefix import link
from monitor.web.render import render
from monitor.web.site import Reading

router = APIRouter()


@router.get("/compare")
def compare_page(
    request: Request,
    connection: Reading,
    a: str = "",
    b: str = "",
    monitor: str = "",
    monitor_a: str = "",
    monitor_b: str = "",
    since: str = "",
    until: str = "",
    margin: str = "",
    score: str = "",
    lost: str = "",
    gained: str = "",
    reveal: bool = False,
) -> Response:
    """A comparison is shown only at an address that lists its runs, and so can be shared.

    `lost` and `gained` are the cursors of its two lists of cases, which are of one `score`.
    """
    sides = {"a": (a, monitor_a or monitor), "b": (b, monitor_b or monitor)}
    view = {"margin": margin.strip(), "score": score, "lost": lost, "gained": gained}
    comparison, listed, changes, problem = None, None, {}, None
    try:
        if a and b:
            points = read_margin(view["margin"] or None)
            named = {key: runs_named(connection, *one, since, until) for key, one in sides.items()}
            if not _is_fit_to_share(request, named, {*view, "reveal"}):
                addresses = {key: one.address for key, one in named.items()}
                return RedirectResponse(link("compare", **addresses, **view, reveal=reveal), 303)
            old, new = (scorecard_of(connection, one.runs, one.label) for one in named.values())
            comparison = compare(old, new, points)
            moved = (one for one in comparison.qualities if one.fallen_cases or one.risen_cases)
            listed = comparison.scores.get(score) or next(moved, None)
        if listed:
            changes = {
                "lost": page_of_changes(connection, listed.fallen_cases, lost, reveal=reveal),
                "gained": page_of_changes(connection, listed.risen_cases, gained, reveal=reveal),
            }
    except AmbiguousVersionError as error:
        problem = f"{error.ambiguity}; choose that side's monitor"
    except InputError as error:
        problem = str(error)
    names = runs.monitor_names(connection)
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
        sides=sides,
        dates={"since": since, "until": until},
        names=names,
        versions=sorted(runs.version_names(connection)),
    )


def _is_fit_to_share(request: Request, sides: Mapping[str, NamedRuns], others: set[str]) -> bool:
    """A run's bare id will do too: if a version takes that name, it is refused and not misread."""
    query = request.query_params
    for key, side in sides.items():
        if query[key] != side.address and [query[key]] != [run.id for run in side.runs]:
            return False
    return all(key in sides or (value and key in others) for key, value in query.items())
