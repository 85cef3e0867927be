"""The API for choosing between models: versions, comparisons and ranks."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from monitor.domain.comparison import Comparison
from monitor.history import versions
from monitor.history.compare import compare_stored
from monitor.history.filters import run_filter
from monitor.history.paging import Page
from monitor.history.rank import Ranked, rank
from monitor.history.switching import read_margin
from monitor.history.versions import Version
from monitor.transfer.exporting import VERSION_COLUMNS
from monitor.web.api.lists import Cursor, Format, csv_page
from monitor.web.site import Reading, TheSite

router = APIRouter()

VERSIONS_A_PAGE = 100


@router.get("/versions", response_model=Page[Version])
def list_versions(
    connection: Reading,
    monitor: str = "",
    model_version: str = "",
    search: Annotated[str, Query(description="Any part of a version's name, in any case.")] = "",
    since: str = "",
    until: str = "",
    limit: Annotated[int | None, Query(ge=1, le=1000)] = None,
    cursor: Cursor = None,
    format: Format = "json",
) -> Page[Version] | Response:
    """The last seen first. Without a `limit`, JSON holds 100 a page and CSV holds them all."""
    which = run_filter(connection, monitor, model_version, since, until)
    size = limit or (None if format == "csv" else VERSIONS_A_PAGE)
    page = versions.page(connection, which, size, cursor, search)
    return csv_page(page, VERSION_COLUMNS) if format == "csv" else page


@router.get("/compare")
def compare_sides(
    connection: Reading,
    a: str,
    b: str,
    monitor: str = "",
    monitor_a: str = "",
    monitor_b: str = "",
    margin: str | None = None,
) -> Comparison:
    """Each side is run ids and ranges such as `3,12-20`, `version:NAME` or `monitor:NAME`.

    With a `margin`, in points, `decision` says whether B can replace A.
    """
    return compare_stored(connection, a, b, monitor, monitor_a, monitor_b, read_margin(margin))


@router.get("/rank")
def rank_monitors(
    site: TheSite,
    connection: Reading,
    monitor: Annotated[list[str] | None, Query()] = None,
    weight: Annotated[list[str] | None, Query(description="CATEGORY=WEIGHT")] = None,
    max_p95_ms: float | None = None,
    max_cost: float | None = None,
) -> Page[Ranked]:
    config = site.context.config
    return Page(items=rank(connection, monitor or (), weight or (), max_p95_ms, max_cost, config))
