import json
import struct
from base64 import b64encode
from dataclasses import replace
from zlib import crc32

import botocore.session
import pytest
from botocore.validate import ParamValidator

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Message, Text, ToolResult
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft
from monitor.endpoints.chat.bedrock import Bedrock
from monitor.endpoints.chat.stream import ReplyReader
from monitor.endpoints.errors import CallError
from monitor.errors import InputError
from tests.endpoints.conftest import HELLO

SERVICE = botocore.session.Session().get_service_model("bedrock-runtime")
MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
TOOL = {"name": "weather", "description": "", "parameters": {"type": "object"}}
USAGE = {"inputTokens": 10, "outputTokens": 7, "totalTokens": 167}
USAGE |= {"cacheReadInputTokens": 100, "cacheWriteInputTokens": 50}
METADATA = {"usage": USAGE, "metrics": {"latencyMs": 1}}
TURN = [
    {"reasoningContent": {"reasoningText": {"text": "Look it up.", "signature": "c2ln"}}},
    {"reasoningContent": {"redactedContent": b64encode(b"hidden!").decode()}},
    {"text": "One moment, café."},
    {"toolUse": {"toolUseId": "t1", "name": "weather", "input": {"city": "Oslo"}}},
    {"toolUse": {"toolUseId": "t2", "name": "weather", "input": {}}},
]


def valid(value, shape):
    report = ParamValidator().validate(value, SERVICE.shape_for(shape))
    assert not report.has_errors(), report.generate_report()
    return value


def frame(payload, **headers):
    block = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        block += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    prelude = struct.pack(">II", 16 + len(block) + len(payload), len(block))
    message = prelude + struct.pack(">I", crc32(prelude)) + block + payload
    return message + struct.pack(">I", crc32(message))


def event(kind, **payload):
    valid({kind: payload}, "ConverseStreamOutput")
    padded = json.dumps(payload | {"p": "abcd"}, ensure_ascii=False).encode()
    return frame(padded, message_type="event", event_type=kind)


def delta(index, **piece):
    return event("contentBlockDelta", contentBlockIndex=index, delta=piece)


def start(index, call_id):
    use = {"toolUse": {"toolUseId": call_id, "name": "weather"}}
    return event("contentBlockStart", contentBlockIndex=index, start=use)


def stream(*events, stop="end_turn"):
    end = event("messageStop", stopReason=stop) + event("metadata", **METADATA)
    return event("messageStart", role="assistant") + b"".join(events) + end


def whole(content, stop="end_turn"):
    output = {"message": {"role": "assistant", "content": content}}
    document = {"output": output, "stopReason": stop, **METADATA}
    return json.dumps(valid(document, "ConverseResponse")).encode()


def exception(kind, message):
    payload = json.dumps({"message": message}).encode()
    return frame(payload, message_type="exception", exception_type=kind)


ONE = stream(delta(0, text="1"))
STREAMED_TURN = stream(
    delta(0, reasoningContent={"text": "Look "}),
    delta(0, reasoningContent={"text": "it up."}),
    delta(0, reasoningContent={"signature": "c2ln"}),
    delta(1, reasoningContent={"redactedContent": b64encode(b"hidd").decode()}),
    delta(1, reasoningContent={"redactedContent": b64encode(b"en!").decode()}),
    delta(2, text="One moment, "),
    delta(2, text="café."),
    start(3, "t1"),
    delta(3, toolUse={"input": '{"city"'}),
    delta(3, toolUse={"input": ': "Oslo"}'}),
    start(4, "t2"),
    delta(4, toolUse={"input": ""}),
    stop="tool_use",
)


def wire(**settings):
    return Bedrock(EndpointConfig(api="bedrock", base_url="http://unused", model=MODEL, **settings))


def valid_request(body):
    valid({"modelId": MODEL, **body}, "ConverseRequest")
    valid({"modelId": MODEL, **body}, "ConverseStreamRequest")
    return body


def body_of(*turns, **request):
    messages = [Message.from_chat(turn) for turn in turns] or HELLO.messages
    return valid_request(wire().body(Request(messages, **request)))


def read(*chunks):
    reader = ReplyReader(wire(), draft := Draft())
    for chunk in chunks:
        reader.feed(chunk, 0.1)
    reader.end()
    return draft.reply(str)


@pytest.fixture
def converse(ask, server):
    defaults = {"api": "bedrock", "base_url": f"http://{server.address}", "model": MODEL}
    defaults |= {"api_key": "ABSK-test-key", "price": {"input": 1, "output": 1}}
    return lambda *script, **settings: ask(*script, **defaults | settings)


def test_a_plain_question_sends_nothing_more():
    assert body_of() == {"messages": [{"role": "user", "content": [{"text": "Say 1"}]}]}


