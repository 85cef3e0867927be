"""The totals of all of a version's runs. A year holds thousands, so little of each is read."""

from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Select, Text, bindparam, cast, func, select

from monitor.store.runs import NEWEST_FIRST, RunFilter, VersionSpan, conditions_of
from monitor.store.tables import runs


class CategoryCount(NamedTuple):
    name: str
    graded: int
    score_only: int
    correct: int
    scores: dict[str, float]


class RunTally(NamedTuple):
    id: str
    started_at: datetime
    evalset: str | None
    evalset_pin: str | None
    repeats: int | None
    cases: int | None
    graded: int | None
    score_only: int | None
    correct: int | None
    accuracy: float | None
    scores: dict[str, float]
    categories: list[CategoryCount]


def tallies_of(connection: Connection, span: VersionSpan) -> list[RunTally]:
    """Of the span's measured runs, newest first."""
    names = {"version": span.model_version or "", "revision": span.revision or ""}
    rows = connection.execute(_query(), dict(span) | names).all()
    return [RunTally._make((*row[:-1], _categories(row[-1]))) for row in rows]


@cache  # building it takes longer than running it
def _query() -> Select[Any]:
    query = select(*runs.c[RunTally._fields[:-1]], cast(runs.c.categories, Text))
    return query.where(
        *conditions_of(RunFilter().measured()),
        runs.c.monitor == bindparam("monitor"),
        runs.c.started_at >= bindparam("first_seen"),
        runs.c.started_at <= bindparam("last_seen"),
        # Written so that their indexes are not used: many monitors share a version.
        func.coalesce(runs.c.model_version, "") == bindparam("version"),
        func.coalesce(runs.c.revision, "") == bindparam("revision"),
    ).order_by(*NEWEST_FIRST)


def _categories(text: str | None) -> list[CategoryCount]:
    stored = from_json(text) if text else []
    return [
        CategoryCount(
            one["name"],
            one["graded"],
            one.get("score_only", 0),
            one["correct"],
            one.get("scores", {}),
        )
        for one in stored
    ]
