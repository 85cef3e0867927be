"""What every kind of endpoint shares: concurrency, pacing, retries, masking and prices."""

import asyncio
import random
from dataclasses import replace
from time import perf_counter
from typing import Generic, Protocol, TypeVar

from monitor.config.endpoint import EndpointConfig
from monitor.domain.reply import Reply
from monitor.domain.request import Request, with_defaults
from monitor.endpoints.attempt import MAX_LABEL, Attempt, tokens
from monitor.endpoints.errors import WRONG_SHAPE, CallError
from monitor.endpoints.gateways import replayed
from monitor.endpoints.meter import Meter, NoMeter
from monitor.endpoints.pacer import PacedCall, Pacer
from monitor.endpoints.prices import Billing, CallForecast
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.window import Window
from monitor.formats import shorten

FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 8.0
MAX_DIALECT_CHANGES = 2
MAX_PROBE_RETRIES = 1  # the next check is the next try
MAX_MESSAGE = 400
NO_ANSWER = "the output cap was used up before any answer; raise max_tokens in the monitor's params"

Payload = TypeVar("Payload")


class Backend(Protocol[Payload]):
    """One way to reach an endpoint. It makes single attempts, and a Client does the rest."""

    redactor: Redactor  # knows the backend's secrets

    def encode(self, request: Request) -> Payload:
        """What to send. Raises one of WRONG_SHAPE for a request that does not fit."""

    async def send(self, payload: Payload) -> Attempt:
        """Within the endpoint's timeout. A failure is returned in the attempt, never raised."""

    def learn(self, failed: Attempt) -> None:
        """A chance to encode differently. A rejected request whose payload changes is resent."""

    async def weights(self) -> str | None: ...

    async def aclose(self) -> None: ...


