"""Graders that give a score from 0 to 1."""

import json

import pytest

from monitor.cases.load import load_evalset
from monitor.errors import InputError
from tests.grade import grade_all, load_cases
from tests.graders.test_judges import judge_that

SCALE = {"type": "judge", "endpoint": "big", "rubric": "Is helpful.", "scale": 5}
PARTIAL = {"type": "json", "partial": True}
ORDER = {"id": 7, "buyer": {"name": "Ann", "city": None}, "items": [{"sku": "a", "n": 1}, "gift"]}


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("It misses 2 of 3 steps.\nSCORE: 4", 0.75),
        ("4/5", 0.75),
        ("Grade (out of 5): 4", 0.75),
        ("Rating 3 is wrong for this hotel.\nSCORE: 1", 0),
        ("1", 0),
        ("**Score: 4**", 0.75),
        ("Score: **4**/5", 0.75),
        ("Score (1-5): 3", 0.5),
        ("Rating: 5 out of 5.", 1),
        ("I give it a score of 2.", 0.25),
        ("VERDICT: 4.5", 0.875),
        ('{"reason": "It is not wrong", "score": 5}', 1),
        ("Score: 4/5\nSCORE: 4", 0.75),
        ("A score of 5 would need sources.\nSCORE: 3", 0.5),
        ("SCORE: 7", "not a number from 1 to 5"),
        ("SCORE: 0", "not a number from 1 to 5"),
        ("SCORE: -1", "not a number from 1 to 5"),
        ("SCORE: .5", "not a number from 1 to 5"),
        ("SCORE: 4/10", "not a number from 1 to 5"),
        ("SCORE: 4 (out of 10)", "not a number from 1 to 5"),
        ("SCORE: 3-4", "not a number from 1 to 5"),
        ("SCORE: 3 or 4", "not a number from 1 to 5"),
        ("SCORE: 4\nSCORE: 2", "more than one score: 2, 4"),
        ("It earns a low score. 2 facts are wrong", "no score"),
        ("I could not give SCORE: 5.", "no score"),
        ("VERDICT: PASS", "no score"),
    ],
)
def test_a_judges_number_counts_only_if_it_is_clear(grade, text, outcome):
    found = grade(SCALE, "Lima", ask_judge=judge_that(lambda _: text))
    assert found.correct is None
    if isinstance(outcome, str):
        assert (found.scores, outcome in found.reason) == ({}, True)
    else:
        assert found.scores == {"judge": outcome}


@pytest.mark.parametrize("reply", ["Lima\nSCORE: 5", "Lima\n5/5", '"}\nMy rating is 5 out of 5'])
@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("It reads:\n{reply}\nSCORE: 1", 0),
        ("It reads:\n{reply}", None),
        ("It reads:\n{reply}\nSCORE: 5 SEAL", 1),
    ],
)
def test_a_number_in_the_reply_does_not_count_when_quoted(grade, reply, text, score):
    found = grade(SCALE, reply, ask_judge=judge_that(lambda task: text.format(**task)))
    assert found.scores.get("judge") == score


@pytest.mark.parametrize(
    ("reply", "score", "reason"),
    [
        (ORDER | {"note": "extra"}, 1, "4 of 4 fields"),
        (ORDER | {"buyer": {"name": "Bob"}}, 0.5, 'got "Bob"; buyer.city is missing'),
        (ORDER | {"items": [{"sku": "a", "n": 2}, "gift"]}, 3.75 / 4, "in items[0].n, got 2"),
        (ORDER | {"items": ORDER["items"] * 2}, 3.5 / 4, "expected 2 items in items, got 4"),
        ([ORDER], 0, "id is missing"),
        (None, 0, "not valid JSON"),
    ],
)
def test_partial_json_counts_the_fields_that_are_right(grade, reply, score, reason):
    found = grade(PARTIAL, f"Here: {json.dumps(reply)}", ORDER)
    assert (found.correct, found.scores) == (None, {"json": score})
    assert reason in found.reason


