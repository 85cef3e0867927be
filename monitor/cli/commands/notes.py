"""Marking deploys and other events on the timeline."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    BeforeOption,
    ConfigOption,
    JsonOption,
    LimitOption,
    MonitorOption,
    SinceOption,
    UntilOption,
)
from monitor.cli.views import note_next_page
from monitor.errors import InputError
from monitor.formats import moment
from monitor.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from monitor.domain.note import Note

app = typer.Typer()


@app.command()
def note(
    text: Annotated[
        str | None, typer.Argument(help="What happened, such as 'deployed v2.3'.")
    ] = None,
    monitor: MonitorOption = None,
    at: Annotated[
        str | None,
        typer.Option(help="A time such as 2026-01-31T18:00Z, or 10m ago as 10m. [default: now]"),
    ] = None,
    delete: Annotated[
        str | None, typer.Option(metavar="ID", help="Remove this note, as `notes` lists it.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Mark a deploy or another event on the charts, and in alerts that follow it."""
    from monitor.cli.opening import database_of
    from monitor.config.load import has_config
    from monitor.config.settings import load_settings
    from monitor.history.notes import add_note

    if delete is not None:
        if text is not None or monitor or at:
            raise InputError("--delete takes only the note's id, and no text, --monitor or --at")
        return _remove(delete, config, as_json)
    if text is None:
        raise InputError("say what happened, as in `driftbell note 'deployed v2.3'`")
    configured = _configured(config) if monitor else []
    # In the wrong folder, a new database would swallow the note.
    database = database_of(config, "write" if has_config(load_settings(config)) else "read")
    with closing(database), database.write() as connection:
        added = add_note(connection, text, monitor, at, configured)
    if as_json:
        return print_json(added)
    return say(f"Noted {_in_words(added)}")


def _remove(note_id: str, config: Path | None, as_json: bool) -> None:
    from monitor.cli.opening import database_of
    from monitor.store import notes as table

    with closing(database_of(config, "read")) as database, database.write() as connection:
        removed = table.remove(connection, note_id)
    return print_json(removed) if as_json else say(f"Removed the note {_in_words(removed)}")


def _in_words(one: "Note") -> str:
    return f"for {one.monitor or 'all monitors'} at {moment(one.time)}: {one.text}"


@app.command()
def notes(
    monitor: MonitorOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: LimitOption = 200,
    before: BeforeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Notes, latest first. A monitor's include those for all monitors."""
    from monitor.cli.opening import reading
    from monitor.history.notes import note_filter
    from monitor.history.paging import page_of
    from monitor.store import notes as table

    configured = _configured(config) if monitor else []
    with reading(config) as connection:
        which = note_filter(connection, monitor, since, until, configured)
        page = page_of(partial(table.page, connection, which), limit, before)
    if as_json:
        print_json(page.items)
    elif page.items:
        rows = [(one.id, moment(one.time), one.monitor or "(all)", one.text) for one in page.items]
        print_table((">Id", "Time", "Monitor", "Note"), rows)
    else:
        say("No notes.")
    note_next_page(page.next, "notes")


def _configured(config: Path | None) -> list[str]:
    from monitor.config.load import has_config, load_config
    from monitor.config.settings import load_settings

    return list(load_config(config).monitors) if has_config(load_settings(config)) else []
