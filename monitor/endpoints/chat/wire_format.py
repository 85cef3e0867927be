"""What every wire format provides, and the pieces that they share.

Cases and common parameters are written as for OpenAI Chat; the other formats translate them.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Content, Image, Message, Text, ToolUse
from monitor.domain.request import OUTPUT_CAPS, Request
from monitor.endpoints.attempt import Draft, dollars
from monitor.endpoints.errors import CallError

Json = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
# How Gemini and Bedrock end a reply in which the model wrote a tool call wrongly.
BAD_CALLS = (
    *("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"),
    "malformed_tool_use",
)
SCHEMA_PROMPT = "Answer with JSON that matches this JSON schema:\n"  # where none is taken


@dataclass(slots=True)
class Block:
    """One part of a model's turn in its API's own notation, kept to be handed back."""

    fields: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)  # what a stream adds to each field

    def extend(self, name: str, piece: str) -> None:
        self.pieces.setdefault(name, []).append(piece)

    def whole(self) -> Json:
        return self.fields | {
            name: (self.fields.get(name) or "") + "".join(pieces)
            for name, pieces in self.pieces.items()
        }


class WireFormat(ABC):
    binary_stream = False  # AWS's frames, not server-sent events

    def __init__(self, config: EndpointConfig) -> None:
        self.config = config
        base = urlsplit(config.public_url)
        self.host = base.hostname or ""
        self.base_path = base.path.rstrip("/")

    @property
    def lists_models(self) -> bool:
        """Whether the server may have a list of models that tells which weights it serves."""
        return True

    @abstractmethod
    def path(self) -> str:
        """Where to post, with any query that the format needs."""

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def read(self, document: Json, draft: Draft) -> None:
        """Add one stream event or one whole reply to the draft. Raises CallError."""

    def headers(self) -> dict[str, str]:
        """What the API needs on every request, apart from credentials."""
        return {}

    def key_header(self, key: str) -> dict[str, str]:
        on_azure = self.host.endswith((".azure.com", ".azure.us", ".azure.cn", ".azure-api.net"))
        if on_azure or "/openai/deployments/" in self.base_path:
            return {"api-key": key}
        return {"authorization": f"Bearer {key}"}

    def learn(self, failure: CallError) -> None:  # noqa: B027
        """Adjust later bodies to a dialect that a rejection has revealed."""


def take_output_cap(params: Json, request: Request) -> Any:
    """Remove the output cap from `params`, under whichever name it has, and return it."""
    for name in OUTPUT_CAPS:
        params.pop(name, None)
    return request.output_cap


def take_stop(params: Json) -> Any:
    stop = params.pop("stop", None)
    return [stop] if isinstance(stop, str) else stop


def take_schema(params: Json, request: Request) -> Any:
    """The JSON schema for the answer: the case's, else that of a Chat `response_format`."""
    wanted = params.pop("response_format", None) or {}
    if request.response_schema is not None:
        return request.response_schema
    if wanted.get("type") == "json_object":
        return {"type": "object"}
    return wanted.get("json_schema", {}).get("schema")


def chosen_tool(choice: Any) -> str | None:
    """The name in a Chat `tool_choice` that forces one tool."""
    return choice.get("function", {}).get("name") if isinstance(choice, dict) else None


def merge(body: Mapping[str, Any], params: Mapping[str, Any]) -> Json:
    """Lay `params` over `body`, mapping by mapping. A null removes a key of the body."""
    merged = dict(body)
    for name, value in params.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
            merged[name] = merge(merged[name], value)
        else:
            merged[name] = value
    return merged


def present(**fields: Any) -> Json:
    """The fields that have a value. Zero and false are values."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def content_of(message: Message) -> list[Content]:
    """For APIs that take a list of parts, where an empty string is no part."""
    match content := message.content:
        case [Text("")] if not message.listed:
            return []
    return content


def system_text(request: Request) -> str:
    """Raises ValueError, where leaving an image out would change the question."""
    turns = [turn for turn in request.messages if turn.role in SYSTEM_ROLES]
    if any(isinstance(part, Image) for turn in turns for part in turn.parts):
        raise ValueError("a system message takes only text, so put the image in a user message")
    return "\n\n".join(turn.text for turn in turns)


def without_result_names(messages: Sequence[Message]) -> Iterator[Message]:
    """OpenAI's formats have no name for a tool's result. A case's own turns stay as written."""
    is_after_model = False
    for message in messages:
        if not (result := message.result):
            is_after_model = message.native is not None
        elif is_after_model:
            message = replace(message, parts=(replace(result, name=None), *message.parts[1:]))
        yield message


def calls_of(message: Message) -> list[ToolUse]:
    """Raises ValueError, where leaving a malformed call out would change the conversation."""
    if message.extra.get("tool_calls"):
        raise ValueError("tool_calls should be a list of calls that each have a name")
    return message.calls


def arguments_of(call: ToolUse) -> Any:
    arguments = call.arguments or {}
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def first_logprobs(positions: Any) -> Iterator[tuple[str, float]]:
    """The likeliest first tokens, from a list that both of OpenAI's APIs write alike."""
    for entry in positions[0].get("top_logprobs") or ():
        yield entry.get("token"), entry.get("logprob")


def read_cost(usage: Json, draft: Draft) -> None:
    """What a router says that it charged."""
    cost = usage.get("cost")
    billed = dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if usage.get("is_byok"):  # with the user's own upstream key, that is only OpenRouter's fee
        upstream = dollars((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        billed = upstream and upstream + (billed or 0)
    if billed or draft.billed_usd is None:
        draft.billed_usd = billed


def json_text(arguments: Any) -> str | None:
    """Tool arguments as text, which some servers send as an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, ensure_ascii=False)
