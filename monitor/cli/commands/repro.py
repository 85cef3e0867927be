"""Printing a stored request as a command."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption, RevealOption
from monitor.terminal import print_json, write

app = typer.Typer()


@app.command()
def repro(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    case: Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")],
    repeat: Annotated[
        int | None, typer.Option(min=1, help="Which repeat. [default: the first that failed]")
    ] = None,
    reveal: RevealOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """A curl command for one request, with no secret in it."""
    from monitor.asking.plan import Planner
    from monitor.cli.opening import reading
    from monitor.config.load import load_config
    from monitor.running.repro import reproduce

    loaded, index = load_config(config), repeat and repeat - 1
    with reading(config) as connection:
        found = reproduce(connection, loaded, Planner(), run, case, repeat=index, reveal=reveal)
    if as_json:
        print_json(found)
    else:
        write(found.script + "\n")
