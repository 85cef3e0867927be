"""The path of `public_url`, under which the site lives.

Some proxies strip it and some do not. Past `Prefixing`, every request has it, as ASGI's root path.
"""

from contextvars import ContextVar
from urllib.parse import quote, unquote, urlencode, urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.requests import cookie_parser
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.asking.context import Context

# Not an argument of `link`, so that no template or imported macro can forget to pass it on.
_PREFIX = ContextVar("prefix", default="")


class Prefixing:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        prefix = _prefix_of(self._context.config.public_url)  # a reload may change it

        async def send_without_host(message: Message) -> None:
            # The router's redirect for a stray slash names the host and scheme that the proxy used.
            if message["type"] == "http.response.start" and message["status"] == 307:
                headers = MutableHeaders(scope=message)
                target = urlsplit(headers["location"])
                headers["location"] = target._replace(scheme="", netloc="").geturl()
            await send(message)

        if not prefix:
            return await self._app(scope, receive, send_without_host)
        before = _PREFIX.set(prefix)
        try:
            path = with_prefix(Request(scope), scope["path"])
            whole = {"root_path": prefix, "path": path, "raw_path": quoted(path).encode()}
            return await self._app({**scope, **whole}, receive, send_without_host)
        finally:
            _PREFIX.reset(before)


def link(*parts: object, **query: object) -> str:
    """Every address on a page is made here. With no parts, it is the first page."""
    path = "/".join(quote(str(part), safe="@:") for part in parts)
    given = urlencode({name: value for name, value in query.items() if value}, safe="@:,")
    return f"{quoted(_PREFIX.get())}/{path}" + (f"?{given}" if given else "")


def quoted(path: str) -> str:
    return quote(path, safe="/@:")


def route_path(request: Request) -> str:
    """The request's path as the routes spell it."""
    path: str = request.scope["path"]
    return path.removeprefix(_PREFIX.get())


def with_prefix(request: Request, path: str) -> str:
    """`path` may have the prefix already. If that is `/runs`, `/runs/4` only seems to."""
    prefix = _PREFIX.get()
    if not f"{path}/".startswith(f"{prefix}/"):
        return prefix + path
    rest = path.removeprefix(prefix)
    if not _is_route(request, rest) and _is_route(request, path):
        return prefix + path
    return prefix + (rest or "/")


def cookie_path() -> str:
    """Other applications on the same host are not sent our cookies."""
    return quoted(_PREFIX.get()) or "/"


def cookies_named(request: Request, name: str) -> list[str]:
    """The longest path's first. A browser may hold another from before the prefix, or from `/`."""
    pairs = ";".join(request.headers.getlist("cookie")).split(";")
    return [value for pair in pairs if (value := cookie_parser(pair).get(name))]


def _prefix_of(public_url: str | None) -> str:
    _host, *parts = (public_url or "").split("://", 1)[-1].split("/")
    return "".join(f"/{unquote(part)}" for part in parts if part)


def _is_route(request: Request, path: str) -> bool:
    """A stray slash at the end is allowed, since the router redirects for it."""
    return any(
        route.matches({**request.scope, "root_path": "", "path": one})[0] != Match.NONE
        for one in {path, path.rstrip("/")}
        for route in request.app.routes
    )
