"""History as CSV: every result, or a list of runs or versions for a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice, repeat
from typing import Any, TextIO

from pydantic_core import to_jsonable_python

from monitor.domain.columns import DETECTED_FROM, SCORE
from monitor.domain.record import Record
from monitor.formats import iso, plain
from monitor.history.answers import streamed
from monitor.history.versions import ScoreEstimate
from monitor.store import decisions, results, runs
from monitor.store.database import Database
from monitor.transfer.cells import as_cell

OF_THE_RUN = ("monitor", "run", "time", "trigger", "setup")
LABELS = (
    *("case", "correct", "status", "repeat", "case_hash", "category", "blind", "model_version"),
    *("fingerprint", "weights", "upstream"),
)
NUMBERS = ("grader_revision", *DETECTED_FROM)
TEXT = ("output", "reasoning", "reason")
FIELDS = [{"model_version": "served_model"}.get(name, name) for name in LABELS]
# On a run's first row, as JSON: what `backtest` needs to decide as the live detector did.
DETAILS = (
    *("model", "evalset", "evalset_pin", "metadata", "price", "rules", "judge_model"),
    *("refusal_revision", "lax_judges", "rejudged", "unchecked_judge"),
)

RUN_COLUMNS = (
    *("id", "monitor", "slot", "started_at", "finished_at", "trigger", "purpose", "verdict"),
    *("problem", "label", "endpoint", "model", "model_version", "revision", "evalset"),
    *("evalset_pin", "setup", "product_version", "cases", "repeats", "watched", "graded"),
    *("correct", "errors", "ungraded", "unsupported", "refused", "truncated", "accuracy"),
    *("latency_p50_ms", "latency_p95_ms", "ttft_p50_ms", "tokens_per_second", "input_tokens"),
    *("cached_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "cost_per_correct_usd"),
    "judge_cost_usd",
)
VERSION_COLUMNS = (
    *("monitor", "model_version", "revision", "first_seen", "last_seen", "runs", "accuracy"),
    *("low", "high", "latency_p95_ms", "cost_per_correct_usd", "evalset_count"),
)


def as_csv_table(records: Iterable[Record], columns: Sequence[str]) -> str:
    """A column `score.NAME` is filled from the records' scores."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(as_cell, columns))
    writer.writerows([_cell(_value(record, name)) for name in columns] for record in records)
    return out.getvalue()


def table_with_scores(records: Sequence[Any], columns: Sequence[str]) -> str:
    """Of runs or versions, with a column for each of their scores."""
    names = (name for record in records for name in record.scores)
    return as_csv_table(records, with_scores(columns, names))


def with_scores(columns: Sequence[str], names: Iterable[str]) -> tuple[str, ...]:
    return (*columns, *(SCORE + name for name in sorted(set(names))))


def _value(record: Any, column: str) -> object:
    if column.startswith(SCORE):
        score = record.scores.get(column.removeprefix(SCORE))
        return score.mean if isinstance(score, ScoreEstimate) else score
    return getattr(record, column)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return iso(value)
    return as_cell(plain(value)) if isinstance(value, str) else value


def export_results(
    database: Database, which: runs.RunFilter, out: TextIO, *, replies: bool, reveal: bool
) -> None:
    def write(lines: str) -> None:
        # Carriage returns and changes of direction are text in a file, but mislead on a screen.
        out.write(plain(lines) if out.isatty() else lines)

    text = TEXT if replies else ()
    which = which.replayed()
    with database.read() as connection:
        names = runs.score_names(connection, which)
    header = with_scores((*OF_THE_RUN, *LABELS, *NUMBERS, "run_details", *text), names)
    write(_csv(*header) + "\n")
    for run in runs.oldest_first(database, which):
        with database.read() as connection:
            found = results.columns(connection, run.id, (*FIELDS, *NUMBERS, "scores"))
            listed = results.without_text(connection, run.id) if replies else []
            decided = decisions.before_run(connection, run.monitor, run.id)
        if not found["case"]:  # one row names the run all the same
            found = dict.fromkeys(found, (None,))
        trigger = run.recorded_trigger or run.trigger
        recorded = {name: getattr(run, name) for name in DETAILS}
        recorded["baseline_changes"] = [row.decision for row in decided] or None
        details = json.dumps(to_jsonable_python(recorded))
        shown = chain.from_iterable(streamed(database, run.id, listed, reveal=reveal))
        # The csv module looks at every character, which is slow. So numbers go round it, and
        # labels, which repeat from run to run, are written once.
        parts = [
            repeat(_csv(run.monitor, run.id, iso(run.time), trigger, run.setup)),
            map(_labels, *(found[name] for name in FIELDS)),
            *(_numbers(found[name]) for name in NUMBERS),
            chain([_csv(details)], repeat("")),
        ]
        if replies:
            written = (_csv(*(getattr(result, name) for name in TEXT)) for result in shown)
            parts.append(chain(written, [_csv(None, None, None)]))
        parts += [_numbers([(own or {}).get(name) for own in found["scores"]]) for name in names]
        lines = map(",".join, zip(*parts, strict=False))
        while some := list(islice(lines, results.TEXTS_AT_ONCE)):
            write("\n".join(some) + "\n")


def _numbers(values: Sequence[float | None]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _csv(*values: str | int | None) -> str:
    cells = (int(one) if isinstance(one, int) else as_cell(one) for one in values)
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


_labels = lru_cache(maxsize=2**15)(_csv)
