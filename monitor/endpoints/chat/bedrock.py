"""Amazon Bedrock's Converse API."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Content, Image, Message, Text
from monitor.domain.reply import ReplyStatus
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft, Usage, tokens
from monitor.endpoints.call_ids import with_scripted_call_ids
from monitor.endpoints.chat.anthropic import JSON_MODE
from monitor.endpoints.chat.anthropic_schema import output_schema
from monitor.endpoints.chat.claude import EFFORTS, Thinking
from monitor.endpoints.chat.wire_format import (
    BAD_CALLS,
    SCHEMA_PROMPT,
    SYSTEM_ROLES,
    Json,
    WireFormat,
    arguments_of,
    calls_of,
    chosen_tool,
    json_text,
    merge,
    present,
    take_output_cap,
    take_schema,
    take_stop,
)
from monitor.endpoints.errors import CallError, from_event
from monitor.errors import require_extra

# Any other parameter is the model's own, and goes into additionalModelRequestFields.
CONVERSE_FIELDS = (
    *("additionalModelRequestFields", "additionalModelResponseFieldPaths", "guardrailConfig"),
    *("inferenceConfig", "outputConfig", "performanceConfig", "projectIdentifier"),
    *("promptVariables", "requestMetadata", "serviceTier", "system", "toolConfig"),
)
# Where each family of models takes its effort among those. Claude's goes into outputConfig.
EFFORT_FIELDS: dict[str, Callable[[str], Json]] = {
    "gpt-oss|deepseek": lambda effort: {"reasoning_effort": effort},
    r"openai\.gpt-\d": lambda effort: {"reasoning": {"effort": effort}},
    r"amazon\.nova-2": lambda effort: {
        "reasoningConfig": {"type": "disabled"}
        if effort == "none"
        else {"type": "enabled", "maxReasoningEffort": effort}
    },
}
SCHEMA_REJECTED = re.compile(r"(?=.*support)(?!.*effort).*(outputConfig|textFormat)")
TOOL_CHOICES = {"auto": "auto", "required": "any"}
IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")
# The `malformed_*` reasons are absent on purpose: the model answered badly, which is to be graded.
STATUSES: dict[str, ReplyStatus] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
}
# The status that an exception in a stream would have had before the stream began.
EXCEPTION_CODES = {"throttlingException": 429, "validationException": 400}


class Bedrock(WireFormat):
    binary_stream = True

    def __init__(self, config: EndpointConfig) -> None:
        super().__init__(config)
        self._thinking, self._takes_schema = Thinking(), True
        if config.stream:
            require_extra("botocore", "aws", "streaming from Bedrock")

    @property
    def lists_models(self) -> bool:
        return False

    def path(self) -> str:
        action = "converse-stream" if self.config.stream else "converse"
        return f"{self.base_path}/model/{quote(self.config.model, safe='')}/{action}"

    def body(self, request: Request) -> Json:
        params = dict(request.params)
        params.pop("seed", None)  # this API has none
        rules = [turn for turn in request.messages if turn.role in SYSTEM_ROLES]
        system = _blocks(part for turn in rules for part in turn.content)
        json_mode = (params.get("response_format") or {}).get("type") == "json_object"
        schema = output_schema(take_schema(params, request))  # Bedrock takes the same subset
        if json_mode and request.response_schema is None:
            system, schema = [*system, {"text": JSON_MODE}], None
        elif schema is not None and not self._takes_schema:
            system, schema = [*system, {"text": f"{SCHEMA_PROMPT}{json_text(schema)}"}], None
        params.pop("reasoning_effort", None)
        effort, effort_fields = self._effort(request.params)
        params = effort_fields | params
        body = present(
            system=system,
            messages=_turns(request.messages),
            inferenceConfig=present(
                maxTokens=take_output_cap(params, request),
                temperature=params.pop("temperature", None),
                topP=params.pop("top_p", None),
                stopSequences=take_stop(params),
            ),
            toolConfig=_tool_config(request, params.pop("tool_choice", None)),
            outputConfig=present(
                effort=effort,
                textFormat=None if schema is None else _text_format(schema),
            ),
            serviceTier=present(type=params.pop("service_tier", None)),
        )
        own = {name: params.pop(name) for name in CONVERSE_FIELDS if name in params}
        return merge(body | present(additionalModelRequestFields=merge({}, params)), own)

    def _effort(self, params: Mapping[str, Any]) -> tuple[Any, Json]:
        """The effort for outputConfig, and the model's own fields for it."""
        if (effort := params.get("reasoning_effort")) is None:
            return None, {}
        if "anthropic." in self.config.model:
            return EFFORTS.get(effort, effort), present(thinking=self._thinking.asked_in(params))
        for family, fields in EFFORT_FIELDS.items():
            if re.search(family, self.config.model):
                return None, fields(effort)
        if effort in EFFORTS:
            raise ValueError(
                f"Converse has no effort '{effort}', and the model's family is not known by its "
                "id; give the model's own field in params, such as `thinking`"
            )
        return effort, {}

    def learn(self, failure: CallError) -> None:
        self._thinking.learn(failure)
        if SCHEMA_REJECTED.match(failure.message):
            self._takes_schema = False

    def read(self, document: Json, draft: Draft) -> None:
        """A stream's event comes as `{its type: its payload}`."""
        if draft.native is None:
            draft.native = ModelTurn()
        turn: ModelTurn = draft.native
        match document:
            case {"contentBlockDelta": event}:
                turn.add(event.get("contentBlockIndex"), event["delta"], draft)
            case {"contentBlockStart": event}:
                turn.add(event.get("contentBlockIndex"), event["start"], draft)
            case {"messageStop": event}:
                _read_stop(event, draft)
            case {"metadata": event}:
                _read_metadata(event, draft)
                draft.closed = draft.finished
            case {"output": {"message": message}}:
                for index, block in enumerate(message["content"]):
                    turn.add(index, _as_delta(block), draft)
                _read_stop(document, draft)
                _read_metadata(document, draft)
            case {"exception": {"type": kind} as error}:
                raise from_event({**error, "code": EXCEPTION_CODES.get(kind, 500)})
            case {"error": error} if error:
                raise from_event(document)


