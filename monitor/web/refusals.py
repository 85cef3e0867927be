"""Saying why a request failed: as a page to a person, and as JSON to a program."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from monitor.domain.record import Record
from monitor.errors import ConflictError, NotFoundError
from monitor.formats import plain
from monitor.store.database import DatabaseUnavailableError
from monitor.web.prefix import route_path
from monitor.web.render import render

STATUSES = {NotFoundError: 404, ConflictError: 409, DatabaseUnavailableError: 503}
MAX_DETAIL = 600  # characters; a message may quote what was sent
MAX_MISTAKES = 10
FOR_PROGRAMS = ("/api/", "/metrics", "/healthz", "/livez", "/openapi.json")


class Mistake(Record):
    """In FastAPI's form, but without the input, which may be long or impossible to encode."""

    type: str
    loc: list[str | int]
    msg: str


def explain(request: Request, error: Exception) -> Response:
    status, detail, headers = STATUSES.get(type(error), 400), str(error), None
    if isinstance(error, RequestValidationError):
        mistakes = _mistakes(error)
        if not wants_a_page(request):
            return JSONResponse({"detail": [one.model_dump() for one in mistakes]}, 422)
        status, detail = 422, " ".join(f"Check “{one.loc[-1]}”: {one.msg}." for one in mistakes)
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
        if status in (404, 405) and wants_a_page(request):  # from the router
            detail = "There is no page at this address."
    response: Response = JSONResponse({"detail": _quotable(detail)}, status)
    if wants_a_page(request):
        response = render(request, "error", status, detail=_quotable(detail))
    response.headers.update(headers or {})
    return response


def wants_a_page(request: Request) -> bool:
    return not route_path(request).startswith(FOR_PROGRAMS)


def _mistakes(error: RequestValidationError) -> list[Mistake]:
    return [
        Mistake(
            type=one["type"],
            loc=[_quotable(part) if isinstance(part, str) else part for part in one["loc"]],
            msg=_quotable(one["msg"]),
        )
        for one in error.errors()[:MAX_MISTAKES]
    ]


def _quotable(text: str) -> str:
    """The middle is cut, since the cause comes before or after the quotation."""
    if len(text) > MAX_DETAIL:
        text = f"{text[: MAX_DETAIL // 2]}…{text[-MAX_DETAIL // 2 :]}"
    return plain(text)
