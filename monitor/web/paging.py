"""Cutting lists into pages, for the API and the dashboard."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from monitor.domain.alert import Alert
from monitor.domain.incident import Incident
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.errors import InputError
from monitor.store import runs
from monitor.store.columns import parse_id
from monitor.store.database import Connection
from monitor.store.runs import RunFilter
from monitor.transfer.exporting import as_csv_table

RUNS_A_PAGE = 50

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
Item = TypeVar("Item")
Limit = Annotated[int, Query(ge=1, le=1000)]
Format = Annotated[Literal["json", "csv"], Query(description="CSV has `next` in X-Next-Cursor.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]


class Page(Record, Generic[Item]):
    items: list[Item]
    next: str | None = None
    hint: str | None = None


def next_cursor(found: Sequence[Run | Incident | Alert], limit: int) -> str | None:
    return found[limit - 1].id if found[limit:] else None


def csv_page(items: Sequence[Record], columns: Sequence[str], cursor: str | None) -> Response:
    headers = {"x-next-cursor": cursor} if cursor else {}
    return Response(as_csv_table(items, columns), headers=headers, media_type="text/csv")


def csv_download(parts: Iterable[str], name: str) -> Response:
    """`name` goes into a header, so it must not be a user's text."""
    headers = {"content-disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(parts, headers=headers, media_type="text/csv")


def checked_cursor(cursor: str) -> str:
    if parse_id(cursor) is None:
        raise InputError("cursor is not the `next` of an earlier page")
    return cursor


def page_of_runs(connection: Connection, which: RunFilter, after: str) -> dict[str, Any]:
    last = runs.get(connection, after) if after else None
    found = runs.page(connection, Run, which, RUNS_A_PAGE + 1, after=last)
    return {"runs": found[:RUNS_A_PAGE], "older": found[RUNS_A_PAGE:] and found[-2].id}
