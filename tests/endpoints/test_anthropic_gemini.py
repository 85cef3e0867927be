"""What Claude and Gemini are sent, directly and on Vertex, and how their replies are read."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import pytest

from monitor.config.endpoint import EndpointConfig
from monitor.domain.case import Case
from monitor.domain.message import Image, Message, Opaque, Text, ToolResult
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft
from monitor.endpoints.chat.backend import FORMATS
from monitor.endpoints.endpoint import open_endpoint
from tests.endpoints.streams import STREAMED, TEXT, WHOLE, raw

APIS = ("anthropic", "gemini")
TURNS = {"anthropic": "messages", "gemini": "contents"}
LOCATION = "/projects/p/locations/global"
DATA, LINK = "data:image/png;base64,AAAA", "https://host/a.png?size=2"
INLINE = {
    "openai": {"type": "image_url", "image_url": {"url": DATA}},
    "responses": {"type": "input_image", "image_url": DATA},
    "anthropic": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
    },
    "gemini": {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
}
LINKED = {
    "openai": {"type": "image_url", "image_url": {"url": LINK}},
    "responses": {"type": "input_image", "image_url": LINK},
    "anthropic": {"type": "image", "source": {"type": "url", "url": LINK}},
    "gemini": {"fileData": {"mimeType": "image/png", "fileUri": LINK}},
}
HI = {"role": "user", "content": "Hi"}
TOOLS = [{"name": "look", "description": "Looks.", "parameters": {"type": "object"}}]
SCHEMA = {
    "type": "object",
    "properties": {
        "minimum": {"type": "integer", "minimum": 1, "description": "A count."},
        "rows": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/row"}},
    },
    "required": ["minimum"],
    "$defs": {
        "row": {
            "oneOf": [
                {
                    "type": ["object", "null"],
                    "properties": {"on": {"type": "string", "format": "date"}},
                }
            ]
        }
    },
}
SCRIPTED = (
    HI,
    {
        "role": "assistant",
        "tool_calls": [{"name": "look"}, {"name": "find", "arguments": {"q": 1}}],
    },
    {"role": "tool", "content": "seen"},
    {"role": "tool", "content": ["found", INLINE["openai"], LINKED["openai"]]},
)
CLAUDE_TURN = [
    {"type": "thinking", "thinking": "let me", "signature": "c2ln"},
    {"type": "redacted_thinking", "data": "c2VjcmV0"},
    {"type": "text", "text": "Looking."},
    {"type": "tool_use", "id": "t1", "name": "look", "input": {"q": 1}},
    {"type": "tool_use", "id": "t2", "name": "look", "input": {}},
]
GEMINI_TURN = [
    {"text": "let me", "thought": True},
    {"text": "Looking."},
    {"functionCall": {"id": "t1", "name": "look", "args": {"q": 1}}, "thoughtSignature": "c2ln"},
    {"functionCall": {"name": "find", "args": {}}},
]


def request_of(*turns, **fields):
    return replace(Request.of(Case("c", turns), {}), **fields)


def wire(api, base_url="http://x"):
    return FORMATS[api](EndpointConfig(api=api, base_url=base_url, model="m"))


def claude_stream(blocks):
    events = [{"type": "message_start", "message": {"model": "first"}}]
    for index, block in enumerate(blocks):
        texts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        start = block | dict.fromkeys(texts, "")
        if block.get("input"):
            start["input"], texts["partial_json"] = {}, json.dumps(block["input"])
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {key: piece}}
            for key, text in texts.items()
            for piece in (text[:2], text[2:])
        ]
    return raw(*events, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}})


def candidate(parts, reason=None):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}


def calling(api, stream):
    if api == "anthropic":
        blocks = [*CLAUDE_TURN, {"type": "text", "text": ""}]
        whole = {"content": blocks, "stop_reason": "tool_use"}
        return claude_stream(blocks) if stream else json.dumps(whole).encode()
    if not stream:
        return json.dumps(candidate(GEMINI_TURN, "STOP")).encode()
    parts = [GEMINI_TURN[0], {"text": "Look"}, {"text": "ing."}, *GEMINI_TURN[2:]]
    return raw(*(candidate([part]) for part in parts), candidate([{"text": ""}], "STOP"))


def next_step(ask, server, api, reply_body, stream=True):
    request = request_of(HI, tools=TOOLS)
    turn = ask(reply_body, request=request, api=api, stream=stream).turn
    results = [
        Message("tool", (ToolResult(call.id, (Text(f"r{number}"),), call.name),))
        for number, call in enumerate(turn.calls)
    ]
    request = replace(request, messages=[*request.messages, turn, *results])
    ask(STREAMED[api], request=request, api=api, stream=stream)
    return server.requests[-1]["body"]


@cache
def claude_request_type():
    from anthropic.types.message_create_params import MessageCreateParamsBase
    from pydantic import TypeAdapter

    return TypeAdapter(MessageCreateParamsBase)


def drain(value):
    """Pydantic checks the items of an Iterable only as they are read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            drain(item)


