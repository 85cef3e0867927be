"""Logs whose entries are not what they first seem, and those of other providers."""

import json
import re

import pytest

from monitor.errors import InputError
from tests.cases.test_shapes import CALLING, CHAT, OSLO, SCHEMA, SUNNY, SYSTEM, TOOL, USER, passes

MARKER = "redacted-by-litellm"
BEDROCK = {
    "system": [{"text": "Be brief."}],
    "messages": [{"role": "user", "content": [{"text": "Weather?"}]}],
}
GEMINI = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [{"role": "user", "parts": [{"text": "Weather?"}]}],
}
BY_GEMINI = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Sunny."}]}


def converse(*blocks):
    return {"output": {"message": {"role": "assistant", "content": list(blocks)}}}


def langchain(name, text):
    return {"lc": 1, "id": ["langchain", name], "kwargs": {"content": text}}


@pytest.mark.parametrize(
    "record",
    [
        {
            "input": {"inputBodyJson": BEDROCK},
            "output": {"outputBodyJson": converse({"text": "Sunny."})},
            "region": "r",
        },
        {
            "request": GEMINI,
            "response": {"candidates": [{"content": BY_GEMINI, "finishReason": "STOP"}]},
        },
        GEMINI | {"contents": [*GEMINI["contents"], BY_GEMINI]},
        {
            "run_type": "llm",
            "inputs": {
                "messages": [
                    [langchain("SystemMessage", "Be brief."), langchain("HumanMessage", "Weather?")]
                ]
            },
            "outputs": {
                "generations": [[{"text": "Sunny.", "message": langchain("AIMessage", "Sunny.")}]]
            },
        },
        {
            "messages": [SYSTEM, USER],
            "response": {
                "output": [SUNNY | {"content": "Let me see.", "phase": "commentary"}, SUNNY]
            },
        },
        {"messages": [SYSTEM, USER], "response": "<think>Hm.</think>\nSunny."},
        {
            "conversations": [
                {"from": "system", "value": "Be brief."},
                {"from": "human", "value": "Weather?"},
                {"from": "gpt", "value": "Sunny."},
            ]
        },
    ],
)
def test_a_file_of_one_exchange_gives_its_question_and_answer(load, record):
    assert load(record).pin == load({"messages": [SYSTEM, USER], "expected": "Sunny."}).pin


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"response": {"choices": [{"message": SUNNY, "finish_reason": "length"}]}}, "cut short"),
        ({"response": SUNNY | {"stop_reason": "max_tokens"}}, "cut short"),
        ({"response": {"status": "incomplete", "output": [SUNNY]}}, "cut short"),
        ({"response": {"message": SUNNY, "done_reason": "length"}}, "cut short"),
        (
            {"response": {"candidates": [{"content": BY_GEMINI, "finishReason": "MAX_TOKENS"}]}},
            "cut short",
        ),
        ({"finish_reason": "length"}, "cut short"),
        ({"response": {"text": MARKER}}, "a marker"),
        ({"request": None, "messages": [USER | {"content": MARKER}]}, "a marker"),
        ({"request": {"input": "Weather?", "prompt": {"id": "p"}}}, "the prompt is stored"),
        ({"request": {"prompt": {"id": "p", "variables": {"a": 1}}}}, "the prompt is stored"),
    ],
)
def test_an_exchange_that_was_not_logged_whole_is_left_out(load, record, cause):
    sound = {"request": CHAT, "response": "Sunny."}
    evalset = load(sound, sound | record)
    (found,) = evalset.left_out
    assert len(evalset.cases) == 1 and cause in found


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [USER], "model_parameters": {"tools": CHAT["tools"]}, "response": CALLING},
        {
            "request": {
                "messages": [USER],
                "toolConfig": {
                    "tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]
                },
            },
            "response": converse({"toolUse": {"name": "weather", "input": OSLO["arguments"]}}),
        },
        {
            "request": {
                "contents": [USER],
                "tools": [
                    {"functionDeclarations": [TOOL | {"parameters": SCHEMA | {"type": "OBJECT"}}]}
                ],
            },
            "response": {
                "candidates": [
                    {
                        "content": {
                            "parts": [
                                {"functionCall": {"name": "weather", "args": OSLO["arguments"]}}
                            ]
                        }
                    }
                ]
            },
        },
    ],
)
def test_tools_are_read_wherever_the_log_keeps_them(load, record):
    evalset = load(record)
    assert evalset.cases[0].tools == (TOOL,) and passes(evalset, {"tool_calls": [OSLO]})


def test_a_flat_log_keeps_its_tools_and_schema_beside_a_text_reply(load):
    settings = {"tools": CHAT["tools"], "response_format": {"json_schema": {"schema": SCHEMA}}}
    (case,) = load(
        {"messages": [USER], "model_parameters": json.dumps(settings), "response": "{ }x"}
    ).cases
    assert (case.tools, case.response_schema) == ((TOOL,), SCHEMA)


def test_a_bfcl_question_without_functions_is_left_out(load):
    row = {"id": "irrelevance_1", "question": [[USER]], "function": [TOOL]}
    evalset = load(row, row | {"id": "irrelevance_2", "function": []})
    assert (len(evalset.cases), sum(evalset.left_out.values())) == (1, 1)


def test_bfcl_compares_texts_as_its_own_checker_does(load):
    truth = [{"weather": {"city": ["New York, NY"]}}]
    evalset = load({"question": [[USER]], "function": [TOOL], "ground_truth": truth})
    replies = (
        {"tool_calls": [OSLO | {"arguments": {"city": city}}]} for city in ("new-york ny", "York")
    )
    assert [passes(evalset, reply) for reply in replies] == [True, False]


