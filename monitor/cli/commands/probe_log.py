"""Replaying a probe log through the detector."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import EncodingOption, JsonOption
from monitor.terminal import note, print_json, print_table, say

app = typer.Typer()


@app.command()
def backtest(
    file: Annotated[Path, typer.Argument(help="A probe log, as `probe export` writes it.")],
    encoding: EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """The changes that a probe log would have shown. Needs no config, and stores nothing."""
    from monitor.transfer import probe_log

    result = probe_log.backtest(probe_log.read_log(file, encoding))
    for endpoint in result.unwatched:
        note(f"warning: '{endpoint}' has too few answered checks of the same prompts to be watched")
    if as_json:
        print_json(result.changes)
    elif result.changes:
        print_table(
            ["Endpoint", "Since check", "Opened at check", "Signal", "Changed to"],
            [
                (
                    change.endpoint,
                    change.since_check,
                    change.opened_check,
                    change.signal.replace("_", " "),
                    "an earlier state" if change.is_return else "a new state",
                )
                for change in result.changes
            ],
        )
    else:
        say(f"No change in {result.checks:,} {'check' if result.checks == 1 else 'checks'}.")
