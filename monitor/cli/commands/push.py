"""Handing in the results of a team's own evals."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import views
from monitor.cli.commands.run import exit_code
from monitor.cli.options import RESULT_FILES, ConfigOption, JsonOption
from monitor.terminal import note, print_json, say

if TYPE_CHECKING:
    from monitor.domain.pushed import Pushed

app = typer.Typer()


@app.command()
def push(
    monitor: Annotated[str, typer.Argument(help="A monitor with `push: true`.")],
    files: Annotated[list[Path], typer.Argument(help=RESULT_FILES, metavar="FILE...")],
    model_version: Annotated[
        str | None, typer.Option(help="What served the run, in place of what the files say.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="Send them to this service, with DRIFTBELL_PUSH_TOKEN.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make one run of result files. Exits 1 on a regression, and 3 if unmeasured."""
    from monitor.config.settings import load_settings
    from monitor.transfer.readers.file_kinds import files_named

    paths = files_named(files)
    if url is not None:
        from monitor.cli.uploading import upload

        pushed = upload(load_settings(config), url, monitor, paths, model_version)
    else:
        pushed = _push_here(config, monitor, paths, model_version)
    for warning in pushed.warnings:
        note(f"warning: {warning}")
    if pushed.verdict == "unmeasured":
        note(f"error: {monitor} could not be measured: {pushed.problem}")
    (print_json if as_json else _print)(pushed)
    raise typer.Exit(exit_code(pushed))


def _push_here(
    config_path: Path | None, monitor: str, paths: list[Path], model_version: str | None
) -> "Pushed":
    import asyncio

    from monitor.alerts.delivery import deliver_now
    from monitor.asking.context import Context
    from monitor.cli.running import OUTAGE_SECONDS
    from monitor.config.load import load_config
    from monitor.logs import set_up_logs
    from monitor.running import pushing
    from monitor.store.migrate import open_database

    async def work(context: Context) -> "Pushed":
        await context.mend_future_times()
        named = {path: str(path) for path in paths}
        pushed = await pushing.push(context, monitor, named, model_version, config.public_url)
        await deliver_now(context.database, config)
        return pushed

    config = load_config(config_path)
    pushing.push_monitor(config, monitor)  # before a database is made
    set_up_logs("brief", "info")
    database = open_database(config.settings.database, "write")
    return asyncio.run(work(Context(config, database, outage_seconds=OUTAGE_SECONDS)))


def _print(pushed: "Pushed") -> None:
    views.print_run(pushed)
    if not pushed.is_new:
        say("These results were stored before, so nothing was added.")
    elif pushed.purpose == "import":
        say("A later run has been judged already, so this one is history and alerts nobody.")
    views.print_open_incidents(pushed.incidents)
    if pushed.url:
        say(pushed.url)
