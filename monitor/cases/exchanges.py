"""Requests and replies of Chat, Responses, Anthropic, Bedrock and Gemini, as a case's fields."""

import re
from collections.abc import Mapping
from typing import Any

from monitor.cases.bfcl import json_schema
from monitor.cases.left_out import Unusable
from monitor.cases.prompts import ROLES
from monitor.cases.turns import LANGCHAIN_TYPES, REASONING, SPEAKERS, Turn, read_turns, text_of
from monitor.domain.values import is_empty, structure_in, texts_in
from monitor.errors import InputError

QUESTION_KEYS = ("messages", "contents", "input", "prompt")
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
# What a request may hold beside its turns. Any other key makes the object a program's own data.
REQUEST_KEYS = {
    *("messages", "contents", "input", *SYSTEM_KEYS, "tools", "functions", "toolConfig"),
    *("tool_choice", "function_call", "parallel_tool_calls", "response_format", "text"),
    *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "stream", "metadata"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "anthropic_version"),
    *("generationConfig", "generation_config", "safetySettings", "inferenceConfig"),
}
REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
# An object counts as a reply if it has one of these keys, or structure in one of the holders.
REPLY_KEYS = {
    *("role", "usage", "choices", "candidates", "generations", "generation", "output_text", "lc"),
    *("tool_calls", "function_call", "refusal", "promptFeedback", "error", "status_code"),
    *("outputContentType", *REASON_KEYS),
}
REPLY_HOLDERS = ("body", "message", "content", "output")
CUT = (
    *("length", "max_tokens", "max_output_tokens", "model_length", "pause_turn", "error"),
    *("model_context_window_exceeded", "content_filter", "content_filtered", "safety"),
    "recitation",
)
# What loggers write in place of a text or a file.
WITHHELD = re.compile(r"\Aredacted-by-litellm\Z|\(litellm_truncated|@@@langfuseMedia:")
THINKING = re.compile(r"\A\s*(?:<think>.*?</think>\s*)+", re.S)


def is_request(value: Any) -> bool:
    """Whether the value is a request for certain, and not data that a case shows."""
    match value:
        case {"inputBodyJson": _} | {"inputBodyS3Path": _}:
            return True
        case {"model": str(), "input": _, **others} | {"model": str(), "prompt": _, **others}:
            if others.keys() & REQUEST_KEYS:  # a car has a model too
                return True
    return has_turns(value) and ("model" in value or value.keys() <= REQUEST_KEYS)


def has_turns(value: Any) -> bool:
    match value:
        case {"messages": turns} | {"contents": turns} | {"input": turns}:
            return is_turns(turns)
    return False


def is_turns(value: Any) -> bool:
    match value:
        case [{"role": _} | {"lc": _, "kwargs": _}, *_]:
            return True
        case [{"parts": [dict(), *_], **others}, *_]:
            return not others
        case [{"from": speaker, "value": _}, *_]:
            return speaker in ("system", "human", "user")
        case [{"type": kind, "content": _} | {"type": kind, "data": {"content": _}}, *_]:
            return kind in LANGCHAIN_TYPES
        case [list(turns)]:  # LangChain's batch of one
            return is_turns(turns)
    return False


def read_request(request: dict[str, Any]) -> dict[str, Any]:
    """By role. The model and the sampling parameters are the monitor's to choose."""
    if "inputBodyS3Path" in request:
        raise Unusable("the request's body is stored in another file")
    request = structure_in(request.get("inputBodyJson", request))
    if not isinstance(request, dict):
        raise InputError("inputBodyJson should be the request, as an object")
    if request.get("previous_response_id") or request.get("conversation"):
        raise Unusable("the earlier turns are stored at the provider")
    check_not_stored(request)
    given = _first(request, *QUESTION_KEYS)
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], list):
        given = given[0]
    turns = read_turns(
        [{"role": "user", "content": given}] if isinstance(given, str) else given or []
    )
    if all(is_empty(turn["content"]) for turn in turns):
        raise Unusable("the logged messages have no content")
    system = _first(request, *SYSTEM_KEYS)
    if system := text_of(system.get("parts", [system]) if isinstance(system, dict) else system):
        turns.insert(0, {"role": "system", "content": system})
    check_recorded(turns)
    return {"input": turns} | read_settings(request)


