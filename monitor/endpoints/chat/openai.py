"""OpenAI Chat Completions and its dialects."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Message
from monitor.domain.reply import ReplyStatus
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft, Usage, tokens
from monitor.endpoints.chat.wire_format import (
    BAD_CALLS,
    SCHEMA_PROMPT,
    Json,
    WireFormat,
    first_logprobs,
    json_text,
    merge,
    present,
    read_cost,
    take_output_cap,
    without_result_names,
)
from monitor.endpoints.errors import CallError, from_event

NEW_CAP_HOSTS = (".openai.com", ".azure.com", ".groq.com", ".moonshot.ai", ".moonshot.cn")
OLD_CAP_ADDRESS = re.compile(r"//(api\.deepseek\.com|ollama\.com|[^/]*:11434)(/|$)")
STATUSES: dict[str, ReplyStatus] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
ABORTED = ("error", "abort", "aborted", "insufficient_system_resource")
# Gemini rejects an earlier call without a signature. This is its stand-in for a scripted one.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
SCHEMA_REJECTED = "response_format type is unavailable"  # DeepSeek, also behind a gateway
# The names of Kimi, DeepSeek and Mistral, and Anthropic's as gateways pass it on.
CACHE_READS = (
    *("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens"),
)
CACHE_WRITES = ("cache_write_tokens", "cache_creation_tokens")
DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass(slots=True)
class ChatTurn:
    """What a server wants back with the model's tool calls, in the pieces that it came in."""

    reasoning: dict[str, list[str]] = field(default_factory=dict)  # by the server's name for it
    details: list[Json] = field(default_factory=list)
    extra_content: Any = None  # Gemini's signatures, for the turn and for each call
    call_extras: dict[Hashable, Any] = field(default_factory=dict)

    def add_to(self, turn: Json) -> None:
        turn |= {name: "".join(pieces) for name, pieces in self.reasoning.items()}
        if self.details:
            turn.pop("reasoning", None)  # the same text, without its signatures
            turn["reasoning_details"] = _joined(self.details)
        turn |= present(extra_content=self.extra_content)
        for call, extra in zip(turn.get("tool_calls", ()), self.call_extras.values(), strict=False):
            call |= present(extra_content=extra)


