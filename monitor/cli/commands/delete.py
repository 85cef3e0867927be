"""Deleting a removed monitor's data."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption, MonitorArgument
from monitor.errors import InputError
from monitor.formats import count
from monitor.terminal import note, print_json, say

app = typer.Typer()


@app.command()
def delete(
    monitor: MonitorArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Delete, and do not just count.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete all data of a monitor that is no longer configured. It cannot be undone."""
    from monitor.cli.opening import config_and_database
    from monitor.monitors.deletion import delete_monitor, survey

    loaded, database = config_and_database(config)
    report = (delete_monitor if yes else survey)(database, loaded, monitor)
    if as_json:
        print_json(report)
    else:
        kinds = ("run", "result", "incident", "alert")
        amounts = ", ".join(count(report.rows[f"{kind}s"], kind) for kind in kinds)
        say(f"{'Deleted' if yes else 'Would delete'} {monitor}: {amounts}, and its baseline.")
    if report.undelivered_alerts:
        lost = count(report.undelivered_alerts, "alert")
        note(f"warning: {lost} could not be delivered, and went with the rest")
    if report.queued_alerts:
        waiting = count(report.queued_alerts, "alert")
        note(f"{waiting} for webhooks or pagers will be tried again by `serve` or the next run")
    if not yes:
        raise InputError("nothing was deleted; add --yes to go ahead")
