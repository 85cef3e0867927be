"""Replaying history through the detector."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, EncodingOption, JsonOption, MonitorOption
from monitor.cli.views import print_incidents
from monitor.terminal import print_json

app = typer.Typer()


class Sensitivity(StrEnum):
    low = "low"
    normal = "normal"
    high = "high"


@app.command()
def backtest(
    file: Annotated[
        Path | None, typer.Argument(help="A results CSV. [default: the stored history]")
    ] = None,
    monitor: MonitorOption = None,
    sensitivity: Annotated[
        Sensitivity | None, typer.Option(help="Try this instead of the recorded setting.")
    ] = None,
    encoding: EncodingOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """The incidents that a history would have opened. Stores and sends nothing."""
    from monitor.alerts import lifecycle

    if file:
        from monitor.transfer.results_csv import ResultsFile

        runs = ResultsFile(file, encoding).runs(monitor)
    else:
        from monitor.cli.opening import database_of
        from monitor.store.run_data import history

        runs = history(database_of(config, "read"), monitor)
    incidents = lifecycle.backtest(runs, sensitivity.value if sensitivity else None)
    (print_json if as_json else print_incidents)(incidents)