def check_not_stored(request: Mapping[str, Any]) -> None:
    if isinstance(request.get("prompt"), dict) or _first(
        request, "promptVariables", "cachedContent"
    ):
        raise Unusable("the prompt is stored at the provider")


def check_recorded(value: Any) -> None:
    if any(map(WITHHELD.search, texts_in(value))):
        raise Unusable("the log has a marker in place of some of the content")


def check_roles(messages: Any) -> None:
    """For traces, which hold whatever a program passed to the tracer."""
    match messages:
        case {"messages": inner} | {"contents": inner} | {"input": inner} | [list(inner)]:
            check_roles(inner)
        case list() if is_turns(messages):
            roles = (one["role"] for one in messages if isinstance(one, dict) and "role" in one)
            if any(role not in (*ROLES, *SPEAKERS, "function") for role in roles):
                raise Unusable("a message has an unknown role")


def read_settings(request: Mapping[str, Any]) -> dict[str, Any]:
    match request:
        case {"toolConfig": {"tools": tools}}:
            pass
        case _:
            tools = _first(request, "tools", "functions")
    return {"tools": read_functions(tools), "response_schema": _schema(request)}


def _first(mapping: Mapping[str, Any], *keys: str) -> Any:
    return next(filter(None, map(mapping.get, keys)), None)


def read_functions(tools: Any) -> Any:
    """As {name, description, parameters}. What is malformed is left for `read_tools` to name."""
    tools = structure_in(tools)
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        return tools
    keys = ("name", "description", "parameters")
    functions = (function for tool in tools for function in _functions_in(tool))
    return [
        {key: one[key] for key in keys if one.get(key) is not None} for one in functions
    ] or None


def _functions_in(tool: dict[str, Any]) -> list[dict[str, Any]]:
    match tool:
        case {"toolSpec": {"inputSchema": {"json": schema}} as function}:
            return [dict(function) | {"parameters": schema}]
        case {"cachePoint": _}:
            return []
        case {"functionDeclarations": list(listed)} | {"function_declarations": list(listed)}:
            return [
                one
                | {
                    "parameters": one.get("parametersJsonSchema")
                    or json_schema(one.get("parameters"))
                }
                for one in listed
                if isinstance(one, dict)
            ]
    is_geminis = any(key.startswith(("google", "codeExec", "urlContext")) for key in tool)
    if is_geminis or (tool.get("type") not in (None, "function") and "input_schema" not in tool):
        raise Unusable("a tool that is not a function was offered")
    tool = tool["function"] if isinstance(tool.get("function"), dict) else tool
    return [{"parameters": tool.get("input_schema")} | tool]


