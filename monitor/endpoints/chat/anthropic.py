"""The Anthropic Messages API."""

import json
import re
from collections.abc import Mapping
from typing import Any

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import CallId, Content, Image, Message, Text, ToolUse
from monitor.domain.reply import ReplyStatus
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft, tokens
from monitor.endpoints.call_ids import with_scripted_call_ids
from monitor.endpoints.chat import vertex
from monitor.endpoints.chat.anthropic_schema import output_schema
from monitor.endpoints.chat.claude import EFFORTS, THINKS_BY_DEFAULT, Thinking
from monitor.endpoints.chat.wire_format import (
    SYSTEM_ROLES,
    Block,
    Json,
    WireFormat,
    arguments_of,
    calls_of,
    chosen_tool,
    content_of,
    json_text,
    merge,
    present,
    read_cost,
    system_text,
    take_output_cap,
    take_schema,
    take_stop,
)
from monitor.endpoints.errors import CallError, from_event

VERSION = "2023-06-01"  # the later one rejects any temperature
VERTEX_VERSION = "vertex-2023-10-16"
DEFAULT_CAP = 8192  # the API demands one
THINKING_CAP = 32_000  # thinking counts against it, and every model that thinks allows this much
TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
# The API has no JSON mode, and a schema for any object would allow only the empty one.
JSON_MODE = "Answer with one JSON object and nothing else."
STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")
# What a model wrote before it gave way to a fallback, and must not be handed back.
ABANDONED = ("thinking", "redacted_thinking", "tool_use")
STATUSES: dict[str, ReplyStatus] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "refusal": "refused",
}


class Anthropic(WireFormat):
    def __init__(self, config: EndpointConfig) -> None:
        super().__init__(config)
        self._thinking = Thinking()

    @property
    def on_vertex(self) -> bool:
        return vertex.is_vertex(self.base_path)

    @property
    def lists_models(self) -> bool:
        return not self.on_vertex

    def path(self) -> str:
        if self.on_vertex:
            method = "streamRawPredict" if self.config.stream else "rawPredict"
            return f"{vertex.model_path(self.base_path, 'anthropic', self.config.model)}:{method}"
        base = self.base_path.removesuffix("/messages")
        # Anthropic's own clients take an address without the version, so users have both kinds.
        return f"{base}/messages" if re.search(r"/v\d+$", base) else f"{base}/v1/messages"

    def headers(self) -> dict[str, str]:
        return {} if self.on_vertex else {"anthropic-version": VERSION}

    def key_header(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if self.on_vertex else {"x-api-key": key}

    def body(self, request: Request) -> Json:
        params = dict(request.params)
        params.pop("seed", None)  # this API has none
        choice = _tool_choice(params.pop("tool_choice", None))
        effort = params.pop("reasoning_effort", None)
        thinking = params.pop("thinking", self._thinking.asked_in(request.params))
        system = system_text(request)
        json_mode = (params.get("response_format") or {}).get("type") == "json_object"
        schema = output_schema(take_schema(params, request))
        if json_mode and request.response_schema is None:
            system, schema = f"{system}\n\n{JSON_MODE}".lstrip(), None
        on_vertex = self.on_vertex
        body = present(
            model=None if on_vertex else self.config.model,
            anthropic_version=VERTEX_VERSION if on_vertex else None,
            system=system,
            messages=_turns(request),
            stream=self.config.stream or None,
            max_tokens=take_output_cap(params, request) or self._default_cap(thinking or {}),
            stop_sequences=take_stop(params),
            tools=[_tool(tool) for tool in request.tools],
            tool_choice=choice if request.tools or "tools" in params else None,
            thinking=thinking,
            output_config=present(
                effort=EFFORTS.get(effort, effort),
                format=None if schema is None else {"type": "json_schema", "schema": schema},
            ),
        )
        return merge(body, params)

    def _default_cap(self, thinking: Json) -> Any:
        by_default = not thinking and THINKS_BY_DEFAULT.search(self.config.model)
        if by_default or thinking.get("type") == "adaptive":
            return THINKING_CAP
        return DEFAULT_CAP + thinking.get("budget_tokens", 0)

    def learn(self, failure: CallError) -> None:
        self._thinking.learn(failure)

    def read(self, document: Json, draft: Draft) -> None:
        kind = document.get("type")
        if kind == "content_block_delta":
            _read_delta(document.get("index"), document["delta"], draft)
        elif kind == "content_block_start":
            _read_block(document.get("index"), document["content_block"], draft)
        elif kind == "message_start":
            _read_message(document["message"], draft)
        elif kind == "message_delta":
            _read_message({**document.get("delta", {}), "usage": document.get("usage")}, draft)
        elif kind == "message_stop":
            draft.closed = True
        elif kind == "error" or document.get("error"):
            raise from_event(document)
        elif not draft.streamed and "content" in document:
            _read_message(document, draft)
            draft.finished = True


def _turns(request: Request) -> list[Json]:
    turns: list[Json] = []
    results: list[Json] = []
    for message in with_scripted_call_ids(request.messages):
        if message.role in SYSTEM_ROLES:
            continue
        if result := message.result:
            if not results:  # the results of parallel calls are one turn
                turns.append({"role": "user", "content": results})
            call_id = _call_id(result.call_id) or None
            block = {"type": "tool_result", "tool_use_id": call_id, "content": _content(message)}
            results.append(block)
            continue
        results = []
        if message.native:
            content = _handed_back(message.native)
        elif calls := calls_of(message):
            content = [*map(_block, content_of(message)), *map(_tool_use, calls)]
        else:
            content = _content(message)
        turns.append({"role": message.role, "content": content})
    return turns


def _tool_use(call: ToolUse) -> Json:
    use = {"type": "tool_use", "id": _call_id(call.id), "name": call.name}
    return use | {"input": arguments_of(call)}


def _call_id(written: CallId) -> str:
    """Other providers' ids, as in a recorded conversation, may have characters that it rejects."""
    return "" if written is None else re.sub(r"[^\w-]", "_", str(written), flags=re.ASCII)


def _content(message: Message) -> Any:
    parts = message.content
    if all(isinstance(part, Text) for part in parts) and not message.listed:
        return message.text
    return [_block(part) for part in parts]


def _block(part: Content) -> Json:
    if isinstance(part, Text):
        return part.as_block() | {"text": part.text}
    if not isinstance(part, Image):
        return part.as_chat()
    if part.anthropic:
        return dict(part.anthropic)
    source: Json = {"type": "url", "url": part.url}
    if data := part.base64:
        source = {"type": "base64", "media_type": part.media_type, "data": data}
    return {"type": "image", "source": source} | present(
        cache_control=part.extra.get("cache_control")
    )


def _handed_back(native: Mapping[Any, Block]) -> list[Json]:
    """The model's turn as it came: the API checks the signatures and order of its thinking."""
    blocks: list[Json] = []
    for block in map(Block.whole, native.values()):
        if block.get("type") == "fallback":
            blocks = [earlier for earlier in blocks if earlier.get("type") not in ABANDONED]
        if arguments := block.pop("partial_json", None):
            block["input"] = _input(arguments)
        if block.get("type") != "text" or block.get("text", "").strip():  # it rejects blank text
            blocks.append(block)
    return blocks


def _input(arguments: str) -> Json:
    """A stream may hold invalid arguments, but the API takes back only an object."""
    try:
        value = json.loads(arguments)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"INVALID_JSON": arguments}


