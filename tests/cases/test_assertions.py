"""promptfoo's assertions give its verdicts, and the settings of any grader are filled in."""

import json

import pytest

from monitor.errors import InputError
from monitor.graders.registry import BY_RULES, GRADERS
from tests.cases.test_promptfoo_config import load as load_config
from tests.cases.test_promptfoo_config import passes

JUDGE = {"type": "judge", "endpoint": "j"}
NEEDS_A = {"type": "object", "required": ["a"]}
FILES = {"want.txt": "banana\n"}


@pytest.fixture
def asserting(tmp_path):
    def load(kind, value=None, **more):
        test = {
            "vars": {"ok": ["banana", "pear"], "user": {"a": 1}},
            "options": {"disableVarExpansion": True},
            "assert": [{"type": kind, "value": value} | more],
        }
        config = json.dumps({"prompts": ["Hi"], "tests": [test]})
        return load_config(tmp_path, config, FILES, grader=JUDGE)

    return load


@pytest.mark.parametrize(
    ("kind", "value", "passing", "failing"),
    [
        ("not-icontains", " AI ", "He SAID so", "An AI said so"),
        ("not-contains", "um ", "a number", "um well"),
        ("not-contains", "’", "it's", "it’s"),
        ("not-contains", "\n", "a b", "a\nb"),
        ("contains", "1. ", "1. First", "21.5"),
        ("icontains", "ß", "Straße", "STRASSE"),
        ("contains", 2.0, "It is 2", "two"),
        ("equals", "true", "true", "True"),
        ("equals", "a", "a", "a\n"),
        ("equals", {"a": 1}, '{"a": 2, "a": 1.0}', '{"a": true}'),
        ("starts-with", "A. ", "A. b", " A. b"),
        ("regex", r"^\d+$", "12", "12\n"),
        ("regex", r"^\w+\s$", "a\xa0", "é "),
        ("regex", "^a.b", "a b", "a\rb"),
        ("regex", "^.{2}$", "😀", "a"),
        ("regex", "a{e}", "a{e}", "b"),
        ("contains-all", r'"a, \"b\"", c ,', 'a, "b" and c.', "a, b and c"),
        ("contains-any", "{{ok}}", "I like banana", '["apple"]'),
        ("contains-any", ["file://want.txt"], "I like banana", "file://want.txt"),
        ("is-json", None, " [1] ", "NaN"),
        ("is-json", "type: object\nrequired: [a]", '{"a": 1}', '{"b": 1}'),
        (
            "is-json",
            {"properties": {"format": {"pattern": r"^\d$"}}},
            '{"format": "1"}',
            '{"format": "١"}',
        ),
        ("contains-json", NEEDS_A, '{"a": 1} and then {"b": 2, "c": 3}', '{"b": {"a": 1}}'),
        ("contains-json", NEEDS_A, "See {a: 1, // why\n b: {c: 2}", "See [1]"),
        ("not-contains-json", None, "[1, 2]", "a {} b"),
    ],
)
def test_an_assertion_gives_promptfoos_verdict(asserting, kind, value, passing, failing):
    evalset = asserting(kind, value)
    assert passes(evalset, passing) + passes(evalset, failing) == [True, False]


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        ("is-refusal", None, "'is-refusal' has no equal"),
        ("regex", "(?i)a", r"'\(\?i'"),
        ("regex", r"\p{L}", r"'\\p'"),
        ("is-json", {"properties": {"a": {"format": "email"}}}, "the schema's 'format'"),
        ("contains", "package:mine:word", "'package:'"),
        ("contains", "{{ok | urlencode}}", "filter 'urlencode'"),
    ],
)
def test_an_assertion_without_an_equal_points_to_the_harness(asserting, kind, value, cause):
    with pytest.raises(InputError, match=f"yaml:1: .*{cause}.*`harness:`"):
        asserting(kind, value)


@pytest.mark.parametrize("value", ["{{user}}", {"name": "{{ok}}"}])
def test_a_value_that_promptfoo_would_not_fill_in_is_refused(asserting, value):
    with pytest.raises(InputError, match="object"):
        asserting("equals", value)


def test_a_list_within_a_list_is_not_looked_for_as_one_text(tmp_path, load):
    (tmp_path / "fruit.json").write_text('["banana", "pear"]')
    with pytest.raises(InputError, match=r"csv:2: .*a list within the list"):
        load("question,__expected", "Fruit?,not-contains-any:file://fruit.json")


def test_g_eval_is_a_rubric_for_the_judge(asserting):
    (plain,) = asserting("g-eval", "Is about {{ok[0]}}.").cases[0].graders
    assert plain == JUDGE | {"rubric": "Is about banana.", "version": 1}
    (marked,) = asserting("g-eval", ["Is short.", "Is kind."], threshold=0.8).cases[0].graders
    assert marked["rubric"].endswith("\n- Is short.\n- Is kind.") and marked["threshold"] == 0.8


