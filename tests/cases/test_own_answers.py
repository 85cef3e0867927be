"""A case that no right reply can pass is reported before it is paid for."""

import pytest

from monitor.cases.own_answers import failing_own_answers, warning_about
from tests.cases.test_shapes import OSLO, TOOL

DIGITS = {"type": "regex", "pattern": r"^\d+$"}
NO_SORRY = {"type": "contains", "expected": "sorry", "negate": True}
REGARDS = {"type": "contains", "expected": "Kind regards"}


def failing(evalset):
    return failing_own_answers(evalset, 10, with_slow=False)


@pytest.mark.parametrize(
    "record",
    [
        {"expected": OSLO | {"arguments": {"city": 7}}, "tools": [TOOL], "grader": "tool_call"},
        {"expected": {"a": 1}, "response_schema": {"required": ["b"]}, "grader": "json"},
        {"expected": "seven", "grader": DIGITS},
        {"expected": "seven", "grader": ["exact", DIGITS]},
        {"expected": "So sorry", "grader": ["contains", NO_SORRY]},
        {"expected": "I can't help with that.", "grader": "refusal"},
    ],
)
def test_an_answer_that_fails_is_found(load, record):
    assert [one.case.id for one in failing(load({"input": "Q"} | record))] == ["case-1"]


@pytest.mark.parametrize(
    "record",
    [
        {
            "expected": "weather",
            "tools": [TOOL | {"parameters": {"required": ["a"]}}],
            "grader": "tool_call",
        },
        {"expected": r"\d+", "grader": "regex"},
        {"expected": "In 5 days", "grader": [{"type": "judge", "endpoint": "j"}, REGARDS]},
        {"expected": 7, "grader": ["number", {"type": "regex", "pattern": "^Answer"}]},
        {"expected": ["seven", "7"], "grader": ["exact", DIGITS]},
        {"expected": "x", "grader": {"type": "exact", "negate": True}},
        {"expected": True, "grader": "refusal"},
        {"expected": ["a", "b"], "grader": {"type": "contains", "all": True}},
    ],
)
def test_a_pattern_a_flag_or_a_part_of_a_reply_is_not_held_against_its_case(load, record):
    assert failing(load({"input": "Q"} | record)) == []


def test_the_reason_is_given_only_for_a_visible_case(load):
    grader = {"type": "json", "schema": {"type": "array"}}
    record = {"input": "Q", "expected": {"secret": 1}, "grader": grader}
    assert "secret" in warning_about(failing(load(record)))
    assert "secret" not in warning_about(failing(load(record, blind=1)))
