"""The turns of a conversation in the notation of any API or tracer, written in Chat's."""

from typing import Any

from monitor.cases.left_out import Unusable
from monitor.domain.values import as_text, is_empty, structure_in
from monitor.errors import InputError

Turn = dict[str, Any]

REASONING = ("reasoning", "thinking", "redacted_thinking")  # tied to the model that wrote it
TEXT_TYPES = (None, "text", "input_text", "output_text", "refusal")
SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "ai": "assistant"}
LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
PROVIDERS_TOOL = "a tool that the provider runs was used"


def read_turns(items: Any) -> list[Turn]:
    """In Chat's notation."""
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError("the messages should be a list of {role, content}")
    turns: list[Turn] = []
    for number, item in enumerate(items, 1):
        match item := _with_role(item):
            case {"type": kind} if kind in REASONING:
                pass
            case {"type": "function_call"}:
                if not turns or turns[-1]["role"] != "assistant":
                    turns.append({"role": "assistant", "content": None})
                call = _call(item.get("call_id"), item.get("name"), item.get("arguments"))
                turns[-1]["tool_calls"] = [*turns[-1].get("tool_calls", ()), call]
            case {"type": "function_call_output"}:
                turns.append(_result(item.get("call_id"), item.get("output")))
            case {"role": "function"}:
                turns.append(_result(item.get("name"), item.get("content")))
            case {"role": _}:
                turns += _spoken(item)
            case {"from": str(speaker), "value": text}:
                turns.append({"role": SPEAKERS.get(speaker, speaker), "content": text})
            case {"type": "item_reference"}:
                raise Unusable("the earlier turns are stored at the provider")
            case {"type": str()}:
                raise Unusable(PROVIDERS_TOOL)
            case _:
                raise InputError(f"message {number} needs a `role` and a `content`")
    return turns


def _with_role(item: Turn) -> Turn:
    """LangChain gives a message a type, Gemini and OpenTelemetry parts, and Ollama images."""
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(message)}:
            speaker = name.removesuffix("Chunk").removesuffix("Message").lower()
            return _with_role({"role": speaker} | message)
        case {"type": kind, "data": dict(message)} if kind in LANGCHAIN_TYPES:
            return _with_role({"role": kind} | message)
        case {"type": kind, "content": _} if kind in LANGCHAIN_TYPES:
            item = {"role": kind} | item
        case {"parts": parts}:
            parts = parts if isinstance(parts, list) else [parts]
            item = {"role": "user"} | item | {"content": item.get("content") or parts}
        case {"images": [_, *_] as images}:
            said = item.get("content") or []
            parts = said if isinstance(said, list) else [{"type": "text", "text": as_text(said)}]
            item = item | {"content": parts + [{"type": "image", "image": one} for one in images]}
    if isinstance(role := item.get("role"), str):
        return item | {"role": SPEAKERS.get(role, role)}
    return item


def _block(part: Any) -> Any:
    """A part of Bedrock's, Gemini's or OpenTelemetry's as Anthropic or Chat would write it."""
    match part:
        case {"thought": True} | {"reasoningContent": _} | {"cachePoint": _}:
            return {"type": "reasoning"}
        case {"type": "text", "content": text}:
            return {"type": "text", "text": text}
        case {"json": data, **others} if not others:
            return {"type": "text", "text": as_text(data)}
        case {"toolUse": dict(call)}:
            return call | {"type": "tool_use", "id": call.get("toolUseId")}
        case {"functionCall": dict(call)} | {"function_call": dict(call)}:
            return {"id": call.get("name"), "input": call.get("args")} | call | {"type": "tool_use"}
        case {"type": "tool_call"}:
            return part | {"type": "tool_use", "input": part.get("arguments", part.get("args"))}
        case {"toolResult": {"toolUseId": call_id, "content": list(blocks)}}:
            said = list(map(_block, blocks))
            return {"type": "tool_result", "tool_use_id": call_id, "content": said}
        case {"functionResponse": dict(result)} | {"function_response": dict(result)}:
            call_id, content = result.get("id") or result.get("name"), result.get("response")
            return {"type": "tool_result", "tool_use_id": call_id, "content": as_text(content)}
        case {"type": "tool_call_response"}:
            content = as_text(part.get("response", part.get("result")))
            return {"type": "tool_result", "tool_use_id": part.get("id"), "content": content}
        case {"image": {"format": str(kind), "source": {"bytes": str(data)}}}:
            return image_part(f"data:image/{kind};base64,{data}")
        case {"type": "blob", "modality": "image", "mime_type": str(kind), "content": str(data)}:
            return image_part(f"data:{kind};base64,{data}")
        case {"type": "uri", "modality": "image", "uri": str(url)}:
            return image_part(url)
        case {"type": "blob" | "uri" | "file", "modality": _}:
            raise Unusable("a message has an attachment that is no image, or was not recorded")
    return part