@pytest.mark.parametrize("cell", ["contains:file://want.txt", "file://want.txt", "contains:{{a}}"])
def test_a_cell_may_name_a_file_or_a_var_with_or_without_a_config(tmp_path, load, cell):
    table = f"question,a,__expected\nFruit?,banana,{cell}"
    config = "prompts: ['{{question}}']\ntests: file://t.csv"
    for evalset in (load_config(tmp_path, config, FILES | {"t.csv": table}), load(table)):
        assert passes(evalset, "banana") + passes(evalset, cell) == [True, False]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("__expected", "agent-rubric: Is kind"),
        ("__expected", "trajectory:tool-used:a"),
        ("__threshold", "0.5"),
    ],
)
def test_a_cell_without_an_equal_is_not_taken_for_text(load, column, cell):
    with pytest.raises(InputError, match=r"csv:2: .*`harness:`"):
        load(f"question,__expected1,{column}", f"Q,a,{cell}")


def test_a_rubric_reads_the_fields_of_its_case(load):
    grader = JUDGE | {"rubric": "The reply is about {{topic}}."}
    evalset = load({"input": "Q", "Topic": "tents {{input}}"}, grader=grader)
    assert evalset.cases[0].graders[0]["rubric"] == "The reply is about tents {{input}}."
    assert not evalset.unused_fields


@pytest.mark.parametrize(
    ("grader", "passing", "failing"),
    [
        ({"type": "contains", "expected": "{{banned}}", "negate": True}, "plum", "a pear"),
        ({"type": "regex", "pattern": "^{{price}}$"}, "1.5", "125"),
        ({"type": "json", "schema": {"const": "{{price}}"}}, '"1.5"', '"{{price}}"'),
    ],
)
def test_other_settings_read_them_too(load, grader, passing, failing):
    evalset = load("input,banned,price", 'Q,"[""fig"", ""pear""]",1.5', grader=grader)
    assert passes(evalset, passing) + passes(evalset, failing) == [True, False]


@pytest.mark.parametrize(
    ("rubric", "cause"),
    [("About {{topik}}", "did you mean 'topic'"), ("file://r.txt", "is not read")],
)
def test_a_reference_that_cannot_be_filled_in_is_refused(load, rubric, cause):
    with pytest.raises(InputError, match=f":1: .*{cause}"):
        load({"input": "Q", "topic": "tents"}, grader=JUDGE | {"rubric": rubric})


def test_an_escaped_placeholder_is_text(load):
    with pytest.raises(InputError, match=r"write \\\{\{first_name\}\}"):
        load({"input": "Q"}, grader=JUDGE | {"rubric": "No {{first_name}}."})
    (case,) = load({"input": "Q"}, grader=JUDGE | {"rubric": r"No \{{name}} in {{input}}."}).cases
    assert case.graders[0]["rubric"] == "No {{name}} in Q."


def test_a_list_field_joins_a_list_of_answers_but_nests_in_json(load):
    record, expected = {"input": "Q", "bad": ["fig", "pear"]}, ["{{bad}}", "zz"]
    evalset = load(record, grader={"type": "contains", "expected": expected, "negate": True})
    assert passes(evalset, "plum") + passes(evalset, "a pear") == [True, False]
    evalset = load(record, grader={"type": "json", "expected": expected})
    assert passes(evalset, '[["fig", "pear"], "zz"]') == [True]


@pytest.mark.parametrize("pattern", ["{{bad}}", r"\b{{bad}}\b"])
@pytest.mark.parametrize(("bad", "cause"), [(["a"], "a list"), ('["a"]', "a list"), ("", "empty")])
def test_a_pattern_takes_neither_a_list_nor_a_blank(load, pattern, bad, cause):
    with pytest.raises(InputError, match=f"which is {cause}"):
        load({"input": "Q", "bad": bad}, grader={"type": "regex", "pattern": pattern})


def test_no_var_is_filled_in_within_a_file(tmp_path):
    table = "question,a,__expected\nFruit?,pear,contains:file://braces.txt"
    config = "prompts: ['{{question}}']\ntests: file://t.csv"
    evalset = load_config(tmp_path, config, {"t.csv": table, "braces.txt": "{{a}}"})
    assert passes(evalset, "{{a}}") + passes(evalset, "pear") == [True, False]


def test_another_tools_grader_has_a_later_revision_than_ours():
    for graders in BY_RULES.values():
        assert all(one.revision > GRADERS[name].revision for name, one in graders.items())
