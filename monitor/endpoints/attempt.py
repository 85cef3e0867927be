"""What one attempt at a call brings back: a draft of the reply, or a failure."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from io import StringIO
from itertools import islice
from typing import Any

from monitor.domain.hashes import digest
from monitor.domain.message import Message, Text, ToolUse
from monitor.domain.reply import Reply, ReplyStatus, ToolCall
from monitor.endpoints.errors import MAX_REPLY_BYTES, WRONG_SHAPE, CallError, too_large
from monitor.endpoints.redaction import storable

# Servers without a reasoning parser leave it in the text. The chat template may have swallowed
# the opening tag, and a reply that was cut off lacks the closing one.
THINKING = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)\s*", re.DOTALL)
MAX_TOKENS = 100_000_000  # more is a garbled count, and would overflow a database column
MAX_BILLED_USD = 10_000
GATEWAY_TIMEOUTS = (504, 524)
MAX_LABEL = 200
LABELS = ("finish_reason", "request_id", "served_model", "fingerprint", "upstream")
MAX_LOGPROBS = 20
MIN_DECODING_SECONDS = 0.005  # less than this is one burst from a buffer, not a rate


def tokens(value: Any) -> int | None:
    """A token count, or None for anything that cannot be one."""
    if isinstance(value, str) and value.isascii() and value.isdigit():
        value = float(value)
    return int(value) if type(value) in (int, float) and 0 <= value < MAX_TOKENS else None


def dollars(value: Any) -> float | None:
    """What a call was billed, or None for anything that cannot be that."""
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if 0 <= amount < MAX_BILLED_USD else None


@dataclass(slots=True)
class Usage:
    input: int | None = None  # cache reads and writes included
    output: int | None = None  # reasoning included
    cached: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    cache_write_long: int | None = None  # those of the writes that are kept for an hour or more

    def settle(self, total: int | None) -> None:
        """Some providers count reasoning beside the output, not in it. The total tells which."""
        if total is None or self.input is None or total - self.input < (self.output or 0):
            return
        uncounted = total - self.input - (self.output or 0)
        if uncounted and self.output is not None and not self.reasoning:
            self.reasoning = uncounted
        self.output = total - self.input


@dataclass(slots=True)
class Draft:
    """A reply in the making. A backend adds the pieces, and it keeps the time of each."""

    now: float = 0.0  # seconds from sending the request to the bytes being read
    streamed: bool = False
    finished: bool = False  # the model has said why it stopped
    closed: bool = False  # the last event has come; usage can follow the finish
    summarised: bool = False  # the reasoning text is a digest, so it is not timed token by token
    status: ReplyStatus = "ok"
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    billed_usd: float | None = None
    request_id: str | None = None
    reply_id: str | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    upstream: str | None = None
    fallbacks: int | None = None
    size: int = 0
    ttft_ms: float | None = None  # of an application, whose pieces are not timed one by one
    document: Any = None  # as in Reply
    transcript: tuple[dict[str, Any], ...] = ()  # as in Reply
    native: Any = None  # as in Message
    call_ids: dict[Hashable, str] = field(default_factory=dict)  # by the key of `add_call`
    service_tier: str | None = None
    speed: str | None = None  # which Anthropic prices apart from the tier
    logprobs: dict[str, float] | None = None  # as in Reply
    embedding: tuple[float, ...] | None = None

    _first_model: str | None = None
    _text: StringIO = field(default_factory=StringIO)
    _reasoning: StringIO = field(default_factory=StringIO)
    _refusal: StringIO = field(default_factory=StringIO)
    _calls: dict[Hashable, tuple[str, StringIO]] = field(default_factory=dict)
    _text_arrivals: list[tuple[int, float]] = field(default_factory=list)  # offset, time
    _first_token: float | None = None
    _first_call: float | None = None
    _last_token: float = 0.0

    def name_model(self, name: str | None) -> None:
        """A router first gives its own name, then that of the model that it chose."""
        if name and name != self._first_model:
            self._first_model, self.served_model = self._first_model or name, name

    def identify(self, reply_id: str | None) -> None:
        if reply_id and not self.reply_id:
            self.reply_id, self.request_id = digest(reply_id), self.request_id or reply_id

    def count(self, usage: Usage, total: Any) -> None:
        """Some gateways follow the real counts with a chunk of zeros."""
        if usage.input or usage.output:
            self.usage = usage
            usage.settle(tokens(total))

    def add_bad_call(self, reason: str, written: str | None = None) -> None:
        """Under a name that no tool has, it is wrong whether or not a call was expected."""
        self.add_call(reason, reason, written)

    def add_text(self, piece: str | None) -> None:
        if piece:
            if not self._text_arrivals or self._text_arrivals[-1][1] != self.now:
                self._text_arrivals.append((self._text.tell(), self.now))
            self._arrived(self._text.write(piece))

    def add_reasoning(self, piece: str | None) -> None:
        if piece:
            self._arrived(self._reasoning.write(piece))

    def add_refusal(self, piece: str | None) -> None:
        if piece:
            self._arrived(self._refusal.write(piece))

    def add_call(self, key: Hashable, name: str | None, arguments: str | None) -> None:
        """Pieces with the same key belong to one tool call."""
        known_name, written = self._calls.get(key) or ("", StringIO())
        self._calls[key] = (known_name or str(name or ""), written)
        if self._first_call is None:
            self._first_call = self.now
        self._arrived(len(name or "") + written.write(arguments or "") + 1)

    def add_logprobs(self, likeliest: Iterable[tuple[str, float]]) -> None:
        """Only the first token's are kept. Garbled ones are left out, and spoil no answer."""
        if self.logprobs is not None:
            return
        with suppress(*WRONG_SHAPE, OverflowError):
            for token, value in islice(likeliest, MAX_LOGPROBS):
                if isinstance(token, str) and type(value) in (int, float) and math.isfinite(value):
                    self.logprobs = self.logprobs or {}
                    # Tokens that are parts of a character can have the same text.
                    self.logprobs[token] = max(value, self.logprobs.get(token, value))

    def replace_calls(self, calls: list[tuple[Any, str | None]]) -> None:
        """Take the final form of the tool calls, and keep the times of any earlier pieces."""
        if not self._calls:
            self.add_call(0, None, None)
        self._calls = {
            key: (str(name or ""), StringIO(arguments))
            for key, (name, arguments) in enumerate(calls)
        }

    def grow(self, size: int) -> None:
        """Count what is kept of the reply, in `native` too, against the size cap."""
        self.size += size
        if self.size > MAX_REPLY_BYTES:
            raise too_large()

    @property
    def call_keys(self) -> list[Hashable]:
        return list(self._calls)

    @property
    def has_answer(self) -> bool:
        return bool(self._text_arrivals or self._calls or self._refusal.tell())

    @property
    def has_reasoning(self) -> bool:
        return self._reasoning.tell() > 0

    def finish(self, reason: object, status: ReplyStatus) -> None:
        self.finished = True
        if self.status == "ok":  # a later plain "stop" does not undo a cut or a refusal
            self.finish_reason, self.status = str(reason), status

    def reply(self, clean: Callable[[str], str]) -> Reply:
        """`clean` is for the labels. Graders must see the answer as it came."""
        text = self._text.getvalue()
        inline_reasoning, answer_start = _split_thinking(text, self.has_reasoning)
        refusal = storable(self._refusal.getvalue()) or None
        reply = Reply(
            text=storable(text[answer_start:]),
            reasoning=storable(self._reasoning.getvalue() + inline_reasoning),
            tool_calls=tuple(
                ToolCall(storable(name), storable(arguments.getvalue()) or "{}")
                for name, arguments in self._calls.values()
            ),
            status="refused" if refusal else self.status,
            refusal=refusal,
            latency_ms=self.now * 1000,
            document=self.document,
            embedding=self.embedding,
            logprobs=self.logprobs
            and {clean(token)[:MAX_LABEL]: value for token, value in self.logprobs.items()},
        )
        if reply.tool_calls:
            reply.turn = self._turn(reply)
        self.describe(reply, clean)
        if self.streamed and self._first_token is not None:
            first_answer = self._first_answer(text, answer_start)
            reply.ttft_ms = self._first_token * 1000
            reply.first_answer_ms = None if first_answer is None else first_answer * 1000
            all_seen = bool(reply.reasoning) and not self.summarised
            reply.tokens_per_second = self._rate(first_answer, all_seen)
        if self.ttft_ms is not None:
            reply.ttft_ms = self.ttft_ms
        return reply

    def describe(self, reply: Reply, clean: Callable[[str], str]) -> None:
        """Copy what is known even of a failed call: who served it, and what it used."""
        for name in LABELS:
            if label := getattr(self, name):
                setattr(reply, name, clean(str(label))[:MAX_LABEL] or None)
        reply.reply_id, reply.fallbacks = self.reply_id, self.fallbacks
        reply.transcript = self.transcript
        usage = self.usage
        if usage.input or usage.output:  # gateways fill in zeros for counts that they lack
            reply.input_tokens, reply.output_tokens = usage.input, usage.output
            reply.cached_tokens, reply.cache_write_tokens = usage.cached, usage.cache_write
            reply.reasoning_tokens = usage.reasoning

    def _turn(self, reply: Reply) -> Message:
        calls = (
            ToolUse(self.call_ids.get(key, ""), call.name, call.arguments)
            for key, call in zip(self._calls, reply.tool_calls, strict=True)
        )
        said = [Text(reply.text)] if reply.text else []
        return Message("assistant", (*said, *calls), native=self.native)

    def _arrived(self, size: int) -> None:
        if self._first_token is None:
            self._first_token = self.now
        self._last_token = self.now
        self.grow(size)

    def _first_answer(self, text: str, start: int) -> float | None:
        if not (answer := text[start:].lstrip()):
            return self._first_call
        offset = len(text) - len(answer)
        index = bisect_right(self._text_arrivals, offset, key=lambda arrival: arrival[0]) - 1
        time = self._text_arrivals[index][1]
        return time if self._first_call is None else min(time, self._first_call)

    def _rate(self, first_answer: float | None, reasoning_seen: bool) -> float | None:
        """Tokens after the first, over the time they took. Unseen reasoning is left out."""
        count, start = self.usage.output or 0, self._first_token
        if self.usage.reasoning and not reasoning_seen:
            count, start = count - self.usage.reasoning, first_answer
        if start is None or count < 2 or self._last_token - start < MIN_DECODING_SECONDS:
            return None
        return (count - 1) / (self._last_token - start)


