import json
from dataclasses import replace

import pytest

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Image, Message, Text, ToolResult
from monitor.domain.request import Request
from monitor.endpoints.call_ids import with_call_ids
from monitor.endpoints.chat.backend import FORMATS
from tests.endpoints.openai_types import REQUESTS, violations
from tests.endpoints.streams import STREAMED
from tests.fakes import chunk, events

RESPONSES = "openai-responses"
QUESTION = Message.of("user", "Look")
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = [{"name": "look", "description": "Looks.", "parameters": SCHEMA}, {"name": "wait"}]
LOOK = Request([QUESTION], TOOLS)
FUNCTION = {"name": "look", "arguments": '{"a": 1}'}
CALL = {"id": "c1", "type": "function", "function": FUNCTION}
SCRIPT = (
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Look"},
    {"role": "assistant", "content": "I will.", "tool_calls": [CALL]},
    {"role": "tool", "content": "found", "tool_call_id": "c1"},
    {"role": "assistant", "content": "Found."},
    {"role": "user", "content": "Again"},
)
LINK, DATA = "https://example.com/a.png", "data:image/png;base64,AA=="
PICTURES = Message("user", (Text("Which?"), Image(LINK), Image(DATA, {"detail": "low"})))
PARAMS = {"max_tokens": 50, "stop": ["x"], "seed": 1, "reasoning_effort": "low", "temperature": 1}
FORCED = {"tool_choice": {"type": "function", "function": {"name": "look"}}}
KINDS = {
    "plain": Request([QUESTION], params=PARAMS),
    "tools": replace(LOOK, params=FORCED),
    "schema": Request([QUESTION], response_schema=SCHEMA),
    "image": Request([PICTURES]),
    "multi-turn": Request([Message.from_chat(turn) for turn in SCRIPT], TOOLS),
}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
PREAMBLE = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Let me look.", "annotations": []}],
}
CALL_ITEM = {"type": "function_call", "id": "fc_1", "call_id": "c1", **FUNCTION}
RESULT_ITEM = {"type": "function_call_output", "call_id": "c1", "output": "result 0"}
both_ways = pytest.mark.parametrize("stream", [True, False])


def body_of(request, api="openai", base_url="http://x", model="m", **settings):
    config = EndpointConfig(api=api, base_url=base_url, model=model, **settings)
    return json.loads(json.dumps(FORMATS[api](config).body(request)))


def next_step(request, reply):
    results = [
        Message("tool", (ToolResult(call.id, (Text(f"result {number}"),), call.name),))
        for number, call in enumerate(reply.turn.calls)
    ]
    return replace(request, messages=[*request.messages, reply.turn, *results])


def chat_reply(stream, **message):
    if stream:
        return events(chunk(**message), chunk("tool_calls"))
    return json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}]}).encode()


def responses_reply(stream, *output, repeated=True):
    if not stream:
        return json.dumps({"status": "completed", "output": output}).encode()
    sent = []
    for index, item in enumerate(output):
        begun = item | {"content": [], "arguments": "", "encrypted_content": "se"}
        sent.append({"type": "response.output_item.added", "output_index": index, "item": begun})
        for part in item.get("content", ()):
            sent.append({"type": f"response.{part['type']}.delta", "delta": part["text"]})
        sent.append({"type": "response.output_item.done", "output_index": index, "item": item})
    last = {"type": "response.completed", "response": {"output": output if repeated else []}}
    return events(*sent, last)


@both_ways
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("api", REQUESTS)
def test_every_kind_of_request_fits_the_types_of_the_sdk(api, kind, stream):
    assert violations(api, body_of(KINDS[kind], api, stream=stream)) == []


@pytest.mark.parametrize("api", REQUESTS)
@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"model"', '"modle"'), ('"detail"', '"details"'), ('"low"', '"tiny"'), ('"Which?"', "1")],
)
def test_the_check_of_types_finds_a_wrong_key_or_value_at_any_depth(api, right, wrong):
    body = json.dumps(body_of(KINDS["image"], api))
    assert violations(api, json.loads(body.replace(right, wrong)))


def test_responses_is_sent_images_from_users_and_from_tools():
    result = Message("tool", (ToolResult("c1", (Image(LINK),)),))
    asked, answered = body_of(Request([PICTURES, result]), RESPONSES)["input"]
    linked = {"type": "input_image", "image_url": LINK, "detail": "auto"}
    assert asked["content"][1:] == [linked, linked | {"image_url": DATA, "detail": "low"}]
    assert answered["output"] == [linked]


@both_ways
def test_a_step_on_chat_hands_back_the_calls_with_their_ids(ask, stream):
    reply = ask(chat_reply(stream, content="I will.", tool_calls=[CALL | {"index": 0}]))
    body = body_of(next_step(LOOK, reply))
    assert body["messages"][1:] == [SCRIPT[2], SCRIPT[3] | {"content": "result 0"}]
    assert violations("openai", body) == []


@both_ways
@pytest.mark.parametrize(
    "thinking",
    [
        {"reasoning_content": "hmm"},
        {"reasoning_content": ""},
        {"reasoning": "hmm"},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]},
        {"extra_content": {"google": {"thought_signature": "signed"}}},
    ],
)
def test_chat_gets_its_reasoning_back_under_its_own_name(ask, stream, thinking):
    reply = ask(chat_reply(stream, tool_calls=[CALL], **thinking))
    turn = body_of(next_step(LOOK, reply))["messages"][1]
    assert turn == {"role": "assistant", "content": None, "tool_calls": [CALL], **thinking}


