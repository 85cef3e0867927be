"""Ranking endpoints."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption
from monitor.formats import count, dollars, milliseconds, percent, points
from monitor.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from monitor.history.rank import Ranked

app = typer.Typer()


@app.command()
def rank(
    monitors: Annotated[list[str] | None, typer.Argument(help="Only these monitors.")] = None,
    weight: Annotated[
        list[str] | None,
        typer.Option("--weight", "-w", help="CATEGORY=WEIGHT, from your own traffic."),
    ] = None,
    max_p95_ms: Annotated[float | None, typer.Option(min=0, help="A latency limit.")] = None,
    max_cost: Annotated[float | None, typer.Option(min=0, help="USD per correct answer.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Which model to use, and which is the fallback."""
    from monitor.cli.opening import config_if_valid, reading
    from monitor.history import rank as ranking

    loaded = config_if_valid(config)
    if loaded and not loaded.settings.config_file.is_file():
        loaded = None  # variables define one monitor, and say nothing of the others
    with reading(config) as connection:
        entries = ranking.rank(
            connection, monitors or (), weight or (), max_p95_ms, max_cost, loaded
        )
    if as_json:
        return print_json(entries)
    if not entries:
        return say("No monitor has a measured run.")
    # Scores on different sets, or under different graders, cannot be compared.
    for number, (_, group) in enumerate(groupby(entries, lambda one: one.group)):
        if number:
            say()
        _print_ranking(list(group))
    return None


def _print_ranking(entries: list["Ranked"]) -> None:
    from monitor.history.rank import caveat_of, coverage_of

    name, pin = entries[0].evalset, entries[0].evalset_pin
    scores = sorted({name for one in entries for name in one.scores})
    has_accuracy = not scores or any(one.accuracy is not None for one in entries)
    rows = [
        (
            *(one.rank, one.monitor, one.model_version or one.model, percent(one.score)),
            *(percent(one.scores.get(name)) for name in scores),
            milliseconds(one.latency_p95_ms),
            dollars(one.cost_per_correct_usd if has_accuracy else one.cost_per_case_usd),
            *(_period(one), _remarks(one, entries[0])),
        )
        for one in entries
    ]
    headers = (
        *(">#", "Monitor", "Version", ">Score", *(f">{name}" for name in scores), ">p95"),
        *(">Per correct" if has_accuracy else ">Per case", "Runs (UTC)", ""),
    )
    print_table(headers, rows, f"{name} ({pin[:15]})" if pin else "Imported results")
    say(coverage_of(entries))
    if caveat := caveat_of(entries):
        say(caveat)


def _period(entry: "Ranked") -> str:
    ids = dict.fromkeys((entry.runs[-1], entry.runs[0]))
    days = dict.fromkeys(f"{time:%Y-%m-%d}" for time in (entry.first_run_at, entry.last_run_at))
    return f"{count(len(entry.runs), 'run')} (#{' to #'.join(ids)}), {' to '.join(days)}"


def _remarks(entry: "Ranked", best: "Ranked") -> str:
    remarks = [entry.role, entry.excluded, "imported" if entry.imported else None]
    if entry.same_server_as:
        remarks.append(f"same server as {entry.same_server_as}")
    if entry.cases != best.cases:
        remarks.append(f"on {count(entry.cases, 'case')}")
    if entry.gap is not None and entry.gap_margin is not None:
        gap = f"{points(-entry.gap)} ± {100 * entry.gap_margin:.1f} points"
        remarks.append(gap + (", within noise" if entry.within_noise else ""))
    return "; ".join(filter(None, remarks))
