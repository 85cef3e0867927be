"""Comparing two runs, versions or monitors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    RUN_NAMES,
    USUAL_VOLUME,
    ConfigOption,
    HtmlOption,
    JsonOption,
    JunitOption,
    MarginOption,
    MarkdownOption,
    MonitorOption,
    VolumeOption,
)
from monitor.errors import InputError
from monitor.formats import count
from monitor.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from monitor.domain.comparison import Comparison

app = typer.Typer()

SHOWN_CASES = 12

SideArgument = Annotated[str, typer.Argument(help=RUN_NAMES)]
SideMonitorOption = Annotated[str | None, typer.Option(help="Like --monitor, for this side only.")]


@app.command()
def compare(
    a: SideArgument,
    b: SideArgument,
    monitor: MonitorOption = None,
    monitor_a: SideMonitorOption = None,
    monitor_b: SideMonitorOption = None,
    margin: MarginOption = None,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    volume: VolumeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """B against A, case by case. Exits 1 if B is worse in accuracy or a score."""
    from monitor.cli.opening import reading, write_file
    from monitor.history import reports
    from monitor.history.compare import compare_stored
    from monitor.history.switching import read_margin

    points, requests = read_margin(margin), monthly_volume(volume, html)
    with reading(config) as connection:
        comparison = compare_stored(connection, a, b, monitor, monitor_a, monitor_b, points)
        (print_json if as_json else print_comparison)(comparison)
        if junit:
            write_file(junit, reports.junit(comparison))
        if markdown:
            write_file(markdown, reports.markdown(comparison))
        if html:
            from monitor.web.report import html_report

            write_file(html, html_report(connection, comparison, requests))
    raise typer.Exit({True: 0, False: 1, None: 3}[comparison.passes])


def monthly_volume(volume: int | None, html: Path | None) -> int:
    if volume and not html:
        raise InputError("--volume is for the costs in the report, so it needs --html")
    return volume or USUAL_VOLUME


def print_comparison(comparison: "Comparison") -> None:
    from monitor.history.reports import moves_of, quality_rows

    for line in comparison.summary:
        say(line)
    if not comparison.qualities:
        return
    say()
    rows = [(name, *one.cells) for name, one in quality_rows(comparison)]
    if len(rows) > 1 or comparison.decision:
        first = "Measure" if comparison.scores or comparison.decision else "Category"
        print_table((first, ">A", ">B", ">B - A, points", ">95% interval", ">p"), rows)
        say()
    measures = [(one.title, *one.shown) for one in comparison.measures]
    if measures:
        over = f"Over every result of {count(comparison.measured_cases, 'shared case')}"
        print_table((over, ">A", ">B", ">Change"), measures)
    for kind, cases in moves_of(comparison):
        if names := [case.case for case in cases]:
            left_out = len(names[SHOWN_CASES:])
            more = f", and {left_out} more, which --json lists" if left_out else ""
            say(f"{count(len(names), 'case')} {kind}: {', '.join(names[:SHOWN_CASES])}{more}")
