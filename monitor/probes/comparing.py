"""Asking two endpoints the same prompts in the same way, to see whether they differ."""

import asyncio
from typing import Literal

from monitor.asking.context import Context
from monitor.domain.probe import ProbeReply
from monitor.domain.probe_comparison import SignalComparison
from monitor.domain.record import Record
from monitor.errors import CannotMeasureError, InputError, NotFoundError, suggest
from monitor.probes.asking import PROMPTS, ask_prompts, calling, check_of
from monitor.probes.calls import Calls
from monitor.probes.offer import LONG_CAPS, NoOfferError, Offer, Search
from monitor.probes.permutation import compare

CHECKS, FEWEST_CHECKS = 10, 8  # of each endpoint; too few could never reach the test's level

Replies = list[list[ProbeReply]]


class EndpointComparison(Record):
    a: str
    b: str
    verdict: Literal["same", "different", "unknown"]
    problem: str | None  # why it is unknown
    signals: list[SignalComparison]
    checks: int  # of each endpoint, that were compared
    tokens: int | None
    cost_usd: float | None  # None unless both endpoints have a price


async def compare_endpoints(context: Context, a: str, b: str) -> EndpointComparison:
    config = context.config
    for name in (a, b):
        if name not in config.endpoints:
            cause = f"there is no endpoint '{name}'{suggest(name, config.endpoints)}"
            raise NotFoundError(cause, config.source.path)
        config.require("endpoints", name)
        if config.endpoints[name].is_application:
            raise InputError(
                f"'{name}' is an application, and only models can be compared by probes; "
                "`driftbell compare monitor:A monitor:B` compares the scores of two monitors"
            )
    ours: Replies = []
    theirs: Replies = []
    problem = None
    async with calling(context, a) as first, calling(context, b) as second:
        try:
            offer = await _common_offer(first, second)
            ours, theirs = await _ask_both(first, second, offer)
        except CannotMeasureError as error:
            problem = str(error)
    found = await asyncio.to_thread(compare, ours, theirs)
    has_answers = all(any(one.answer for check in side for one in check) for side in (ours, theirs))
    if not (problem or found.differ or has_answers):
        problem = "the endpoints gave no answers to compare"
    verdict: Literal["same", "different"] = "different" if found.differ else "same"
    totals = [calls.check((), None) for calls in (first, second)]
    costs = [one.cost_usd for one in totals if one.cost_usd is not None]
    return EndpointComparison(
        a=a,
        b=b,
        verdict="unknown" if problem else verdict,
        problem=problem,
        signals=found.signals,
        checks=len(ours),
        tokens=sum(one.tokens or 0 for one in totals) or None,
        cost_usd=sum(costs) if len(costs) == len(totals) else None,
    )


async def _common_offer(first: Calls, second: Calls) -> Offer:
    """Another cap or effort would by itself give other answers."""
    searches = [Search(calls, PROMPTS[0]) for calls in (first, second)]
    try:
        offers = [await search.find() for search in searches]
        cap = max(offer.cap or 0 for offer in offers)
        top_logprobs = min(offer.top_logprobs for offer in offers)
        candidates = [
            Offer(cap=cap, effort=effort, top_logprobs=top_logprobs)
            for effort in dict.fromkeys(offer.effort for offer in offers)
        ]
        for candidate in (*candidates, Offer(cap=LONG_CAPS[-1])):
            if await searches[0].works(candidate) and await searches[1].works(candidate):
                return candidate
    except NoOfferError as error:
        raise CannotMeasureError(str(error)) from None
    raise CannotMeasureError("no way of asking was found that gets an answer from both")


async def _ask_both(first: Calls, second: Calls, offer: Offer) -> tuple[Replies, Replies]:
    """In step, so that whatever changes with time befalls both."""
    ours, theirs, failures = [], [], 0
    for _ in range(CHECKS):
        asked = await asyncio.gather(ask_prompts(first, offer), ask_prompts(second, offer))
        checks = check_of(first, offer, asked[0]), check_of(second, offer, asked[1])
        if failed := next((check for check in checks if check.problem), None):
            if CHECKS - (failures := failures + 1) < FEWEST_CHECKS:
                raise CannotMeasureError(f"{failed.endpoint}: {failed.problem}")
        else:
            ours.append(checks[0].replies)
            theirs.append(checks[1].replies)
    return ours, theirs
