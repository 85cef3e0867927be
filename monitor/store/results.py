"""Results, each of which is a row of `replies` with its row of `grades`, and their cases."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache, lru_cache
from itertools import starmap
from operator import attrgetter, itemgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    TypeDecorator,
    and_,
    bindparam,
    cast,
    func,
    select,
    tuple_,
    update,
)

from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.regrade import NewGrade
from monitor.domain.result import HELD_BACK, REPLY_TEXT, Result
from monitor.store.blind import IS_BLIND
from monitor.store.database import upsert
from monitor.store.tables import cases, grades, replies, runs

IN_FORCE = grades.c.superseded == 0
GRADED_REPLIES = replies.join(
    grades,
    and_(
        IN_FORCE, *(grades.c[key] == replies.c[key] for key in ("run_id", "asked_hash", "repeat"))
    ),
)
IN_SET_ORDER = (replies.c.position, replies.c.repeat)
TEXTS_AT_ONCE = 50  # 5 MB of long replies, and few enough queries for short ones
GONE = "[no longer stored]"
ERROR_WITHOUT_TEXT = func.coalesce(func.replace(replies.c.error_summary, HELD_BACK, GONE), GONE)

# The field of a Result that each column holds.
_RENAMED = {replies.c.case_id: "case", replies.c.status: "reply_status"}
_RENAMED |= {grades.c.reason: "grade_reason"}
REPLY_FIELDS, GRADE_FIELDS = (
    {column: _RENAMED.get(column, column.name) for column in table.c[1:]}
    for table in (replies, grades)
)
del GRADE_FIELDS[grades.c.superseded]
COLUMN_OF: dict[str, ColumnElement[Any]] = {
    field: column for column, field in (GRADE_FIELDS | REPLY_FIELDS).items()
}


class _SharedJson(TypeDecorator[Any]):
    """A run's replies repeat one price list, so it is parsed once."""

    impl = Text
    cache_ok = True
    _parse = staticmethod(lru_cache(maxsize=64)(json.loads))

    def process_result_value(self, value: str | None, dialect: Any) -> Any:
        return value and self._parse(value)


_READ_AS = COLUMN_OF | {"price": cast(replies.c.price, _SharedJson)}
_READ_AS |= {"messages": cases.c.messages, "expected": cases.c.expected}
_WHOLE = [_READ_AS[field.name] for field in fields(Result)]
_WITHOUT_TEXT = _WHOLE[: [field.name for field in fields(Result)].index("error")]
# Text is held back if its case is blind by now. Totals keep the split that they were asked in.
_WHOLE = [IS_BLIND if column is replies.c.blind else column for column in _WHOLE]


def add(connection: Connection, run_id: str, results: Sequence[Result]) -> None:
    """A result that is stored already stays as it is."""
    if results:
        for table, rows in (
            (replies, _rows(results, REPLY_FIELDS, run_id=run_id)),
            (grades, _rows(results, GRADE_FIELDS, run_id=run_id, superseded=0)),
        ):
            connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)


def replace_grades(
    connection: Connection, run_id: str, results: Sequence[Result | NewGrade]
) -> None:
    """The grades that these replies had are kept. The caller holds the monitor's lock."""
    of_run = grades.c.run_id == run_id
    regrading = 1 + (connection.scalar(select(func.max(grades.c.superseded)).where(of_run)) or 0)
    for start in range(0, len(results), 500):
        some = results[start : start + 500]
        keys = [(result.asked_hash, result.repeat) for result in some]
        theirs = tuple_(grades.c.asked_hash, grades.c.repeat).in_(keys)
        connection.execute(
            update(grades).where(of_run, IN_FORCE, theirs).values(superseded=regrading)
        )
        connection.execute(grades.insert(), _rows(some, GRADE_FIELDS, run_id=run_id, superseded=0))


def set_refused(connection: Connection, run_id: str, found: Mapping[tuple[str, int], bool]) -> None:
    """Give poor results their status, by asked hash and repeat."""
    poor = update(grades).where(IN_FORCE, grades.c.correct.is_not(True)).filter_by(run_id=run_id)
    own = poor.filter_by(asked_hash=bindparam("asked"), repeat=bindparam("number"))
    rows = [
        {"asked": asked, "number": repeat, "status": "refused" if is_refused else "ok"}
        for (asked, repeat), is_refused in found.items()
    ]
    if rows:
        connection.execute(own, rows)