@dataclass(slots=True)
class ConverseBlock:
    """One content block of a reply, in the pieces that it came in."""

    kind: str  # text, reasoning or call
    call_id: str = ""
    name: str = ""
    by_server: bool = False  # a call that Bedrock answers itself
    text: list[str] = field(default_factory=list)
    signature: str = ""
    redacted: bytes = b""

    def whole(self) -> Json | None:
        text = "".join(self.text)
        if self.kind == "call":
            call = {"toolUseId": self.call_id, "name": self.name, "input": _object(text)}
            return None if self.by_server else {"toolUse": call}
        if self.redacted:
            return {"reasoningContent": {"redactedContent": b64encode(self.redacted).decode()}}
        if self.kind == "reasoning":
            thought = {"text": text} | present(signature=self.signature)
            return {"reasoningContent": {"reasoningText": thought}}
        return {"text": text} if text.strip() else None


@dataclass(slots=True)
class ModelTurn:
    """A reply's blocks. In a tool loop, its reasoning must go back unchanged and in its place."""

    blocks: dict[tuple[int | None, str], ConverseBlock] = field(default_factory=dict)

    def add(self, index: int | None, delta: Json, draft: Draft) -> None:
        if text := delta.get("text"):
            draft.add_text(text)
            self._block(index, "text").text.append(text)
        if thought := delta.get("reasoningContent"):
            draft.add_reasoning(thought.get("text"))
            block = self._block(index, "reasoning")
            block.text.append(thought.get("text") or "")
            block.signature += thought.get("signature") or ""
            block.redacted += b64decode(thought.get("redactedContent") or "")
        if call := delta.get("toolUse"):
            block = self._block(index, "call")
            block.call_id = block.call_id or call.get("toolUseId") or ""
            block.name = block.name or call.get("name") or ""
            if call.get("type") == "server_tool_use":
                block.by_server = True
            if not block.by_server:
                arguments = json_text(call.get("input"))
                draft.add_call(index, call.get("name"), arguments)
                draft.call_ids[index] = block.call_id
                block.text.append(arguments or "")

    def content(self) -> list[Json]:
        return [whole for block in self.blocks.values() if (whole := block.whole())]

    def _block(self, index: int | None, kind: str) -> ConverseBlock:
        if (index, kind) not in self.blocks:
            self.blocks[index, kind] = ConverseBlock(kind)
        return self.blocks[index, kind]


def _as_delta(block: Json) -> Json:
    match block:
        case {"reasoningContent": {"reasoningText": thought}}:
            return {"reasoningContent": thought}
        case {"citationsContent": {"content": cited}}:
            return {"text": "".join(part.get("text", "") for part in cited)}
    return block