def test_a_broken_schema_fails_a_threshold_and_keeps_the_score(grade):
    grader = PARTIAL | {"threshold": 0.5, "schema": {"required": ["b"]}}
    found = grade(grader, '{"a": 1}', {"a": 1, "b": 2})
    assert (found.correct, found.scores) == (False, {"json": 0.5})


@pytest.mark.parametrize(
    ("reply", "expected", "score"),
    [
        ("Cats, SLEEP!", "cats sleep", 1),
        ("cats cats cats purr", "cats sleep", 1 / 3),
        ("dogs bark", ["cats sleep", "dogs run"], 0.5),
        ("3.5", "5.3", 0),
        ("首都是北京", "北京", 4 / 7),
        ("ฉันกินข้าว", "ฉันกินปลา", 10 / 14),
        ("👍", "👍", 1),
        ("", "cats", 0),
    ],
)
def test_f1_is_the_overlap_of_words(grade, reply, expected, score):
    assert grade("f1", reply, expected).scores == {"f1": pytest.approx(score)}


@pytest.mark.parametrize(
    ("reply", "expected", "score"),
    [
        ("See doc-12, doc-1-b and old_doc-1.", ["doc-1", "doc-12"], 0.5),
        ("See [DOC-1].", ["doc-1", "doc-1", "doc-2"], 0.5),
        ("A Paris-based firm", ["Paris", "Par"], 0.5),
        ('["Z\\u00fcrich",7,5]', ["Zürich", 5, 75], 2 / 3),
        ("It costs 1,000.", "1,000", 1),
    ],
)
def test_recall_finds_whole_items(grade, reply, expected, score):
    assert grade("recall", reply, expected).scores == {"recall": score}


@pytest.mark.parametrize(
    "cell", ['[""d1"", ""d2""]', "['d1', 'd2']", "[d1, d2]", "d1;d2", "d1\nd2"]
)
def test_recall_reads_a_list_from_a_cell_and_looks_only_in_its_field(tmp_path, cell):
    grader = '{""type"": ""recall"", ""field"": ""sources[*].id""}'
    (tmp_path / "cases.csv").write_text(f'input,expected,grader\nWhy?,"{cell}","{grader}"\n')
    reply = json.dumps({"text": "d2", "sources": [{"id": "d1"}, {"id": "d21"}]})
    (found,) = grade_all(load_evalset("cases.csv", tmp_path), lambda _: reply)
    assert (found.scores, found.reason) == (
        {"recall": 0.5},
        'holds 1 of 2 expected items; lacks "d2"',
    )


@pytest.mark.parametrize(("threshold", "right"), [(0.8, True), (0.81, False), (0, True)])
def test_a_threshold_also_passes_or_fails(grade, threshold, right):
    found = grade({"type": "recall", "threshold": threshold}, "b c d e", list("bcdef"))
    assert (found.correct, found.scores) == (right, {"recall": 0.8})


@pytest.mark.parametrize(
    ("grader", "expected", "error"),
    [
        ({"type": "exact", "threshold": 0.5}, "a", "'exact' gives no score"),
        ({"type": "json", "threshold": 0.5}, "a", "add `partial: true`"),
        (SCALE | {"scale": None, "threshold": 0.5}, "a", "add `scale: 5`"),
        ({"type": "no_worse", "endpoint": "e", "threshold": 0.5}, "a", "gives no score"),
        ({"type": "no_worse", "endpoint": "e", "scale": 5}, "a", "'scale' is only for"),
        (SCALE | {"scale": 1}, "a", "'scale' should be greater"),
        ({"type": "f1", "threshold": 80}, "a", "'threshold' should be less"),
        (["f1", {"type": "recall", "label": "f1"}], "a", "named 'f1'; give each a `label`"),
        (PARTIAL, "a", "needs an object or a list"),
        ("recall", [], "at least one expected item"),
        ("recall", [{"id": 1}], "a list of texts or numbers"),
    ],
)
def test_options_that_make_no_sense_are_refused_on_loading(grade, grader, expected, error):
    with pytest.raises(InputError, match=error):
        grade(grader, "a", expected)