def _tool(tool: Mapping[str, Any]) -> Json:
    described = present(name=tool["name"], description=tool.get("description"))
    return described | {"input_schema": tool.get("parameters") or {"type": "object"}}


def _tool_choice(choice: Any) -> Any:
    if name := chosen_tool(choice):
        return {"type": "tool", "name": name}
    return {"type": TOOL_CHOICES.get(choice, choice)} if isinstance(choice, str) else choice


def _read_block(index: int | None, block: Json, draft: Draft) -> None:
    draft.add_text(block.get("text"))
    draft.add_reasoning(block.get("thinking"))
    if block.get("type") == "tool_use":
        draft.add_call(index, block.get("name"), json_text(block.get("input") or None))
        draft.call_ids[index] = block.get("id") or ""
    elif block.get("type") == "fallback":
        draft.name_model((block.get("to") or {}).get("model"))
        if draft.call_keys:  # those of the model that declined
            draft.replace_calls([])
    draft.native = draft.native or {}
    draft.native[index] = Block(block)


def _read_delta(index: int | None, delta: Json, draft: Draft) -> None:
    draft.add_text(delta.get("text"))
    draft.add_reasoning(delta.get("thinking"))
    if "partial_json" in delta and index in draft.call_keys:
        draft.add_call(index, None, delta["partial_json"])
    if draft.native and (block := draft.native.get(index)):
        for name in STREAMED_FIELDS:
            if piece := delta.get(name):
                block.extend(name, piece)


def _read_message(message: Json, draft: Draft) -> None:
    draft.summarised = True
    draft.name_model(message.get("model"))
    draft.identify(message.get("id"))
    for index, block in enumerate(message.get("content") or ()):
        _read_block(index, block, draft)
    if usage := message.get("usage"):
        _read_usage(usage, draft)
    if reason := message.get("stop_reason"):
        draft.finish(reason, STATUSES.get(reason, "ok"))
        if reason == "refusal":
            draft.add_refusal((message.get("stop_details") or {}).get("explanation"))


def _read_usage(report: Json, draft: Draft) -> None:
    """Counts are cumulative, and a later event may lack or zero some. Cache tokens are extra."""
    usage = draft.usage

    def latest(value: Any, earlier: int | None) -> int | None:
        count = tokens(value)
        return count if count or earlier is None else earlier

    def in_cache() -> int:
        return (usage.cached or 0) + (usage.cache_write or 0)

    fresh = None if usage.input is None else usage.input - in_cache()
    fresh = latest(report.get("input_tokens"), fresh)
    usage.cached = latest(report.get("cache_read_input_tokens"), usage.cached)
    usage.cache_write = latest(report.get("cache_creation_input_tokens"), usage.cache_write)
    usage.input = None if fresh is None else fresh + in_cache()
    usage.output = latest(report.get("output_tokens"), usage.output)
    details = report.get("output_tokens_details") or {}
    usage.reasoning = latest(details.get("thinking_tokens"), usage.reasoning)
    writes = report.get("cache_creation") or {}
    usage.cache_write_long = latest(writes.get("ephemeral_1h_input_tokens"), usage.cache_write_long)
    draft.service_tier = report.get("service_tier") or draft.service_tier
    draft.speed = report.get("speed") or draft.speed
    read_cost(report, draft)