def _rows(
    results: Sequence[Result | NewGrade], held: dict[Any, str], **shared: Any
) -> list[dict[str, Any]]:
    """Without the columns that are null in all of them, which are most and take time to bind."""
    columns = {column.name: list(map(attrgetter(field), results)) for column, field in held.items()}
    given = {name: own for name, own in columns.items() if own.count(None) < len(own)}
    return [
        dict(zip(given, row, strict=True), **shared) for row in zip(*given.values(), strict=True)
    ]


def done(connection: Connection, run_id: str) -> set[tuple[str, int]]:
    query = select(replies.c.asked_hash, replies.c.repeat).where(replies.c.run_id == run_id)
    return {(asked, repeat) for asked, repeat in connection.execute(query)}


def reply_ids(connection: Connection, run_id: str) -> dict[str, str]:
    """By the hash of the case, that of its last repeat."""
    query = select(replies.c.asked_hash, replies.c.reply_id).order_by(replies.c.repeat)
    query = query.where(replies.c.run_id == run_id, replies.c.reply_id.is_not(None))
    return dict(_tuples(connection, query))


def count_statuses(connection: Connection, run_id: str) -> Counter[str]:
    query = select(grades.c.status, func.count()).where(grades.c.run_id == run_id, IN_FORCE)
    return Counter(dict(connection.execute(query.group_by(grades.c.status)).all()))


def without_text(
    connection: Connection, run_id: str, case_hashes: Collection[str] | None = None
) -> list[Result]:
    """A run's results without their text."""
    query = select(*_WITHOUT_TEXT).select_from(GRADED_REPLIES).where(replies.c.run_id == run_id)
    if case_hashes is not None:
        query = query.where(grades.c.case_hash.in_(case_hashes))
    return _results(connection, query)


def batches(chosen: Sequence[Result]) -> Iterator[Sequence[Result]]:
    return (chosen[at : at + TEXTS_AT_ONCE] for at in range(0, len(chosen), TEXTS_AT_ONCE))


def with_text(connection: Connection, run_id: str, batch: Sequence[Result]) -> list[Result]:
    """Some of a run's results, in the order given, with their text, even if blind."""
    keys = [(one.asked_hash, one.repeat) for one in batch]
    query = _whole().where(
        replies.c.run_id == run_id,
        replies.c.asked_hash.in_({asked for asked, _ in keys}),  # for SQLite's index
        tuple_(replies.c.asked_hash, replies.c.repeat).in_(keys),
    )
    found = {
        (one.asked_hash, one.repeat): one for one in starmap(Result, connection.execute(query))
    }
    return [found[key] for key in keys]


def of_run(
    connection: Connection,
    run_id: str,
    case_hashes: Collection[str] | None = None,
    statuses: Collection[str] | None = None,
) -> list[Result]:
    """A run's results with their text, that of blind cases included, all in memory at once."""
    query = _whole().where(replies.c.run_id == run_id)
    if case_hashes is not None:
        query = query.where(grades.c.case_hash.in_(case_hashes))
    if statuses is not None:
        query = query.where(grades.c.status.in_(statuses))
    return _results(connection, query)


def of_question(connection: Connection, run_id: str, asked_hash: str | None) -> list[Result]:
    """Like `of_run`, for the repeats of one case as it was asked, which a regrade leaves alone."""
    return _results(
        connection, _whole().where(replies.c.run_id == run_id, replies.c.asked_hash == asked_hash)
    )


def of_case(
    connection: Connection, run_ids: Sequence[str], case_id: str
) -> list[tuple[str, Result]]:
    """Like `of_run`, for one case over several runs: newest first, each with its run's id."""
    query = _whole().add_columns(replies.c.run_id)
    query = query.where(replies.c.run_id.in_(run_ids), replies.c.case_id == case_id)
    query = query.where(grades.c.run_id.in_(run_ids))
    rows = connection.execute(
        query.order_by(runs.c.started_at.desc(), runs.c.id.desc(), replies.c.repeat)
    )
    return [(row[-1], Result(*row[:-1])) for row in rows]


def _results(connection: Connection, query: Select[Any]) -> list[Result]:
    return list(starmap(Result, connection.execute(query.order_by(*IN_SET_ORDER))))


def _whole() -> Select[Any]:
    own_case = and_(cases.c.setup == runs.c.setup, cases.c.hash == grades.c.case_hash)
    joined = GRADED_REPLIES.join(runs, runs.c.id == replies.c.run_id).outerjoin(cases, own_case)
    return select(*_WHOLE).select_from(joined)


def columns(
    connection: Connection, run_id: str, names: tuple[str, ...]
) -> dict[str, Sequence[Any]]:
    """Some fields of a run's results, a field at a time. Truths may come as 1 and 0."""
    rows = _tuples(connection, _columns_query(names), run_id=run_id)
    rows.sort(key=itemgetter(-2, -1))  # quicker than in the database, which would copy each row
    found: dict[str, Sequence[Any]]
    found = dict(zip(names, zip(*rows, strict=True) if rows else [()] * len(names), strict=False))
    if "scores" in found:
        found["scores"] = [json.loads(text) if text else {} for text in found["scores"]]
    return found