def test_streamed_reasoning_details_go_back_as_whole_signed_blocks(ask):
    block = {"type": "reasoning.text", "index": 0}
    pieces = [{"text": "h", "signature": ""}, {"text": "mm"}, {"signature": "s"}, {"text": "so"}]
    deltas = [chunk(reasoning=one.get("text"), reasoning_details=[block | one]) for one in pieces]
    reply = ask(events(*deltas, chunk("tool_calls", tool_calls=[CALL])))
    assert reply.reasoning == "hmmso"
    for _ in range(2):  # a retry encodes the turn again
        turn = body_of(next_step(LOOK, reply))["messages"][1]
        expected = [block | {"text": "hmm", "signature": "s"}, block | {"text": "so"}]
        assert (turn["reasoning_details"], "reasoning" in turn) == (expected, False)


@both_ways
def test_geminis_calls_keep_their_signatures_and_scripted_ones_get_the_placeholder(ask, stream):
    calls = [CALL | {"extra_content": {"google": {"thought_signature": "s"}}}, CALL | {"id": "c2"}]
    request = next_step(KINDS["multi-turn"], ask(chat_reply(stream, tool_calls=calls)))
    address = "https://generativelanguage.googleapis.com/v1beta/openai"
    turns = body_of(request, base_url=address, model="gemini-3-pro")["messages"]
    assert turns[-3]["tool_calls"] == calls
    assert "skip_thought_signature_validator" in str(turns[2]["tool_calls"][0]["extra_content"])


@both_ways
@pytest.mark.parametrize("api", REQUESTS)
def test_calls_without_ids_get_distinct_ones_that_their_results_share(ask, api, stream):
    answer = chat_reply(stream, tool_calls=[{"function": FUNCTION}] * 2)
    if api == RESPONSES:
        answer = responses_reply(stream, *[{"type": "function_call", **FUNCTION}] * 2)
    reply = ask(answer, api=api)
    first, second = (replace(reply, turn=with_call_ids(reply.turn, step)) for step in (1, 2))
    body = body_of(next_step(next_step(LOOK, first), second), api)
    if api == RESPONSES:
        calls = [item["call_id"] for item in body["input"] if "arguments" in item]
        results = [item["call_id"] for item in body["input"] if "output" in item]
    else:
        calls = [call["id"] for turn in body["messages"] for call in turn.get("tool_calls", ())]
        results = [turn["tool_call_id"] for turn in body["messages"] if turn["role"] == "tool"]
    assert (results, len(set(calls)), violations(api, body)) == (calls, 4, [])


@pytest.mark.parametrize(("stream", "repeated"), [(False, True), (True, True), (True, False)])
def test_a_step_on_responses_hands_back_reasoning_and_phase(ask, stream, repeated):
    output = THOUGHT | {"status": None, "content": []}, PREAMBLE, CALL_ITEM
    reply = ask(responses_reply(stream, *output, repeated=repeated), api=RESPONSES)
    body = body_of(next_step(LOOK, reply), RESPONSES)
    assert body["input"][1:] == [THOUGHT, PREAMBLE, CALL_ITEM, RESULT_ITEM]
    assert (body["include"], violations(RESPONSES, body)) == (["reasoning.encrypted_content"], [])


def test_reasoning_that_is_only_an_id_goes_back_only_if_the_server_stored_it(ask):
    output = THOUGHT | {"encrypted_content": None}, PREAMBLE, CALL_ITEM
    request = next_step(LOOK, ask(responses_reply(False, *output), api=RESPONSES))
    body = body_of(request, RESPONSES)
    assert [item.get("id") for item in body["input"][1:]] == [None] * 3
    assert (body["input"][1]["phase"], violations(RESPONSES, body)) == ("commentary", [])
    body = body_of(replace(request, params={"store": True}), RESPONSES)
    assert [item.get("id") for item in body["input"][1:]] == ["rs_1", "msg_1", "fc_1", None]
    assert "include" not in body


def test_a_server_that_rejects_encrypted_reasoning_is_asked_without_it(ask, server):
    error = {"error": {"message": "Encrypted content is not supported with this model."}}
    rejection = (400, {}, json.dumps(error).encode())
    assert ask(rejection, STREAMED[RESPONSES], request=LOOK, api=RESPONSES).status == "ok"
    assert ["include" in sent["body"] for sent in server.requests] == [True, False]


@both_ways
def test_commentary_is_not_part_of_the_answer(ask, stream):
    answer = PREAMBLE | {"phase": "final_answer", "content": [{"type": "output_text", "text": "4"}]}
    reply = ask(responses_reply(stream, PREAMBLE, answer), api=RESPONSES)
    assert (reply.text, reply.reasoning) == ("4", "Let me look.")


def test_deepseek_gets_the_schema_in_the_prompt_at_once_or_after_it_objects(ask, server):
    error = {"error": {"message": "This response_format type is unavailable now"}}
    reply = ask((400, {}, json.dumps(error).encode()), STREAMED["openai"], request=KINDS["schema"])
    assert reply.status == "ok"
    direct = body_of(KINDS["schema"], base_url="https://api.deepseek.com")
    for body in (direct, server.requests[1]["body"]):
        assert body["response_format"] == {"type": "json_object"}
        assert json.dumps(SCHEMA) in body["messages"][0]["content"]
