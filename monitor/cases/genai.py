"""The request and the reply in a span, by OpenTelemetry's conventions for generative AI."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from monitor.cases.blocks import are_blocks
from monitor.cases.exchanges import check_roles, check_whole, is_turns
from monitor.cases.left_out import NoModelCall, Unusable
from monitor.domain.values import as_text, structure_in

MODEL_CALLS = ("chat", "text_completion", "generate_content", "completion")
MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


class Event(NamedTuple):
    name: str
    fields: dict[str, Any]  # its attributes, and the keys of its body


def exchange(
    attributes: dict[str, Any], events: Sequence[Event], has_failed: bool
) -> dict[str, Any]:
    """As a record of a request log."""
    for event in events:  # an event may carry the attributes that are too large for the span
        if event.name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
            attributes = event.fields | attributes
    messages = _messages(attributes, events)
    if not messages and attributes.get("openinference.span.kind") == "LLM":
        raise Unusable("the span follows OpenInference's conventions, which are not read")
    operation = attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type")
    if operation not in MODEL_CALLS and (
        operation or not (messages or "gen_ai.request.model" in attributes)
    ):
        raise NoModelCall
    if not messages:
        raise Unusable("the span has no messages; have the instrumentation capture their content")
    if has_failed or attributes.get("error.type"):
        raise Unusable("the request failed or its reply is empty")
    check_roles(messages)
    reasons = structure_in(attributes.get("gen_ai.response.finish_reasons"))
    check_whole({"finish_reason": reasons[0] if isinstance(reasons, list) and reasons else reasons})
    tools = _structure(attributes, "gen_ai.tool.definitions") or [
        one | {"parameters": structure_in(one.get("parameters") or one.get("input_schema"))}
        for one in _numbered(attributes, "llm.request.functions")
    ]
    request = {
        "messages": messages,
        "system": _structure(attributes, "gen_ai.system_instructions"),
        "tools": list(map(structure_in, tools)) if isinstance(tools, list) else tools,
    }
    match _structure(attributes, "gen_ai.request.structured_output_schema"):
        case {"type": "json_object" | "text"}:  # a response format that has no schema
            pass
        case {"json_schema": {"schema": schema}} | {"schema": schema} | (dict() as schema):
            request["response_format"] = {"json_schema": {"schema": schema}}
    return {"request": request, "response": _reply(attributes, events)}


def _messages(attributes: dict[str, Any], events: Sequence[Event]) -> Any:
    if messages := _structure(attributes, "gen_ai.input.messages"):
        return messages
    if numbered := _numbered(attributes, "gen_ai.prompt"):
        return [_message(one, "user") for one in numbered]
    if prompt := _structure(attributes, "gen_ai.prompt"):
        turns = prompt.get("messages") if isinstance(prompt, dict) else prompt
        return turns if is_turns(turns) else as_text(prompt)
    named = ((MESSAGE_EVENT.fullmatch(event.name), event.fields) for event in events)
    return [_message(fields, role[1]) for role, fields in named if role]


def _reply(attributes: dict[str, Any], events: Sequence[Event]) -> Any:
    """The first, since each of the others is another choice."""
    if messages := _structure(attributes, "gen_ai.output.messages"):
        return messages[0] if isinstance(messages, list) else messages
    if numbered := _numbered(attributes, "gen_ai.completion"):
        return _message(numbered[0], "assistant")
    if completion := attributes.get("gen_ai.completion"):
        turns = structure_in(completion)
        return turns[0] if is_turns(turns) else {"content": as_text(completion)}
    for name, fields in events:
        if name == "gen_ai.choice":
            check_whole(fields)
            message = structure_in(fields.get("message", fields))
            return _message(
                message if isinstance(message, dict) else {"content": message}, "assistant"
            )
    return None


def _message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    """Attributes hold only text, so parts and calls are JSON or have numbered keys."""
    content = fields.get("content")
    match structure_in(content):
        case parts if are_blocks(parts):
            content = (
                content if fields.get("role", role) == "tool" and content is not parts else parts
            )
        case dict() | [dict(), *_]:
            content = as_text(content)
    calls = structure_in(fields.get("tool_calls")) or [
        {
            "id": one.get("id"),
            "type": "function",
            "function": {
                key: one.get(key, one.get(f"function.{key}")) for key in ("name", "arguments")
            },
        }
        for one in _numbered(fields, "tool_calls")
    ]
    return {
        "role": fields.get("role") or role,
        "content": content,
        "tool_calls": calls,
        "tool_call_id": fields.get("tool_call_id")
        or (fields.get("id") if role == "tool" else None),
        "finish_reason": fields.get("finish_reason"),
    }


def _structure(attributes: dict[str, Any], name: str) -> Any:
    value = structure_in(attributes.get(name))
    if isinstance(value, str) and re.match(r'\s*\[\s*\{\s*["\']', value):
        raise Unusable(f"{name} is not whole JSON, as when a limit on its length has cut it")
    return value


def _numbered(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The objects that keys such as `PREFIX.0.role` spell, in their order."""
    items: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        if found := re.fullmatch(rf"{re.escape(prefix)}\.([0-9]{{1,6}})\.(.+)", name):
            items.setdefault(int(found[1]), {})[found[2]] = value
    return [items[number] for number in sorted(items)]
