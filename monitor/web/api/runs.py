"""The API for runs and their results."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from monitor.domain.run import Run
from monitor.errors import NotFoundError
from monitor.history import answers
from monitor.history.answers import Answer, ResultFilter, RunWithResults
from monitor.history.filters import run_filter
from monitor.history.paging import Page, page_of_runs
from monitor.store import results, runs
from monitor.transfer import streaming
from monitor.transfer.exporting import RUN_COLUMNS
from monitor.web.api.lists import Cursor, Format, Limit, csv_download, csv_page
from monitor.web.site import Reading, TheSite

router = APIRouter()


@router.get("/runs", response_model=Page[Run])
def list_runs(
    request: Request,
    site: TheSite,
    connection: Reading,
    monitor: str = "",
    model_version: str = "",
    since: str = "",
    until: str = "",
    limit: Limit = 100,
    cursor: Cursor = None,
    format: Format = "json",
) -> Page[Run] | Response:
    """Newest first. A monitor or version that does not exist gives no items, and a `hint`.

    A date as `until` includes that day. CSV without a `limit` holds every run that matches.
    """
    try:
        which = run_filter(connection, monitor, model_version, since, until)
    except NotFoundError as error:
        if format == "csv":
            raise
        return Page(items=[], hint=str(error))
    if format == "csv" and "limit" not in request.query_params:
        return csv_download(streaming.runs_csv(site.context.database, which, cursor), "runs")
    page = page_of_runs(connection, which, limit, cursor)
    return csv_page(page, RUN_COLUMNS) if format == "csv" else page


@router.get("/runs/{run_id}", response_model=RunWithResults)
def get_run(
    site: TheSite,
    connection: Reading,
    run_id: str,
    reveal: bool = False,
    status: ResultFilter | None = None,
    category: str = "",
    case: str = "",
    format: Literal["json", "csv"] = "json",
) -> Response:
    """The text of blind cases is null unless `reveal` is set. Filters narrow only `results`."""
    run = runs.get(connection, run_id)
    chosen = answers.matching(results.without_text(connection, run.id), status, category, case)
    batches = answers.streamed(site.context.database, run.id, chosen, reveal=reveal)
    if format == "csv":
        return csv_download(streaming.results_csv(chosen, batches), f"run-{run.id}")
    parts = streaming.run_json(run, batches, pretty=False)
    return StreamingResponse(parts, media_type="application/json")


@router.get("/monitors/{monitor}/cases/{case:path}", response_model=Page[Answer])
def get_case_history(
    site: TheSite,
    connection: Reading,
    monitor: str,
    case: str,
    until: str = "",
    limit: Limit = 30,
    reveal: bool = False,
    cursor: Cursor = None,
) -> Response:
    """Newest first. `limit` counts the runs that asked the case."""
    asked = answers.case_runs(connection, monitor, case, limit, cursor, until)
    batches = answers.streamed_answers(site.context.database, case, asked.items, reveal=reveal)
    frame: dict[str, object] = {"next": asked.next, "hint": None, "items": []}
    parts = streaming.json_parts(frame, batches, pretty=False)
    return StreamingResponse(parts, media_type="application/json")