def test_params_are_translated_and_the_rest_go_to_the_model():
    guardrail = {"guardrailIdentifier": "g1", "guardrailVersion": "1"}
    params = {"max_completion_tokens": 9, "temperature": 0, "top_p": 0.5, "stop": "END", "seed": 1}
    params |= {"reasoning_effort": "low", "top_k": 4, "guardrailConfig": guardrail, "store": None}
    params |= {"additionalModelRequestFields": {"thinking": {"type": "adaptive"}}}
    body = body_of(params=params | {"service_tier": "flex"})
    del body["messages"]
    assert body == {
        "inferenceConfig": {
            "maxTokens": 9,
            "temperature": 0,
            "topP": 0.5,
            "stopSequences": ["END"],
        },
        "outputConfig": {"effort": "low"},
        "serviceTier": {"type": "flex"},
        "guardrailConfig": guardrail,
        "additionalModelRequestFields": {"top_k": 4, "thinking": {"type": "adaptive"}},
    }


def test_a_schema_is_sent_as_text_with_its_objects_closed():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    sent = body_of(response_schema=schema)["outputConfig"]["textFormat"]["structure"]["jsonSchema"]
    assert json.loads(sent["schema"]) == schema | {"additionalProperties": False}


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        (None, None),
        ("auto", {"auto": {}}),
        ("required", {"any": {}}),
        ({"type": "function", "function": {"name": "weather"}}, {"tool": {"name": "weather"}}),
    ],
)
def test_tool_choices_are_translated(choice, sent):
    config = body_of(tools=[TOOL], params={"tool_choice": choice})["toolConfig"]
    assert config.get("toolChoice") == sent


def test_what_converse_lacks_is_said_another_way():
    body = body_of(params={"response_format": {"type": "json_object"}, "reasoning_effort": "none"})
    assert "outputConfig" not in body
    assert "JSON" in body["system"][0]["text"]
    assert body["additionalModelRequestFields"] == {"thinking": {"type": "disabled"}}


def test_tools_are_withheld_when_none_may_be_chosen():
    assert "toolConfig" not in body_of(tools=[TOOL], params={"tool_choice": "none"})


def test_system_text_images_and_cache_points_become_blocks():
    rules = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    image = {"type": "image_url", "image_url": {"url": "data:image/jpg;base64,AAAA"}}
    body = body_of(
        {"role": "system", "content": [rules]},
        {"role": "user", "content": [image, " "]},
        {"role": "user", "content": "What is it?"},
    )
    assert body["system"] == [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}]
    picture = {"image": {"format": "jpeg", "source": {"bytes": "AAAA"}}}
    assert body["messages"] == [{"role": "user", "content": [picture, {"text": "What is it?"}]}]


def test_an_image_on_the_web_is_refused_before_any_request(converse, server):
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    reply = converse(request=Request([Message.from_chat({"role": "user", "content": [image]})]))
    assert "give a file" in reply.error
    assert server.requests == []


def test_scripted_calls_get_ids_and_declared_tools():
    calls = [{"name": "weather", "arguments": "{}"}, {"id": 7, "name": "weather"}]
    body = body_of(
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "content": "no"},
        {"role": "tool", "tool_call_id": 7, "content": "yes"},
    )
    _, asked, answered = body["messages"]
    ids = [block["toolUse"]["toolUseId"] for block in asked["content"]]
    assert ids == [block["toolResult"]["toolUseId"] for block in answered["content"]]
    assert [tool["toolSpec"]["name"] for tool in body["toolConfig"]["tools"]] == ["weather"]


@pytest.mark.parametrize("streamed", [True, False])
def test_a_tool_loop_hands_reasoning_and_signatures_back(converse, server, streamed):
    request = replace(HELLO, tools=[TOOL])
    answer = STREAMED_TURN if streamed else whole(TURN, "tool_use")
    reply = converse((200, {"x-amzn-RequestId": "r-1"}, answer), request=request, stream=streamed)
    assert (reply.text, reply.reasoning) == ("One moment, café.", "Look it up.")
    assert [json.loads(call.arguments) for call in reply.tool_calls] == [{"city": "Oslo"}, {}]
    assert (reply.input_tokens, reply.cached_tokens, reply.cache_write_tokens) == (160, 100, 50)
    assert (reply.output_tokens, reply.request_id, reply.served_model) == (7, "r-1", None)
    assert (reply.ttft_ms is not None) == streamed

    results = [
        Message("tool", (ToolResult(call.id, (Text("rain"),), call.name),))
        for call in reply.turn.calls
    ]
    request = replace(request, messages=[*request.messages, reply.turn, *results])
    last = ONE if streamed else whole([{"text": "1"}])
    assert converse(last, request=request, stream=streamed).text == "1"
    sent = server.requests[1]
    _, turn, answers = valid_request(sent["body"])["messages"]
    assert turn == {"role": "assistant", "content": TURN}
    assert answers["content"] == [
        {"toolResult": {"toolUseId": one, "content": [{"text": "rain"}]}} for one in ("t1", "t2")
    ]
    action = "converse-stream" if streamed else "converse"
    assert sent["path"] == f"/model/{MODEL.replace(':', '%3A')}/{action}"
    assert sent["headers"]["authorization"] == "Bearer ABSK-test-key"


