"""The `probe` commands, and the one that compares two endpoints."""

from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption
from monitor.formats import count, dollars, whole
from monitor.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from monitor.probes.comparing import EndpointComparison

app = typer.Typer()
group = typer.Typer(help="Cheap checks of whether an endpoint has changed.", no_args_is_help=True)
app.add_typer(group, name="probe")

EXIT_CODES = {"same": 0, "different": 1, "unknown": 3}
UNITS = {"logprobs": "nats", "answers": "share that differ", "input_tokens": "tokens"}


@group.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The reference endpoint.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The endpoint to compare with it.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Whether two endpoints serve the same model. Exits 1 if they differ, 3 if it cannot tell."""
    import asyncio
    from contextlib import closing

    from monitor.asking.context import Context
    from monitor.config.load import load_config
    from monitor.probes.comparing import compare_endpoints
    from monitor.store.migrate import open_database

    async def work(context: Context) -> "EndpointComparison":
        try:
            return await compare_endpoints(context, a, b)
        finally:
            await context.endpoints.close()

    loaded = load_config(config)
    with closing(open_database(loaded.settings.database, "write")) as database:
        comparison = asyncio.run(work(Context(loaded, database)))
    (print_json if as_json else _print)(comparison)
    raise typer.Exit(EXIT_CODES[comparison.verdict])


def _print(found: "EndpointComparison") -> None:
    both = f"{found.a} and {found.b}"
    if found.verdict == "unknown":
        say(f"Cannot tell whether {both} serve the same model: {found.problem}")
        return
    if found.verdict == "same":
        say(f"{both} are the same, as far as the probe can see.")
    else:
        names = (one.signal.replace("_", " ") for one in found.signals if one.differs)
        say(f"{both} are different, by their {' and '.join(names)}.")
    say()
    from_itself = (f">{name} from itself" for name in (found.a, found.b))
    print_table(
        ("Signal", "Finding", ">Between them", *from_itself, "Unit"),
        (
            (
                one.signal.replace("_", " "),
                "different" if one.differs else "no clear difference",
                *(f"{value:.3f}" for value in (one.between, one.within_a, one.within_b)),
                UNITS.get(one.signal),
            )
            for one in found.signals
        ),
    )
    say()
    if found.verdict == "different":
        say("Honest serving stacks differ a little too. This shows no cause, nor which is better.")
    elif all(one.signal != "logprobs" for one in found.signals):
        say("Not both give logprobs, and answers alone can miss a small difference.")
    parts = [f"{count(found.checks, 'check')} of each"]
    if found.tokens is not None:
        parts.append(f"{whole(found.tokens)} tokens")
    if found.cost_usd is not None:
        parts.append(dollars(found.cost_usd))
    say(f"{', '.join(parts)}.")
