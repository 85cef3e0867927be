"""Making one check of an endpoint."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from statistics import fmean

from monitor.alerts.routing import tell
from monitor.asking.context import Context
from monitor.asking.metered import MeteredEndpoint
from monitor.domain.alert import Trouble
from monitor.domain.hashes import digest
from monitor.domain.probe import Check, ProbeReply
from monitor.domain.reply import Reply
from monitor.domain.reply_ids import ReplyIds
from monitor.planning.preflight import ProbeCheck
from monitor.probes.calls import Asked, Calls, has_failed
from monitor.probes.offer import NoOfferError, Offer, Search, first_word, has_answer, has_reasoned
from monitor.probes.steady_cases import check_steady_cases

__all__ = ["Offer", "make_check"]

# Each has many good answers, so that the first token is spread over a model's own favourites.
# None is in a script whose first token may be half a character, which servers hold back.
PROMPTS = (
    "Pick a number from 1 to 100. Digits only.",
    "Name a random colour. One word.",
    "Name a random animal. One word.",
    "Pick a random letter. Letter only.",
    "Name a random city. One word.",
    "Name a random fruit. One word.",
    "Pick a first name. One word.",
    "Say a random verb. One word.",
    "Name a random country. One word.",
    "Roll a 20-sided die. Digits only.",
    "Name a random job. One word.",
    "Say a random adjective. One word.",
    "Pick a chemical element. One word.",
    "Pick a random month. One word.",
    "Nenne ein Tier. Nur ein Wort.",
    "Elige un deporte. Una palabra.",
)
MAX_ANSWER = 24  # characters
DIGITS = 4  # of a logprob; servers differ from themselves in the second
ROUNDS_BETWEEN_SEARCHES = 144  # a day at the default pace


async def make_check(
    context: Context, endpoint: str, known: Offer | None, round_: int, ids: ReplyIds | None = None
) -> tuple[Check, Offer]:
    """`known` is the offer that the last check returned, and `round_` counts the checks.

    `ids` has those of the last checks' replies, and is given this check's.
    Raises InputError for an endpoint whose settings cannot be used.
    """
    async with calling(context, endpoint, ids) as calls:
        if calls.config.is_application:
            made = await check_steady_cases(context, calls, round_), Offer()
        else:
            made = await check_model(calls, known, round_)
    if spent := calls.over_budget:  # the next run, which would tell, may be hours away
        await context.database.writing(
            tell,
            context.config,
            None,
            str(spent),
            spent.advice,
            once=spent.key,
            trouble=Trouble("probe", endpoint),
        )
    return made


@asynccontextmanager
async def calling(
    context: Context, endpoint: str, ids: ReplyIds | None = None
) -> AsyncIterator[Calls]:
    context.config.require("endpoints", endpoint)
    async with context.endpoints.using(context.config, [endpoint]) as used:
        try:
            yield Calls(endpoint, used[endpoint], context.leaving, ids)
        finally:
            await context.endpoints.save_spending()


async def check_model(calls: Calls, known: Offer | None, round_: int) -> tuple[Check, Offer]:
    if known and known.target == calls.config.target:
        offer = known
        if round_ and round_ % ROUNDS_BETWEEN_SEARCHES == 0 and offer.may_gain_logprobs:
            with suppress(NoOfferError):
                offer = await Search(calls, PROMPTS[0]).cheapest(offer)
    else:
        try:
            offer = await Search(calls, PROMPTS[0]).find()
        except NoOfferError as error:
            failed = [(ProbeReply(prompt=PROMPTS[0]), error.reply)] if error.reply else []
            return calls.check(failed, None), Offer()
    offer, asked = await _ask_or_adapt(calls, offer, round_)
    offer, asked = await _make_room(calls, offer, asked)
    if _answers(asked):
        offer = offer.but(logprobs=any(kept.logprobs for kept, _ in asked))
    return check_of(calls, offer, asked), offer


async def ask_prompts(calls: Calls, offer: Offer) -> Asked:
    calls.failures.forget()
    requests = (replace(offer.request(one), earlier_ids=calls.ids.earlier(one)) for one in PROMPTS)
    asked = []
    for prompt, reply in zip(PROMPTS, await asyncio.gather(*map(calls.ask, requests)), strict=True):
        if reply:
            calls.ids.note(prompt, reply.reply_id)
            asked.append((_kept(calls, prompt, reply), reply))
    return asked


def check_of(calls: Calls, offer: Offer, asked: Asked) -> Check:
    setup = digest([offer.target, offer.cap, offer.effort, offer.top_logprobs, PROMPTS])
    return calls.check(asked, setup)


async def _ask_or_adapt(calls: Calls, offer: Offer, round_: int) -> tuple[Offer, Asked]:
    """Another way of asking costs the baseline, so it is taken only if it does better."""
    asked = await ask_prompts(calls, offer)
    # A server that fails only some of the calls has no quarrel with the way they are asked.
    ours = (None, "request", "forbidden", *(() if _answers(asked) else ("server",)))
    unanswered = [kept.prompt for kept, one in asked if not has_answer(one) and one.fault in ours]
    if 2 * len(unanswered) <= len(asked) or calls.stopped:
        return offer.but(is_mute=False), asked
    is_rejected = any(has_failed(reply) for _, reply in asked)
    if offer.is_mute and not is_rejected and round_ % ROUNDS_BETWEEN_SEARCHES:
        return offer, asked  # a search for room to reason is too dear to repeat every time
    search = Search(calls, unanswered[0])
    try:
        if is_rejected and await search.works(offer):  # an outage, which has just ended
            return offer, asked
        other = await search.find()
    except NoOfferError:
        return offer, asked
    again = await ask_prompts(calls, other)
    if _answers(again) > _answers(asked):
        offer, asked = other, again
    return offer.but(is_mute=not is_rejected and 2 * _answers(asked) < len(asked)), asked


async def _make_room(calls: Calls, offer: Offer, asked: Asked) -> tuple[Offer, Asked]:
    """A model may decide anew for each request whether to reason, so one sample is no proof."""
    # At most twice: first reasoning is turned off, and then it gets room.
    while offer.is_short and not offer.is_mute and any(has_reasoned(one) for _, one in asked):
        try:
            offer = await Search(calls, PROMPTS[0]).after_reasoning(offer)
        except NoOfferError:
            break
        asked = await ask_prompts(calls, offer)
    return offer, asked


def _answers(asked: Asked) -> int:
    return sum(has_answer(reply) for _, reply in asked)


def _kept(calls: Calls, prompt: str, reply: Reply) -> ProbeReply:
    if has_failed(reply):
        return ProbeReply(prompt=prompt)
    # Only the first word, since a whole sentence would hardly ever come twice.
    word = first_word(calls.mask(reply.text))
    logprobs = {token: round(value, DIGITS) for token, value in (reply.logprobs or {}).items()}
    return ProbeReply(
        prompt=prompt,
        answer=None if reply.status == "truncated" and not word else word[:MAX_ANSWER],
        logprobs=logprobs or None,
        input_tokens=reply.input_tokens,
        served_model=reply.served_model,
    )


async def try_probe(name: str, metered: MeteredEndpoint) -> ProbeCheck:
    """For `driftbell check`, which shows whether a probe works and what it costs."""
    calls = Calls(name, metered, asyncio.Event())
    check, offer = await check_model(calls, None, 0)
    # The calls that found out how to ask come first, and later checks do not make them.
    costs = [one.cost_usd for one in calls.paid[-len(PROMPTS) :] if one.cost_usd is not None]
    return ProbeCheck(
        endpoint=name,
        ok=check.problem is None,
        problem=check.problem,
        logprobs=offer.logprobs,
        cost_per_check_usd=len(PROMPTS) * fmean(costs) if costs and not check.problem else None,
    )