def _schema(request: Mapping[str, Any]) -> Any:
    match request:
        case (
            {"response_format": {"json_schema": {"schema": schema}}}
            | {"text": {"format": {"schema": schema}}}
            | {"output_config": {"format": {"schema": schema}}}
            | {"output_format": {"schema": schema}}
            | {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": schema}}}}}
            | {"generationConfig": {"responseJsonSchema": schema}}
        ):
            return schema
        case {"generationConfig": {"responseSchema": schema}} | {
            "generation_config": {"response_schema": schema}
        }:
            return json_schema(schema)
    return None


def is_reply(value: Any) -> bool:
    """Whether the value is a model's reply for certain, and not an answer written as JSON."""
    match value:
        case {"role": "assistant" | "model"}:
            return bool(value.keys() & {"content", "parts", "tool_calls", "function_call"})
        case {"type": "ai", "content": _} | {"type": "function_call", "call_id": _}:
            return True
        case {"choices": [{"message": _}, *_]} | {"candidates": [{"content": {"parts": _}}, *_]}:
            return True
        case {"outputBodyJson": _} | {"generations": [[{"text": _}, *_], *_]}:
            return True
        case {"output": list(items) | {"message": dict(items)}}:
            return is_reply(items)
        case [*_, last]:
            return is_reply(last)
    return False


def is_data(value: Any) -> bool:
    """Whether the value is an object of several parts, none of which marks it as a reply."""
    if not isinstance(value, dict) or len(value) < 2 or is_reply(value):
        return False
    held = (structure_in(value.get(key)) for key in REPLY_HOLDERS)
    if any(isinstance(one, dict | list) for one in held) or isinstance(value.get("status"), int):
        return False
    return REPLY_KEYS.isdisjoint(value)


def read_reply(response: Any) -> list[Turn]:
    """The assistant's turns in a response. There are none in that of a failed request."""
    turns = read_turns(_items_in(response))
    while any(turn["role"] != "assistant" for turn in turns):  # the conversation that led to it
        turns.pop(0)
    check_recorded(turns)
    for turn in turns:
        if isinstance(turn["content"], str):  # a live reply is graded without its reasoning too
            turn["content"] = THINKING.sub("", turn["content"])
    return turns


def check_whole(reply: Any) -> None:
    if isinstance(reply, Mapping):
        if str(_first(reply, *REASON_KEYS)).lower() in CUT:
            raise Unusable("the logged reply was cut short")
        check_whole(reply.get("response_metadata") or reply.get("generation_info"))


def _items_in(response: Any) -> list[Any]:
    check_whole(response)
    match response:
        case {"error": error} if error:
            return []
        case {"status_code": int(status)} | {"status": int(status)} if status >= 400:
            return []
        case {"status": "incomplete" | "in_progress" | "cancelled"}:
            raise Unusable("the logged reply was cut short")
        case {"phase": "commentary"}:  # a preamble, which is not graded in a live reply either
            return []
        case {"type": kind} if kind in REASONING:
            return []
        case {"type": str(kind)} if kind.endswith(("_call", "_output")) or kind.startswith("mcp_"):
            return [response]
        case {"outputBodyJson": list()} | {"outputBodyS3Path": _}:
            raise Unusable("the reply was logged as a stream, or in another file")
        case (
            {"choices": [dict(inner), *_]}
            | {"candidates": [dict(inner), *_]}
            | {"generations": [[dict(inner), *_], *_]}
            | {"output": list(inner) | dict(inner)}
            | {"message": dict(inner)}
            | {"lc": _, "kwargs": dict(inner)}
            | {"content": {"parts": _} as inner}
        ):
            return _items_in(inner)
        case [{"role": _} | {"type": str()}, *_] if not _is_blocks(response):
            return [item for one in response for item in _items_in(one)]
        case (
            {"content": _}
            | {"parts": _}
            | {"tool_calls": _}
            | {"function_call": _}
            | {"refusal": _}
        ):
            return [{"role": "assistant"} | response]
        case {"body": body} | {"outputBodyJson": body}:
            return _items_in(structure_in(body))
        case (
            {"output_text": text}
            | {"text": str(text)}
            | {"generation": str(text)}
            | {"output": str(text)}
        ):
            return [{"role": "assistant", "content": text}]
        case (
            None | {"role": _} | {"choices": []} | {"promptFeedback": _} | {"outputContentType": _}
        ):
            return []
        case dict() | list() if response and not _is_blocks(response):
            raise InputError(
                "the response is not in the shape of any chat API; "
                "say where its text is, as in `fields: {expected: response.answer}`"
            )
    return [{"role": "assistant", "content": response}] if response not in ({}, []) else []


def _is_blocks(value: Any) -> bool:
    """Anthropic's content, logged without the message around it."""
    match value:
        case [*_, {"type": "text" | "tool_use"}]:
            return True
    return False
