"""The pages of runs and of their results."""

import json
from collections import Counter
from typing import Any, get_args

from fastapi import APIRouter, Request, Response

from monitor.domain.run import RunSummary
from monitor.errors import InputError, NotFoundError, suggest
from monitor.formats import plain
from monitor.history import answers
from monitor.history.edits import edit_before
from monitor.history.filters import read_range, run_filter
from monitor.history.paging import page_of_list, page_of_runs
from monitor.running.repro import BlindCaseError, reproduce
from monitor.store import results, runs
from monitor.store.runs import RunFilter
from monitor.web.pictures import picture_file
from monitor.web.render import MAX_TEXT, TEMPLATES, render
from monitor.web.site import Reading, TheSite

router = APIRouter()

RUNS_A_PAGE = 50
RESULTS_A_PAGE = 100
RUNS_OF_A_CASE = 30
OUTCOMES = get_args(answers.ResultFilter)


def whole_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
    return plain(text.replace("\r", ""))


# For reply.html.
TEMPLATES.filters["whole_text"] = whole_text
TEMPLATES.globals["max_text"] = MAX_TEXT


@router.get("/runs")
def runs_page(
    request: Request,
    connection: Reading,
    monitor: str = "",
    model_version: str = "",
    since: str = "",
    until: str = "",
    cursor: str = "",
) -> Response:
    chosen = {"monitor": monitor, "model_version": model_version, "since": since, "until": until}
    form: dict[str, Any] = {"chosen": chosen, "monitors": runs.monitor_names(connection)}
    try:
        which = run_filter(connection, monitor, model_version, since, until)
    except (InputError, NotFoundError) as error:
        status = 404 if isinstance(error, NotFoundError) else 400
        return render(request, "runs", status, mistake=str(error), **form)
    page, total = (
        page_of_runs(connection, which, RUNS_A_PAGE, cursor),
        runs.count(connection, which),
    )
    return render(request, "runs", page=page, cursor=cursor, total=total, **form)


@router.get("/runs/{run_id}")
def run_page(
    request: Request,
    connection: Reading,
    run_id: str,
    reveal: bool = False,
    cursor: str = "",
    status: str = "",
    category: str = "",
    case: str = "",
) -> Response:
    """With a `case`, its prompt and replies are open and never shortened."""
    if status and status not in OUTCOMES:
        raise InputError(f"'{status}' is not a status{suggest(status, OUTCOMES)}")
    run = runs.get(connection, run_id)
    listed = results.without_text(connection, run.id)
    found = answers.matching(listed, status, category, case)
    found.sort(key=lambda result: result.worst_first)
    page = page_of_list(found, RESULTS_A_PAGE, cursor)
    which = RunFilter(run.monitor, until=run.started_at).measured()
    return render(
        request,
        "run",
        run=run,
        results=answers.shown(connection, run.id, page.items, reveal=reveal),
        chosen={"status": status, "category": category, "case": case},
        outcomes={name: len(answers.matching(listed, name, category)) for name in OUTCOMES},
        categories=Counter(one.category for one in listed if one.category),
        has_blind=any(one.blind for one in found),
        page=page,
        cursor=cursor,
        total=len(found),
        is_edited=edit_before(connection, run) is not None,
        previous=next((one.id for one in runs.page(connection, RunSummary, which, 1)), None),
        reveal=reveal,
    )


@router.get("/runs/{run_id}/repro")
def repro_page(
    request: Request,
    site: TheSite,
    connection: Reading,
    run_id: str,
    case: str,
    repeat: int = 0,
    reveal: bool = False,
) -> Response:
    """`repeat` counts from 1."""
    config, planner = site.context.config, site.context.planner
    index = repeat - 1 if repeat else None
    try:
        repro = reproduce(connection, config, planner, run_id, case, repeat=index, reveal=reveal)
    except BlindCaseError:
        repro = None
    return render(
        request, "repro", repro=repro, run=run_id, case=case, repeat=repeat, reveal=reveal
    )


@router.get("/pictures/{digest}")
def picture(site: TheSite, digest: str, monitor: str, case: str, reveal: bool = False) -> Response:
    if not (found := picture_file(site.context, monitor, case, digest, reveal=reveal)):
        raise NotFoundError(f"the case '{case}' of {monitor} has no such picture to show")
    return Response(found.content, media_type=found.media_type)


@router.get("/cases")
def case_page(
    request: Request,
    connection: Reading,
    monitor: str,
    case: str,
    reveal: bool = False,
    run: str = "",
    until: str = "",
    cursor: str = "",
) -> Response:
    """Starts at the answer of `run`, or else at the cursor or the date."""
    mistake = None
    try:
        read_range(None, until)
    except InputError as error:  # the page stays, with what was typed
        mistake = str(error)
    if run:
        asked = answers.case_runs_from(connection, monitor, case, RUNS_OF_A_CASE, run)
    else:
        end = None if mistake else until
        asked = answers.case_runs(connection, monitor, case, RUNS_OF_A_CASE, cursor, end)
    found = answers.answers_to(connection, case, asked.items, reveal=reveal)
    if not found and not until:
        raise NotFoundError(f"{monitor} has no answer to '{case}' as old as run {run or cursor}")
    return render(
        request,
        "case",
        400 if mistake else 200,
        monitor=monitor,
        case=case,
        answers=found,
        run=run and asked.items[0].id,
        until=until,
        mistake=mistake,
        page=asked,
        cursor=cursor,
        reveal=reveal,
    )
