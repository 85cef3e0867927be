import json

import pytest

from monitor.graders import Reply
from tests.grade import grade_all, load_cases
from tests.shared import SHARED, needs_shared


@pytest.mark.parametrize(
    ("reply", "expected", "right"),
    [
        ("The total is $29.00.", 29, True),
        ("Profit: $70,000", 70000, True),
        ("It is (42)!", 42, True),
        ("016", 16, True),
        ("25", 5, False),
        ("5", -5, False),
        ("-5", 5, False),
        ("−3", -3, True),
        ("a loss of -$40", -40, True),
        ("pages 10-12", 12, True),
        ("½", 0.5, True),
        ("1½ cups", 1.5, True),
        (r"\boxed{\frac{1}{2}}", 0.5, True),
        (r"so \boxed{-\dfrac{3}{4}} after 2 tries", -0.75, True),
        (r"\boxed{1{,}250}", 1250, True),
        ("**1.2e3**", 1200, True),
        (r"$3 \times 10^{4}$", 30000, True),
        ("It costs $2.5 million.", 2500000, True),
        ("The area is 12 m^2", 12, True),
        ("Out of 100, it is 20%", 20, True),
        ("It is 20%", 0.2, True),
        ("ANSWER: 12\nWait, I slipped.\nANSWER: 14", 14, True),
        ("ANSWER: 12\nWait, I slipped.\nANSWER: 14", 12, False),
        ("The answer is 7. I checked it 3 times in 2 ways.", 7, True),
        ("**Final answer:** 7 (that is 3 + 4)", 7, True),
        ("Answer: 3 + 4 = 7", 7, True),
        ("The answer is 3 or 4", 3, False),
        ("#### 1. Add up\n3 + 4 = 7", 7, True),
        ("She has **9** left after 2 days.", 9, True),
        ("Forty-two.", 42, True),
        ("No idea.", 0, False),
        ("She makes 18 dollars", "16 - 7 = 9 eggs at $2\n#### 18", True),
        ("4", [3, 4], True),
        ("1/0 " + "9" * 5000, 1, False),
    ],
)
def test_number(grade, reply, expected, right):
    assert grade("number", reply, expected).correct is right


def test_number_tolerance(grade):
    assert grade({"type": "number", "tolerance": 0.01}, "3.14", 3.15).correct
    assert not grade({"type": "number", "tolerance": 0.01}, "3.13", 3.15).correct
    assert grade({"type": "number", "relative_tolerance": 0.1}, "95", 100).correct


@needs_shared
def test_number_agrees_with_the_gsm8k_authors_labels(tmp_path):
    lines = (SHARED / "data/gsm8k/example_model_solutions.jsonl").read_text().splitlines()
    labelled = [
        {"input": "q", "expected": problem["ground_truth"], "grader": "number", **solution}
        for problem in map(json.loads, lines)
        for solution in problem.values()
        if isinstance(solution, dict)
    ]
    grades = grade_all(load_cases(tmp_path, *labelled), lambda case: case.fields["solution"])
    pairs = zip(labelled, grades, strict=True)
    assert len(labelled) == 5276
    assert [(one, grade) for one, grade in pairs if grade.correct != one["is_correct"]] == []


@pytest.mark.parametrize("expected", ["B", "(B)"])
@pytest.mark.parametrize(
    "reply",
    [
        *("ANSWER: **B**", "ANSWER: $B$", "(B)", "answer: b", "B", "b.", "B) Paris"),
        *("The answer is B because a car moves.", r"\boxed{\text{B}}", "I pick option B."),
        *("Answer: A\nNo. Answer: B", "(A) is wrong.\n\nB", "A car moves, so (B)."),
    ],
)
def test_choice_finds_the_letter(grade, reply, expected):
    assert grade("choice", reply, expected).correct


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("ANSWER: Don't know", "D"),
        ("The answer is a car.", "A"),
        ("Answer: A car moves.", "A"),
        ("Answer: I don't know", "I"),
        ("Answer: E = mc^2", "E"),
        ("The answer is A or B.", "A"),
        ("(A) red\n(B) blue", "A"),
        ("It is f(B).", "B"),
        ("ANSWER: C", "B"),
    ],
)
def test_choice_takes_no_letter_from_a_word_article_or_formula(grade, reply, expected):
    assert grade("choice", reply, expected).correct is False


@pytest.mark.parametrize(
    ("grader", "reply", "expected", "right"),
    [
        ("contains", "0 errors", 0, True),
        ("contains", "Rome", "ome", False),
        ({"type": "contains", "whole_words": False}, "Rome", "ome", True),
        ("contains", "首都は東京です", "東京", True),
        ("contains", "答案是42个", 42, True),
        ("contains", "it is 1.5, 5,000 or -5", 5, False),
        ("contains", "1,5,9", 5, True),
        ("contains", "I like C++.", "C++", True),
        ("contains", "It’s PARIS", ["Lyon", "it's Paris"], True),
        ({"type": "contains", "all": True}, "red", ["red", "blue"], False),
        ({"type": "contains", "negate": True}, "red", "blue", True),
        ("exact", "false", False, True),
        ("exact", "False", False, True),
        ("exact", " Paris\n", "Paris", True),
        ("exact", "paris", "Paris", False),
        ("exact", "7", "007", False),
        ("exact", "cafe\u0301", "café", True),
        ("regex", "order 123", r"\d{3}$", True),
        ({"type": "regex", "pattern": "^a"}, "ba", None, False),
        (["contains", {"type": "regex", "pattern": "!$"}], "Paris.", "Paris", False),
    ],
)
def test_text(grade, grader, reply, expected, right):
    result = grade(grader, reply, expected)
    assert result.correct is right
    assert result.reason


def test_a_runaway_pattern_is_ungraded(grade, monkeypatch):
    monkeypatch.setattr("monitor.graders.text.REGEX_SECONDS", 0.05)
    assert grade("regex", "a" * 60 + "b", "^(a|aa)+$").correct is None


@pytest.mark.parametrize("grader", ["exact", "contains", "regex", "number", "json"])
def test_an_answer_only_in_the_reasoning_fails(grade, grader):
    assert grade(grader, Reply(text="", reasoning="42"), 42).correct is False
