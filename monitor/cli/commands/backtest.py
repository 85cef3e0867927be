"""Replaying history through the detector."""

from enum import StrEnum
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
)
from monitor.cli.views import print_incidents
from monitor.errors import InputError
from monitor.terminal import note, print_json

app = typer.Typer()


class Sensitivity(StrEnum):
    low = "low"
    normal = "normal"
    high = "high"


@app.command()
def backtest(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help=f"{RESULT_FILES} [default: the stored history]", metavar="[FILE]..."),
    ] = None,
    monitor: MonitorOption = None,
    only: OnlyOption = None,
    sensitivity: Annotated[
        Sensitivity | None, typer.Option(help="Try this instead of the recorded setting.")
    ] = None,
    encoding: EncodingOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """The incidents that a history would have opened. Stores and sends nothing."""
    from monitor.alerts import lifecycle

    if files:
        from monitor.transfer.histories import History

        given = History(files, only or (), encoding)
        if monitor:  # otherwise each eval is a monitor of its own
            given.join_rounds()
        for warning in given.warnings:
            note(f"warning: {warning}")
        runs = given.runs(monitor)
    elif only:
        raise InputError("--only chooses within result files; name some, or leave it out")
    else:
        from monitor.cli.opening import database_of
        from monitor.store.run_data import history

        runs = history(database_of(config, "read"), monitor)
    incidents = lifecycle.backtest(runs, sensitivity.value if sensitivity else None)
    (print_json if as_json else print_incidents)(incidents)