def validate(api, body):
    if api == "anthropic":
        fields = {key: value for key, value in body.items() if key != "stream"}
        drain(claude_request_type().validate_python(fields, extra="forbid"))
        return
    from google.genai import types

    kinds = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    for key, value in body.items():
        for one in value if isinstance(value, list) else [value]:
            kinds[key].model_validate_json(json.dumps(one))


COMMON = {"max_tokens": 50, "stop": "END", "seed": 1, "reasoning_effort": "minimal"}
REQUESTS = {
    "plain": request_of({"role": "system", "content": "Be brief."}, HI, params=COMMON),
    "no thinking": request_of(HI, params={"reasoning_effort": "none"}),
    "tools": request_of(HI, tools=TOOLS, params={"tool_choice": {"function": {"name": "look"}}}),
    "schema": request_of(HI, response_schema=SCHEMA),
    "image": request_of({"role": "user", "content": ["See", *INLINE.values(), *LINKED.values()]}),
    "multi-turn": request_of(HI, {"role": "assistant", "content": [{"text": "Hello"}]}, HI),
    "scripted calls": request_of(*SCRIPTED, tools=TOOLS),
}


@pytest.mark.parametrize("kind", REQUESTS)
@pytest.mark.parametrize("api", APIS)
def test_requests_fit_the_official_types(api, kind):
    validate(api, wire(api).body(REQUESTS[kind]))


@pytest.mark.parametrize(("api", "key"), [("anthropic", "content"), ("gemini", "parts")])
def test_the_official_types_reject_an_unknown_key_deep_in_a_request(api, key):
    body = wire(api).body(REQUESTS["image"])
    body[TURNS[api]][0][key][1]["surprise"] = 1
    with pytest.raises(ValueError, match="surprise"):
        validate(api, body)


@pytest.mark.parametrize("stream", [True, False])
def test_claude_gets_its_thinking_back_and_all_results_in_one_turn(ask, server, stream):
    body = next_step(ask, server, "anthropic", calling("anthropic", stream), stream)
    validate("anthropic", body)
    results = [
        {"type": "tool_result", "tool_use_id": f"t{n + 1}", "content": f"r{n}"} for n in (0, 1)
    ]
    assert [turn["content"] for turn in body["messages"]] == ["Hi", CLAUDE_TURN, results]


@pytest.mark.parametrize("stream", [True, False])
def test_gemini_gets_its_signatures_back_and_all_results_in_one_turn(ask, server, stream):
    body = next_step(ask, server, "gemini", calling("gemini", stream), stream)
    validate("gemini", body)
    results = [
        {"functionResponse": {"id": "t1", "name": "look", "response": {"output": "r0"}}},
        {"functionResponse": {"name": "find", "response": {"output": "r1"}}},
    ]
    assert [turn["parts"] for turn in body["contents"][1:]] == [GEMINI_TURN, results]


def test_invalid_arguments_from_claude_do_not_break_the_next_step(ask, server):
    stream = claude_stream([CLAUDE_TURN[3]]).replace(b"1}", b"1")
    body = next_step(ask, server, "anthropic", stream)
    assert body["messages"][1]["content"][0]["input"] == {"INVALID_JSON": '{"q": 1'}


