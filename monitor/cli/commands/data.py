"""Results in and out, and looking after the database."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    RESULT_FILES,
    ConfigOption,
    EncodingOption,
    JsonOption,
    MonitorOption,
    OnlyOption,
    OutputOption,
    RevealOption,
    SinceOption,
    UntilOption,
    VersionOption,
)
from monitor.errors import InputError
from monitor.files import owner_only
from monitor.formats import count, moment
from monitor.terminal import note, print_json, say, until_reader_leaves

app = typer.Typer()
db = typer.Typer(help="Upgrade, back up, restore or move the database.", no_args_is_help=True)
app.add_typer(db, name="db")


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(help=RESULT_FILES, metavar="FILE...")],
    monitor: Annotated[
        str | None,
        typer.Option(help="The monitor of a tool's files, and the only one to take from a CSV."),
    ] = None,
    only: OnlyOption = None,
    encoding: EncodingOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add result files to the history. Never alerts, and adds no run twice."""
    from monitor.cli.opening import database_of
    from monitor.transfer.importing import import_results, read_for_import

    takers = _monitors_without_endpoint(config)
    taker = monitor or (next(iter(takers)) if len(takers) == 1 else None)
    history = read_for_import(files, only or takers.get(taker or "", ()), encoding, monitor)
    for warning in history.warnings:
        note(f"warning: {warning}")
    if history.tool_runs:
        monitor = _checked_name(taker)
    added = import_results(database_of(config, "write"), history, monitor)
    if as_json:
        return print_json(added)
    known = f"; {added.skipped_runs:,} stored already" if added.skipped_runs else ""
    return say(f"Imported {count(added.results, 'result')} in {count(added.runs, 'run')}{known}.")


def _monitors_without_endpoint(config: Path | None) -> dict[str, list[str]]:
    """Each with its `only`. An import works without a config."""
    from monitor.config.load import load_config

    try:
        monitors = load_config(config).monitors
    except InputError:
        return {}
    return {name: one.only for name, one in monitors.items() if not one.endpoint}


def _checked_name(monitor: str | None) -> str:
    from monitor.config.model import check_name

    if not monitor:
        raise InputError("these files name no monitor; give one with --monitor NAME")
    try:
        return check_name(monitor)
    except ValueError as error:
        raise InputError(f"--monitor: {error}") from None


@app.command()
def export(
    monitor: MonitorOption = None,
    model_version: VersionOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    output: OutputOption = None,
    replies: Annotated[bool, typer.Option("--replies", help="Add replies and reasons.")] = False,
    reveal: RevealOption = False,
    config: ConfigOption = None,
) -> None:
    """Per-case results as a results CSV, oldest first."""
    from monitor.cli.opening import database_of
    from monitor.history.filters import run_filter
    from monitor.transfer.exporting import export_results

    database = database_of(config, "read")
    with database.read() as connection:
        which = run_filter(connection, monitor, model_version, since, until)
    if not output:
        with until_reader_leaves(sys.stdout) as out:
            export_results(database, which, out, replies=replies or reveal, reveal=reveal)
        return
    try:
        with open(output, "w", encoding="utf-8", newline="", opener=owner_only) as out:
            export_results(database, which, out, replies=replies or reveal, reveal=reveal)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", output) from None


@db.command()
def upgrade(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Create the tables, or migrate them to this release."""
    from monitor.cli.opening import database_of
    from monitor.store.migrate import revisions

    place, schema = database_of(config, "migrate").place, revisions()[-1]
    if as_json:
        return print_json({"database": place, "schema": schema})
    return say(f"{place} is at schema {schema}.")


@db.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a snapshot as a SQLite file. Safe while the service runs."""
    from monitor.cli.opening import database_of
    from monitor.store.copying import back_up

    _report(back_up(database_of(config, "read"), file), str(file), as_json)


@db.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or any driftbell SQLite file.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fill the configured database, which must be empty. Also moves SQLite to Postgres."""
    from monitor.cli.opening import database_of
    from monitor.store import copy_marks, copying

    with copying.open_backup(file) as source:
        target = database_of(config, "migrate")
        _report(copying.restore(source, target), target.place, as_json)
    with target.read() as connection:
        if taken_at := copy_marks.taken_at(connection):
            note(f"What happened after {moment(taken_at)} is lost. Close its pages by hand.")


def _report(rows: dict[str, int], place: str, as_json: bool) -> None:
    if as_json:
        return print_json(rows)
    return say(
        f"Copied {count(rows['runs'], 'run')} and {count(rows['results'], 'result')} to {place}."
    )
