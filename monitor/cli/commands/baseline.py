"""Seeing and moving a monitor's baseline."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    RUN_NAMES,
    ConfigOption,
    JsonOption,
    MonitorArgument,
    OutputOption,
    SeenOption,
)
from monitor.cli.user import user_name
from monitor.formats import count, dollars, milliseconds, moment, percent
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.history.baseline import BaselineReport
    from monitor.monitors.baseline import BaselineMove

SHOWN_DECISIONS = 5

app = typer.Typer()
group = typer.Typer(help="See, move or export a baseline.", no_args_is_help=True)
app.add_typer(group, name="baseline")


@group.command()
def show(
    monitor: MonitorArgument, config: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """The baseline, and the smallest drop that the monitor would catch."""
    _report(monitor, config, as_json)


@group.command()
def accept(
    monitor: MonitorArgument,
    metric: Annotated[str | None, typer.Option(help="Only this metric, such as latency.")] = None,
    incident: Annotated[
        str | None, typer.Option(help="Only this incident, and only if it is still open.")
    ] = None,
    seen: SeenOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take how the model behaves now as normal, and close its incidents."""
    from monitor.cli.opening import config_and_database
    from monitor.monitors.baseline import accept_baseline

    loaded, database = config_and_database(config)
    move = accept_baseline(database, loaded, monitor, metric, incident, seen, by=user_name())
    if not move.closed:
        note("warning: no incident was open, so the baseline stays as it is")
    _report(monitor, config, as_json, move)


@group.command("set")
def set_to(
    monitor: MonitorArgument,
    runs: Annotated[list[str], typer.Argument(help=RUN_NAMES)],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fix the baseline to chosen runs or to a model version."""
    from monitor.cli.opening import config_and_database
    from monitor.monitors.baseline import set_baseline

    loaded, database = config_and_database(config)
    _report(monitor, config, as_json, set_baseline(database, loaded, monitor, runs, by=user_name()))


@group.command()
def undo(
    monitor: MonitorArgument,
    incident: Annotated[str | None, typer.Option(help="The accept of this incident.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take back the latest accept or set that stands, and reopen what is still wrong."""
    from monitor.cli.opening import config_and_database
    from monitor.monitors.baseline import undo_baseline

    loaded, database = config_and_database(config)
    _report(
        monitor, config, as_json, undo_baseline(database, loaded, monitor, incident, by=user_name())
    )


@group.command()
def export(
    monitor: MonitorArgument,
    output: OutputOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """The baseline's grades as JSON, to commit for `run --against`."""
    from monitor.cli.opening import reading, write_file
    from monitor.history.baseline import export_baseline

    with reading(config) as connection:
        scorecard = export_baseline(connection, monitor)
    if output:
        write_file(output, scorecard.model_dump_json(indent=1) + "\n")
    if as_json or not output:
        print_json(scorecard)


def _report(
    monitor: str, config: Path | None, as_json: bool, move: "BaselineMove | None" = None
) -> None:
    from monitor.cli.opening import reading
    from monitor.history.baseline import describe_baseline

    with reading(config) as connection:
        about = describe_baseline(connection, monitor)
    if as_json:
        print_json(dict(about) | dict(move or {}))
    else:
        _print(about, move)
    for metric in move.still_open if move else ():
        note(f"warning: the {metric} incident stays open, since a fixed limit is broken")
    raise typer.Exit(1 if move and move.still_open else 0)


def _print(about: "BaselineReport", move: "BaselineMove | None") -> None:
    if move:
        for metric in move.closed:
            say(f"Closed the {metric} incident.")
        for metric, number in zip(move.reopened, move.reopened_as, strict=True):
            say(f"Reopened the {metric} incident. See it with: driftbell incidents {number}")
        for metric in move.restated:
            say(f"The {metric} incident stays open, and is now measured from the earlier baseline.")
    ids = about.runs
    say(f"The baseline of {about.monitor} has {count(len(ids), 'run')} and is {about.state}.")
    if ids:
        figures = [f"{name} {percent(one.mean)}" for name, one in about.scores.items()]
        figures.append(f"p95 {milliseconds(about.latency_p95_ms)}")
        if about.accuracy is not None:
            figures.insert(0, f"accuracy {percent(about.accuracy)}")
            figures.append(f"{dollars(about.cost_per_correct_usd)} per correct answer")
        say(f"Runs {ids[0]} to {ids[-1]}: {', '.join(figures)}.")
    for one in about.undone_decisions[-SHOWN_DECISIONS:] + about.decisions[-SHOWN_DECISIONS:]:
        what = f"Accepted incident {', '.join(one.incidents)}" if one.incidents else "Set by hand"
        line = f"{what} {_when_and_who(one.made_at, one.made_by)}"
        if one.undone_at:
            line += f", and taken back {_when_and_who(one.undone_at, one.undone_by)}"
        say(f"{line}.")
    if about.not_watched:
        say("\n  ".join(["\nNot watched:", *about.not_watched]))
    if about.smallest_drops:
        say("\nThe smallest drop in accuracy that it would catch four times in five, in points:")
        rows = [
            (count(one.runs, "run"), _points(one.drop), _points(one.drop_in_hard_cases))
            for one in about.smallest_drops
        ]
        print_table(("Within", ">If any case may fail", ">If only hard cases do"), rows)


def _when_and_who(time: datetime, name: str | None) -> str:
    return f"at {moment(time)} ({name})" if name else f"at {moment(time)}"


def _points(drop: float | None) -> str:
    return "none" if drop is None else f"{100 * drop:.1f}"