def test_a_fallback_names_the_model_that_answered_and_voids_the_earlier_calls(ask, server):
    fallback = {"type": "fallback", "from": {"model": "first"}, "to": {"model": "second"}}
    stream = claude_stream([*CLAUDE_TURN[:4], fallback, CLAUDE_TURN[4]])
    assert ask(stream, api="anthropic").served_model == "second"
    _, turn, results = next_step(ask, server, "anthropic", stream)["messages"]
    assert turn["content"] == [CLAUDE_TURN[2], fallback, CLAUDE_TURN[4]]
    assert [result["tool_use_id"] for result in results["content"]] == ["t2"]


def test_scripted_results_without_ids_answer_the_calls_in_order_with_their_images():
    _, called, answered = wire("anthropic").body(REQUESTS["scripted calls"])["messages"]
    ids = [use["id"] for use in called["content"]]
    assert [result["tool_use_id"] for result in answered["content"]] == ids
    assert len(set(ids)) == 2
    assert answered["content"][1]["content"][1:] == [INLINE["anthropic"], LINKED["anthropic"]]
    first, second, link = wire("gemini").body(REQUESTS["scripted calls"])["contents"][2]["parts"]
    assert [part["functionResponse"]["name"] for part in (first, second)] == ["look", "find"]
    assert (second["functionResponse"]["parts"], link) == ([INLINE["gemini"]], LINKED["gemini"])


@pytest.mark.parametrize("notation", INLINE)
@pytest.mark.parametrize("api", ["openai", *APIS])
def test_an_image_in_any_notation_is_sent_in_that_of_the_api(api, notation):
    parts = [{"type": "input_text", "text": "See"}, INLINE[notation], LINKED[notation]]
    (turn,) = wire(api).body(request_of({"role": "user", "content": parts}))[
        TURNS.get(api, "messages")
    ]
    text = {"text": "See"} if api == "gemini" else {"type": "text", "text": "See"}
    assert turn.get("content", turn.get("parts")) == [text, INLINE[api], LINKED[api]]


def test_options_of_an_image_reach_only_the_api_that_knows_them():
    part = INLINE["gemini"] | {"mediaResolution": {"level": "MEDIA_RESOLUTION_LOW"}}
    request = request_of({"role": "user", "content": [part]})
    assert wire("gemini").body(request)["contents"][0]["parts"] == [part]
    assert wire("anthropic").body(request)["messages"][0]["content"] == [INLINE["anthropic"]]


def test_other_media_and_file_ids_are_not_taken_for_images():
    sound = {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}
    stored = {"type": "image", "source": {"type": "file", "file_id": "f1"}}
    assert Message.from_chat({"content": [sound, stored]}).parts == (Opaque(sound), Opaque(stored))


@pytest.mark.parametrize(
    "url", ["data:image/JPG;name=a;base64,AA\nAA\n", "data:image/jpeg,%00%00%00"]
)
def test_data_urls_as_people_write_them_give_plain_base64(url):
    assert (Image(url).media_type, Image(url).base64) == ("image/jpeg", "AAAA")


@pytest.mark.parametrize(
    ("role", "url", "cause"), [("system", DATA, "user message"), ("user", "data:AAAA", "data URL")]
)
@pytest.mark.parametrize("api", APIS)
def test_an_image_that_cannot_be_sent_is_an_error(ask, server, api, role, url, cause):
    reply = ask(request=Request([Message(role, (Image(url),))]), api=api)
    assert (reply.fault, server.requests) == ("request", [])
    assert cause in reply.error


def test_claudes_output_schema_is_closed_and_its_bounds_are_described():
    sent = wire("anthropic").body(REQUESTS["schema"])["output_config"]["format"]["schema"]
    row = SCHEMA["$defs"]["row"]["oneOf"][0]
    assert sent == SCHEMA | {
        "properties": {
            "minimum": {"type": "integer", "description": 'A count.\n\n{"minimum": 1}'},
            "rows": {
                "type": "array",
                "items": {"$ref": "#/$defs/row"},
                "description": '{"minItems": 2}',
            },
        },
        "$defs": {"row": {"anyOf": [row | {"additionalProperties": False}]}},
        "additionalProperties": False,
    }


