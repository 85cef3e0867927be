"""One probe check now, and the log of stored checks, to export or to replay."""

import sys
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, EncodingOption, JsonOption, OutputOption
from monitor.errors import InputError, NotFoundError, suggest
from monitor.files import owner_only
from monitor.formats import count, dollars, shorten, whole
from monitor.terminal import note, print_json, print_table, say, until_reader_leaves

if TYPE_CHECKING:
    from monitor.domain.probe import Check

app = typer.Typer()

STATES = {
    "learning": "is being learnt, so there is nothing to compare with yet",
    "steady": "is steady",
    "doubt": "may have changed; another check will tell",
    "changed": "has changed",
}


@app.command()
def run(
    endpoint: Annotated[str, typer.Argument(metavar="ENDPOINT", help="The endpoint's name.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make one check now. Exits 1 if it confirms a change that is not daily, and 3 if it fails."""
    import asyncio
    from contextlib import closing

    from monitor.asking.context import Context
    from monitor.cli.running import OUTAGE_SECONDS
    from monitor.config.load import load_config
    from monitor.probes.checking import check_now
    from monitor.store.migrate import open_database

    loaded = load_config(config)
    if endpoint not in loaded.endpoints:
        hint = suggest(endpoint, loaded.endpoints)
        raise NotFoundError(f"the config has no endpoint '{endpoint}'{hint}")
    loaded.require("endpoints", endpoint)

    async def work(context: Context) -> "Check":
        try:
            return await check_now(context, endpoint)
        finally:
            await context.endpoints.close()

    with closing(open_database(loaded.settings.database, "write")) as database:
        check = asyncio.run(work(Context(loaded, database, outage_seconds=OUTAGE_SECONDS)))
    if as_json:
        print_json(check)
    else:
        _print(check)
    if not check.reading:
        note(f"error: {endpoint} could not be checked: {check.problem}")
        raise typer.Exit(3)
    raise typer.Exit(1 if _is_unexpected(check) else 0)


def _is_unexpected(check: "Check") -> bool:
    change = check.reading.change if check.reading else None
    return change is not None and change.routine != "daily"


def _print(check: "Check") -> None:
    if reading := check.reading:
        say(f"{check.endpoint} {STATES[reading.state]}.")
        if reading.change and not _is_unexpected(check):
            say("It changes like this every day at this time.")
        if check.served_model:
            say(f"Served as: {shorten(check.served_model, 80)}.")
        signals = ", ".join(one.replace("_", " ") for one in reading.signals)
        say(f"Signals in use: {signals or 'none'}.")
        if reading.distance is not None and reading.usual_distance is not None:
            usual = f"usually {reading.usual_distance:.3f}"
            say(f"Distance from the baseline: {reading.distance:.3f}, {usual}.")
    parts = [count(check.calls, "call")]
    if check.failed_calls:
        parts.append(f"{check.failed_calls} failed")
    if check.tokens is not None:
        parts.append(f"{whole(check.tokens)} tokens")
    if check.cost_usd is not None:
        parts.append(dollars(check.cost_usd))
    say(f"Check {check.id}: {', '.join(parts)}.")


@app.command()
def export(
    endpoint: Annotated[
        str | None, typer.Argument(metavar="[ENDPOINT]", help="Only this endpoint.")
    ] = None,
    output: OutputOption = None,
    config: ConfigOption = None,
) -> None:
    """The checks that still have their replies, as a probe log for `probe backtest`."""
    from contextlib import closing

    from monitor.cli.opening import database_of
    from monitor.store import probes
    from monitor.transfer.probe_log import write_log

    with closing(database_of(config, "read")) as database:
        with database.read() as connection:
            known = probes.endpoints(connection)
        if endpoint is not None and endpoint not in known:
            hint = suggest(endpoint, known)
            raise NotFoundError(f"the database has no checks of '{endpoint}'{hint}")
        names = [endpoint] if endpoint else known
        checks = chain.from_iterable(probes.with_replies(database, name) for name in names)
        if not output:
            with until_reader_leaves(sys.stdout) as out:
                write_log(checks, out)
            return
        try:
            with open(output, "w", encoding="utf-8", newline="", opener=owner_only) as out:
                write_log(checks, out)
        except OSError as error:
            raise InputError(f"cannot write the file: {error.strerror}", output) from None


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
