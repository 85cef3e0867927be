"""Wrong answers that look like right ones, and the right ones beside them."""

import pytest

from monitor.errors import InputError
from tests.grade import grade_all, load_cases


@pytest.mark.parametrize(
    ("expected", "wrong", "right"),
    [
        (5, ["7,5 Liter", "5,25 €", "It is .5", "1/5", "5/8", "2^5", "5^2"], ["1,5,9", "3-5"]),
        (5, ["at 5:30", "–5", "-$5", "5万元", "5 000", "v5.0.1"], ["5:00", "$5", "3–5", "5,0"]),
        (5, ["5.5"], ["3/5/2024", "5/3/2024", "so...5", "No.5", "5, 6", "5.", "1,2,5", "5,6,7"]),
        (30, ["5:30"], ["Total:30", "10%-30%"]),
        (2024, ["2024,5"], ["03/2024", "2024/25"]),
        ("3,5", ["13,5", "3,55"], ["Es sind 3,5 Liter."]),
        (-5, ["3-5"], ["x=-5"]),
        (".5", ["1.5"], ["about .5"]),
        ("$5", ["-$5"], ["$3-$5"]),
        ("can", ["You can’t."], ["You can."]),
        ("C", ["C++", "C#"], ["C's author", "C."]),
        ("A", ["B is a better fit."], ["a", "(a) fits", "Option a is right", "A fits"]),
    ],
)
def test_contains_never_takes_a_piece_for_the_whole(grade, expected, wrong, right):
    assert [reply for reply in wrong + right if grade("contains", reply, expected).correct] == right


def test_a_word_boundary_that_json_read_as_a_backspace_is_refused(grade):
    with pytest.raises(InputError, match="backspace"):
        grade({"type": "regex", "pattern": "\bsecret\b", "negate": True}, "a secret")


def test_a_citation_or_checkbox_is_not_the_json_that_was_asked_for(grade):
    right = ["[1]", "```json\n[]\n```", "Here: [1, 2]", 'See [1]: {"a": 1}']
    replies = ["I cannot do that [1].", "- [ ] write the JSON", *right]
    assert [reply for reply in replies if grade("json", reply).correct] == right
    assert grade("json", "The list is [1].", [1]).correct


WIDE = ",".join(f"quarter_{n}_revenue" for n in range(4))


@pytest.mark.parametrize(
    ("reply", "expected", "right"),
    [
        (f"{WIDE},loss\n1,2,3,4,5", f"{WIDE},profit\n1,2,3,4,5", False),
        ("a\n1\n2", [{"a": 1}, {"a": 2, "b": 3}], False),
        ("a,b\n1,\n2,3", [{"a": 1}, {"a": 2, "b": 3}], True),
        ("id\n11_2", "id\n1_12", False),
        ("phone\n+7", "phone\n+007", False),
        ("Here:\r\n```csv\r\na,b\r\n1,2\r\n```\r\n", "a,b\n1,2", True),
        ("\ufeffa,b\n1,2", "a,b\n1,2", True),
    ],
)
def test_a_table_is_compared_whole(grade, reply, expected, right):
    assert grade("table", reply, expected).correct is right


def test_a_custom_grader_gets_the_expected_answer_that_is_set_for_it(tmp_path):
    (tmp_path / "own.py").write_text("def same(case, reply): return reply.text == case.expected")
    graders = ("own:same", {"type": "own:same", "expected": "Rome"})
    cases = ({"input": "?", "expected": "Oslo", "grader": grader} for grader in graders)
    evalset = load_cases(tmp_path, *cases)
    assert [one.correct for one in grade_all(evalset, lambda _: "Oslo")] == [True, False]


@pytest.mark.parametrize(
    "reply", ['{"city": "Rome", "city": "Paris"}', 'Not {"city": "Paris"}, but {"city": "Rome"}.']
)
def test_json_that_hedges_or_takes_its_answer_back_fails(grade, reply):
    assert grade("json", reply, {"city": "Paris"}).correct is False


@pytest.mark.parametrize(
    "ending",
    [
        "## Answer\n**A) 40 km**",
        "**Final answer**\n\n(A) 40 km\n\nB) is too far.",
        "Answer\n------\nA. 40 km",
        "## ✅ Correct option\n> **A) 40 km**",
        "## 3. Antwort\n- A: 40 km",
        "## 答案\nA) 40 km",
        "## Answer\nOption A",
        "## Answer\n**A – 40 km**",
        "## Answer\n**A** (40 km)",
        "## Answer\nA) 40 km\n\nWhy not the others:\nB) too far\nC) too near",
    ],
)
def test_a_heading_marks_the_letter_below_it(grade, ending):
    reply = f"Option C fails the second test, and option A holds.\n\n{ending}"
    assert [grade("choice", reply, letter).correct for letter in "AC"] == [True, False]


@pytest.mark.parametrize(
    "reply",
    [
        "## Answer\nA) 40 km\n\nB) 30 km\n\nC) 20 km\n\nSo B is correct.",
        "## Answer\nA train goes 30 km, so (B)",
        "## Answer\nA - too far\nC - too near\n\nSo B is correct.",
        "## Answer\nP (A|C) = 0.3, so option B",
        "Option B it is.\n## Answer\nA - C = 4",
        "## Wrong answer\nA) 40 km\n## Right answer\nB) 30 km",
    ],
)
def test_a_heading_marks_neither_a_list_nor_an_article(grade, reply):
    assert grade("choice", reply, "B").correct


@pytest.mark.parametrize(
    ("letter", "reply"),
    [
        ("A", "Answer:\nA) 40 km\n\nWhy not the others:\nB) too far\nC) too near"),
        ("B", "Answer: B\n\n**Conclusion:**\nT cells mediate the response."),
        ("B", "The answer is B.\n\n## Conclusion\nA is tempting, but wrong."),
        ("B", "The answer is B.\n\n## Short answer\nE. coli"),
        ("C", f"## Answer\n\nA) {'far ' * 50}\n\nB) {'near ' * 40}\n\nC) fits\n\nC is correct."),
        ("C", "## Answer\n\nA) 40 km is too far.\n\nB) 30 km is too near.\n\n**C**"),
        ("B", "## Answer\nA) 40 km is too far, so (B) it is."),
        ("", "## Answer\n\nA) 40 km\n\nB) 30 km\n\nC) 20 km"),
    ],
)
def test_a_heading_ranks_below_a_stated_pick(grade, letter, reply):
    assert "".join(one for one in "ABCET" if grade("choice", reply, one).correct) == letter


def test_a_heading_marks_no_number(grade):
    assert grade("number", "The answer is 40.\n\n## Conclusion\n2 trips are enough.", 40).correct
