"""What every request passes before its route: where it is from, its size, and who sent it."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.errors import DriftbellError
from monitor.web import confirmations
from monitor.web.prefix import link, quoted, route_path
from monitor.web.refusals import explain, wants_a_page
from monitor.web.render import render
from monitor.web.site import site_of

MAX_BODY_BYTES = 100_000  # the largest real body is a list of run ids
PUSH_ROUTE = re.compile(r"/api/v1/monitors/[^/]+/results")  # it reads its own, larger body
NOTES_ROUTE = "/api/v1/notes"
HEADERS = {
    # No page has a script, so even markup that slipped through could do nothing.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Admission:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, unread = Request(scope, receive), list[Message]()

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                confirmations.use_up(request, headers)
            await send(message)

        try:
            body = b""
            if not _is_a_push(request):
                # All of it before the route starts, so that none acts on a request that is refused.
                body = b"".join([chunk async for chunk in limited_body(request, MAX_BODY_BYTES)])
                unread.append({"type": "http.request", "body": body})
            answer: ASGIApp = self._app if await _admit(request) else _ask_for_token(request, body)
        except (HTTPException, DriftbellError) as error:
            answer = explain(request, error)
        except ClientDisconnect:
            return None
        with suppress(ClientDisconnect):  # in the middle of a push
            await answer(scope, receive_again, send_with_headers)
        return None


async def limited_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"a request's body may be at most {limit:,} bytes")
    declared, size = request.headers.get("content-length", ""), 0
    if declared.isdecimal() and float(declared) > limit:
        raise too_large
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        yield chunk


def _is_a_push(request: Request) -> bool:
    return request.method == "POST" and bool(PUSH_ROUTE.fullmatch(route_path(request)))


async def _admit(request: Request) -> bool:
    site, path = site_of(request), route_path(request)
    if path == "/healthz":
        return True
    if objection := site.guard.objection(request, site.context.config.public_url):
        raise HTTPException(403, objection)
    if site.guard.is_a_pipeline(request):
        if _is_a_push(request) or (request.method, path) == ("POST", NOTES_ROUTE):
            return True
        raise HTTPException(403, "the push token can only push results and add notes")
    if _is_a_push(request) and site.guard.has_push_token and not site.guard.has_token:
        return False  # all else is open on loopback, but whoever set that token wants it checked
    is_signed_in = site.guard.needs_no_session(request)
    if not is_signed_in and (sessions := site.guard.sessions_of(request)):
        is_signed_in = not await run_in_threadpool(all, map(site.has_ended, sessions))
    request.state.is_signed_in = is_signed_in
    return is_signed_in or path == "/signin"


def _ask_for_token(request: Request, body: bytes) -> Response:
    if not wants_a_page(request):
        response = explain(request, HTTPException(401, "send the token as `Authorization: Bearer`"))
    elif request.method == "POST":
        # A button's own address is no page; the form names the page that it was on.
        back = dict(parse_qsl(body.decode(errors="replace"))).get("back", link())
        response = render(request, "signin", 401, next=back, was_not_done=True)
    else:
        query = request.scope["query_string"].decode(errors="replace")
        path = quoted(request.scope["path"])
        response = render(request, "signin", 401, next=f"{path}?{query}" if query else path)
    response.headers["www-authenticate"] = "Bearer"
    return response
