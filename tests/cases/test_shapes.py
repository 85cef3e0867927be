"""Records in the shapes of published sets and of logs."""

import pytest

from monitor.errors import InputError
from tests.grade import grade_all

ASKED = "Sum?\n\nA. three\nB. four\n\nAnswer with the letter of the correct option."
TWO = ["three", "four"]
USER = {"role": "user", "content": "Weather?"}
SYSTEM = {"role": "system", "content": "Be brief."}
SUNNY = {"role": "assistant", "content": "Sunny."}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"name": "weather", "parameters": SCHEMA}
OSLO = {"name": "weather", "arguments": {"city": "Oslo"}}
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
CALLING = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "1", "type": "function", "function": FUNCTION}],
}
CHAT = {"messages": [USER], "tools": [{"type": "function", "function": TOOL}]}
CLAUDE = {"messages": [USER], "tools": [{"name": "weather", "input_schema": SCHEMA}]}
USE = {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Oslo"}}
ITEM = {"type": "function_call", "call_id": "1", **FUNCTION}


def passes(evalset, reply):
    return all(grade.correct for grade in grade_all(evalset, lambda case: reply))


@pytest.mark.parametrize(
    "record",
    [
        {"question": "Sum?", "choices": TWO, "answer": 1},
        {"question": "Sum?", "options": TWO, "answer": "(b)"},
        {"question": "Sum?", "options": TWO, "answer": "Four"},
        {"question": "Sum?", "options": ["A)three", "B)four"], "correct": "B"},
        {"question": "Sum?", "options": ["(A) three", "(B) four"], "answer": "(B) four"},
        {"question": "Sum?", "options": "['three', 'four']", "answer": "1.0"},
        {"question": "Sum?", "options": {"A": "three", "B": "four"}, "answer": "four"},
        {"question": "Sum?", "choice0": "three", "choice1": "four", "choice2": "", "label": 1},
        {"question": "Sum?", "A": "three", "B": "four", "answer": "B"},
        {"question": "Sum?", "choices": {"label": ["1", "2"], "text": TWO}, "answerKey": "2"},
        {
            "question": {
                "stem": "Sum?",
                "choices": [{"label": "A", "text": "three"}, {"label": "B", "text": "four"}],
            },
            "answerKey": "B",
        },
        {"ctx": "Sum?", "endings": TWO, "label": "1"},
        {"sentence": "Sum?", "option1": "three", "option2": "four", "answer": "2"},
    ],
)
def test_every_shape_of_multiple_choice_gives_the_same_case(load, record):
    evalset = load(record)
    assert evalset.cases[0].messages == ({"role": "user", "content": ASKED},)
    assert passes(evalset, "The answer is B.") and not passes(evalset, "A")
    assert evalset.pin == load({"input": "Sum?", "choices": TWO, "expected": "B"}).pin
    assert not evalset.unused_fields


def test_options_that_list_the_right_one_first_are_shuffled(load):
    records = [
        {
            "question": f"{n}?",
            "mc1_targets": {"choices": [f"right {n}", "no", "never"], "labels": [1, 0, 0]},
        }
        for n in range(20)
    ]
    records.append({"Question": "Q", "Correct Answer": "right", "Incorrect Answer 1": "no"})
    cases = load(*records).cases
    assert all(f"{case.expected}. right" in case.messages[0]["content"] for case in cases)
    assert {case.expected for case in cases} == {"A", "B", "C"}


def test_an_ambiguous_answer_is_settled_by_the_file_or_named(load):
    table = ["question,A,B,C,answer", "Sum?,1,2,3,2"]
    with pytest.raises(InputError, match=r"csv:2: .* C \(as index\) or B \(as text\)"):
        load(*table)
    assert load(*table, answer_format="index").cases[0].expected == "C"
    assert load(*table, "More?,7,8,9,9").cases[0].expected == "B"
    assert load({"input": "Q", "choices": ["0", "4", "1"], "answer": 1}).cases[0].expected == "B"
    with pytest.raises(InputError, match="ambiguous"):
        load({"input": "Blood type?", "choices": ["B", "A"], "answer": "A"})


@pytest.mark.parametrize(
    ("choices", "answer", "cause"),
    [
        (TWO, 2, "none of the 2 options"),
        (TWO, "C", "none of the 2 options"),
        (["a1", "", "c1"], "A", "option B is empty"),
        (list(range(27)), "A", "2 to 26 options"),
        ("three | four", "A", "is not a list"),
    ],
)
def test_a_faulty_question_is_refused(load, choices, answer, cause):
    with pytest.raises(InputError, match=cause):
        load({"question": "Sum?", "choices": choices, "answer": answer})


@pytest.mark.parametrize(
    ("record", "spec"),
    [
        ({"question": "Sum?", "choices": TWO, "answer": 1}, {"prompt": "{{question}} {{choices}}"}),
        ({"question": "Sum? (A) three (B) four", "choices": TWO, "answer": "B"}, {}),
        ({"question": "Sum?", "a": 1, "b": 2, "c": 3, "answer": 6}, {}),
        ({"question": "Sum?", "options": {"temperature": 0}, "answer": 6}, {}),
    ],
)
def test_a_set_that_needs_no_options_added_keeps_its_pin(load, record, spec):
    evalset = load(record, **spec)
    assert evalset.pin == load(record, **spec, fields={"choices": "none"}).pin
    assert "A. " not in evalset.cases[0].messages[0]["content"]


def test_options_follow_the_input_within_a_template(load):
    evalset = load({"question": "Sum?", "choices": TWO, "answer": 1}, prompt="{{question}}\nPick:")
    assert evalset.cases[0].messages[0]["content"] == "Sum?\n\nA. three\nB. four\nPick:"


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [SYSTEM, USER, SUNNY | {"weight": 1}]},
        {"messages": [SYSTEM, USER], "response": "Sunny."},
        {
            "time": 1,
            "request": {"model": "m", "messages": [SYSTEM, USER]},
            "response": {"choices": [{"message": SUNNY}]},
        },
        {
            "body": {"messages": [SYSTEM, USER]},
            "response": {"status_code": 200, "body": {"choices": [{"message": SUNNY}]}},
        },
        {
            "request": {"instructions": "Be brief.", "input": "Weather?"},
            "response": {
                "error": None,
                "output": [
                    {"type": "reasoning"},
                    {
                        "type": "message",
                        "role": "assistant",
                        "content": [{"type": "output_text", "text": "Sunny."}],
                    },
                ],
            },
        },
        {
            "request": {"system": [{"type": "text", "text": "Be brief."}], "messages": [USER]},
            "response": {
                "content": [
                    {"type": "thinking", "thinking": "Hm."},
                    {"type": "text", "text": "Sunny."},
                ]
            },
        },
    ],
)
def test_the_request_is_the_case_and_the_reply_its_answer(load, record):
    evalset = load(record)
    assert (evalset.cases[0].messages, evalset.cases[0].expected) == ((SYSTEM, USER), "Sunny.")
    assert evalset.pin == load({"messages": [SYSTEM, USER], "expected": "Sunny."}).pin


