"""A run now, as a monitor's own or as a gate, or one of every monitor."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli import views
from monitor.cli.commands.compare import monthly_volume, print_comparison
from monitor.cli.options import (
    ConfigOption,
    HtmlOption,
    JsonOption,
    JunitOption,
    MarginOption,
    MarkdownOption,
    VolumeOption,
)
from monitor.errors import CannotMeasureError, InputError
from monitor.formats import dollars, quality
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.domain.incident import Incident
    from monitor.domain.run import Run
    from monitor.store.database import Database

app = typer.Typer()

EXIT_CODES = {"regressed": 1, "unmeasured": 3}


class CaseSplit(StrEnum):
    all = "all"
    dev = "dev"


@app.command()
def run(
    monitor: Annotated[str | None, typer.Argument(help="The monitor's name.")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Run every monitor that is not paused.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(help="Gate against a baseline file or stored runs. Never alerts.")
    ] = None,
    split: Annotated[
        CaseSplit, typer.Option(help="`dev` leaves out the blind cases, and enters no baseline.")
    ] = CaseSplit.all,
    margin: MarginOption = None,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    volume: VolumeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a monitor now. Exits 1 on a regression or a broken limit, and 3 if unmeasured."""
    from monitor.asking.plan import Planner
    from monitor.cli.opening import write_file
    from monitor.cli.running import run_with_progress
    from monitor.config.load import load_config
    from monitor.domain.run import Purpose
    from monitor.history.switching import read_margin
    from monitor.running import gate
    from monitor.store.migrate import open_database

    if (junit or markdown) and not against:
        raise InputError("--junit and --markdown report a comparison, so they need --against")
    if (margin is not None or html) and not against:
        raise InputError("--margin and --html are for a comparison, so they need --against")
    points, requests = read_margin(margin), monthly_volume(volume, html)
    if every and monitor is None:
        if against:
            raise InputError("--against holds one monitor's results, so it cannot go with --all")
        raise typer.Exit(_run_all(config, split, as_json))
    if every or monitor is None:
        raise InputError("give either a monitor's name or --all")
    loaded, planner = load_config(config), Planner()
    plan, settings = planner.prepare(loaded, monitor), loaded.monitors[monitor]
    reference = against and gate.read_reference(loaded, monitor, against)
    if against and reference and plan:
        gate.check_pairing(plan, reference, against, with_blind=split == CaseSplit.all)
    database = open_database(loaded.settings.database, "write")
    purpose: Purpose = "gate" if against else "monitor"
    if split == CaseSplit.dev:
        purpose = "dev"
    finished = run_with_progress(database, loaded, planner, monitor, purpose)
    if finished.verdict == "unmeasured":
        note(f"error: {monitor} could not be measured: {finished.problem}")
    if reference:
        judged = gate.judge(database, reference, finished, settings.limits, points)
        if as_json:
            found = {"comparison": judged.comparison, "limits": judged.limits}
            print_json(finished.model_dump() | {"decision": judged.comparison.decision} | found)
        else:
            print_comparison(judged.comparison)
            for check in judged.limits:
                say(("Failed: " if check.state == "broken" else "") + check.summary)
        if junit:
            write_file(junit, gate.junit(judged))
        if markdown:
            write_file(markdown, gate.markdown(judged))
        if html:
            from monitor.web.report import html_report

            with database.read() as connection:
                report = html_report(connection, judged.comparison, requests, judged.limits)
            write_file(html, report)
        raise typer.Exit(EXIT_CODES.get(judged.verdict or "unmeasured", 0))
    unresolved = _open_incidents(database, finished)
    if as_json:
        print_json(finished.model_dump() | {"incidents": unresolved})
    else:
        views.print_run(finished)
        views.print_open_incidents(unresolved)
        if settings.paused:
            say(f"{monitor} is paused, so nothing watches it after this run.")
    raise typer.Exit(exit_code(finished))


def _run_all(path: Path | None, split: CaseSplit, as_json: bool) -> int:
    """One after another. A monitor that cannot run does not stop the rest, but Ctrl-C does."""
    from monitor.asking.plan import Planner
    from monitor.cli.running import run_with_progress
    from monitor.config.load import load_config
    from monitor.monitors.roster import enrol
    from monitor.store.migrate import open_database

    config, planner = load_config(path), Planner()
    if not config.monitors:
        raise InputError("the config has no monitors", config.source.path)
    database = open_database(config.settings.database, "write")
    documents: list[dict[str, Any]] = []
    rows: list[tuple[object, ...]] = []
    unresolved: list[Incident] = []
    worst = 0
    for name, monitor in config.monitors.items():
        try:
            if monitor.paused or monitor.push:
                with database.write() as connection:  # with no service, nothing else records it
                    enrol(connection, config, name)
                rows.append((name, None, "paused" if monitor.paused else "on push", None, None))
                continue
            planner.prepare(config, name)
            finished = run_with_progress(
                database, config, planner, name, "dev" if split == CaseSplit.dev else "monitor"
            )
        except (InputError, CannotMeasureError) as error:
            note(f"error: {name}: {error}")
            documents.append({"monitor": name, "verdict": None, "problem": str(error)})
            rows.append((name, None, "failed", None, None))
            worst = max(worst, error.exit_code)
            if isinstance(error, CannotMeasureError):  # it was interrupted
                break
            continue
        if finished.verdict == "unmeasured":
            note(f"error: {name} could not be measured: {finished.problem}")
        own = _open_incidents(database, finished)
        unresolved += own
        documents.append(finished.model_dump() | {"incidents": own})
        figures = quality(finished.accuracy, finished.scores), dollars(finished.cost_usd)
        rows.append((name, finished.id, finished.verdict, *figures))
        worst = max(worst, exit_code(finished))
    if not documents:
        note("warning: every monitor is paused or takes pushes, so nothing was run")
    if as_json:
        print_json(documents)
    else:
        print_table(("Monitor", ">Run", "Verdict", ">Accuracy", ">Cost"), rows)
        for incident in unresolved:
            say(f"Open incident {incident.id} of {incident.monitor}: {incident.summary}")
    return worst


def _open_incidents(database: "Database", finished: "Run") -> list["Incident"]:
    from monitor.store import incidents

    if finished.purpose != "monitor":
        return []
    with database.read() as connection:
        return incidents.page(connection, finished.monitor, state="open")


def exit_code(finished: "Run") -> int:
    return EXIT_CODES.get(finished.verdict or "unmeasured", 0)
