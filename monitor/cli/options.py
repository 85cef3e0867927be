"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The config file. [default: driftbell.yaml]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
MonitorArgument = Annotated[str, typer.Argument(metavar="MONITOR", help="The monitor's name.")]
MonitorOption = Annotated[str | None, typer.Option("--monitor", help="Only this monitor.")]
RevealOption = Annotated[
    bool, typer.Option("--reveal", help="Include the text and replies of blind cases.")
]