class Chat(WireFormat):
    def __init__(self, config: EndpointConfig) -> None:
        super().__init__(config)
        self._asks_for_usage = True
        self._takes_schema = self.host != "api.deepseek.com"
        self._needs_signatures = self.host.endswith(".googleapis.com") and "gemini" in config.model
        self._cap_name: str | None = None  # None where the server is unknown: as the user wrote it
        if self.host.endswith(NEW_CAP_HOSTS):
            self._cap_name = "max_completion_tokens"
        elif OLD_CAP_ADDRESS.search(config.public_url):
            self._cap_name = "max_tokens"  # these ignore the newer name without a word

    def path(self) -> str:
        return self.base_path.removesuffix("/chat/completions") + "/chat/completions"

    def headers(self) -> dict[str, str]:
        return {"x-openrouter-metadata": "enabled"} if self.host.endswith("openrouter.ai") else {}

    def body(self, request: Request) -> Json:
        params = dict(request.params)
        as_written = "max_completion_tokens" if "max_completion_tokens" in params else "max_tokens"
        body = present(
            model=self.config.model,
            messages=[self._turn(message) for message in without_result_names(request.messages)],
            stream=self.config.stream or None,
            tools=[{"type": "function", "function": tool} for tool in request.tools],
            **{self._cap_name or as_written: take_output_cap(params, request)},
        )
        if params.get("stream", self.config.stream) and self._asks_for_usage:
            body["stream_options"] = {"include_usage": True}
        if request.top_logprobs:
            body |= {"logprobs": True, "top_logprobs": request.top_logprobs}
        if request.response_schema is not None:
            schema = {"name": "answer", "schema": request.response_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if not request.tools and "tools" not in params:
            params.pop("tool_choice", None)
        body = merge(body, params)
        return body if self._takes_schema else _with_schema_in_prompt(body)

    def learn(self, failure: CallError) -> None:
        if "stream_options" in failure.message:
            self._asks_for_usage = False
        elif SCHEMA_REJECTED in failure.message:
            self._takes_schema = False
        elif "max_completion_tokens" in failure.message and re.search(
            r"(?i)unsupported|not supported|unrecognized|unknown|not permitted", failure.message
        ):
            wants_new = re.search(r"\bmax_tokens\b.*max_completion_tokens", failure.message)
            self._cap_name = "max_completion_tokens" if wants_new else "max_tokens"

    def read(self, document: Json, draft: Draft) -> None:
        groq = document.get("x_groq") or {}
        draft.name_model(document.get("model"))
        draft.fingerprint = document.get("system_fingerprint") or draft.fingerprint
        draft.upstream = _upstream(document) or draft.upstream
        draft.request_id = draft.request_id or groq.get("id")
        draft.identify(document.get("id"))
        draft.service_tier = document.get("service_tier") or draft.service_tier
        choices = document.get("choices") or ()
        choice: Json = next((one for one in choices if not one.get("index")), {})
        if usage := document.get("usage") or choice.get("usage") or groq.get("usage"):
            _read_usage(usage, draft)
        if error := document.get("error") or choice.get("error") or groq.get("error"):
            raise from_event({"error": error})
        if document.get("object") == "error":  # older vLLM
            raise from_event(document)
        if isinstance(logprobs := choice.get("logprobs"), dict):
            draft.add_logprobs(first_logprobs(logprobs.get("content")))
        if message := choice.get("delta") or choice.get("message"):
            _read_message(message, draft)
            draft.finished = draft.finished or not draft.streamed
        if (own := _providers_reason(choice)) in BAD_CALLS:
            draft.add_bad_call(own)
            draft.finish(own, "ok")
        elif reason := choice.get("finish_reason"):
            if reason in ABORTED:
                raise CallError("server", f"the server gave up on the reply ({reason})", retry=True)
            draft.finish(reason, STATUSES.get(reason, "ok"))
        if draft.fingerprint == "fp_ollama":
            self._cap_name = "max_tokens"

    def _turn(self, message: Message) -> Json:
        turn = message.as_chat()
        if isinstance(message.native, ChatTurn):
            message.native.add_to(turn)
        if self._needs_signatures and message.calls:
            turn["tool_calls"][0].setdefault("extra_content", UNSIGNED)  # only the first is signed
        return turn


def _with_schema_in_prompt(body: Json) -> Json:
    """For a server that can promise JSON, but takes no schema."""
    asked = body.get("response_format") or {}
    if asked.get("type") != "json_schema":
        return body
    prompt = f"{SCHEMA_PROMPT}{json_text(asked['json_schema']['schema'])}"
    messages = [{"role": "system", "content": prompt}, *body["messages"]]
    return body | {"messages": messages, "response_format": {"type": "json_object"}}


def _joined(details: list[Json]) -> list[Json]:
    """A signature covers a whole block of reasoning, which a stream sends in pieces before it."""
    blocks: list[Json] = []
    for piece in details:
        last, text = blocks[-1] if blocks else {}, DETAIL_TEXT.get(piece.get("type", ""))
        same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if text and same_block and not (last.get("signature") and piece.get(text)):
            last |= present(**piece) | {text: (last.get(text) or "") + (piece.get(text) or "")}
        else:
            blocks.append(dict(piece))
    return blocks


def _read_reasoning(message: Json, turn: ChatTurn, draft: Draft) -> None:
    newer = message.get("reasoning") and not message.get("reasoning_content")
    name = "reasoning" if newer else "reasoning_content"
    if isinstance(text := message.get(name), str):  # DeepSeek wants even an empty one back
        turn.reasoning.setdefault(name, []).append(text)
    draft.add_reasoning(text)
    for detail in message.get("reasoning_details") or ():
        turn.details.append(detail)
        draft.grow(sum(len(value) for value in detail.values() if isinstance(value, str)))
        if not text:  # Snowflake has it only here
            draft.add_reasoning(detail.get("text") or detail.get("summary"))
            draft.summarised = draft.summarised or bool(detail.get("summary"))


def _read_message(message: Json, draft: Draft) -> None:
    turn = draft.native = draft.native or ChatTurn()
    _read_reasoning(message, turn, draft)
    turn.extra_content = message.get("extra_content") or turn.extra_content
    content = message.get("content")
    if isinstance(content, list):
        for part in content:
            draft.add_reasoning(Message.from_chat({"content": part.get("thinking") or None}).text)
            draft.add_text(part.get("text"))
    else:
        draft.add_text(content)
    draft.add_refusal(message.get("refusal"))
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        name = function.get("name")
        key = _call_key(call, name, draft)
        draft.add_call(key, name, json_text(function.get("arguments")))
        if call.get("id"):
            draft.call_ids.setdefault(key, str(call["id"]))
        turn.call_extras[key] = call.get("extra_content") or turn.call_extras.get(key)


def _call_key(call: Json, name: str | None, draft: Draft) -> Hashable:
    """Pieces are grouped by index, but some servers omit it or give every call the same one."""
    index, known = call.get("index"), draft.call_keys
    if draft.streamed:
        for key in reversed(known):
            assert isinstance(key, tuple)
            same_id = call.get("id") == key[1] if call.get("id") else index is not None or not name
            if key[0] == index and (same_id or not name):
                return key
    return (index, call.get("id"), len(known))


def _providers_reason(choice: Json) -> str:
    """Gateways turn it into one of OpenAI's, and keep it beside that."""
    extra = choice.get("provider_specific_fields") or {}
    own = choice.get("native_finish_reason") or extra.get("native_finish_reason")
    return str(own or choice.get("finish_reason")).lower()


def _upstream(document: Json) -> Any:
    if metadata := document.get("openrouter_metadata"):
        for endpoint in (metadata.get("endpoints") or {}).get("available") or ():
            if endpoint.get("selected"):
                return endpoint.get("provider")
    return document.get("provider")


def _read_usage(report: Json, draft: Draft) -> None:
    details = report.get("prompt_tokens_details") or {}
    cached = _largest(details.get("cached_tokens"), *map(report.get, CACHE_READS))
    written = _largest(*map(details.get, CACHE_WRITES), report.get("cache_creation_input_tokens"))
    by_life = details.get("cache_creation_token_details") or report.get("cache_creation") or {}
    usage = Usage(
        input=tokens(report.get("prompt_tokens")),
        output=tokens(report.get("completion_tokens")),
        cached=cached,
        cache_write=written,
        cache_write_long=tokens(by_life.get("ephemeral_1h_input_tokens")),
        reasoning=tokens((report.get("completion_tokens_details") or {}).get("reasoning_tokens")),
    )
    in_cache = (cached or 0) + (written or 0)
    if usage.input is not None and in_cache > usage.input:  # left out, as Anthropic does
        usage.input += in_cache
    draft.count(usage, report.get("total_tokens"))
    read_cost(report, draft)


def _largest(*spellings: Any) -> int | None:
    return max((count for count in map(tokens, spellings) if count is not None), default=None)
