"""The API's parameters for pages, and its lists as CSV."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from monitor.history.paging import Page
from monitor.transfer.exporting import table_with_scores

Limit = Annotated[int, Query(ge=1, le=1000)]
Format = Annotated[Literal["json", "csv"], Query(description="CSV has `next` in X-Next-Cursor.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]


def csv_page(page: Page[Any], columns: Sequence[str]) -> Response:
    headers = {"x-next-cursor": page.next} if page.next else {}
    return Response(table_with_scores(page.items, columns), headers=headers, media_type="text/csv")


def csv_download(parts: Iterable[str], name: str) -> Response:
    """`name` goes into a header, so it must not be a user's text."""
    headers = {"content-disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(parts, headers=headers, media_type="text/csv")
