"""What monitoring will cost, and what that buys."""

import math
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption
from monitor.errors import InputError
from monitor.formats import count, dollars, span
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.planning.forecast import DropForecast, Forecast, Report
    from monitor.planning.judge_costs import JudgeCheckCosts

app = typer.Typer()


@app.command()
def plan(
    budget: Annotated[
        float | None,
        typer.Option(metavar="USD", help="Propose schedules that fit this much a month."),
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forecast the monthly cost and the time to catch a change. Calls no endpoint."""
    from monitor.config.load import load_config
    from monitor.planning.forecast import make_report

    if budget is not None and not 0 <= budget < math.inf:
        raise InputError("--budget should be dollars a month, such as 300")
    report = make_report(load_config(config), budget)
    (print_json if as_json else _print)(report)


def _print(report: "Report") -> None:
    _print_forecast(report)
    say(
        "Times are medians until the run or check that tells, once the baseline has settled, "
        "for a drop that strikes replies at random."
    )
    say(f"Listed prices are those of {report.price_list}.")
    sources = {each for one in report.monitors for each in (one.cost_source, one.detection_source)}
    if "estimate" in sources:
        say(
            "An estimate assumes replies of 500 tokens and a steady set at 80% accuracy. "
            "Plan again after the first runs."
        )
    if not (proposal := report.proposal):
        return
    say()
    if not proposal.forecast:
        say(f"For {dollars(proposal.budget_usd)} a month, {proposal.problem}.")
        return
    say(f"For {dollars(proposal.budget_usd)} a month, with room for confirmation runs:")
    _print_forecast(proposal.forecast)
    say(f"\n# Set these keys in the config, and keep the others.\n{proposal.config}".rstrip())


def _print_forecast(forecast: "Forecast") -> None:
    rows = [
        (
            *(
                one.monitor,
                "paused" if one.paused else one.schedule or "on demand",
                dollars(one.cost_per_run_usd),
            ),
            *(dollars(one.probe_monthly_usd), dollars(one.monthly_cost_usd), one.cost_source),
            _hours(one.swap_hours) + ("*" if one.swap_seen_by == "run" else ""),
            *([*map(_drop, one.drops), one.detection_source] if one.drops else ["-"] * 3),
        )
        for one in forecast.monitors
    ]
    costs = (">A run", ">Probe", ">A month", "Cost from")
    times = (">Swap", ">3-point drop", ">10-point drop", "Drops from")
    print_table(("Monitor", "Schedule", *costs, *times), rows)
    for probe in forecast.probes:
        say(
            f"The probe of {probe.endpoint} checks every "
            f"{span(timedelta(seconds=probe.every_seconds))}: {dollars(probe.cost_per_check_usd)} "
            f"a check and {dollars(probe.monthly_cost_usd)} a month ({probe.cost_source})."
        )
    if any(one.swap_seen_by == "run" for one in forecast.monitors):
        say("* With no probe, a swap shows only if it moves the version, the tokens or the scores.")
    for one in forecast.monitors:
        if not one.cases:
            say(f"{one.monitor} has no run yet, and only a run of its harness can tell its size.")
        elif not one.drops:
            say(f"{one.monitor} has only scores, and the time to catch their fall is not forecast.")
        if one.judge_checks and not one.paused:
            _print_judge_checks(one.monitor, one.judge_checks)
        for drop in one.drops:
            if drop.problem and not one.paused:
                say(f"{one.monitor} would miss a {drop.points}-point drop: {drop.problem}.")
    total = f"Monthly cost: {dollars(forecast.known_monthly_cost_usd)}"
    if forecast.budget and forecast.budget.monthly_usd is not None:
        total += f" of a budget of {dollars(forecast.budget.monthly_usd)}"
    total += ", plus warm-up and confirmation runs"
    if any(one.judge_checks for one in forecast.monitors):
        total += " and the checks of judges"
    if forecast.unpriced:
        total += f", and the unknown cost of {', '.join(forecast.unpriced)}"
    say(f"{total}.")
    for warning in forecast.warnings:
        note(f"warning: {warning}")


def _print_judge_checks(monitor: str, costs: "JudgeCheckCosts") -> None:
    from monitor.asking.judge_checks import RUNS_BETWEEN_CONTROLS

    def price(usd: float | None) -> str:
        return "an unknown cost" if usd is None else f"about {dollars(usd)}"

    if costs.control_calls:
        monthly = costs.controls_monthly_usd
        say(
            f"{monitor} checks its judge with replies that must fail, daily or every "
            f"{RUNS_BETWEEN_CONTROLS} runs: up to {costs.control_calls} calls, "
            f"at {price(costs.control_round_usd)}"
            + (f", or {dollars(monthly)} a month." if monthly else ".")
        )
    say(
        f"Before it tells of a change in grades, {monitor} has its judge grade "
        f"{count(costs.rejudged_runs, 'baseline run')} again: "
        f"{count(costs.rejudged_results, 'result')}, at {price(costs.rejudging_usd)}."
    )


def _drop(drop: "DropForecast") -> str:
    if drop.problem:
        return "missed"
    usual, sooner = _hours(drop.hours), _hours(drop.hours_with_probe)
    return usual if sooner in (usual, "-") else f"{usual} ({sooner} if probed)"


def _hours(hours: float | None) -> str:
    if hours is None:
        return "-"
    return span(timedelta(hours=hours)) if hours < 1 else f"{hours:,.{int(hours < 10)}f} h"
