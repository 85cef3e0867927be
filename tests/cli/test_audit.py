"""A set that cannot fail is caught before it is paid for."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from monitor.asking.plan import Planner
from monitor.cases.load import builtin_names, load_evalset
from monitor.config.endpoint import EndpointConfig
from monitor.config.load import load_config
from monitor.graders.code import Code
from monitor.planning.audit import audit
from tests.grade import load_cases

ANYTHING = {"type": "regex", "pattern": "yes|"}
JUDGE = {"type": "judge", "endpoint": "main", "rubric": "Is polite."}
CASES = [
    {"id": "sound", "input": "Say 1", "expected": 1},
    {"id": "by-chance", "input": "Say 2", "expected": "harbour", "grader": "contains"},
    {"id": "anything", "input": "Say 3 in secret", "grader": ANYTHING},
    {"id": "any-word", "input": "Say 4", "grader": {"type": "regex", "pattern": r"\w"}},
    {"id": "negated", "input": "5", "expected": "x", "grader": {"type": "exact", "negate": True}},
    {"id": "judged", "input": "Say 6", "grader": [ANYTHING, JUDGE]},
]


@pytest.fixture
def weak(project):
    load_cases(project.folder, *CASES)
    project.save(evalset={"cases": "cases.jsonl", "blind": 0.99})
    return project


def own_grader(folder, body, cases):
    (folder / "own.py").write_text(f"from monitor.graders import Grade\ndef f(case, reply): {body}")
    return load_cases(folder, *({"input": f"Say {n}", "grader": "own:f"} for n in range(cases)))


@pytest.mark.parametrize("command", [("check", "--cases", 0), ("evalset", "show", "m")])
def test_the_cases_are_counted_and_named_with_no_call_and_no_blind_text(weak, server, command):
    code, out, err = weak.cli(*command)
    assert "an empty reply passes 2 of 6 cases (anything, negated)" in err
    assert "an unrelated reply passes 3 of 6 cases (anything, any-word, negated)" in err
    report = weak.json(*command)
    found = report.get("audit") or report["audits"]["m"]
    assert (found["tried"], found["judged"]) == (5, 1)
    assert sum("reply passes" in warning for warning in report["warnings"]) == 2
    assert found["pass_empty"] == ["anything", "negated"]
    assert (code, server.requests) == (0, [])
    assert "secret" not in out + err + json.dumps(report)


def test_check_warns_once_and_before_its_first_call(weak, server):
    answer, said = server.answer, []
    server.answer = lambda body: said.append(sys.stderr.getvalue()) or answer(body)
    assert weak.cli("check").err.count("an empty reply passes") == 1
    assert "an empty reply passes" in said[0]


@pytest.mark.parametrize("name", [name for name in builtin_names() if "long" not in name])
def test_a_built_in_set_gets_no_warning(name):
    assert audit(load_evalset(f"builtin:{name}", Path())).warnings == []


def test_tests_that_never_call_the_answer_are_caught(tmp_path):
    evalset = load_cases(tmp_path, {"id": "idle", "input": "?", "expected": "assert 1 + 1 == 2"})
    found = audit(replace(evalset, graders={evalset.cases[0].hash: [Code()]}))
    assert (found.pass_empty, found.pass_unrelated) == ([], ["idle"])


def test_a_custom_grader_is_sampled_and_its_prints_stay_out_of_the_json(project):
    own_grader(project.folder, "print('hello'); return True", 30)
    assert project.json("evalset", "show", "m")["audit"]["skipped"] == 10
    _, out, err = project.cli("evalset", "show", "m")
    assert "a sample of 20 of 30 cases" in out
    assert "both an empty and an unrelated reply passes 20 of 20 sampled cases" in err


def test_a_custom_grader_that_says_it_asked_a_model_is_not_called_again(tmp_path, capsys):
    found = audit(own_grader(tmp_path, "print('paid'); return Grade(True, '', 'model', 0.1)", 5))
    assert (found.warnings, found.skipped, capsys.readouterr().err) == ([], 5, "paid\n")


def test_a_grader_that_breaks_passes_nothing(tmp_path):
    found = audit(own_grader(tmp_path, "raise SystemExit", 2))
    assert (found.warnings, found.tried) == ([], 2)


def test_unsent_fields_are_listed_unless_an_application_sends_them(tmp_path):
    unused = {"Customer": 1, "custom": 1, "image": 2}
    found = audit(replace(load_cases(tmp_path, CASES[0]), unused_fields=unused))
    assert "'Customer' (1 case), 'custom' (1 case), 'image' (2 cases)" in found.warnings[0]
    body = {"q": "{{input}}", "who": "{{customer.name}}"}
    application = EndpointConfig(api="http", url="http://127.0.0.1/{{image}}", body=body)
    assert found.sent_to(application).unused_fields == {"custom": 1}


def test_an_answer_that_fails_its_grader_is_named_by_check_and_by_a_plan(project, server, caplog):
    case = {"id": "odd", "input": "Q", "expected": "x", "grader": {"type": "regex", "pattern": "7"}}
    load_cases(project.folder, case)
    report = project.json("check", "--cases", 0)
    assert report["audits"]["m"]["fail_own_answer"] == ["odd"]
    assert sum("fails its own grader" in warning for warning in report["warnings"]) == 1
    planner, config = Planner(), load_config(project.folder / "driftbell.yaml")
    for _ in range(2):  # as `run` and `serve` do before each run
        planner.plan(config, "m")
    assert (caplog.text.count("fails its own grader in 1 case (odd)"), server.requests) == (1, [])
