"""What is asked of an endpoint, whatever its wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor.domain.case import Case
from monitor.domain.message import Message

OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]] = ()  # each {"name", "description", "parameters"}
    response_schema: Mapping[str, Any] | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)  # the case's, for an application
    session: str = ""  # for an application that keeps conversations
    top_logprobs: int = 0  # how many of the likeliest first tokens to ask for
    # Only a probe sets this: the seconds that it waits for a reply, if the endpoint allows more.
    probe_timeout: float | None = None
    earlier_ids: frozenset[str] = frozenset()  # a reply with one of them is a cache's replay
    is_embedding: bool = False  # the one message is to be embedded, not answered

    @classmethod
    def of(cls, case: Case, params: Mapping[str, Any]) -> "Request":
        messages = tuple(map(Message.from_chat, case.messages))
        return cls(messages, case.tools, case.response_schema, params, case.fields)

    @classmethod
    def to_embed(cls, text: str, params: Mapping[str, Any]) -> "Request":
        return cls((Message.of("user", text),), params=params, is_embedding=True)

    @property
    def output_cap(self) -> Any:
        """The most tokens that `params` allow, under whichever name. It is not validated."""
        return next((cap for cap in map(self.params.get, OUTPUT_CAPS) if cap is not None), None)


def with_defaults(params: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `params` over `defaults`, mapping by mapping. An output cap is one, by any name."""
    has_cap = any(name in params for name in OUTPUT_CAPS)
    merged = {name: one for name, one in defaults.items() if not (has_cap and name in OUTPUT_CAPS)}
    for name, value in params.items():
        if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
            value = with_defaults(value, merged[name])
        merged[name] = value
    return merged
