"""The calls of one check: within the endpoint's limits, counted, and given up when it is down."""

import asyncio
from collections.abc import Sequence
from statistics import fmean

from monitor.asking.budget import OverBudgetError
from monitor.asking.failures import OF_A_CHECK, FailureStreak
from monitor.asking.metered import MeteredEndpoint
from monitor.clock import now
from monitor.domain.probe import Check, ProbeReply
from monitor.domain.reply import Reply
from monitor.domain.reply_ids import ReplyIds
from monitor.domain.request import Request

TIMEOUT_SECONDS = 30.0

Asked = Sequence[tuple[ProbeReply, Reply]]


class Calls:
    def __init__(
        self,
        name: str,
        metered: MeteredEndpoint,
        leaving: asyncio.Event,
        ids: ReplyIds | None = None,
    ) -> None:
        self.name, self.metered, self._leaving = name, metered, leaving
        self.ids = ids or ReplyIds()
        self.config, self.mask = metered.endpoint.config, metered.endpoint.redactor.answer
        self.stopped: str | None = None  # why no more calls may be made, through no outage
        self.over_budget: OverBudgetError | None = None
        # With all its prompts in the endpoint's queue at once, a frequent probe would starve a run.
        self._turns = asyncio.Semaphore(self.config.concurrency)
        self._began = now()
        self.paid: list[Reply] = []
        self.failures = FailureStreak(OF_A_CHECK)

    async def ask(self, request: Request) -> Reply | None:
        """None if the call was not made."""
        try:
            async with self._turns:
                reply = await self.metered.ask(request, self._is_wanted)
        except OverBudgetError as error:
            self.stopped, self.over_budget = str(error), error
            return None
        if reply is None:
            return None
        self.failures.note(reply)
        if not reply.fault:
            self.paid.append(reply)
        return reply

    def check(self, asked: Asked, setup: str | None, problem: str | None = None) -> Check:
        """Its tokens and cost include the calls that found out how to ask."""
        if self.stopped:  # half a check would look like an outage
            asked, problem = (), self.stopped
        failed = [reply for _, reply in asked if has_failed(reply)]
        if failed and 2 * len(failed) >= len(asked):
            problem = problem or failed[0].error
        used = [
            reply.input_tokens + (reply.output_tokens or 0)
            for reply in self.paid
            if reply.input_tokens is not None
        ]
        costs = [reply.cost_usd for reply in self.paid if reply.cost_usd is not None]
        models = (reply.served_model for _, reply in asked if reply.served_model)
        return Check(
            endpoint=self.name,
            time=self._began,
            replies=[kept for kept, _ in asked],
            calls=len(asked),
            failed_calls=len(failed),
            problem=problem,
            # A reply that gave no usage counts at the mean of the others.
            tokens=round(fmean(used) * len(self.paid)) if any(used) else None,
            cost_usd=fmean(costs) * len(self.paid) if costs else None,
            served_model=next(models, None),
            setup=setup,
        )

    def _is_wanted(self) -> bool:
        if self._leaving.is_set():
            self.stopped = "the service is stopping"
        return not self.stopped and not self.failures.are_too_many


def has_failed(reply: Reply) -> bool:
    return reply.status in ("error", "unsupported")
