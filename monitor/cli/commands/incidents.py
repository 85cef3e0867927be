"""Listing and handling incidents and their alerts."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    BeforeOption,
    ConfigOption,
    JsonOption,
    LimitOption,
    MonitorArgument,
    MonitorOption,
    SeenOption,
)
from monitor.cli.user import user_name
from monitor.cli.views import note_next_page, print_incidents
from monitor.errors import InputError
from monitor.formats import count, moment, shorten
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.domain.alert import Alert

app = typer.Typer()
alerts = typer.Typer(help="Test channels and see what was delivered.", no_args_is_help=True)
app.add_typer(alerts, name="alerts")


@app.command()
def incidents(
    incident: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None,
    monitor: MonitorOption = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only open incidents.")] = False,
    limit: LimitOption = 200,
    before: BeforeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Incidents, newest first."""
    from monitor.cli.evidence import print_incident
    from monitor.cli.opening import config_if_valid, reading
    from monitor.history.paging import page_of
    from monitor.store import incidents as table
    from monitor.store import monitors, outbox

    with reading(config) as connection:
        if incident:
            chosen = table.get(connection, incident)
            if as_json:
                return print_json(chosen)
            return print_incident(connection, config_if_valid(config), chosen)
        if monitor:
            monitors.get(connection, monitor)
        read = partial(table.page, connection, monitor, state="open" if only_open else None)
        page = page_of(read, limit, before)
        stuck = outbox.failing_channels(connection)
        silenced = [one for one in monitors.every(connection) if one.is_silenced]
    (print_json if as_json else print_incidents)(page.items)
    note_next_page(page.next, "incidents")
    for state in silenced:
        if monitor in (None, state.name):
            note(f"{state.name} is silenced until {moment(state.silenced_until)}.")
    for one in stuck:
        waiting = count(one.undelivered, "alert")
        note(f"warning: {waiting} not delivered to {one.channel}: {one.error}")
    return None


@app.command()
def ack(
    incident: Annotated[str, typer.Argument(help="The incident's id.")],
    seen: SeenOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop an incident's reminders. It still alerts if it worsens or ends."""
    from monitor.alerts.incidents import acknowledge
    from monitor.cli.opening import database_of

    with database_of(config, "read").write() as connection:
        acked = acknowledge(connection, incident, seen, user_name())
    if as_json:
        return print_json(acked)
    return say(f"Acknowledged incident {acked.id}: {acked.summary}")


@app.command()
def silence(
    monitor: MonitorArgument,
    length: Annotated[str | None, typer.Option("--for", help="Such as 30m, 2h or 7d.")] = None,
    off: Annotated[bool, typer.Option("--off", help="End the silence now.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Hold back a monitor's alerts. What is still open afterwards alerts then."""
    from monitor.alerts import incidents as handling
    from monitor.cli.opening import database_of
    from monitor.config.load import has_config, load_config
    from monitor.config.settings import load_settings

    if (off and length is not None) or (not off and length is None):
        raise InputError("say how long, as in --for 2h, or end a silence with --off")
    is_configured = has_config(load_settings(config)) and monitor in load_config(config).monitors
    with database_of(config, "write" if is_configured else "read").write() as connection:
        until = handling.silence(
            connection, monitor, length, user_name(), is_configured=is_configured
        )
    if as_json:
        by = user_name() if until else None
        return print_json({"monitor": monitor, "silenced_until": until, "silenced_by": by})
    return say(
        f"{monitor} is silenced until {moment(until)}." if until else f"{monitor} alerts again."
    )


@alerts.command()
def test(
    channel: Annotated[str | None, typer.Argument(help="Only this channel.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a test message to each channel. Exits 3 if one fails."""
    from monitor.alerts.delivery import send_tests
    from monitor.config.load import load_config

    outcomes = send_tests(load_config(config), channel)
    if as_json:
        print_json(outcomes)
    else:
        print_table(("Channel", "Result"), [(one.channel, one.error or "sent") for one in outcomes])
    raise typer.Exit(0 if all(one.delivered for one in outcomes) else 3)


@alerts.command()
def digest(
    channel: Annotated[str, typer.Argument(help="The channel's name.")],
    send: Annotated[bool, typer.Option("--send", help="Also send it now.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the digest that a channel would get now. Exits 3 if sending it fails."""
    from monitor.alerts.digest import preview, send_now
    from monitor.cli.opening import reading
    from monitor.config.load import load_config

    loaded = load_config(config)
    with reading(config) as connection:
        shown, notice = preview(connection, loaded, channel)
    if send:
        shown.error = send_now(loaded, channel, notice)
        shown.sent = not shown.error
    if as_json:
        print_json(shown)
    else:
        say(f"{shown.title}\n\n{shown.text}")
        if send:
            note(f"Not sent: {shown.error}" if shown.error else f"Sent to {channel}.")
    raise typer.Exit(3 if shown.error else 0)


@alerts.command("list")
def list_alerts(
    undelivered: Annotated[bool, typer.Option("--undelivered", help="Only those.")] = False,
    limit: LimitOption = 50,
    before: BeforeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """The outbox, newest first."""
    from monitor.cli.opening import reading
    from monitor.history.paging import page_of
    from monitor.store import outbox

    with reading(config) as connection:
        page = page_of(partial(outbox.page, connection, undelivered=undelivered), limit, before)
    (print_json if as_json else _print_alerts)(page.items)
    note_next_page(page.next, "alerts")


def _print_alerts(found: list["Alert"]) -> None:
    rows = [
        (
            moment(one.created_at),
            one.channel,
            one.state,
            one.attempts,
            one.incident_id,
            shorten(one.title, 70),
            one.error,
        )
        for one in found
    ]
    headers = ("Created", "Channel", "State", ">Tries", ">Incident", "Title", "Last error")
    print_table(headers, rows)
