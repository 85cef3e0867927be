"""Cases from Langfuse and OpenTelemetry.

The files in `traces` are what OpenTelemetry's Python SDK and its instrumentation of OpenAI's client
recorded of four calls to a stand-in. The other records are modelled on the formats.
"""

import csv
import io
import json
from pathlib import Path

import pytest

from monitor.cases.load import load_evalset
from monitor.cases.questions import load_questions, write_cases
from monitor.errors import InputError
from tests.cases.test_shapes import CALLING, CHAT, OSLO, SCHEMA, SUNNY, SYSTEM, TOOL, USER, passes

TRACES = Path(__file__).parent / "traces"
RESULT = {"role": "tool", "tool_call_id": "1", "content": "20"}
GENERATION = {"id": "g", "traceId": "t", "type": "GENERATION", "input": [USER], "output": SUNNY}
SPAN = {"id": "s", "traceId": "t", "type": "SPAN", "input": None, "output": None}
TRACE = {"id": "t", "timestamp": "2026-01-01", "bookmarked": False, "input": "Weather?"}
ITEM = {"id": "i", "datasetId": "d", "status": "ACTIVE", "input": "Weather?"}


def parts(role, *parts):
    texts = ({"type": "text", "content": one} if isinstance(one, str) else one for one in parts)
    return {"role": role, "parts": list(texts)}


def span(attributes, *events, **more):
    named = {f"gen_ai.{name}": value for name, value in attributes.items()}
    listed = [{"name": f"gen_ai.{name}", "attributes": fields} for name, fields in events]
    return {
        "name": "chat",
        "context": {"span_id": "0x1"},
        "attributes": named,
        "events": listed,
    } | more


