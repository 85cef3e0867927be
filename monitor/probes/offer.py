"""The cheapest way to get an answer from an endpoint, and how that is found out."""

from typing import Any

from monitor.domain.message import Message
from monitor.domain.record import Record
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.probes.calls import TIMEOUT_SECONDS, Calls, has_failed

SHORT_CAP = 16  # the least that the Responses API takes
LONG_CAPS = (256, 1024, 4096)  # with room to reason
HEADROOM = 3  # other prompts take more reasoning than the one that was tried
REASONING_TIMEOUT_SECONDS = 60.0
ROOM_TO_THINK = 1024  # for a model that does so only now and then, so that no sample tells how much
DECORATION = "*_`\"'.,:;!"
TOP_LOGPROBS = (20, 5)  # the most that any API gives, and what all do that give any
EFFORTS: dict[str, dict[str, Any]] = {
    "none": {"reasoning_effort": "none"},
    "thinking_disabled": {"thinking": {"type": "disabled"}},  # Kimi and DeepSeek
    "template_off": {"chat_template_kwargs": {"enable_thinking": False}},  # vLLM and llama.cpp
    "minimal": {"reasoning_effort": "minimal"},
    "low": {"reasoning_effort": "low"},
}
CHAT_SWITCHES = ("thinking_disabled", "template_off")
LOW_EFFORTS = ("minimal", "low")


class Offer(Record):
    """What an endpoint was found to take. Empty for an application, and until it has answered."""

    target: str | None = None  # the endpoint's, when this was found
    cap: int | None = None  # on output tokens
    effort: str | None = None  # a key of EFFORTS; None leaves the endpoint's default
    top_logprobs: int = 0  # asked for, also where they are ignored, in case they begin to come
    logprobs: bool = False  # whether they came in the last check
    is_mute: bool = False  # the last search found no way to get most prompts answered

    @property
    def is_short(self) -> bool:
        return (self.cap or 0) <= SHORT_CAP

    @property
    def may_gain_logprobs(self) -> bool:
        return self.is_short and not self.top_logprobs

    def request(self, prompt: str) -> Request:
        return Request(
            [Message.from_chat({"role": "user", "content": prompt})],
            params={"max_tokens": self.cap, **EFFORTS.get(self.effort or "", {})},
            top_logprobs=self.top_logprobs,
            probe_timeout=TIMEOUT_SECONDS if self.is_short else REASONING_TIMEOUT_SECONDS,
        )

    def but(self, **changes: Any) -> "Offer":
        return self.model_copy(update=changes)


class NoOfferError(Exception):
    """The search cannot go on, and has shown nothing about what the endpoint offers."""

    def __init__(self, calls: Calls, reply: Reply | None) -> None:
        super().__init__(f"{calls.name}: {reply.error if reply else calls.stopped}")
        self.reply = reply  # None if the call was not made


def has_answer(reply: Reply | None) -> bool:
    return bool(reply and first_word(reply.text))


def first_word(text: str) -> str:
    """A model that writes in bold or in a list begins with marks, which are no answer."""
    words = (word for word in text.split() if any(map(str.isalnum, word)))
    return next(words, "").strip(DECORATION)


def has_reasoned(reply: Reply) -> bool:
    """Some APIs hide the reasoning, which then shows only by using up the cap."""
    is_hidden = reply.is_cut_before_answer and (reply.output_tokens or 0) >= SHORT_CAP
    return bool(reply.reasoning or reply.reasoning_tokens or is_hidden)


class Search:
    """Tries ways of asking on one prompt."""

    def __init__(self, calls: Calls, prompt: str) -> None:
        self._calls, self._prompt = calls, prompt
        self._plain = Offer(target=calls.config.target, cap=SHORT_CAP)

    async def find(self) -> Offer:
        """Raises NoOfferError."""
        first = await self._ask(self._plain)
        if first.fault == "request":  # a gateway may demand room for a thinking budget
            self._plain = self._plain.but(cap=LONG_CAPS[-1])
            first = await self._ask(self._plain)
        if has_failed(first):
            raise NoOfferError(self._calls, first)
        offer = self._plain if _is_direct(first) else await self._without_reasoning()
        if offer is None:
            # The first token after sampled reasoning says little, so its logprobs are not asked.
            return await self._with_reasoning()
        return await self.cheapest(offer)

    async def after_reasoning(self, offer: Offer) -> Offer:
        """For a short offer at which the model has reasoned after all. Raises NoOfferError."""
        if offer.effort is None and (direct := await self._without_reasoning()):
            return await self.cheapest(direct)
        return offer.but(cap=ROOM_TO_THINK, top_logprobs=0)

    async def cheapest(self, offer: Offer) -> Offer:
        offer = await self._with_logprobs(offer)
        if not (offer.top_logprobs or offer.effort):
            # Some models give logprobs only when they are told not to reason.
            told = offer.but(effort="none", top_logprobs=TOP_LOGPROBS[0], logprobs=True)
            reply = await self._try(told)
            offer = told if reply and has_answer(reply) and reply.logprobs else offer
        # Without logprobs the answers are all that there is, and one token says too little.
        if offer.logprobs and await self.works(offer.but(cap=1)):
            return offer.but(cap=1)
        return offer

    async def works(self, offer: Offer) -> bool:
        """Raises NoOfferError."""
        return has_answer(await self._try(offer))

    async def _without_reasoning(self) -> Offer | None:
        switches = CHAT_SWITCHES if self._calls.config.api == "openai" else ()
        for effort in ("none", *switches, *LOW_EFFORTS):
            if _is_direct(await self._try(offer := self._plain.but(effort=effort))):
                return offer
        return None

    async def _with_reasoning(self) -> Offer:
        for effort in (*LOW_EFFORTS, None):
            for cap in LONG_CAPS:
                offer = self._plain.but(effort=effort, cap=cap)
                if (reply := await self._try(offer)) is None:
                    break
                if has_answer(reply):
                    needed = HEADROOM * (reply.output_tokens or cap)
                    roomy = next((one for one in LONG_CAPS if one >= needed), LONG_CAPS[-1])
                    roomier = offer.but(cap=roomy)
                    return roomier if roomy > cap and await self.works(roomier) else offer
            else:
                break  # a higher effort would only cost more
        return self._plain  # it gives no answers, but still counts its input tokens

    async def _with_logprobs(self, offer: Offer) -> Offer:
        for number in TOP_LOGPROBS:
            asking = offer.but(top_logprobs=number)
            reply = await self._try(asking)
            if reply and has_answer(reply):
                return asking.but(logprobs=bool(reply.logprobs))
        return offer

    async def _try(self, offer: Offer) -> Reply | None:
        """None if this way of asking is at fault: it fails twice, while the plain way works."""
        for is_last in (False, True):
            reply = await self._ask(offer)
            if not has_failed(reply):
                return reply
            if reply.fault not in (None, "request", "forbidden", "server"):
                raise NoOfferError(self._calls, reply)
            # Some servers answer 500 to a parameter that they lack, but that takes more proof.
            needs_control = not is_last or reply.fault == "server"
            if needs_control and has_failed(control := await self._ask(self._plain)):
                raise NoOfferError(self._calls, control)
        return None

    async def _ask(self, offer: Offer) -> Reply:
        self._calls.failures.forget()
        if (reply := await self._calls.ask(offer.request(self._prompt))) is None:
            raise NoOfferError(self._calls, None)
        return reply


def _is_direct(reply: Reply | None) -> bool:
    return bool(reply and has_answer(reply) and not has_reasoned(reply))
