"""Questions about stored runs."""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import views
from monitor.cli.options import (
    BeforeOption,
    ConfigOption,
    CsvOption,
    JsonOption,
    MonitorArgument,
    MonitorOption,
    RevealOption,
    SinceOption,
    UntilOption,
    VersionOption,
)
from monitor.domain.attachments import readable
from monitor.formats import dollars, milliseconds, moment, percent, shorten
from monitor.terminal import print_json, print_table, say, write

if TYPE_CHECKING:
    from monitor.history.answers import Answer
    from monitor.history.versions import Version

app = typer.Typer()

ROWS, MAX_ROWS = 100, 1_000_000
RowsOption = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_ROWS, help=f"At most this many. [default: {ROWS}; all with --csv]"),
]


@app.command()
def history(
    monitor: MonitorOption = None,
    model_version: VersionOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: RowsOption = None,
    before: BeforeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Runs, newest first."""
    from monitor.cli.opening import database_of
    from monitor.history.filters import run_filter
    from monitor.history.paging import page_of_runs
    from monitor.transfer.exporting import RUN_COLUMNS, table_with_scores
    from monitor.transfer.streaming import runs_csv

    with closing(database_of(config, "read")) as database:
        with database.read() as connection:
            which = run_filter(connection, monitor, model_version, since, until)
        if as_csv and not (as_json or limit):
            return _write_all(runs_csv(database, which, before))
        with database.read() as connection:
            page = page_of_runs(connection, which, limit or ROWS, before)
    if as_json:
        print_json(page.items)
    elif as_csv:
        write(table_with_scores(page.items, RUN_COLUMNS))
    else:
        views.print_runs(page.items)
    views.note_next_page(page.next, "runs")
    return None


@app.command()
def show(
    run: Annotated[str, typer.Argument(help="The run's id.")],
    failed: Annotated[
        bool,
        typer.Option(
            "--failed", help="Leave out cases that passed, or have only scores of half or more."
        ),
    ] = False,
    reveal: RevealOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """One run with its results."""
    from monitor.cli.evidence import print_edit_before
    from monitor.cli.opening import database_of
    from monitor.history import answers
    from monitor.store import results, runs
    from monitor.transfer import streaming

    with closing(database_of(config, "read")) as database:
        with database.read() as connection:
            found = runs.get(connection, run)
            listed = results.without_text(connection, found.id)
        chosen = [one for one in listed if not failed or one.is_poor or not one.is_graded]
        batches = answers.streamed(database, found.id, chosen, reveal=reveal)
        if as_json:
            return _write_all(streaming.run_json(found, batches, pretty=True))
        if as_csv:
            return _write_all(streaming.results_csv(chosen, batches))
        views.print_run(found)
        say()
        with database.read() as connection:
            print_edit_before(connection, found)
        rows, transcripts = [], []
        for one in chain.from_iterable(batches):
            rows.append((one.case, milliseconds(one.latency_ms), *views.graded(one)))
            transcripts += views.transcript(one.case, one)
    print_table(("Case", ">Latency", "Grade", "Reply", "Reason"), rows)
    for line in transcripts:
        say(line)
    return None


@app.command()
def versions(
    monitor: MonitorOption = None,
    model_version: VersionOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: RowsOption = None,
    before: BeforeOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Each served version: first and last seen, and how it scored."""
    from monitor.cli.opening import reading
    from monitor.history import versions as queries
    from monitor.history.filters import run_filter
    from monitor.transfer.exporting import VERSION_COLUMNS, table_with_scores

    with reading(config) as connection:
        which = run_filter(connection, monitor, model_version, since, until)
        page = queries.page(connection, which, limit or (None if as_csv else ROWS), before)
    if as_json:
        print_json(page.items)
    elif as_csv:
        write(table_with_scores(page.items, VERSION_COLUMNS))
    else:
        _print_versions(page.items)
    views.note_next_page(page.next, "versions")


@app.command()
def case(
    monitor: MonitorArgument,
    case: Annotated[str, typer.Argument(help="The case's id.")],
    limit: Annotated[int, typer.Option(min=1, max=5000, help="Look at this many runs.")] = 30,
    before: Annotated[str | None, typer.Option(metavar="RUN", help="Only older runs.")] = None,
    until: Annotated[str | None, typer.Option(help="Start at this date, time or age.")] = None,
    reveal: RevealOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """One case's answers over time."""
    from monitor.cli.opening import database_of
    from monitor.history import answers
    from monitor.transfer import streaming

    with closing(database_of(config, "read")) as database:
        with database.read() as connection:
            asked = answers.case_runs(connection, monitor, case, limit, before, until)
        batches = answers.streamed_answers(database, case, asked.items, reveal=reveal)
        if as_json:
            _write_all(streaming.json_parts([], batches, pretty=True))
        else:
            _print_answers(chain.from_iterable(batches))
    views.note_next_page(asked.next, "answers")


def _write_all(parts: Iterable[str]) -> None:
    for part in parts:
        write(part)


def _print_answers(answers: Iterable["Answer"]) -> None:
    rows: list[tuple[str | None, ...]] = []
    transcripts = []
    for one in answers:
        if not rows and one.messages:
            say(f"{shorten(str(readable(one.messages[-1].get('content'))), 300)}\n")
        rows.append((one.run, moment(one.started_at), one.revision, *views.graded(one)))
        transcripts += views.transcript(f"run {one.run}", one)
    if not rows:
        say("No answer is that old.")
        return
    print_table((">Run", "Started", "Version", "Grade", "Reply", "Reason"), rows)
    for line in transcripts:
        say(line)


def _print_versions(found: list["Version"]) -> None:
    if not found:
        return say("No measured runs match.")
    scores = sorted({name for one in found for name in one.scores})
    rows = [
        (
            *(
                one.monitor,
                one.revision or one.model_version,
                f"{one.first_seen:%Y-%m-%d %H:%M}",
            ),
            *(f"{one.last_seen:%Y-%m-%d %H:%M}", one.runs, percent(one.accuracy)),
            *(percent(one.scores[name].mean) if name in one.scores else None for name in scores),
            *(milliseconds(one.latency_p95_ms), dollars(one.cost_per_correct_usd)),
            views.sparkline(_main_trend(one)[-12:]),
        )
        for one in found
    ]
    headers = ("Monitor", "Version", "First seen", "Last seen", ">Runs", ">Accuracy")
    print_table((*headers, *(f">{name}" for name in scores), ">p95", ">Per correct", "Trend"), rows)
    for one in found:
        if one.evalset_count > 1:
            name = f"{one.monitor}: {one.revision or one.model_version or 'an unnamed version'}"
            say(f"{name} pools {one.evalset_count} eval sets; --json has each one's figures.")
    latest = found[:4]
    columns = [_category_cells(one) for one in latest]
    if names := sorted({name for own in columns for name in own}):
        say("\nBy category, with 95% intervals:")
        cells = [(name, *(own.get(name) for own in columns)) for name in names]
        print_table(("Category", *(f"{one.monitor}: {one.revision}" for one in latest)), cells)
        if len(found) > len(latest):
            say(f"These are the latest {len(latest)}; choose another with --model-version.")
    return None


def _main_trend(version: "Version") -> list[float | None]:
    """Of accuracy, or else of the first score."""
    if version.accuracy is None and version.score_trends:
        return next(iter(version.score_trends.values()))
    return version.trend


def _category_cells(version: "Version") -> dict[str, str | None]:
    """By the name of their row: one for each category's accuracy, and one for each score."""
    cells: dict[str, str | None] = {}
    for one in version.categories:
        if one.accuracy is not None or not one.scores:
            cells[one.name] = _with_interval(one.accuracy, one.low, one.high)
        for name, score in one.scores.items():
            cells[f"{one.name}, {name}"] = _with_interval(score.mean, score.low, score.high)
    return cells


def _with_interval(mean: float | None, low: float | None, high: float | None) -> str | None:
    return None if mean is None else f"{mean:4.0%} ({low:.0%} to {high:.0%})"
