"""An aiohttp session that times each request at its socket.

On a busy event loop, a task gets its turn several rounds after its bytes arrive. A clock read in
the task would add that wait to the endpoint's latency.

aiohttp has no public signal for the arrival of bytes, so `_Connector` replaces the private
`_factory`. That is why pyproject.toml bounds aiohttp's version from above.
"""

import asyncio
import ssl
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler


@dataclass(slots=True)
class Link:
    """What became of one request's connection. Times are from perf_counter()."""

    sent_at: float | None = None  # None if it never connected
    received_at: float | None = None  # of the latest bytes
    reused: bool = False

    @property
    def seconds(self) -> float:
        """From sending until the latest bytes, or until now if none have come."""
        if self.sent_at is None:
            return 0.0
        return max((self.received_at or perf_counter()) - self.sent_at, 0.0)


current_link: ContextVar[Link] = ContextVar("link")


def timed_session(tls: ssl.SSLContext, *, keep_alive: bool) -> aiohttp.ClientSession:
    """Set `current_link` before each request."""
    trace = aiohttp.TraceConfig()
    trace.on_request_chunk_sent.append(_start_the_clock)
    connector = _Connector(limit=0, ssl=tls, force_close=not keep_alive)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[trace]
    )


async def _start_the_clock(*_: Any) -> None:
    """As the body is written, since only some of a run's calls pay for a handshake."""
    current_link.get().sent_at = perf_counter()


class _Protocol(ResponseHandler):
    link: Link | None = None

    def data_received(self, data: bytes) -> None:
        if self.link:
            self.link.received_at = perf_counter()
        super().data_received(data)


class _Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        protocol: type[ResponseHandler] = _Protocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        link = current_link.get()
        connection = await super().connect(*args, **kwargs)
        link.sent_at = perf_counter()  # which stands if there is no body
        if isinstance(connection.protocol, _Protocol):
            link.reused = connection.protocol.link is not None
            connection.protocol.link = link
        return connection
