"""The OpenAI Responses API."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Content, Image, Message, Text, ToolUse
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft, Usage, tokens
from monitor.endpoints.chat.wire_format import (
    Json,
    WireFormat,
    arguments_of,
    calls_of,
    chosen_tool,
    content_of,
    first_logprobs,
    json_text,
    merge,
    present,
    read_cost,
    take_output_cap,
    take_schema,
    without_result_names,
)
from monitor.endpoints.errors import CallError, from_event

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
NO_PARAMETERS = {"type": "object", "properties": {}}
ENCRYPTED_REASONING = "reasoning.encrypted_content"
LOGPROBS = "message.output_text.logprobs"
INCLUDE = re.compile(r"(?i)\binclude\b|encrypted.content")
REJECTED = re.compile(r"(?i)unsupported|not supported|unrecognized|unknown|not permitted")


@dataclass(slots=True)
class ResponsesTurn:
    items: list[Json] = field(default_factory=list)  # the output, to hand back with tool results
    in_commentary: bool = False  # the message being streamed is a preamble, not the answer


class Responses(WireFormat):
    def __init__(self, config: EndpointConfig) -> None:
        super().__init__(config)
        self._takes_include = True

    def path(self) -> str:
        return self.base_path.removesuffix("/responses") + "/responses"

    def body(self, request: Request) -> Json:
        params = dict(request.params)
        params.pop("seed", None)  # this API has no seed and no stop
        params.pop("stop", None)
        stored = params.get("store", False) is not False
        has_tools = bool(request.tools) or "tools" in params
        # Reasoning that the server does not store can reach the next step only in this form.
        if has_tools and not stored and self._takes_include:
            included = params.get("include", ())
            if included is not None and ENCRYPTED_REASONING not in included:
                params["include"] = [*included, ENCRYPTED_REASONING]
        choice = params.pop("tool_choice", None)
        if name := chosen_tool(choice):
            choice = {"type": "function", "name": name}
        body = present(
            model=self.config.model,
            input=[
                item
                for turn in without_result_names(request.messages)
                for item in _items(turn, stored)
            ],
            stream=self.config.stream or None,
            store=False,  # the default would keep every private case at the provider
            max_output_tokens=take_output_cap(params, request),
            reasoning=present(effort=params.pop("reasoning_effort", None)),
            tools=[_tool(dict(tool)) for tool in request.tools],
            tool_choice=choice if has_tools else None,
            text=present(
                format=_text_format(params, request), verbosity=params.pop("verbosity", None)
            ),
        )
        if request.top_logprobs:
            body |= {"include": [LOGPROBS], "top_logprobs": request.top_logprobs}
        return merge(body, params)

    def learn(self, failure: CallError) -> None:
        if INCLUDE.search(failure.message) and REJECTED.search(failure.message):
            self._takes_include = False

    def read(self, document: Json, draft: Draft) -> None:
        kind = document.get("type")
        turn = draft.native = draft.native or ResponsesTurn()
        if not draft.streamed:
            _read_response(document, draft)
        elif kind == "response.output_text.delta" and turn.in_commentary:
            draft.add_reasoning(document.get("delta"))
        elif kind == "response.output_text.delta":
            draft.add_text(document.get("delta"))
            if logprobs := document.get("logprobs"):
                draft.add_logprobs(first_logprobs(logprobs))
        elif kind in ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"):
            draft.summarised = "summary" in kind
            draft.add_reasoning(document.get("delta"))
        elif kind == "response.refusal.delta":
            draft.add_refusal(document.get("delta"))
        elif kind == "response.output_item.added":
            item = document["item"]
            turn.in_commentary = item.get("phase") == "commentary"
            if turn.in_commentary:
                _begin_commentary(draft)
            elif item.get("type") == "function_call":
                key = document.get("output_index", len(draft.call_keys))
                draft.add_call(key, item.get("name"), item.get("arguments"))
                draft.call_ids[key] = str(item.get("call_id") or "")
        elif kind == "response.output_item.done":
            item = document.get("item") or {}
            turn.items.append(item)
            draft.grow(len(str(item)))
        elif kind == "response.function_call_arguments.delta":
            latest = (draft.call_keys or [0])[-1]
            draft.add_call(document.get("output_index", latest), None, document.get("delta"))
        elif kind in LAST_EVENTS:
            _read_response({"status": kind.partition(".")[2], **document["response"]}, draft)
            draft.closed = True
        elif kind == "error" or document.get("error"):
            raise from_event(document)
        elif kind == "response.created":
            draft.name_model(document["response"].get("model"))


def _tool(tool: Json) -> Json:
    parameters = tool.get("parameters") or NO_PARAMETERS
    # Tools are strict by default here, which rewrites optional parameters as required.
    return {"type": "function", "strict": False, **tool, "parameters": parameters}


def _text_format(params: Json, request: Request) -> Json | None:
    asked = params.get("response_format") or {}
    if (schema := take_schema(params, request)) is None:
        return None
    if request.response_schema is None and asked.get("type") == "json_object":
        return {"type": "json_object"}
    options = {"name": "answer", "strict": False, **asked.get("json_schema", {})}
    return {"type": "json_schema", **options, "schema": schema}


def _items(message: Message, stored: bool) -> Iterator[Json]:
    if isinstance(message.native, ResponsesTurn):
        yield from _model_items(message, message.native.items, stored)
        return
    parts, calls = content_of(message), calls_of(message)
    plain = all(part.as_chat().get("type") == "text" for part in parts)
    content = message.text if plain else [_part(part) for part in parts]
    if result := message.result:
        yield {"type": "function_call_output", "call_id": result.call_id, "output": content}
        return
    if not plain:
        yield {"role": message.role, "content": content}
    elif parts or not calls:
        phase = present(phase=message.extra.get("phase"))
        yield {"type": "message", "role": message.role, "content": content, **phase}
    for call in calls:
        yield _call(call, json_text(arguments_of(call)))


def _model_items(message: Message, output: list[Json], stored: bool) -> Iterator[Json]:
    """The model's turn in its own order, without the fields that only a reply may have."""
    thoughts = [item for item in output if item.get("type") == "reasoning"]
    # The server cannot look up reasoning that it did not store, and it rejects the id of an item
    # whose reasoning is missing.
    whole = stored or all(item.get("encrypted_content") or item.get("content") for item in thoughts)
    calls = iter(message.calls)
    if message.text and not any(item.get("type") == "message" for item in output):
        yield {"type": "message", "role": "assistant", "content": message.text}
    for item in output:
        kind, item_id = item.get("type"), present(id=item.get("id") if whole else None)
        if kind == "function_call":
            if call := next(calls, None):
                named = present(namespace=item.get("namespace"))
                yield _call(call, json_text(call.arguments)) | item_id | named
        elif kind == "message":
            said = {"type": kind, "role": "assistant", **present(phase=item.get("phase"))}
            if item_id:
                part = {"type": "output_text", "text": _said(item), "annotations": []}
                yield said | item_id | {"status": "completed", "content": [part]}
            else:
                yield said | {"content": _said(item)}
        elif kind == "reasoning" and whole:
            kept = present(**{key: item.get(key) for key in ("content", "encrypted_content")})
            yield {"type": kind, "summary": item.get("summary") or [], **item_id, **kept}
        elif whole:
            yield item  # the work of a built-in tool, like a web search
    for call in calls:  # they came only as deltas
        yield _call(call, json_text(call.arguments))