def image_part(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def _spoken(item: Turn) -> list[Turn]:
    """Anthropic puts calls and their results among a turn's blocks."""
    content, calls = item.get("content") or item.get("refusal"), item.get("tool_calls") or []
    if not isinstance(calls, list):
        raise InputError("tool_calls should be a list")
    calls = [
        _call(one.get("id"), one.get("name"), one["args"])  # LangChain's
        if isinstance(one, dict) and "args" in one
        else one
        for one in calls
    ]
    results = []
    if isinstance(old := item.get("function_call"), dict):
        calls.append(_call(old.get("name"), old.get("name"), old.get("arguments")))
    if isinstance(content, list):
        parts = []
        for part in map(_block, content):
            kind = part.get("type") if isinstance(part, dict) else None
            if kind == "tool_use":
                call = _call(part.get("id"), part.get("name"), part.get("input"))
                if call not in calls or not item.get("tool_calls"):  # LangChain has it twice
                    calls.append(call)
            elif kind == "tool_result":
                results.append(_result(part.get("tool_use_id"), part.get("content")))
            elif kind in ("server_tool_use", "server_tool_call", "server_tool_call_response"):
                raise Unusable(PROVIDERS_TOOL)
            elif kind not in REASONING:
                parts.append(part)
        content = _plain(parts) or None
    if results and content is None:
        return results
    turn = {"role": item["role"], "content": content if calls or content is not None else ""}
    turn |= {key: item[key] for key in ("name", "tool_call_id") if item.get(key)}
    return [*results, turn | ({"tool_calls": calls} if calls else {})]


def _call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": as_text(arguments or {})}
    return {"id": call_id, "type": "function", "function": function}


def _result(call_id: Any, content: Any) -> Turn:
    content = _plain(content) if isinstance(content, list) else as_text(content)
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def _plain(parts: list[Any]) -> Any:
    """Parts that are all text become one text, which every API takes."""
    kinds = (part.get("type", "text" not in part or None) for part in parts if type(part) is dict)
    return text_of(parts) if all(kind in TEXT_TYPES for kind in kinds) else parts


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    texts = (
        part.get("text", part.get("refusal")) if isinstance(part, dict) else part
        for part in map(_block, content)
    )
    return "\n".join(as_text(text) for text in texts if text is not None)


def calls_in(turns: list[Turn]) -> list[dict[str, Any]]:
    """As the `tool_call` grader expects them."""
    calls = []
    for call in (call for turn in turns for call in turn.get("tool_calls", ())):
        function = call.get("function", call) if isinstance(call, dict) else None
        if not isinstance(function, dict) or is_empty(function.get("name")):
            raise InputError("a tool call in the reply has no name")
        arguments = structure_in(function.get("arguments") or {})
        if not isinstance(arguments, dict):
            raise Unusable("the arguments of the logged tool call are not valid JSON")
        calls.append({"name": function["name"], "arguments": arguments})
    return calls
