"""Validating the config against the real endpoints."""

from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption
from monitor.formats import dollars, milliseconds, percent
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.planning.preflight import Preflight
    from monitor.planning.trial import MonitorCheck

app = typer.Typer()


@app.command()
def check(
    monitor: Annotated[str | None, typer.Argument(help="Try only this one.")] = None,
    cases: Annotated[
        int,
        typer.Option(
            min=0,
            help="Cases per monitor, plus any kinds they miss; 0 only validates.",
        ),
    ] = 3,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Validate everything, try a few cases and estimate the cost."""
    from monitor.config.load import load_config
    from monitor.planning.preflight import preflight
    from monitor.probes.asking import try_probe

    loaded = load_config(config)
    report = preflight(loaded, monitor, cases, lambda text: note(f"warning: {text}"), try_probe)
    (print_json if as_json else _print)(report)
    for one in report.monitors:
        if one.problem:
            note(f"{'warning' if one.ok else 'error'}: {one.monitor}: {one.problem}")
    for probe in report.probes:
        if probe.problem:
            note(f"error: the probe of {probe.endpoint}: {probe.problem}")
    raise typer.Exit(0 if report.ok else 3)


def _print(report: "Preflight") -> None:
    say("The config and the eval sets are valid.")
    for name, audit in report.audits.items():
        if audit.sampling:
            say(f"{name}: {audit.sampling}")
    for probe in report.probes:
        if probe.ok:
            signals = "with logprobs" if probe.logprobs else "by answers alone, with no logprobs"
            usd = probe.cost_per_check_usd
            price = f", at {dollars(usd)} a check" if usd else ""
            say(f"The probe of {probe.endpoint} works {signals}{price}.")
    for name in report.harnesses:
        say(f"{name}: its harness is there, and was not run; `driftbell run {name}` tries it.")
    if not report.monitors:
        return
    rows = [
        (
            *(one.monitor, one.cases, _sample(one) if one.ok else "failed"),
            *(one.model_version, milliseconds(one.latency_ms)),
            *(dollars(one.cost_per_run_usd), dollars(one.monthly_cost_usd)),
        )
        for one in report.monitors
    ]
    sample = "Sample" if any(one.scores for one in report.monitors) else "Sample passed"
    print_table(("Monitor", ">Cases", sample, "Served", ">Latency", ">A run", ">A month"), rows)
    for one in report.monitors:
        if len(one.kinds) > 1 and (working := [k.kind for k in one.kinds if k.answered]):
            say(f"{one.monitor} got answers to these kinds of request: {', '.join(working)}.")
        for judge in one.judges:
            if judge.finding == "works":
                say(f"{one.monitor}: the judge '{judge.endpoint}' can fail a bad reply.")
    if (monthly := report.monthly_cost_usd) is not None:
        probes = report.probes_monthly_usd
        total = dollars(monthly) + (f" with {dollars(probes)} for probes" if probes else "")
        say(f"Estimated monthly cost: {total}, plus warm-up and confirmation runs.")
    elif report.ok:
        say("The monthly cost is unknown: it needs a schedule, a `price` and reported usage.")


def _sample(check: "MonitorCheck") -> str:
    parts = [f"{name} {percent(mean, 0)}" for name, mean in check.scores.items()]
    if passed_or_failed := check.graded - check.score_only:
        passed = f"{check.correct} of {passed_or_failed}"
        parts.insert(0, f"{passed} passed" if parts else passed)
    return ", ".join(parts)