@pytest.mark.parametrize(
    "name",
    [
        "ground_truth",
        "Truth",
        "reference_answer",
        "referenceResponse",
        "expected_output",
        "groundTruth",
        "expected_result",
        "ideal_response",
        "gold",
    ],
)
def test_the_truth_comes_before_an_earlier_reply(load, name):
    plain = load({"input": "2+2?", "expected": "4"}).pin
    for earlier in ({}, {"response": "5"}, {"output": "5"}):
        evalset = load({"input": "2+2?", name: "4"} | earlier)
        assert (evalset.pin, evalset.unused_fields) == (plain, {})
    (case,) = load({"messages": [USER, SUNNY], name: "Rain."}).cases
    assert (case.messages, case.expected) == ((USER,), "Rain.")


@pytest.mark.parametrize(
    ("earlier", "truth"),
    [
        ("answer", "ground_truth"),
        ("answer", "reference"),
        ("response", "reference"),
        ("answer", "gold"),
        ("response", "correct_response"),
        ("response", "gt_answer"),
        ("response", "Answer (ground truth)"),
        ("answer", "expected_value"),
        ("output", "label"),
        ("output", "expected_city"),
    ],
)
def test_the_user_chooses_where_either_field_could_be_the_answer(load, earlier, truth):
    rows = f"question,{earlier},{truth}", "Capital of Australia?,Sydney,Canberra"
    with pytest.raises(InputError, match=re.escape(f"csv:2: both '{truth}' and '{earlier}'")):
        load(*rows)
    assert load(*rows, fields={"expected": truth}).cases[0].expected == "Canberra"
    assert load(*rows, fields={"expected": earlier}).cases[0].expected == "Sydney"


def test_a_blank_truth_is_not_filled_by_the_earlier_reply(load):
    with pytest.raises(InputError, match="'truth' is empty"):
        load("input,response,truth", "2+2?,5,")


def test_a_reference_that_the_prompt_shows_is_no_answer(load):
    record = {"question": "Who?", "reference": "Ada did.", "answer": "Ada"}
    assert load(record, prompt="{{reference}} {{question}}").cases[0].expected == "Ada"
    record = {"question": "Sum?", "choices": ["three", "four"], "reference": "p. 3", "label": 1}
    assert load(record).cases[0].expected == "B"


@pytest.mark.parametrize("earlier", ["answer", "response"])
@pytest.mark.parametrize("gap", [{}, {"ground_truth": ""}])
def test_no_row_falls_back_on_its_earlier_reply(load, earlier, gap):
    whole = {"input": "1+1?", earlier: "2", "ground_truth": "2"}
    with pytest.raises(InputError, match=r":2: .*'ground_truth'"):
        load(whole, {"input": "2+2?", earlier: "5"} | gap)


def test_langsmiths_reference_comes_before_its_outputs(load):
    record = {"inputs": {"messages": [USER]}, "outputs": {"content": "5"}}
    assert load(record | {"reference_outputs": {"content": "4"}}).cases[0].expected == "4"


def test_a_name_that_only_resembles_a_truth_is_not_taken(load):
    assert load({"input": "Q", "answer": "A", "label": "maths"}).cases[0].expected == "A"
    record = {"input": "Q", "output": "A", "label": "x", "expected_tone": "kind"}
    assert load(record, grader="json").cases[0].expected is None
    graders = ["exact", {"type": "contains", "expected": "{{expected_tone}}"}]
    assert load(record | {"label": None}, grader=graders).cases[0].expected == "A"


@pytest.mark.parametrize("question", [{"input": "Who signed?"}, {"messages": [USER]}])
def test_a_chains_other_arguments_are_not_dropped(load, question):
    record = {"inputs": question | {"context": "Ana did."}, "outputs": {"output": "Ana"}}
    path = f"inputs.{next(iter(question))}"
    with pytest.raises(InputError, match=f":1: 'inputs' holds 'context'.*input: {path}"):
        load(record)
    for evalset in (load(record, fields={"input": path}), load(record | {"run_type": "llm"})):
        assert evalset.cases[0].expected == "Ana"
    laid_out = load(record, prompt="{{inputs.context}}", fields={"expected": "outputs.output"})
    assert (laid_out.cases[0].messages[0]["content"], laid_out.cases[0].expected) == (
        "Ana did.",
        "Ana",
    )


@pytest.mark.parametrize("asked", [{"input": "Rate it."}, {"request": {"messages": [USER]}}])
@pytest.mark.parametrize("key", ["text", "content", "body"])
def test_an_answer_in_json_is_not_cut_to_one_of_its_keys(load, asked, key):
    answer = json.dumps({key: "good", "mood": "glad"})
    record = asked | {"output": answer}
    with pytest.raises(InputError, match=r":1: 'output' .*`fields: \{expected: output\}`"):
        load(record)
    assert load(record, fields={"expected": "output"}).cases[0].expected == answer
    assert load(record, fields={"expected": f"output.{key}"}).cases[0].expected == "good"


@pytest.mark.parametrize("written", [dict, json.dumps])
@pytest.mark.parametrize(
    "response",
    [
        {"statusCode": 200, "body": {"choices": [{"message": SUNNY}]}},
        {"message": SUNNY, "done": True},
        {"id": "m", "content": [{"type": "text", "text": "Sunny."}]},
        {"id": "m", "output_text": "Sunny."},
    ],
)
def test_a_reply_in_a_wrapping_is_no_answer_in_json(load, response, written):
    record = {"request": {"messages": [USER]}, "response": written(response)}
    assert load(record).cases[0].expected == "Sunny."
