"""The page of notes, and the forms that add and remove one."""

from functools import partial

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from monitor.errors import InputError
from monitor.history.notes import MAX_LENGTH, add_note, note_filter
from monitor.history.paging import page_of
from monitor.store import notes, runs
from monitor.web.forms import Field, require_form_key
from monitor.web.prefix import link
from monitor.web.render import TEMPLATES, render
from monitor.web.site import Site, TheSite

router = APIRouter()

NOTES_A_PAGE = 100
TEMPLATES.globals["max_note"] = MAX_LENGTH


@router.get("/notes")
def notes_page(
    request: Request,
    site: TheSite,
    monitor: str = "",
    since: str = "",
    until: str = "",
    cursor: str = "",
) -> Response:
    return _listing(request, site, {"monitor": monitor, "since": since, "until": until}, cursor)


@router.post("/notes", dependencies=[Depends(require_form_key)])
def add(
    request: Request,
    site: TheSite,
    text: Field = "",
    monitor: Field = "",
    time: Field = "",
    back: Field = "",
) -> Response:
    try:
        with site.context.database.write() as connection:
            add_note(connection, text, monitor, time, site.context.config.monitors)
    except InputError as error:  # the form comes again, with what was typed
        draft = {"text": text, "monitor": monitor, "time": time, "mistake": str(error)}
        return _listing(request, site, dict.fromkeys(("monitor", "since", "until"), ""), "", draft)
    return _back_to(site, back)


@router.post("/notes/{note_id}/remove", dependencies=[Depends(require_form_key)])
def remove(site: TheSite, note_id: str, back: Field = "") -> Response:
    with site.context.database.write() as connection:
        notes.remove(connection, note_id)
    return _back_to(site, back)


def _listing(
    request: Request,
    site: Site,
    chosen: dict[str, str],
    cursor: str,
    draft: dict[str, str] | None = None,
) -> Response:
    configured, page, mistake = site.context.config.monitors, None, None
    with site.context.database.read() as connection:
        names = sorted({*configured, *runs.monitor_names(connection)})
        try:
            which = note_filter(connection, **chosen, configured=configured)
            page = page_of(partial(notes.page, connection, which), NOTES_A_PAGE, cursor)
        except InputError as error:
            mistake = str(error)
    return render(
        request,
        "notes",
        400 if mistake or draft else 200,
        page=page,
        cursor=cursor,
        chosen=chosen,
        names=names,
        mistake=mistake,
        draft=draft or {"monitor": chosen["monitor"]},
    )


def _back_to(site: Site, path: str) -> Response:
    """The forms are on each monitor's page and on that of notes, so no other path is followed."""
    with site.context.database.read() as connection:
        is_a_monitors = path in (link("monitors", name) for name in runs.monitor_names(connection))
    return RedirectResponse(f"{path}#notes" if is_a_monitors else link("notes"), 303)
