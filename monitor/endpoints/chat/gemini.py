"""Gemini's generateContent API."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from pydantic.alias_generators import to_camel

from monitor.domain.message import CallId, Content, Image, Message, Text, ToolUse
from monitor.domain.reply import Fault, ReplyStatus
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft, Usage, tokens
from monitor.endpoints.chat import vertex
from monitor.endpoints.chat.wire_format import (
    BAD_CALLS,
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
    system_text,
    take_output_cap,
    take_schema,
    take_stop,
)
from monitor.endpoints.errors import CallError, from_event

# Parameters that belong at the top of a request. Every other one goes into generationConfig.
TOP_LEVEL = (
    *("generationConfig", "safetySettings", "tools", "toolConfig", "systemInstruction"),
    *("cachedContent", "labels", "serviceTier", "store"),
)
TOOL_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
FILTERS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "MODEL_ARMOR", "ESCALATION"),
)
STATUSES: dict[str, ReplyStatus] = {"MAX_TOKENS": "truncated", "CONTINUATION": "truncated"}
# Finish reasons that say nothing of the model's ability.
FAILURES: dict[str, tuple[Fault, str]] = {
    "PUP_LIMITED_DISABLED": ("auth", "the account is limited under the Prohibited Use Policy"),
    "MISSING_THOUGHT_SIGNATURE": ("request", "an earlier tool call lacks its thought signature"),
    "MALFORMED_RESPONSE": ("server", "the server could not form a response"),
}
TRAFFIC_TIERS = {
    "ON_DEMAND": "standard",
    "ON_DEMAND_PRIORITY": "priority",
    "ON_DEMAND_FLEX": "flex",
}
# Google's documented signature for a tool call that the model did not make.
UNSIGNED = "skip_thought_signature_validator"
API_KEY_PREFIXES = ("AIza", "AQ.")
LINKED_IMAGE_TYPE = "image/jpeg"  # the API demands a type, also if the link does not show one


class Gemini(WireFormat):
    @property
    def on_vertex(self) -> bool:
        return vertex.is_vertex(self.base_path)

    @property
    def lists_models(self) -> bool:
        return False

    def path(self) -> str:
        method = "streamGenerateContent?alt=sse" if self.config.stream else "generateContent"
        if self.on_vertex:
            return f"{vertex.model_path(self.base_path, 'google', self.config.model)}:{method}"
        base = re.sub(r"/models(/[^/]*)?$", "", self.base_path)
        if not re.search(r"/v\d", base):
            base += "/v1beta"
        model = quote(self.config.model.removeprefix("models/"), safe="/@")
        return f"{base}/models/{model}:{method}"

    def key_header(self, key: str) -> dict[str, str]:
        # Vertex takes access tokens and API keys, each in its own header.
        if self.on_vertex and not key.startswith(API_KEY_PREFIXES):
            return {"authorization": f"Bearer {key}"}
        return {"x-goog-api-key": key}

    def body(self, request: Request) -> Json:
        params = dict(request.params)
        schema = take_schema(params, request)
        calling = _function_calling(params.pop("tool_choice", None))
        system = system_text(request)
        declarations = [_declaration(tool) for tool in request.tools]
        body = present(
            contents=_contents(request, self.on_vertex),
            systemInstruction=system and {"parts": [{"text": system}]},
            tools=declarations and [{"functionDeclarations": declarations}],
            toolConfig=declarations and present(functionCallingConfig=calling),
        )
        generation = present(
            maxOutputTokens=take_output_cap(params, request),
            stopSequences=take_stop(params),
            thinkingConfig=_thinking(params.pop("reasoning_effort", None)),
            responseMimeType=None if schema is None else "application/json",
            responseJsonSchema=schema,
            responseLogprobs=bool(request.top_logprobs) or None,
            logprobs=request.top_logprobs or None,
        )
        named = {to_camel(name) if "_" in name else name: value for name, value in params.items()}
        top = {name: named.pop(name) for name in TOP_LEVEL if name in named}
        return merge(body | present(generationConfig=merge(generation, named)), top)

    def read(self, document: Json, draft: Draft) -> None:
        if document.get("error"):
            raise from_event(document)
        draft.summarised = True
        draft.name_model(document.get("modelVersion"))
        draft.identify(document.get("responseId"))
        if usage := document.get("usageMetadata"):
            _read_usage(usage, draft)
        if blocked := (document.get("promptFeedback") or {}).get("blockReason"):
            draft.finish(blocked, "refused")
        candidates = document.get("candidates") or ()
        candidate: Json = next((one for one in candidates if not one.get("index")), {})
        for part in (candidate.get("content") or {}).get("parts") or ():
            _read_part(part, draft)
        if logprobs := candidate.get("logprobsResult"):
            draft.add_logprobs(_first_logprobs(logprobs))
        if reason := candidate.get("finishReason"):
            draft.finish(reason, "refused" if reason in FILTERS else STATUSES.get(reason, "ok"))
            if reason.lower() in BAD_CALLS:
                draft.add_bad_call(reason, candidate.get("finishMessage"))
            if reason in FAILURES:
                fault, cause = FAILURES[reason]
                message = f"the reply ended with {reason}: {cause}"
                raise CallError(fault, message, retry=fault == "server")


def _contents(request: Request, on_vertex: bool) -> list[Json]:
    contents: list[Json] = []
    unanswered: list[ToolUse] = []
    issued: set[CallId] = set()  # only the model's own ids go back: Vertex may reject others
    for message in request.messages:
        if message.role in SYSTEM_ROLES:
            continue
        if result := message.result:
            call = _take_call(unanswered, result.call_id, result.name)
            call_id = call.id if call and call.id in issued else None
            heading = present(id=call_id, name=result.name or (call and call.name))
            parts = _response(heading, message, on_vertex)
        elif message.native:
            parts = [block.whole() for block in message.native]
            issued.update(part.get("functionCall", {}).get("id") for part in parts)
        else:
            parts = [*map(_part, content_of(message)), *map(_scripted_call, calls_of(message))]
        unanswered += message.calls
        role = "model" if message.role in ("assistant", "model") else "user"
        if contents and contents[-1]["role"] == role:  # the results of parallel calls are one turn
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": role, "parts": parts})
    return contents


def _take_call(unanswered: list[ToolUse], call_id: CallId, name: str | None) -> ToolUse | None:
    """The call that a result answers. Results with no id answer the calls in order."""
    for call in unanswered:
        if call_id in (None, "", call.id) and name in (None, call.name):
            unanswered.remove(call)
            return call
    return None


def _response(heading: Json, message: Message, on_vertex: bool) -> list[Json]:
    inside: list[Json] = []
    beside: list[Json] = []
    for image in message.content:
        if isinstance(image, Image):
            # Only Vertex takes a link inside a function's response.
            (inside if on_vertex or image.base64 else beside).append(_part(image))
    response = heading | present(response={"output": message.text}, parts=inside)
    return [{"functionResponse": response}, *beside]


def _scripted_call(call: ToolUse) -> Json:
    # A conversation recorded from Gemini's Chat endpoint has the real signature.
    recorded = call.extra.get("extra_content", {}).get("google", {}).get("thought_signature")
    return {
        "functionCall": {"name": call.name, "args": arguments_of(call)},
        "thoughtSignature": recorded or call.extra.get("thoughtSignature") or UNSIGNED,
    }


def _part(part: Content) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    if not isinstance(part, Image):
        return part.as_chat()
    if part.gemini:
        return dict(part.gemini)
    if data := part.base64:
        return {"inlineData": {"mimeType": part.media_type, "data": data}}
    return {"fileData": {"mimeType": part.media_type or LINKED_IMAGE_TYPE, "fileUri": part.url}}


def _declaration(tool: Mapping[str, Any]) -> Json:
    # `parameters` takes only a subset of JSON Schema.
    return present(
        name=tool["name"],
        description=tool.get("description"),
        parametersJsonSchema=tool.get("parameters"),
    )


def _function_calling(choice: Any) -> Any:
    if name := chosen_tool(choice):
        return {"mode": "ANY", "allowedFunctionNames": [name]}
    return {"mode": TOOL_MODES.get(choice, choice)} if isinstance(choice, str) else choice


def _thinking(effort: str | None) -> Json:
    return {"thinkingBudget": 0} if effort == "none" else present(thinkingLevel=effort)


def _read_part(part: Json, draft: Draft) -> None:
    if call := part.get("functionCall"):
        key = len(draft.call_keys)
        draft.add_call(key, call.get("name"), json_text(call.get("args")))
        draft.call_ids[key] = call.get("id") or ""
    elif part.get("thought"):
        draft.add_reasoning(part.get("text"))
    else:
        draft.add_text(part.get("text"))
    # Every part is handed back, for a signature is valid only on the part that it came with.
    blocks = draft.native = draft.native or []
    if not _is_unsigned_text(part):
        blocks.append(Block(part))
    elif text := part.get("text"):
        last = blocks[-1].fields if blocks else None
        if last and _is_unsigned_text(last) and last.get("thought") == part.get("thought"):
            blocks[-1].extend("text", text)
        else:
            blocks.append(Block(part))


def _first_logprobs(result: Json) -> Iterator[tuple[str, float]]:
    for entry in result["topCandidates"][0]["candidates"]:
        yield entry.get("token", ""), entry.get("logProbability", 0.0)  # protobuf omits a zero


def _is_unsigned_text(part: Json) -> bool:
    return part.keys() <= {"text", "thought"}


def _read_usage(report: Json, draft: Draft) -> None:
    tier = report.get("serviceTier") or TRAFFIC_TIERS.get(report.get("trafficType", ""))
    draft.service_tier = tier or draft.service_tier
    prompt = tokens(report.get("promptTokenCount"))
    if prompt is None:  # early events may hold no counts
        return
    answer = tokens(report.get("candidatesTokenCount"))
    thoughts = tokens(report.get("thoughtsTokenCount"))
    usage = Usage(
        input=prompt + (tokens(report.get("toolUsePromptTokenCount")) or 0),
        output=answer,
        cached=tokens(report.get("cachedContentTokenCount")),
        reasoning=thoughts,
    )
    total = tokens(report.get("totalTokenCount"))
    if total is None and thoughts:
        usage.output = (answer or 0) + thoughts
    draft.count(usage, total)
