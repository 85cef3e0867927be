"""The `driftbell` command."""

import gc
import io
import os
import sys
import traceback
from typing import Annotated

import typer

from monitor import __version__
from monitor.cli.commands import (
    backtest,
    baseline,
    check,
    compare,
    data,
    delete,
    evalset,
    history,
    incidents,
    init,
    notes,
    plan,
    probe,
    probe_checks,
    push,
    rank,
    references,
    regrade,
    repro,
    run,
    serve,
)
from monitor.cli.help import ByTask
from monitor.cli.options import ConfigOption
from monitor.errors import DriftbellError
from monitor.terminal import note, say

app = typer.Typer(
    cls=ByTask,
    help="Tells you when the model behind an endpoint has got worse.",
    epilog="`driftbell COMMAND --help` gives a command's options.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # importing rich would double the time that --help takes
    pretty_exceptions_enable=False,  # they print local variables, which may hold keys
)
evalset.group.add_typer(references.app)
probe.group.add_typer(probe_checks.app)
for module in (
    *(backtest, baseline, check, compare, data, delete, evalset, history, incidents),
    *(init, notes, plan, probe, push, rank, regrade, repro, run, serve),
):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"driftbell {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    config: ConfigOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    if config:
        os.environ["DRIFTBELL_CONFIG"] = str(config)


def main() -> None:
    # The matrices here are tiny, and a pool of threads for them only burns CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing makes many objects and no garbage, and searching them takes a tenth of its time.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a reply's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="driftbell")
    except DriftbellError as error:
        note(f"error: {error}")
        sys.exit(error.exit_code)
    except Exception:
        # Python's own exit code would be 1, which a pipeline reads as a regression.
        note(f"{traceback.format_exc()}error: this is a bug in driftbell")
        sys.exit(3)
