"""One request and its reply, against the clock."""

import asyncio
from dataclasses import dataclass, field

from monitor.endpoints.draft import Draft
from monitor.endpoints.faults import CallError, from_response
from monitor.endpoints.reader import ReplyReader
from monitor.endpoints.stopwatch import Link
from monitor.endpoints.transport import Response, Transport, read_some
from monitor.endpoints.wire import WireFormat

REQUEST_ID_HEADERS = (
    *("x-request-id", "request-id", "apim-request-id", "msh-request-id", "x-generation-id"),
)
MAX_ERROR_BYTES = 64_000
LINGER_SECONDS = 0.25  # for a server to end the body after its last event; frees the connection
STALE_SECONDS = 1.0  # a connection that was dead already fails within a round trip


@dataclass(slots=True)
class Attempt:
    draft: Draft = field(default_factory=Draft)
    link: Link = field(default_factory=Link)
    http_status: int | None = None
    failure: CallError | None = None

    @property
    def may_be_billed(self) -> bool:
        """Providers charge for work that they began, and not for requests that they turned down."""
        if self.link.sent_at is None:
            return False
        return self.http_status is None or self.http_status < 300 or self.http_status in (504, 524)


async def send(transport: Transport, wire: WireFormat, body: bytes) -> Attempt:
    attempt = await _exchange(transport, wire, body, fresh=False)
    unanswered = attempt.http_status is None and attempt.failure and attempt.failure.retry
    if unanswered and attempt.link.reused and attempt.link.seconds < STALE_SECONDS:
        # The server had closed the idle connection, as llama.cpp often does. That is no failure.
        return await _exchange(transport, wire, body, fresh=True)
    return attempt


async def _exchange(transport: Transport, wire: WireFormat, body: bytes, fresh: bool) -> Attempt:
    attempt, limit = Attempt(), wire.config.timeout
    try:
        # Keep-alive comments defeat a limit on each read, so the limit is on the whole reply.
        async with (
            asyncio.timeout(limit) as deadline,
            transport.open(wire.path(), body, attempt.link, fresh=fresh) as response,
        ):
            await _receive(response, wire, attempt, deadline)
    except CallError as failure:
        attempt.failure = failure.with_traceback(None)
    except TimeoutError as error:
        if attempt.link.sent_at is None:
            attempt.failure = transport.explain(error, attempt.link)
        else:
            message = f"no complete reply within {limit:g} s"
            attempt.failure = CallError("timeout", message, "raise timeout or cap the output")
    if attempt.draft.closed and (attempt.draft.finished or attempt.draft.has_answer):
        attempt.failure = None  # whatever befell the connection after the last event
    return attempt


async def _receive(
    response: Response, wire: WireFormat, attempt: Attempt, deadline: asyncio.Timeout
) -> None:
    draft, headers = attempt.draft, dict(response.headers.items())
    attempt.http_status = response.status_code
    draft.request_id = next(filter(None, map(headers.get, REQUEST_ID_HEADERS)), None)
    draft.served_model = headers.get("x-ms-served-model")  # Azure's body names the deployment
    if response.status_code >= 300:
        body = await read_some(response, MAX_ERROR_BYTES)
        raise from_response(response.status_code, headers, body)
    reader = ReplyReader(wire, draft)
    async for chunk in response.aiter_bytes():
        if not draft.closed:
            reader.feed(chunk, attempt.link.seconds)
            if draft.closed and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
    reader.end()
