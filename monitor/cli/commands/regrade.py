"""Mending history after an expected answer or a grader was corrected."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption, MonitorArgument
from monitor.errors import CannotMeasureError, InputError
from monitor.formats import count, dollars, quality, shorten
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.domain.regrade import RegradeReport

app = typer.Typer()

ROWS = 20
OBSTACLES = {
    "no_case": "no case of today's set sends the same request",
    "no_text": "the reply was dropped by retention, imported, masked or too large to store",
    "ungraded": "today's grader gave no grade",
    "stopped": "the regrade stopped first",
}


@app.command()
def regrade(
    monitor: MonitorArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Pay a judge without asking.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Grade stored replies again with today's expected answers and graders."""
    import asyncio
    import signal

    from monitor.asking.context import Context
    from monitor.asking.plan import Planner
    from monitor.cli.opening import config_and_database
    from monitor.regrading import regrade as regrading

    settings, database = config_and_database(config)
    plan, context = Planner().plan(settings, monitor), Context(settings, database)
    with asyncio.Runner() as runner:
        try:
            regrader = runner.run(regrading.preview(context, plan))
            report = regrader.report
            if not as_json:
                _print_changes(report)
            if not dry_run:
                if report.to_judge and not yes:
                    _ask_to_pay(report)
                for stop in (signal.SIGINT, signal.SIGTERM):  # so that what was paid for is kept
                    runner.get_loop().add_signal_handler(stop, context.leaving.set)
                report = runner.run(regrading.apply(regrader, _note_wait))
        finally:
            runner.run(context.endpoints.close())
    (print_json if as_json else _print_outcome)(report)
    if report.problem:
        raise CannotMeasureError(f"the regrade stopped: {report.problem}; run it again to go on")


def _note_wait(what: str) -> None:
    note(f"Waiting for {what} to end.")


def _price(report: "RegradeReport") -> str:
    usd = report.judge_estimate_usd
    cost = "an unknown cost" if usd is None else f"about {dollars(usd)}"
    replies = "1 reply" if report.to_judge == 1 else f"{report.to_judge:,} distinct replies"
    return f"judge must grade {replies}, at {cost}"


def _ask_to_pay(report: "RegradeReport") -> None:
    refusal = InputError(f"nothing was changed: a {_price(report)}; add --yes to pay for that")
    if not sys.stdin.isatty() or not typer.confirm(f"A {_price(report)}. Go on?", err=True):
        raise refusal


def _print_changes(report: "RegradeReport") -> None:
    if report.regraded:
        results, runs = count(report.regraded, "result"), count(len(report.runs), "run")
        say(f"{results} in {runs} can be graded again, and {report.changed:,} would change.")
    if cases := sorted(report.cases, key=lambda one: -one.now_pass - one.now_fail - one.rescored):
        headers = (
            "Case",
            ">Now pass",
            ">Now fail",
            ">Rescored",
            ">In run",
            "A reply",
            "Its new grade",
        )
        rows = [
            (
                *(one.case, one.now_pass, one.now_fail, one.rescored, one.example.run),
                "(blind)" if one.blind else shorten(one.example.output or "", 50),
                "(blind)" if one.blind else shorten(one.example.reason or "", 70),
            )
            for one in cases[:ROWS]
        ]
        say()
        print_table(headers, rows)
        changed = [one for one in report.runs if one.changed]
        figures = [
            (
                *(one.run, one.changed, quality(one.accuracy_before, one.scores_before)),
                quality(one.accuracy_after, one.scores_after),
            )
            for one in changed[-ROWS:]
        ]
        say()
        print_table((">Run", ">Changed", ">As graded", ">Regraded"), figures)
        say()
        if max(len(cases), len(changed)) > ROWS:
            say("--json lists every case and run.")
    if report.to_judge:
        say(f"Not counted yet: a {_price(report)}.")


def _print_outcome(report: "RegradeReport") -> None:
    for one in report.skipped:
        detail = f" ({one.detail})" if one.detail else ""
        say(f"Left as graded, {count(one.results, 'result')}: {OBSTACLES[one.cause]}{detail}.")
        say(f"  Cases include {', '.join(one.cases)}.")
    if not (report.regraded or report.to_judge or report.problem):
        say("Nothing to regrade." if report.skipped else "Every stored grade is up to date.")
    elif report.dry_run:
        say("Nothing was stored. Run it without --dry-run to store the new grades.")
    else:
        stored = count(report.regraded, "new grade")
        say(f"Stored {stored}, of which {report.changed:,} changed. The earlier ones are kept.")
        for incident in report.open_incidents:
            say(f"Incident {incident} stays open.")
    if report.judge_cost_usd:
        say(f"The judge cost {dollars(report.judge_cost_usd)}.")
    for incident in report.closed_incidents:
        say(f"Closed incident {incident}: the corrected grades do not show it.")
    for metric in report.uncovered:
        say(f"The new grades show a change in {metric}. Later runs will alert if it lasts.")