def table(*rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    for row in rows:
        cells = {key: json.dumps(value) for key, value in row.items() if value}
        writer.writerow(cells | {key: row[key] for key in ("id", "type", "status") if key in row})
    return text.getvalue()


@pytest.mark.parametrize("file", sorted(TRACES.iterdir()), ids=lambda file: file.name)
def test_what_the_sdk_wrote_gives_its_whole_calls(file):
    evalset = load_evalset(file.name, TRACES)
    assert [(case.messages, case.expected) for case in evalset.cases] == [
        ((SYSTEM, USER), "Sunny."),
        ((USER, CALLING, RESULT), "Warm."),
    ]
    assert evalset.left_out == {
        "no model was called": 1,
        "the logged reply was cut short": 1,
        "the reply calls a tool, and the request's tools were not logged": 1,
    }
    assert not evalset.unused_fields


NEW = {
    "system_instructions": [{"type": "text", "content": "Be brief."}],
    "input.messages": [parts("user", "Weather?")],
    "output.messages": [
        parts("assistant", {"type": "reasoning", "content": "Hm."}, "Sunny."),
        parts("assistant", "Another choice."),
    ],
}


@pytest.mark.parametrize(
    "record",
    [
        span(NEW),
        span({name: json.dumps(value) for name, value in NEW.items()}),
        span({}, ("client.inference.operation.details", span(NEW)["attributes"])),
        span(
            {
                "prompt.10.content": "Weather?",
                "prompt.2.role": "system",
                "prompt.2.content": '[{"type": "text", "text": "Be brief."}]',
                "completion.0.content": "Sunny.",
            }
        ),
        span(
            {},
            ("content.prompt", {"gen_ai.prompt": json.dumps([SYSTEM, USER])}),
            ("content.completion", {"gen_ai.completion": json.dumps([SUNNY])}),
        ),
        span(
            {},
            ("system.message", {"content": "Be brief."}),
            ("user.message", {"gen_ai.event.content": json.dumps(USER)}),
            ("choice", {"message": '[{"text": "Sunny."}]'}),
        ),
    ],
)
def test_each_convention_gives_the_same_case(load, record):
    assert load(record).pin == load({"messages": [SYSTEM, USER], "expected": "Sunny."}).pin


@pytest.mark.parametrize(
    "record",
    [
        span(
            {
                "input.messages": [parts("user", "Weather?")],
                "output.messages": [parts("assistant", {"type": "tool_call", "id": "1"} | OSLO)],
                "tool.definitions": json.dumps([{"type": "function"} | TOOL]),
            }
        ),
        span({})
        | {
            "attributes": {
                "gen_ai.prompt.0.content": "Weather?",
                "gen_ai.completion.0.tool_calls.0.name": "weather",
                "gen_ai.completion.0.tool_calls.0.arguments": '{"city": "Oslo"}',
                "llm.request.functions.0.name": "weather",
                "llm.request.functions.0.parameters": json.dumps(TOOL["parameters"]),
            }
        },
        GENERATION | {"input": CHAT, "output": CALLING},
        GENERATION
        | {
            "input": [USER, {"role": "tool", "content": CHAT["tools"][0]}],
            "output": {
                "role": "assistant",
                "tool_calls": [{"name": "weather", "args": OSLO["arguments"]}],
            },
        },
    ],
)
def test_a_sampled_call_passes_under_a_grader_of_references(load, tmp_path, record):
    write_cases(tmp_path / "sample.jsonl", load(record).cases)
    sampled = load(json.loads((tmp_path / "sample.jsonl").read_text()), grader="f1")
    assert sampled.cases[0].tools == (TOOL,)
    assert passes(sampled, {"tool_calls": [OSLO]}) and not passes(sampled, "Sunny.")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (span(NEW | {"operation.name": "invoke_agent"}), "no model was called"),
        (span({"operation.name": "chat"}), "capture their content"),
        (span(NEW | {"input.messages": '[{"role": "user", "par'}), "not whole JSON"),
        (span(NEW, status={"status_code": "ERROR"}), "the request failed"),
        (span({}) | {"attributes": {"openinference.span.kind": "LLM"}}, "OpenInference"),
        (span(NEW | {"input.messages": [parts("Human", "Hi")]}), "unknown role"),
        (GENERATION | {"input": [USER | {"role": "Human"}]}, "unknown role"),
        (GENERATION | {"input": "A chunk", "model": "text-embedding-3-small"}, "an embedding"),
        (GENERATION | {"level": "ERROR"}, "the request failed"),
        (GENERATION | {"output": json.dumps(SUNNY)[:-3]}, "not whole JSON"),
        (GENERATION | {"input": "See @@@langfuseMedia:type=image/png|id=1@@@"}, "a marker"),
        (
            GENERATION | {"modelParameters": {"max_tokens": "9"}, "usageDetails": {"output": 9}},
            "cut short",
        ),
        (ITEM | {"expectedOutput": "x", "status": "ARCHIVED"}, "archived"),
        (ITEM | {"expectedOutput": "x", "input": {"a": 1, "b": 2}}, "fields: {input: input.NAME}"),
    ],
)
def test_an_entry_that_makes_no_case_says_why(load, record, cause):
    with pytest.raises(InputError, match=f":1: no entry makes a case.*{cause}"):
        load(record)


@pytest.mark.parametrize(
    "records",
    [
        [SPAN, GENERATION, GENERATION],
        [SPAN | {"input": "Weather?", "output": "A step."}, GENERATION],
        [table(GENERATION, SPAN)],
        [{"data": [SPAN], "meta": {"page": 1}}, {"data": [GENERATION], "meta": {"page": 2}}],
        [{"trace": TRACE, "observations": [SPAN, GENERATION], "scores": [{"name": "n"}]}],
        [
            {
                "id": "g",
                "trace_id": "t",
                "type": "GENERATION",
                "input": json.dumps(json.dumps([USER])),
                "output": "Sunny.",
            }
        ],
        [TRACE | {"output": "Sunny.", "observations": ["g"]}],
        [TRACE | {"input": {"args": ["Weather?"], "kwargs": {}}, "output": {"answer": "Sunny."}}],
        [ITEM | {"expectedOutput": "Sunny."}, ITEM | {"id": "j", "expectedOutput": None}],
        [ITEM | {"input": {"question": "Weather?"}, "expectedOutput": SUNNY}],
        [table(ITEM | {"expectedOutput": "Sunny."})],
        ["input,expectedOutput", "Weather?,Sunny."],
        [{"input": "Weather?", "output": "Sunny."}],
    ],
)
def test_each_export_of_langfuse_keeps_its_reference(load, records):
    (case,) = load(*records).cases
    assert (case.messages, case.expected) == ((USER,), "Sunny.")


