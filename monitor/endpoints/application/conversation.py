"""Playing a case turn by turn to an application that keeps the conversation in a session."""

from dataclasses import replace
from typing import TypeVar
from uuid import uuid4

from monitor.domain.message import Message
from monitor.domain.request import Request
from monitor.endpoints.attempt import Attempt, Draft
from monitor.endpoints.client import Client
from monitor.endpoints.pacer import PacedCall

Payload = TypeVar("Payload")


class ConversationClient(Client[Payload]):
    """An attempt is the whole conversation, so no session hears a turn twice."""

    async def _attempt(self, request: Request, payload: Payload, timeout: float) -> Attempt:
        so_far, earlier = opening(request), list[Draft]()
        attempt = await self._send(self._backend.encode(so_far), timeout)
        for turn in [one for one in request.messages if one.role == "user"][1:]:
            if attempt.failure:
                break
            earlier.append(attempt.draft)
            said = Message.of("assistant", attempt.draft.reply(str).text)
            so_far = replace(so_far, messages=(*so_far.messages, said, turn))
            await self._pacer.wait(PacedCall())
            attempt = await self._send(self._backend.encode(so_far), timeout)
        if earlier:
            _add_spending(attempt, earlier)
            attempt.draft.transcript = tuple(
                one.as_chat() for one in so_far.messages if one.role in ("user", "assistant")
            )
        return attempt


def opening(request: Request) -> Request:
    """The first request of a new session. The application's replies replace any in the case."""
    users = [one for one in request.messages if one.role == "user"]
    rules = [one for one in request.messages if one.role in ("system", "developer")]
    return replace(request, messages=(*rules, *users[:1]), session=str(uuid4()))


def _add_spending(last: Attempt, earlier: list[Draft]) -> None:
    """Times stay those of the last turn, which is what a person waits for."""
    draft, last.sent = last.draft, True
    for one in earlier:
        if one.billed_usd is not None:
            draft.billed_usd = (draft.billed_usd or 0) + one.billed_usd
        if one.usage.input is not None:
            draft.usage.input = (draft.usage.input or 0) + one.usage.input
        if one.usage.output is not None:
            draft.usage.output = (draft.usage.output or 0) + one.usage.output