@cache  # building it takes as long as running it
def _columns_query(names: tuple[str, ...]) -> Select[Any]:
    # Scores are read as text, which is alike from either driver.
    read_as: dict[str, ColumnElement[Any]] = COLUMN_OF | {"scores": cast(grades.c.scores, Text)}
    query = select(*(read_as[name] for name in names), *IN_SET_ORDER)
    return query.select_from(GRADED_REPLIES).where(replies.c.run_id == bindparam("run_id"))


def case_means(
    connection: Connection, run_ids: Sequence[str], score: str | None
) -> dict[str, dict[str, float]]:
    """Of that score, or else of passes. By case id, then run id."""
    found: dict[str, dict[int, list[float]]] = {}
    grade: ColumnElement[Any] = cast(grades.c.scores, Text) if score else grades.c.correct
    query: Select[Any] = select(*[replies.c.case_id, replies.c.run_id, grade])
    query = query.select_from(GRADED_REPLIES)
    # On both tables, since Postgres does not carry a list over a join.
    query = query.where(replies.c.run_id.in_(run_ids), grades.c.run_id.in_(run_ids))
    for case_id, run_id, given in _tuples(connection, query.where(grade.is_not(None))):
        if (value := json.loads(given).get(score) if score else given) is not None:
            found.setdefault(case_id, {}).setdefault(run_id, []).append(value)
    return {
        case_id: {str(run_id): sum(own) / len(own) for run_id, own in by_run.items()}
        for case_id, by_run in found.items()
    }


def _tuples(connection: Connection, query: Select[Any], **values: Any) -> list[Any]:
    """The driver's own rows, which take half the time. Ids are numbers, and truths may be too."""
    with connection.execute(query, values) as found:
        return list(found.cursor.fetchall())


def grader_revisions(connection: Connection, run_ids: Collection[str]) -> set[tuple[str, int]]:
    """Each case hash with each revision that it has grades of."""
    query = select(grades.c.case_hash, grades.c.grader_revision).distinct()
    rows = connection.execute(query.where(grades.c.run_id.in_(run_ids), IN_FORCE))
    return {(key, revision) for key, revision in rows}


def add_cases(connection: Connection, setup: str, new: Sequence[Case]) -> None:
    for start in range(0, len(new), 500):
        wanted = {case.hash: case for case in new[start : start + 500]}
        query = select(cases.c.hash).where(cases.c.setup == setup, cases.c.hash.in_(wanted))
        # In one order everywhere, so that two workers storing the same set cannot deadlock.
        missing = sorted(wanted.keys() - set(connection.scalars(query)))
        rows = [_case_row(setup, wanted[key]) for key in missing]
        if rows:
            connection.execute(upsert(connection, cases).on_conflict_do_nothing(), rows)


def stored_cases(connection: Connection, setup: str, hashes: Sequence[str]) -> dict[str, Case]:
    """By hash, as they were sent. They have no id or fields, and images only as placeholders."""
    found = {}
    for start in range(0, len(hashes), 500):
        wanted = cases.c.hash.in_(hashes[start : start + 500])
        for row in connection.execute(select(cases).where(cases.c.setup == setup, wanted)):
            found[row.hash] = Case(
                id="",
                hash=row.hash,
                messages=tuple(row.messages or ()),
                expected=row.expected,
                graders=tuple(row.graders or ()),
                tools=tuple(row.tools or ()),
                response_schema=row.response_schema,
            )
    return found


def _case_row(setup: str, case: Case) -> dict[str, Any]:
    return {
        "setup": setup,
        "hash": case.hash,
        "expected": case.expected,
        "graders": case.graders,
        "tools": case.tools or None,
        "response_schema": case.response_schema,
        "messages": without_attachments(case.messages),  # read with every result, so kept small
    }


def drop_replies(connection: Connection, run_id: str) -> None:
    """With the errors and the reasons of all their grades, which may quote them."""
    own = update(replies).where(replies.c.run_id == run_id)
    connection.execute(own.values(dict.fromkeys(REPLY_TEXT)))
    connection.execute(own.where(replies.c.error.is_not(None)).values(error=ERROR_WITHOUT_TEXT))
    connection.execute(update(grades).where(grades.c.run_id == run_id).values(reason=None))
    connection.execute(update(runs).where(runs.c.id == run_id).values(replies_dropped=True))
