"""JSON and CSV in parts, for lists that are too long to hold in memory."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from textwrap import indent
from typing import Any

from pydantic import TypeAdapter

from monitor.domain.record import Record
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.history.answers import Answer
from monitor.history.paging import checked
from monitor.store import runs
from monitor.store.database import Database
from monitor.transfer.exporting import RUN_COLUMNS, as_csv_table, with_scores

RESULTS: TypeAdapter[Any] = TypeAdapter(list[Result], config={"defer_build": True})
ANSWERS: TypeAdapter[Any] = TypeAdapter(list[Answer], config={"defer_build": True})


class ResultRow(Record):
    """A result in a spreadsheet."""

    case: str
    repeat: int
    category: str | None
    blind: bool
    status: str
    correct: bool | None
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    served_model: str | None
    finish_reason: str | None
    request_id: str | None
    messages: str | None
    expected: str | None
    transcript: str | None
    output: str | None
    refusal: str | None
    tool_calls: str | None
    reasoning: str | None
    reason: str | None
    scores: dict[str, float]


def _csv_parts(batches: Iterable[Iterable[Record]], columns: Sequence[str]) -> Iterator[str]:
    header = as_csv_table((), columns)
    yield header
    for batch in batches:
        yield as_csv_table(batch, columns).removeprefix(header)


def runs_csv(database: Database, which: runs.RunFilter, cursor: str | None) -> Iterator[str]:
    """Every run from a cursor on. A bad cursor raises here, before any part is sent."""
    with database.read() as connection:
        last = runs.get(connection, before) if (before := checked(cursor)) else None
        columns = with_scores(RUN_COLUMNS, runs.score_names(connection, which))
    return _csv_parts(runs.pages(database, which, after=last), columns)


def results_csv(listed: Sequence[Result], batches: Iterable[Sequence[Result]]) -> Iterator[str]:
    """`batches` are the listed results with their text."""
    plain = [name for name in ResultRow.model_fields if name != "scores"]
    columns = with_scores(plain, (name for result in listed for name in result.scores))
    return _csv_parts((map(_row, batch) for batch in batches), columns)


def _row(result: Result) -> ResultRow:
    cells = {name: getattr(result, name) for name in ResultRow.model_fields}
    for name in ("messages", "expected", "tool_calls", "transcript"):
        if not isinstance(cells[name], str | None):
            cells[name] = json.dumps(cells[name], ensure_ascii=False)
    return ResultRow(**cells)


def run_json(run: Run, batches: Iterable[Sequence[Result]], *, pretty: bool) -> Iterator[str]:
    """What `RunWithResults` describes."""
    return json_parts(run.model_dump(mode="json") | {"results": []}, batches, pretty=pretty)


def json_parts(
    frame: object, batches: Iterable[Sequence[Result]], *, pretty: bool
) -> Iterator[str]:
    """`frame` ends with an empty list, which is filled. `pretty` is indented, and only ASCII."""
    dump = partial(json.dumps, indent=2 if pretty else None, ensure_ascii=pretty, allow_nan=False)
    head, _, tail = dump(frame).rpartition("[]")
    margin = "  " if pretty and head else ""
    yield head + "["
    comma = ""
    for batch in filter(None, batches):
        kind = ANSWERS if isinstance(batch[0], Answer) else RESULTS
        items = dump(kind.dump_python(batch, mode="json"))[1:-1].rstrip()
        yield comma + (indent(items, margin) if margin else items)
        comma = ","
    yield (f"\n{margin}" if pretty and comma else "") + f"]{tail}\n"