def test_json_mode_does_not_confine_claude_to_the_empty_object():
    request = request_of(HI, params={"response_format": {"type": "json_object"}})
    body = wire("anthropic").body(request)
    assert "output_config" not in body
    assert "JSON" in body["system"]


def test_no_effort_turns_claudes_thinking_off():
    body = wire("anthropic").body(REQUESTS["no thinking"])
    assert (body["thinking"], body.get("output_config")) == ({"type": "disabled"}, None)


def test_the_tier_and_hour_long_cache_writes_outlast_later_usage_events():
    usage = {"service_tier": "priority", "cache_creation": {"ephemeral_1h_input_tokens": 7}}
    draft = Draft()
    wire("anthropic").read({"type": "message_start", "message": {"usage": usage}}, draft)
    wire("anthropic").read({"type": "message_delta", "usage": {"output_tokens": 2}}, draft)
    assert (draft.service_tier, draft.usage.cache_write_long) == ("priority", 7)


@pytest.mark.parametrize("usage", [{"serviceTier": "flex"}, {"trafficType": "ON_DEMAND_FLEX"}])
def test_geminis_tier_is_read_in_both_spellings(usage):
    draft = Draft()
    wire("gemini").read({"usageMetadata": usage}, draft)
    assert draft.service_tier == "flex"


@pytest.mark.parametrize(
    ("reason", "status", "fault"),
    [
        ("MODEL_ARMOR", "refused", None),
        ("ESCALATION", "refused", None),
        ("CONTINUATION", "truncated", None),
        ("PUP_LIMITED_DISABLED", "error", "auth"),
        ("MISSING_THOUGHT_SIGNATURE", "error", "request"),
        ("MALFORMED_RESPONSE", "error", "server"),
        ("MALFORMED_FUNCTION_CALL", "ok", None),
    ],
)
def test_only_the_models_own_failures_count_as_wrong_answers(ask, reason, status, fault):
    reply = ask(raw(candidate([], reason)), api="gemini")
    assert (reply.status, reply.fault, reply.finish_reason) == (status, fault, reason)


@pytest.mark.parametrize(
    ("api", "publisher", "stream", "method"),
    [
        ("anthropic", "anthropic", True, "streamRawPredict"),
        ("anthropic", "anthropic", False, "rawPredict"),
        ("gemini", "google", True, "streamGenerateContent?alt=sse"),
        ("gemini", "google", False, "generateContent"),
    ],
)
def test_vertex_is_recognised_by_its_path(ask, server, api, publisher, stream, method):
    body = STREAMED[api] if stream else json.dumps(WHOLE[api]).encode()
    settings = {"base_url": server.url + LOCATION, "model": "m@1", "api_key": "ya29.token"}
    assert ask(body, api=api, stream=stream, **settings).text == TEXT
    (sent,) = server.requests
    assert sent["path"] == f"/v1{LOCATION}/publishers/{publisher}/models/m@1:{method}"
    assert sent["headers"]["authorization"] == "Bearer ya29.token"
    assert "model" not in sent["body"]
    assert ("anthropic_version" in sent["body"]) == (api == "anthropic")
    base = f"http://proxy/google/v1{LOCATION}"
    for end in ("/", f"/publishers/{publisher}", f"/publishers/{publisher}/models/"):
        assert wire(api, base + end).path() == wire(api, base).path()


def test_a_google_api_key_keeps_its_header_on_vertex():
    assert wire("gemini", f"http://x/v1{LOCATION}").key_header("AIza1") == {
        "x-goog-api-key": "AIza1"
    }


@pytest.mark.parametrize("api", APIS)
def test_vertex_is_not_asked_for_a_list_of_models(api):
    asked = []

    async def answer(reader, writer):
        asked.append(await reader.readline())
        writer.close()

    async def look():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as listener:
            url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1{LOCATION}"
            client = open_endpoint("test", EndpointConfig(api=api, base_url=url, model="m"))
            await client.weights()
            await client.aclose()

    asyncio.run(look())
    assert asked == []