@pytest.mark.parametrize(("given", "asked"), [(SCHEMA, SCHEMA), ({"type": "json_object"}, None)])
def test_a_span_keeps_the_schema_that_it_asked_for(load, given, asked):
    record = span(NEW | {"request.structured_output_schema": json.dumps(given)})
    assert load(record).cases[0].response_schema == asked


def test_a_structured_output_is_the_reference_as_json(load):
    (case,) = load(GENERATION | {"output": {"content": "a", "error": "none"}}).cases
    assert json.loads(case.expected) == {"content": "a", "error": "none"}


@pytest.mark.parametrize(
    "rows", [(GENERATION, SPAN), ({"input": [USER], "output": SUNNY}, {"id": 1})]
)
def test_a_span_is_left_out_and_counted_when_the_fields_are_named(load, rows):
    evalset = load(*rows, fields={"expected": "output"})
    assert [case.expected for case in evalset.cases] == ["Sunny."]
    assert sum(evalset.left_out.values()) == 1


def test_a_prompt_lays_out_an_input_that_is_data(load):
    item = ITEM | {"input": {"city": "Oslo", "day": 2}, "expectedOutput": "Sunny."}
    (case,) = load(item, prompt="Weather in {{input.city}}?").cases
    assert (case.messages[0]["content"], case.expected) == ("Weather in Oslo?", "Sunny.")


def test_references_are_kept_beside_a_record_that_has_none(tmp_path):
    rows = [{"input": "A?", "output": "a"}, {"input": "B?"}]
    (tmp_path / "log.json").write_text(json.dumps(rows))
    assert [case.expected for case in load_questions("log.json", tmp_path).cases] == ["a", None]


@pytest.mark.parametrize(
    "others",
    [
        {"id": "1", "timestamp": "t", "user_id": "u", "output": "Rain."},
        {"dataset_name": "d"},
        {"type": "EVENT", "start_time": "9am"},
        GENERATION,
    ],
)
def test_a_row_keeps_its_roles_and_its_truth(load, others):
    record = {
        "input": "Weather?",
        "system": "Be brief.",
        "category": "c",
        "expected_output": "Fog.",
    }
    for truth in ("expected_output", "ground_truth"):
        record[truth] = record.pop("expected_output")
        (case,) = load(record | others).cases
        assert (case.messages, case.category, case.expected) == ((SYSTEM, USER), "c", "Fog.")


@pytest.mark.parametrize(
    ("given", "answer", "fields"),
    [
        ({"city": "Weather?"}, {"answer": "Sunny."}, {"input": "input.city"}),
        ({"question": "Weather?"}, {"sky": "Sunny."}, {"expected": "expectedOutput.sky"}),
        ({"question": "Weather?"}, {"answer": "Sunny."}, {"category": "status"}),
    ],
)
def test_what_the_fields_do_not_name_is_still_unwrapped(load, given, answer, fields):
    (case,) = load(ITEM | {"input": given, "expectedOutput": answer}, fields=fields).cases
    assert (case.messages, case.expected) == ((USER,), "Sunny.")
    assert case.category == ("ACTIVE" if "category" in fields else None)


@pytest.mark.parametrize("data", [[{"id": 1, "text": "great"}], [{"type": "city", "name": "Oslo"}]])
def test_json_that_was_said_in_a_span_is_not_read_as_blocks(load, data):
    said = json.dumps(data)
    (case,) = load(span({"prompt.0.content": said, "completion.0.content": said})).cases
    assert (case.messages[0]["content"], case.expected) == (said, said)