def _call(call: ToolUse, arguments: str | None) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _part(part: Content) -> Json:
    if isinstance(part, Image):
        image = {"type": "input_image", "image_url": part.url, "detail": "auto"}
        return {**image, **part.options, **part.extra}
    return part.as_chat() | {"type": "input_text"} if isinstance(part, Text) else part.as_chat()


def _read_response(response: Json, draft: Draft) -> None:
    draft.name_model(response.get("model"))
    draft.identify(response.get("id"))
    draft.service_tier = response.get("service_tier")
    if usage := response.get("usage"):
        details = usage.get("input_tokens_details") or {}
        by_life = details.get("cache_write_tokens_details") or {}
        counts = Usage(
            input=tokens(usage.get("input_tokens")),
            output=tokens(usage.get("output_tokens")),
            cached=tokens(details.get("cached_tokens")),
            cache_write=tokens(details.get("cache_write_tokens")),
            cache_write_long=tokens(by_life.get("ttl_12h_tokens")),
            reasoning=tokens((usage.get("output_tokens_details") or {}).get("reasoning_tokens")),
        )
        draft.count(counts, usage.get("total_tokens"))
        read_cost(usage, draft)
    if response.get("error"):
        raise from_event(response)
    status = response.get("status", "completed" if "output" in response else None)
    if status is None:
        return
    if status not in ("completed", "incomplete"):
        raise CallError("server", f"the reply ended with the status '{status}'", retry=True)
    turn: ResponsesTurn = draft.native
    # A stream's own items have the whole encrypted reasoning, and some servers repeat none.
    streamed = {item["id"]: item for item in turn.items if {"id", "encrypted_content"} <= set(item)}
    output = response.get("output") or turn.items
    turn.items = [streamed.get(item.get("id"), item) for item in output]
    _read_output(turn.items, draft)
    draft.add_logprobs(_logprobs(turn.items))
    if status == "completed":
        draft.finish(status, "ok")
    else:
        reason = (response.get("incomplete_details") or {}).get("reason") or status
        draft.finish(reason, "refused" if reason == "content_filter" else "truncated")


def _read_output(output: list[Json], draft: Draft) -> None:
    """The last event repeats the whole output: take only what came in no delta."""
    answered, reasoned = draft.has_answer, draft.has_reasoning
    for item in output:
        kind = item.get("type")
        if kind == "reasoning" and not reasoned:
            for part in item.get("content") or item.get("summary") or ():
                draft.add_reasoning(part.get("text"))
                draft.summarised = True
        elif item.get("phase") == "commentary":
            if not reasoned:
                _begin_commentary(draft)
                draft.add_reasoning(_said(item))
        elif kind == "message" and not answered:
            for part in item.get("content") or ():
                draft.add_text(part.get("text"))
                draft.add_refusal(part.get("refusal"))
    calls = [item for item in output if item.get("type") == "function_call"]
    if calls:
        draft.replace_calls(
            [(call.get("name"), json_text(call.get("arguments"))) for call in calls]
        )
        draft.call_ids = {key: str(call.get("call_id") or "") for key, call in enumerate(calls)}


def _logprobs(output: list[Json]) -> Iterator[tuple[str, float]]:
    if messages := [item for item in output if item.get("type") == "message"]:
        yield from first_logprobs(messages[0]["content"][0]["logprobs"])


def _begin_commentary(draft: Draft) -> None:
    """A preamble is shown with the reasoning, where it is not graded."""
    draft.add_reasoning("\n\n" if draft.has_reasoning else None)
    draft.summarised = True


def _said(item: Json) -> str:
    return "".join(part.get("text") or "" for part in item.get("content") or ())