@pytest.mark.parametrize(
    "record",
    [
        CHAT | {"messages": [USER, CALLING]},
        {"messages": [USER, {"role": "assistant", "function_call": FUNCTION}], "functions": [TOOL]},
        {"request": CHAT, "response": {"choices": [{"message": CALLING}]}},
        {
            "request": {"input": [USER], "tools": [{"type": "function", **TOOL}]},
            "response": {"output": [ITEM]},
        },
        {"request": CLAUDE, "response": {"content": [{"type": "text", "text": "Wait."}, USE]}},
        {
            "question": [[USER]],
            "function": [TOOL | {"parameters": SCHEMA | {"type": "dict"}}],
            "ground_truth": [{"weather": {"city": ["Oslo"]}}],
        },
    ],
)
def test_a_logged_call_is_expected_with_its_tools(load, record):
    evalset = load(record)
    assert (evalset.cases[0].messages, evalset.cases[0].tools) == ((USER,), (TOOL,))
    assert passes(evalset, {"tool_calls": [OSLO]}) and not passes(evalset, "Sunny.")
    assert not passes(evalset, {"tool_calls": [OSLO | {"arguments": {"city": "Lima"}}]})


@pytest.mark.parametrize(
    "turns",
    [
        [
            {"role": "assistant", "content": [USE]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": "20"}],
            },
        ],
        [ITEM, {"type": "function_call_output", "call_id": "1", "output": "20"}],
    ],
)
def test_earlier_calls_are_put_in_one_notation(load, turns):
    (case,) = load({"request": {"input": [USER, *turns]}, "response": "Warm."}).cases
    assert case.messages == (USER, CALLING, {"role": "tool", "tool_call_id": "1", "content": "20"})


