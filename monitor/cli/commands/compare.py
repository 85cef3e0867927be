"""Comparing two runs, versions or monitors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    RUN_NAMES,
    ConfigOption,
    JsonOption,
    JunitOption,
    MarkdownOption,
    MonitorOption,
)
from monitor.formats import count, percent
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
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """B against A, case by case. Exits 1 if B is worse."""
    from monitor.cli.opening import reading
    from monitor.history.compare import compare_stored

    with reading(config) as connection:
        comparison = compare_stored(connection, a, b, monitor, monitor_a, monitor_b)
    (print_json if as_json else print_comparison)(comparison)
    conclude(comparison, junit, markdown)


def conclude(comparison: "Comparison", junit: Path | None, markdown: Path | None) -> None:
    from monitor.cli.opening import write_file
    from monitor.history import reports

    if junit:
        write_file(junit, reports.junit(comparison))
    if markdown:
        write_file(markdown, reports.markdown(comparison))
    raise typer.Exit(int(comparison.verdict == "worse") if comparison.comparable else 3)


def print_comparison(comparison: "Comparison") -> None:
    for line in comparison.summary:
        say(line)
    if comparison.accuracy.a is None:
        return
    say()
    rows = [(one.name, percent(one.a), percent(one.b), *one.shown) for one in comparison.categories]
    if len(rows) > 1:
        print_table(("Category", ">A", ">B", ">B - A, points", ">95% interval", ">p"), rows)
        say()
    measures = [(one.title, *one.shown) for one in comparison.measures]
    if measures:
        over = f"Over every result of {count(comparison.measured_cases, 'shared case')}"
        print_table((over, ">A", ">B", ">Change"), measures)
    for kind, cases in (("lost", comparison.lost_cases), ("gained", comparison.gained_cases)):
        if names := [case.case for case in cases]:
            left_out = len(names[SHOWN_CASES:])
            more = f", and {left_out} more, which --json lists" if left_out else ""
            say(f"{count(len(names), 'case')} {kind}: {', '.join(names[:SHOWN_CASES])}{more}")