class Client(Generic[Payload]):
    """The Endpoint for any backend. One is shared by all the monitors of a process.

    Build every client before any call is timed: the first one without a configured price loads
    the price list.
    """

    def __init__(self, config: EndpointConfig, backend: Backend[Payload]) -> None:
        self.config = config
        self._backend, self.redactor = backend, backend.redactor
        self._billing, self._window = Billing(config), Window()
        self._slots = asyncio.Semaphore(config.concurrency)
        self._pacer = Pacer(
            config.concurrency, config.requests_per_minute, config.retries, config.timeout
        )

    async def complete(self, request: Request, meter: Meter | None = None) -> Reply:
        """A failed call is a reply with the status `error`. Only the meter raises anything."""
        request = self._with_params(request)
        # A call keeps its slot while it backs off, which eases the load on a struggling server.
        async with self._slots:
            try:
                payload = self._backend.encode(request)
            except WRONG_SHAPE as error:
                message = f"the case or params do not fit the {self.config.api} API: {error!r}"
                return self._failed(CallError("request", message))
            return await self._call(request, payload, meter or NoMeter())

    async def weights(self) -> str | None:
        """What identifies the served weights, where the server tells."""
        found = await self._backend.weights()
        return found and self.redactor.answer(found)[:MAX_LABEL]

    def estimate_usd(self, request: Request) -> float | None:
        """A rough cost of one call before it is made. None if no price is known."""
        return self._billing.estimate(self._with_params(request))

    def forecast(self, request: Request) -> CallForecast | None:
        """What one attempt at a call may cost. None if no price is known."""
        return self._billing.forecast(self._with_params(request), self._timeout_of(request))

    async def aclose(self) -> None:
        await self._backend.aclose()

    def _with_params(self, request: Request) -> Request:
        if not self.config.params:
            return request
        return replace(request, params=with_defaults(request.params, self.config.params))

    def _timeout_of(self, request: Request) -> float:
        return min(self.config.timeout, request.probe_timeout or self.config.timeout)

    async def _call(self, request: Request, payload: Payload, meter: Meter) -> Reply:
        turn = PacedCall()
        await meter.hold()
        await self._pacer.wait(turn)
        timeout, max_retries = self._timeout_of(request), self.config.retries
        if request.probe_timeout:
            max_retries = min(max_retries, MAX_PROBE_RETRIES)
        deadline = perf_counter() + timeout
        retries, refusals, dialect_changes, replays, spent = 0, 0, 0, 0, 0.0
        while True:
            attempt, reply = await self._paid_attempt(request, payload, timeout, meter)
            reply.attempts = 1 + retries + refusals + dialect_changes + replays
            reply.spent_usd = spent = spent + reply.spent_usd
            if (failure := attempt.failure) is None:
                self._pacer.admit()
                return reply
            if failure.fault != "rate_limit":
                self._pacer.ease()
            if dialect_changes < MAX_DIALECT_CHANGES:
                self._backend.learn(attempt)
            if failure.fault == "request" and (adapted := self._backend.encode(request)) != payload:
                payload, dialect_changes = adapted, dialect_changes + 1
                if dialect_changes > MAX_DIALECT_CHANGES:
                    return reply
            elif failure.fault == "replay":
                # Once more: it may have shown how to get past, and an id can repeat by chance.
                if replays:
                    return reply
                payload, replays = self._backend.encode(request), 1
            elif failure.fault == "rate_limit" and failure.retry:
                # The limit is the endpoint's, so the pacer decides how long to wait and to try.
                if not self._pacer.refuse(turn, failure.wait):
                    return reply
                refusals += 1
            else:
                wait = _backoff(retries, failure.wait)
                in_time = perf_counter() + wait < deadline
                if not (failure.retry and retries < max_retries and in_time):
                    return reply
                retries += 1
                await asyncio.sleep(wait)
            queued_at = perf_counter()
            await meter.hold()
            await self._pacer.wait(turn)
            deadline += perf_counter() - queued_at

    async def _paid_attempt(
        self, request: Request, payload: Payload, timeout: float, meter: Meter
    ) -> tuple[Attempt, Reply]:
        began = perf_counter()
        try:
            attempt = await self._attempt(request, payload, timeout)
            inspection_usd = await self._inspect(attempt, request, timeout)
        except asyncio.CancelledError:
            meter.settle(self._billing.so_far(request, perf_counter() - began), is_answered=False)
            raise
        attempt.seconds = perf_counter() - began
        reply = self._reply(attempt, request)
        reply.spent_usd += inspection_usd
        is_unknown = (
            attempt.may_be_billed
            and reply.cost_usd is None
            and self._billing.estimate(request) is None
        )
        meter.settle(None if is_unknown else reply.spent_usd, is_answered=not attempt.failure)
        return attempt, reply

    async def _attempt(self, request: Request, payload: Payload, timeout: float) -> Attempt:
        return await self._send(payload, timeout)

    async def _send(self, payload: Payload, timeout: float) -> Attempt:
        if timeout == self.config.timeout:  # which the backend keeps to
            return await self._backend.send(payload)
        try:
            async with asyncio.timeout(timeout):
                return await self._backend.send(payload)
        except TimeoutError:
            return Attempt(failure=CallError("timeout", f"no reply in {timeout:g} s"), sent=True)

    async def _inspect(self, attempt: Attempt, request: Request, timeout: float) -> float:
        """Fail a whole reply that is no answer to this request. Returns what it cost to tell."""
        draft, spent = attempt.draft, 0.0

        async def count(other: Request) -> int | None:
            nonlocal spent
            await self._pacer.wait(PacedCall())
            reply = self._reply(await self._send(self._backend.encode(other), timeout), other)
            spent = reply.spent_usd
            return reply.input_tokens

        if attempt.failure or self.config.is_application or request.is_embedding:
            return spent
        if draft.reply_id in request.earlier_ids:
            attempt.discard(replayed("it has the id of an earlier reply to the same request"))
        else:
            attempt.failure = await self._window.find_cut(request, draft, count)
        return spent

    def _reply(self, attempt: Attempt, request: Request) -> Reply:
        if failure := attempt.failure:
            reply = self._failed(failure, attempt.http_status)
            attempt.draft.describe(reply, self.redactor.answer)
            if failure.fault == "timeout":
                reply.latency_ms = self.config.timeout * 1000
        else:
            reply = attempt.draft.reply(self.redactor.answer)
            self._pacer.observe(attempt.draft.now)
            _notice_output_cap(reply, request)
        self._billing.charge(reply, attempt, request)
        return reply

    def _failed(self, failure: CallError, http_status: int | None = None) -> Reply:
        if failure.reply:
            return failure.reply
        # Redact first: shortening could cut a key in two, and leave half of it unrecognised.
        message = shorten(self.redactor.message(failure.message), MAX_MESSAGE)
        if failure.status == "refused":
            return Reply(status="refused", refusal=message, finish_reason="content_filter")
        summary = failure.summary(http_status) or message
        fault = failure.fault if failure.status == "error" else None
        return Reply(
            status=failure.status,
            fault=fault,
            error=failure.advise(message),
            error_summary=failure.advise(summary),
        )


def _backoff(retries: int, asked: float | None) -> float:
    """Never less than the server asked for; the jitter keeps calls from returning together."""
    step: float = min(FIRST_BACKOFF_SECONDS * 2**retries, MAX_BACKOFF_SECONDS)
    if asked is None:
        return step * random.uniform(0.5, 1)
    return asked + FIRST_BACKOFF_SECONDS * random.uniform(0, 0.5)


def _notice_output_cap(reply: Reply, request: Request) -> None:
    # llama.cpp's Responses API says "completed" even when it stopped at the cap.
    if reply.status == "ok" and reply.finish_reason == "completed":
        cap = tokens(request.output_cap)
        if cap and (reply.output_tokens or 0) >= cap:
            reply.status = "truncated"
    if reply.is_cut_before_answer:
        reply.error = reply.error_summary = NO_ANSWER