def test_a_schema_goes_into_the_prompt_of_a_model_that_takes_none(converse, server):
    rejection = json.dumps({"message": "This model doesn't support the outputConfig field."})
    request = replace(HELLO, response_schema={"type": "integer"})
    assert converse((400, {}, rejection.encode()), ONE, request=request).text == "1"
    body = valid_request(server.requests[-1]["body"])
    assert "outputConfig" not in body
    assert '"integer"' in body["system"][-1]["text"]


def test_an_arn_is_one_segment_of_the_path(converse, server):
    converse(ONE, model="arn:aws:bedrock:x:1:inference-profile/a")
    path = "/model/arn%3Aaws%3Abedrock%3Ax%3A1%3Ainference-profile%2Fa/converse-stream"
    assert server.requests[0]["path"] == path


def test_a_stream_reads_the_same_however_it_is_split():
    reply = read(*(bytes([byte]) for byte in STREAMED_TURN))
    assert reply == read(STREAMED_TURN)
    assert len(reply.tool_calls) == 2


@pytest.mark.parametrize(
    ("reason", "status"),
    [
        ("max_tokens", "truncated"),
        ("model_context_window_exceeded", "truncated"),
        ("guardrail_intervened", "refused"),
        ("content_filtered", "refused"),
        ("malformed_tool_use", "ok"),
        ("a_new_reason", "ok"),
    ],
)
def test_stop_reasons_give_a_status(reason, status):
    assert read(stream(stop=reason)).status == read(whole([], reason)).status == status


@pytest.mark.parametrize(
    ("ending", "fault", "retry", "words"),
    [
        (exception("throttlingException", "Too many tokens"), "rate_limit", True, "Too many"),
        (exception("modelStreamErrorException", "It broke"), "server", True, "It broke"),
        (exception("validationException", "Bad field"), "request", False, "Bad field"),
        (frame(b"", message_type="error", error_message="Gone"), "server", True, "Gone"),
        (ONE[:-1] + b"?", "server", True, "garbled"),
        (ONE[:20], "server", True, "ended before"),
        (event("metadata", **METADATA), "server", True, "ended before"),
        (frame(b"<", event_type="contentBlockDelta"), "server", True, "not a reply"),
    ],
    ids=range(8),
)
def test_a_stream_that_fails_midway_is_no_answer(ending, fault, retry, words):
    with pytest.raises(CallError) as caught:
        read(delta(0, text="half"), ending)
    assert (caught.value.fault, caught.value.retry) == (fault, retry)
    assert words in caught.value.message


def test_throttling_in_a_stream_is_tried_again(converse):
    reply = converse(
        delta(0, text="half") + exception("throttlingException", "Wait"), ONE, retries=1
    )
    assert (reply.text, reply.attempts) == ("1", 2)


@pytest.mark.parametrize(
    ("code", "key", "message", "outcome"),
    [
        (403, "Message", "Authentication failed", "forbidden"),
        (429, "message", "Too many requests", "rate_limit"),
        (424, "message", "The model failed", "server"),
        (400, "message", "Input is too long for requested model", "unsupported"),
        (200, "message", "Some other service", "server"),
    ],
)
def test_errors_keep_their_cause(converse, code, key, message, outcome):
    reply = converse((code, {}, json.dumps({key: message}).encode()))
    assert (reply.fault or reply.status) == outcome
    assert message in reply.error


def test_only_streaming_needs_the_extra(monkeypatch):
    monkeypatch.setattr("monitor.errors.find_spec", lambda module: None)
    wire(stream=False)
    with pytest.raises(InputError, match=r"driftbell\[aws\]"):
        wire()


def test_a_run_is_graded_and_asks_for_no_model_list(project, server):
    def answer(body):
        (turn,) = valid_request(body)["messages"]
        return 200, {}, stream(delta(0, text=turn["content"][0]["text"].split()[-1]))

    class Pages(dict):
        def get(self, path):
            self[path] = None

    server.answer, server.pages = answer, Pages()
    project.endpoint |= {"api": "bedrock", "api_key": "ABSK-test-key"}
    project.write_cases(range(4))
    project.save()
    assert project.run()["accuracy"] == 1
    assert server.pages == {}