@dataclass(slots=True)
class Attempt:
    draft: Draft = field(default_factory=Draft)
    failure: CallError | None = None
    sent: bool = False  # the request reached the endpoint
    http_status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # of the response
    is_probe: bool = False
    seconds: float = 0.0  # that it lasted

    def discard(self, failure: CallError) -> None:
        """For a replay, nothing of which tells of the model. Its id is kept to know it again."""
        self.draft, self.failure = Draft(reply_id=self.draft.reply_id), failure

    @property
    def may_be_billed(self) -> bool:
        """Providers charge for work that they began, and not for requests that they turned down."""
        if not self.sent or (self.failure and self.failure.fault == "replay"):
            return False
        return (
            self.http_status is None
            or self.http_status < 300
            or self.http_status in GATEWAY_TIMEOUTS
        )

    @property
    def has_timed_out(self) -> bool:
        """By our own clock, and not a gateway's."""
        is_refused = self.http_status is not None and self.http_status >= 300
        return self.failure is not None and self.failure.fault == "timeout" and not is_refused

    @property
    def is_cut_off(self) -> bool:
        """We stopped hearing from the model, which may have gone on writing."""
        if self.failure is None:
            return False
        if self.http_status is not None and self.http_status >= 300:
            return self.http_status in GATEWAY_TIMEOUTS
        return self.has_timed_out or self.failure.is_broken_off


def _split_thinking(text: str, parsed_by_server: bool) -> tuple[str, int]:
    """The reasoning at the start of a text, and where the answer begins."""
    thoughts, start = [], 0
    before, closing, after = text.partition("</think>")
    if closing and "<think>" not in before and not (parsed_by_server and before.strip()):
        thoughts, start = [before], len(text) - len(after.lstrip())
    while block := THINKING.match(text, start):
        thoughts.append(block[1])
        start = block.end()
    return "\n".join(thoughts).strip(), start