def _object(arguments: str) -> Json:
    """Bedrock takes only an object back, even where the model wrote something else."""
    try:
        parsed = json.loads(arguments, strict=False)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _read_stop(event: Json, draft: Draft) -> None:
    reason = event["stopReason"]
    draft.finish(reason, STATUSES.get(reason, "ok"))
    if reason in BAD_CALLS:
        draft.add_bad_call(reason)


def _read_metadata(event: Json, draft: Draft) -> None:
    report = event.get("usage") or {}
    fresh = tokens(report.get("inputTokens"))  # cache tokens are extra
    cached = tokens(report.get("cacheReadInputTokens"))
    written = tokens(report.get("cacheWriteInputTokens"))
    by_life = {one.get("ttl"): one.get("inputTokens") for one in report.get("cacheDetails") or ()}
    draft.usage = Usage(
        input=None if fresh is None else fresh + (cached or 0) + (written or 0),
        output=tokens(report.get("outputTokens")),
        cached=cached,
        cache_write=written,
        cache_write_long=tokens(by_life.get("1h")),
    )
    draft.service_tier = (event.get("serviceTier") or {}).get("type")
    # Only a prompt router says which model answered.
    router = (event.get("trace") or {}).get("promptRouter") or {}
    if invoked := router.get("invokedModelId"):
        draft.served_model = invoked.rpartition("/")[2]


def _turns(messages: Sequence[Message]) -> list[Json]:
    """Roles must alternate, so the results of several calls share one turn."""
    turns: list[Json] = []
    for message in with_scripted_call_ids(messages):
        if message.role in SYSTEM_ROLES:
            continue
        if isinstance(message.native, ModelTurn):
            content = message.native.content()
        elif result := message.result:
            if result.call_id in (None, ""):
                raise ValueError("a tool's turn needs a tool_call_id")
            said = [block for block in _blocks(message.content) if "cachePoint" not in block]
            content = [{"toolResult": {"toolUseId": str(result.call_id), "content": said}}]
        else:
            content = _blocks(message.content)
            for call in calls_of(message):
                use = {"toolUseId": str(call.id), "name": call.name, "input": arguments_of(call)}
                content.append({"toolUse": use})
        role = "user" if message.result else message.role
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += content
        elif content:
            turns.append({"role": role, "content": content})
    return turns


def _blocks(parts: Iterable[Content]) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        if isinstance(part, Image):
            blocks.append({"image": _image(part)})
        elif not isinstance(part, Text):
            blocks.append(part.as_chat())
        elif part.text.strip():  # a blank block is rejected
            blocks.append({"text": part.text})
            if cache := part.extra.get("cache_control"):
                blocks.append({"cachePoint": present(type="default", ttl=cache.get("ttl"))})
    return blocks


def _image(image: Image) -> Json:
    if data := image.base64:
        source: Json = {"bytes": data}
    elif image.url.startswith("s3://"):
        source = {"s3Location": {"uri": image.url}}
    else:
        raise ValueError("Bedrock fetches no image from the web; give a file or a data URL")
    if (kind := (image.media_type or "").removeprefix("image/")) not in IMAGE_FORMATS:
        raise ValueError("Bedrock takes only PNG, JPEG, GIF and WebP images")
    return {"format": kind, "source": source}


def _tool_config(request: Request, choice: Any) -> Json | None:
    called = dict.fromkeys(call.name for turn in request.messages for call in turn.calls)
    if choice == "none":  # Converse has no such choice, so the tools are withheld
        if called:
            raise ValueError("tool_choice cannot be none in a conversation that has tool calls")
        return None
    if not request.tools:
        # A conversation that has tool calls is rejected unless it also declares tools.
        return present(tools=[_tool({"name": name}) for name in called])
    if name := chosen_tool(choice):
        choice = {"tool": {"name": name}}
    elif isinstance(choice, str):
        choice = {TOOL_CHOICES.get(choice, choice): {}}
    return present(tools=[_tool(tool) for tool in request.tools], toolChoice=choice)


def _tool(tool: Mapping[str, Any]) -> Json:
    schema = {"json": tool.get("parameters") or {"type": "object", "properties": {}}}
    described = present(description=tool.get("description"), strict=tool.get("strict"))
    return {"toolSpec": {"name": tool["name"], **described, "inputSchema": schema}}


def _text_format(schema: Any) -> Json:
    definition = {"name": "answer", "schema": json.dumps(schema, default=dict)}
    return {"type": "json_schema", "structure": {"jsonSchema": definition}}
