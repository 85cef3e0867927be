"""Making up ids for tool calls that have none, since most APIs match a result to its call by id.

The ids are part of what is sent for a pinned case, so neither of their forms may change.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.domain.message import CallId, Message, ToolUse


def with_call_ids(turn: Message, step: int) -> Message:
    """Of a model's turn in a tool loop. Mistral takes only ids of nine letters and digits."""
    parts = list(turn.parts)
    for at, part in enumerate(parts):
        if isinstance(part, ToolUse) and _is_missing(part.id):
            parts[at] = replace(part, id=f"call{step:02}{at:03}")
    return replace(turn, parts=tuple(parts))


def with_scripted_call_ids(messages: Sequence[Message]) -> Iterator[Message]:
    """Of the turns that a case wrote. Results without an id answer such calls in order."""
    unanswered: deque[str] = deque()
    for position, message in enumerate(messages):
        parts = list(message.parts)
        if result := message.result:
            if _is_missing(result.call_id) and unanswered:
                parts[0] = replace(result, call_id=unanswered.popleft())
        elif calls := message.calls:
            unanswered.clear()
            for number, call in enumerate(calls):
                if _is_missing(call.id):
                    unanswered.append(f"call_{position}_{number}")
                    parts[parts.index(call)] = replace(call, id=unanswered[-1])
        yield replace(message, parts=tuple(parts))


def _is_missing(call_id: CallId) -> bool:
    return call_id in (None, "")