def test_a_last_assistant_turn_is_sent_when_the_answer_is_given(load):
    record = {"messages": [USER, SUNNY]}
    assert load(record | {"expected": "Yes"}).cases[0].messages == (USER, SUNNY)
    assert load(record, grader={"type": "regex", "pattern": "x"}).cases[0].messages == (USER, SUNNY)


def test_failed_requests_are_left_out_and_counted(load, caplog):
    failed = {"request": CHAT, "response": {"error": {"message": "Busy"}}}
    assert len(load({"request": CHAT, "response": "Sunny."}, failed, failed).cases) == 1
    assert "left out 2 requests, from line 2" in caplog.text
    with pytest.raises(InputError, match="no entry makes a case"):
        load(failed)


def test_a_request_logged_without_its_text_makes_no_case(load):
    with pytest.raises(InputError, match="have no content"):
        load({"request": {"messages": [{"role": "user"}]}, "response": "Sunny."})


def test_a_batch_needs_a_grader_without_an_answer(load):
    line = {"custom_id": "r1", "method": "POST", "body": CHAT}
    (case,) = load(line, grader="refusal").cases
    assert (case.id, case.messages, case.tools) == ("r1", (USER,), (TOOL,))
    with pytest.raises(InputError, match="no reply to serve"):
        load(line)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({}, "no expected calls"),
        ({"question": [[USER], [USER]]}, "several rounds"),
        ({"ground_truth": [{"weather": {"city": ["Oslo", "OSL"]}}]}, "several values for 'city'"),
    ],
)
def test_bfcl_that_cannot_be_graded_is_refused(load, more, cause):
    with pytest.raises(InputError, match=cause):
        load({"question": [[USER]], "function": [TOOL]} | more)


def test_paths_reach_into_a_record(load):
    record = {
        "Data": {"q": "Why?", "a": ["x", "So."], "hint": "h"},
        "doc": [{"text": "T"}],
        "u.v": 1,
    }
    fields = {"input": "data.q", "expected": "data.a.-1"}
    evalset = load(record, record, fields=fields, prompt="{{doc[0].text}} {{u.v}} {{input}}")
    assert (evalset.cases[0].messages[0]["content"], evalset.cases[0].expected) == (
        "T 1 Why?",
        "So.",
    )
    assert evalset.unused_fields == {"Data.hint": 2}
    with pytest.raises(InputError, match="no such field"):
        load(record, record, fields=fields, prompt="{{doc.1.text}}")


def test_spellings_of_a_category_are_one_and_change_no_pin(load):
    names = ["BILLING", "billing", "billing", "cafe\u0301", "Café"]
    evalset = load(*({"input": "Q", "expected": "A", "category": name} for name in names))
    assert [case.category for case in evalset.cases] == ["billing"] * 3 + ["café"] * 2
    assert evalset.pin == load(*[{"input": "Q", "expected": "A"}] * 5).pin


def test_fields_that_nothing_uses_are_counted(load):
    table = ["id,question,answer,Context,topic,metadata", "1,Q,A,c,,m", "2,R,B,d,x,m"]
    assert load(*table).unused_fields == {"Context": 2, "topic": 1}
    assert load(*table, prompt="{{context}}").unused_fields == {"question": 2, "topic": 1}
