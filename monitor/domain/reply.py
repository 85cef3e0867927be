"""What comes back from an endpoint, whatever its wire format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from monitor.domain.message import Message

ReplyStatus = Literal["ok", "truncated", "refused", "error", "unsupported"]
Fault = Literal[
    "auth",
    "forbidden",  # which may be about the key, the prompt or a parameter
    "quota",
    "request",
    "unreachable",
    "timeout",
    "rate_limit",
    "server",
    "replay",  # a cache answered, and the model did not
]


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str  # JSON text as the model wrote it, which may be invalid


@dataclass(slots=True)
class Reply:
    """One call's outcome. Custom graders receive this. Unknown values are None, never 0."""

    text: str = ""  # the answer, without reasoning
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    status: ReplyStatus = "ok"
    finish_reason: str | None = None  # the provider's own word
    refusal: str | None = None
    fault: Fault | None = None  # set when the status is "error"
    error: str | None = None  # for a person, with keys removed

    latency_ms: float | None = None  # the successful attempt only; of errors, only timeouts
    ttft_ms: float | None = None
    first_answer_ms: float | None = None
    tokens_per_second: float | None = None
    attempts: int = 1

    input_tokens: int | None = None  # cache reads and writes included
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None  # reasoning included
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    # The list behind cost_usd, in the keys of the `price` setting; None if the provider billed it.
    price: Mapping[str, float] | None = None
    spent_usd: float = 0.0  # for budgets: every attempt, at an estimate where usage is missing

    request_id: str | None = None
    reply_id: str | None = None  # a hash of the id in the body, which a cache replays with it
    served_model: str | None = None
    fingerprint: str | None = None
    upstream: str | None = None  # the deployment or provider that a gateway chose
    fallbacks: int | None = None  # that the gateway went through
    error_summary: str | None = None  # the error without the server's words, which may quote a case

    document: Any = None  # an application's whole reply, parsed if it is JSON
    turn: Message | None = None  # if it calls tools: what to hand back with their results
    # The turns before this answer, written like a case's messages: those that a tool loop added,
    # with `reasoning`, or all of a conversation that was played in a session.
    transcript: tuple[dict[str, Any], ...] = ()
    logprobs: Mapping[str, float] | None = None  # of the likeliest first tokens; for probes
    embedding: tuple[float, ...] | None = None  # if that was asked for

    @property
    def is_from_a_session(self) -> bool:
        return any(turn["role"] == "user" for turn in self.transcript)

    @property
    def is_cut_before_answer(self) -> bool:
        """The output cap was used up, as by reasoning, before any answer began."""
        return self.status == "truncated" and not self.text.strip() and not self.tool_calls
