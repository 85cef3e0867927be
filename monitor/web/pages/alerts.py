"""The page of alerts and their delivery."""

from functools import partial

from fastapi import APIRouter, Request, Response

from monitor.alerts.layout import text_of
from monitor.history.paging import page_of
from monitor.store import outbox
from monitor.web.render import render
from monitor.web.site import Reading

router = APIRouter()

ALERTS_A_PAGE = 100


@router.get("/alerts")
def alerts_page(
    request: Request, connection: Reading, undelivered: bool = False, cursor: str = ""
) -> Response:
    read = partial(outbox.page, connection, undelivered=undelivered)
    page = page_of(read, ALERTS_A_PAGE, cursor)
    return render(
        request,
        "alerts",
        alerts=page.items,
        text_of=text_of,
        page=page,
        cursor=cursor,
        undelivered=undelivered,
        failing=outbox.failing_channels(connection),
    )
