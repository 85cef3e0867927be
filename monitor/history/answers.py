"""What was answered: in one run, to one case over time, and before and after a change."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from datetime import datetime
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic.dataclasses import dataclass

from monitor.domain.incident import BrokenCase, Incident
from monitor.domain.metrics import Measure
from monitor.domain.result import Result
from monitor.domain.run import Run, RunSummary
from monitor.errors import NotFoundError, suggest
from monitor.history.filters import run_filter
from monitor.history.paging import Page, page_of_runs
from monitor.store import results, runs
from monitor.store.database import Connection, Database
from monitor.store.runs import RunFilter

GRID_RUNS, GRID_RESULTS = 30, 6000
EDGE_RUNS = 6
SHOWN_ANSWERS = 20
RUNS_AT_ONCE = 10

# A result's grade or its status. They overlap: a refused reply has usually failed too.
ResultFilter = Literal[
    "passed", "failed", "error", "refused", "truncated", "ungraded", "unsupported", "ok"
]


class RunWithResults(Run):
    results: list[Result]


@dataclass(kw_only=True, config={"defer_build": True})
class Answer(Result):
    """A result, with the run that it is from."""

    run: str
    started_at: datetime
    model_version: str | None
    revision: str | None


class BeforeAndAfter(NamedTuple):
    before: Answer | None
    after: Answer


class GridRow(NamedTuple):
    case: str
    cells: list[float | None]  # its pass rate or mean score in each run


class Grid(NamedTuple):
    measure: Measure
    runs: Sequence[RunSummary]  # oldest first
    rows: list[GridRow]  # the cases that fell the most come first
    varying: int
    cases: int


def has_outcome(result: Result, outcome: str) -> bool:
    grade = {True: "passed", False: "failed", None: None}[result.correct]
    return outcome in (grade, result.status)


def matching(
    listed: Sequence[Result], outcome: str | None, category: str | None, case: str | None = None
) -> list[Result]:
    return [
        one
        for one in listed
        if (not outcome or has_outcome(one, outcome))
        and (not category or one.category == category)
        and (not case or one.case == case)
    ]


def shown(
    connection: Connection, run_id: str, listed: Sequence[Result], *, reveal: bool
) -> Iterator[Result]:
    """These results with the text that may be shown, of which little is in memory at a time."""
    for batch in results.batches(listed):
        for result in results.with_text(connection, run_id, batch):
            yield result.as_shown(reveal=reveal)


def streamed(
    database: Database, run_id: str, listed: Sequence[Result], *, reveal: bool
) -> Iterator[list[Result]]:
    """Like `shown`, in batches, and holding no connection while a slow reader takes one."""
    for batch in results.batches(listed):
        with database.read() as connection:
            found = list(shown(connection, run_id, batch, reveal=reveal))
        yield found


def case_runs(
    connection: Connection,
    monitor: str,
    case: str,
    limit: int,
    cursor: str | None = None,
    until: str | None = None,
) -> Page[Run]:
    """A page of the runs that asked a case."""
    asking = replace(run_filter(connection, monitor, until=until), case=case)
    page = page_of_runs(connection, asking, limit, cursor)
    if not page.items and not runs.page(connection, RunSummary, RunFilter(monitor, case=case), 1):
        latest = [run.id for run in runs.page(connection, RunSummary, RunFilter(monitor), 1)]
        hint = suggest(
            case, (one.case for run in latest for one in results.without_text(connection, run))
        )
        raise NotFoundError(f"the runs of {monitor} have no case '{case}'{hint}")
    return page


def case_runs_from(
    connection: Connection, monitor: str, case: str, limit: int, run_id: str
) -> Page[Run]:
    """The page that starts with this run."""
    run = runs.get(connection, run_id)
    if run.monitor != monitor:
        raise NotFoundError(f"run {run.id} is a run of {run.monitor}, not of {monitor}")
    older = case_runs(connection, monitor, case, limit - 1, run.id)
    return Page(items=[run, *older.items], next=older.next)


def answers_to(
    connection: Connection, case: str, some: Sequence[Run], *, reveal: bool
) -> list[Answer]:
    """Newest first."""
    by_id = {run.id: run for run in some}
    found = results.of_case(connection, list(by_id), case)
    return [_answer(by_id[run_id], result, reveal) for run_id, result in found]


def streamed_answers(
    database: Database, case: str, some: Sequence[Run], *, reveal: bool
) -> Iterator[list[Answer]]:
    for at in range(0, len(some), RUNS_AT_ONCE):
        with database.read() as connection:
            found = answers_to(connection, case, some[at : at + RUNS_AT_ONCE], reveal=reveal)
        yield found


def before_and_after(
    connection: Connection, incident: Incident, *, reveal: bool
) -> list[BeforeAndAfter]:
    """For each broken case, its last answer before the change and a worse one after."""
    cases = {case.key: case for case in incident.evidence.broken_cases}
    if not cases or not incident.since_run:
        return []
    began = runs.get(connection, incident.since_run).time
    earlier = runs.page(connection, Run, RunFilter(incident.monitor, until=began).measured(), 3)
    since = RunFilter(incident.monitor, since=began).measured()
    later = runs.page(connection, Run, since, 2 * EDGE_RUNS, oldest_first=True)

    def listed(some: Sequence[Run]) -> Iterator[tuple[Run, Result]]:
        return (
            (run, one)
            for run in some
            for one in results.without_text(connection, run.id, cases.keys())
        )

    def answer(run: Run, result: Result) -> Answer:
        return _answer(run, results.with_text(connection, run.id, [result])[0], reveal)

    before: dict[str, tuple[Run, Result]] = {}
    after: dict[str, tuple[Run, Result]] = {}
    for found, side, is_good in ((before, earlier, True), (after, later, False)):
        for run, result in listed(side):
            if _is_as_before(incident, cases[result.case_hash], result) is is_good:
                found.setdefault(result.case_hash, (run, result))
    failing = [key for key in cases if key in after]
    failing.sort(key=lambda key: not reveal and after[key][1].blind)
    pairs = [
        BeforeAndAfter(answer(*before[key]) if key in before else None, answer(*after[key]))
        for key in failing[:SHOWN_ANSWERS]
    ]
    return sorted(pairs, key=lambda pair: not reveal and pair.after.blind)


def _is_as_before(incident: Incident, case: BrokenCase, result: Result) -> bool | None:
    """Whether it passed, or its score is nearer to the old one. None if it lacks that score."""
    if case.before is None or case.after is None:
        return bool(result.correct)
    score = result.scores.get(incident.evidence.measure or "")
    return None if score is None else score > (case.before + case.after) / 2


def case_grid(connection: Connection, latest_first: Sequence[RunSummary], measure: Measure) -> Grid:
    size = (latest_first[0].cases or 1) * (latest_first[0].repeats or 1)
    chosen = latest_first[: max(min(GRID_RUNS, GRID_RESULTS // size), 4)][::-1]
    score = measure.name if measure.metric == "score" else None
    means = results.case_means(connection, [run.id for run in chosen], score)
    rows = [
        GridRow(case, [by_run.get(run.id) for run in chosen])
        for case, by_run in means.items()
        if (len(set(by_run.values())) > 1 if score else 0 < sum(by_run.values()) < len(by_run))
    ]
    fall = _slide if score else _fall
    rows.sort(key=lambda row: (-fall([cell for cell in row.cells if cell is not None]), row.case))
    return Grid(measure, chosen, rows, len(rows), len(means))


def _slide(scores: Sequence[float]) -> float:
    edge = max(len(scores) // 3, 1)
    return fmean(scores[:edge]) - fmean(scores[-edge:])


def _fall(rates: Sequence[float]) -> float:
    """Highest for a case that passed steadily and then failed several times in a row."""
    first = next(at for at, rate in enumerate(rates) if rate < 1)
    return fmean(rates) * first * (1 - fmean(rates[first : first + EDGE_RUNS]))


def _answer(run: Run, result: Result, reveal: bool) -> Answer:
    visible = result.as_shown(reveal=reveal)
    return Answer(
        *(getattr(visible, field.name) for field in fields(Result)),
        run=run.id,
        started_at=run.time,
        model_version=run.model_version,
        revision=run.revision,
    )
