"""The page that ranks endpoints."""

from itertools import groupby

from fastapi import APIRouter, Request, Response

from monitor.errors import InputError
from monitor.history.rank import categories_of, caveat_of, coverage_of, rank
from monitor.web.render import render
from monitor.web.site import Reading, TheSite

router = APIRouter()


@router.get("/rank")
def rank_page(
    request: Request,
    site: TheSite,
    connection: Reading,
    max_p95_ms: str = "",
    max_cost: str = "",
) -> Response:
    weights, mistake = request.query_params.getlist("weight"), None
    try:
        entries = rank(connection, (), weights, max_p95_ms, max_cost, site.context.config)
    except InputError as error:
        entries, mistake = rank(connection, ()), str(error)  # for the categories
    groups = [list(own) for _, own in groupby(entries, lambda one: one.group)]
    groups.sort(key=lambda group: -sum(bool(one.rank) for one in group))  # the widest choice first
    return render(
        request,
        "rank",
        400 if mistake else 200,
        groups=[] if mistake else groups,
        categories=categories_of(entries),
        coverage_of=coverage_of,
        caveat_of=caveat_of,
        mistake=mistake,
        weight=", ".join(weights),
        max_p95_ms=max_p95_ms,
        max_cost=max_cost,
    )
