"""The service."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption
from monitor.errors import InputError
from monitor.terminal import print_json, say

app = typer.Typer()

PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The dashboard's port. [default: 8420]")
]


@app.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. [default: 127.0.0.1]")
    ] = None,
    port: PortOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the schedules, the alerts, the dashboard and the API."""
    from monitor.config.load import load_config
    from monitor.logs import set_up_logs
    from monitor.web import serving

    loaded = load_config(config)
    settings = loaded.settings
    set_up_logs(settings.log_format, settings.log_level)
    serving.serve(loaded, host or settings.host, settings.port if port is None else port)


@app.command()
def token(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Print the access token that `serve` made."""
    from monitor.cli.opening import reading
    from monitor.config.settings import load_settings
    from monitor.store import service

    if load_settings(config).token:
        raise InputError("the token is the value of DRIFTBELL_TOKEN")
    with reading(config) as connection:
        made = service.token(connection)
    if made is None:
        raise InputError("there is no token: `serve` makes one when it starts")
    return print_json({"token": made}) if as_json else say(made)


@app.command()
def demo(
    port: PortOption = None,
    stay: Annotated[
        float | None,
        typer.Option(min=0, help="Seconds to keep serving. [default: until Ctrl-C; 120 if piped]"),
    ] = None,
) -> None:
    """Watch simulated models turn bad, and see the alerts. Needs no key."""
    from monitor.demo.story import run_demo

    run_demo(port, stay)
