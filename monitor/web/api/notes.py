"""The API for notes of deploys and other events."""

from functools import partial

from fastapi import APIRouter
from pydantic import Field

from monitor.config.section import Section
from monitor.domain.note import Note
from monitor.history.notes import MAX_LENGTH, add_note, note_filter
from monitor.history.paging import Page, page_of
from monitor.store import notes
from monitor.web.api.lists import Cursor, Limit
from monitor.web.api.monitors import JSON_ONLY
from monitor.web.site import Reading, TheSite

router = APIRouter()


class NoteRequest(Section):
    text: str = Field(description=f"At most {MAX_LENGTH} characters.")
    monitor: str | None = Field(None, description="Without one, the note is for all monitors.")
    time: str | None = Field(None, description="ISO 8601, or an age such as 10m. Default: now.")


@router.get("/notes")
def list_notes(
    site: TheSite,
    connection: Reading,
    monitor: str = "",
    since: str = "",
    until: str = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[Note]:
    """Latest first. A monitor's notes include those for all monitors."""
    which = note_filter(connection, monitor, since, until, site.context.config.monitors)
    return page_of(partial(notes.page, connection, which), limit, cursor)


@router.post("/notes", status_code=201, dependencies=JSON_ONLY)
def create_note(site: TheSite, body: NoteRequest) -> Note:
    """Marks a deploy or another event on the timeline."""
    with site.context.database.write() as connection:
        configured = site.context.config.monitors
        return add_note(connection, body.text, body.monitor, body.time, configured)


@router.delete("/notes/{note_id}")
def delete_note(site: TheSite, note_id: str) -> Note:
    """Answers with the note that it removed."""
    with site.context.database.write() as connection:
        return notes.remove(connection, note_id)
