"""Cutting a list into pages, for the API, the dashboard and the commands.

A page is asked for by a limit and a cursor, which is the `next` of the page before.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.errors import InputError, NotFoundError
from monitor.store import runs
from monitor.store.columns import parse_id
from monitor.store.database import Connection

Item = TypeVar("Item")


class Page(Record, Generic[Item]):
    items: list[Item]
    next: str | None = None
    hint: str | None = None


def checked(cursor: str | None) -> str | None:
    if cursor and parse_id(cursor) is None:
        raise InputError("cursor is not the `next` of an earlier page")
    return cursor or None


def page_of(
    read: Callable[..., Sequence[Item]],
    limit: int,
    cursor: str | None,
    cursor_of: Callable[[Item], str] = attrgetter("id"),
) -> Page[Item]:
    """`read(limit=, before=)` gives stored items, newest first, that are older than an id."""
    found = read(limit=limit + 1, before=checked(cursor))
    items = list(found[:limit])
    return Page(items=items, next=cursor_of(items[-1]) if len(found) > limit else None)


def page_of_runs(
    connection: Connection, which: runs.RunFilter, limit: int, cursor: str | None = None
) -> Page[Run]:
    def read(limit: int, before: str | None) -> list[Run]:
        last = runs.get(connection, before) if before else None
        return runs.page(connection, Run, which, limit, after=last)

    return page_of(read, limit, cursor)


def page_of_list(items: Sequence[Item], limit: int, cursor: str | None) -> Page[Item]:
    """For a list that is sorted in memory. Its cursor is the number of items on earlier pages."""
    start = parse_id(checked(cursor)) or 0
    if start and start >= len(items):
        raise NotFoundError("the list ends before this page")
    end = start + limit
    return Page(items=list(items[start:end]), next=str(end) if end < len(items) else None)
