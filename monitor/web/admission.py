"""What every request passes before its route: where it is from, its size, and who sent it."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.errors import DriftbellError
from monitor.web import confirmations
from monitor.web.origins import is_from_another_site
from monitor.web.prefix import link, quoted, route_path
from monitor.web.refusals import explain, wants_a_page
from monitor.web.render import render
from monitor.web.site import site_of
from monitor.web.visitors import Right

MAX_BODY_BYTES = 100_000  # the largest real body is a list of run ids
PUSH_ROUTE = re.compile(r"/api/v1/monitors/[^/]+/results")  # it reads its own, larger body
NOTES_ROUTE = "/api/v1/notes"
READING = ("GET", "HEAD")
FALSE = ("false", "f", "no", "n", "off", "0")
HEADERS = {
    # No page has a script, so even markup that slipped through could do nothing.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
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
    """Return False if signing in would help, and raise if it would not."""
    site, path = site_of(request), route_path(request)
    if path in ("/healthz", "/livez"):
        return True
    public_url = site.context.config.public_url
    if request.method not in READING and is_from_another_site(request, public_url):
        raise HTTPException(403, "requests from other sites are refused")
    visitor = request.state.visitor = await site.guard.identify(request, public_url)
    if path == "/signin" or visitor.may(_right_needed(request)):
        return True
    if visitor.limits:
        raise HTTPException(403, visitor.limits)
    return False


def _right_needed(request: Request) -> Right:
    """From the request alone, so that no route can forget to ask."""
    if request.method in READING:
        is_hidden = all(one.lower() in FALSE for one in request.query_params.getlist("reveal"))
        return "read" if is_hidden else "reveal"
    if _is_a_push(request):
        return "push"
    return "note" if (request.method, route_path(request)) == ("POST", NOTES_ROUTE) else "act"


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