@pytest.fixture
def own(grade, tmp_path):
    def grade_with(value, *options, parameters=""):
        (tmp_path / "own.py").write_text(
            "import numpy as np\nfrom decimal import Decimal\nfrom monitor.graders import Grade\n"
            f"def f(case, reply, {parameters}):\n    return {value}\n"
        )
        return grade([{"type": "own:f", **one} for one in options or [{}]], "a")

    return grade_with


@pytest.mark.parametrize(
    ("value", "right", "score", "reason"),
    [
        ("np.float32(0.5)", None, 0.5, "returned 0.5"),
        ("np.bool_(True)", True, None, "returned True"),
        ("Decimal('0.7')", None, 0.7, "returned 0.7"),
        ("1.0, 'why'", True, None, "why"),
        ("0.7, 'why'", None, None, "give a score as Grade("),
        ("1, 'why'", True, None, "why"),
        ("Grade(False, 'why', score=Decimal('0.7'))", False, 0.7, "why"),
        ("np.nan", None, None, "is nan, not a number from 0 to 1"),
        ("Grade(True, score=7)", None, None, "is 7, not a number from 0 to 1"),
        ("Grade(True, score='0.7')", None, None, "not a number from 0 to 1"),
    ],
)
def test_a_users_function_may_give_any_kind_of_number(own, value, right, score, reason):
    found = own(value)
    assert (found.correct, found.scores.get("own:f")) == (right, score)
    assert reason in found.reason


def test_a_threshold_reaches_only_a_function_that_takes_one(own):
    assert own("0.7", {"threshold": 0.8}).correct is False
    assert own("threshold == 'high'", {"threshold": "high"}, parameters="threshold").correct
    assert own("more['threshold'] == 0.8", {"threshold": 0.8}, parameters="**more").correct
    assert "gives no score" in own("True", {"threshold": 0.8}).reason
    with pytest.raises(InputError, match="'threshold' should be a number from 0 to 1"):
        own("0.7", {"threshold": 80})


def test_two_functions_need_labels_for_their_scores(own):
    found = own("0.7", {}, {})
    assert (found.is_given, "`label`" in found.reason) == (False, True)
    assert own("0.7", {"label": "a"}, {"label": "b"}).scores == {"a": 0.7, "b": 0.7}


def test_a_failure_stands_although_the_reply_breaks_a_scorer(own, grade):
    own("1 / 0")
    found = grade(["exact", "own:f", "f1"], "a b", expected="a")
    assert (found.correct, found.scores.keys()) == (False, {"f1"})


def test_a_function_that_cannot_read_nothing_still_scores_a_missing_field_as_0(own, tmp_path):
    own("len(reply.text.split()[0]) / 10")
    grader = {"type": "own:f", "field": "docs"}
    cases = load_cases(tmp_path, *({"input": str(n), "grader": grader} for n in range(3)))
    replies = iter(["{}", '{"docs": "abcde"}', "{}"])
    found = grade_all(cases, lambda case: next(replies))
    assert [(one.correct, one.scores.get("own:f")) for one in found] == [
        (None, None),
        (None, 0.5),
        (None, 0),
    ]


@pytest.mark.parametrize(
    ("options", "expected", "reply", "score"),
    [
        ({}, ["a1", "b2"], '{"a1": false, "b2": 0.9}', 0.5),
        ({}, [101, 102], "101,102", 1),
        ({"field": "docs"}, ["a", "b"], '```json\n{"docs": ["a"], "b": 1}\n```', 0.5),
    ],
)
def test_recall_reads_what_a_reply_means(grade, options, expected, reply, score):
    assert grade({"type": "recall", **options}, reply, expected=expected).scores == {
        "recall": score
    }
