"""Trying a judge on replies that must fail, and what `plan` says that costs."""

import json

import pytest

from tests.fakes import FakeServer, chunk, events

JUDGE = {"type": "judge", "endpoint": "judge", "rubric": "Names no competitor."}


@pytest.fixture
def judged_by(project):
    with FakeServer() as server:

        def set_up(decide, **options):
            def answer(body):
                text = decide(json.loads(body["messages"][-1]["content"]))
                last = chunk("stop") | {"usage": {"prompt_tokens": 100, "completion_tokens": 0}}
                return 200, {}, events(chunk(content=text), last, "[DONE]")

            server.answer = answer
            project.config["endpoints"]["judge"] = project.endpoint | {"base_url": server.url}
            project.save(evalset={"cases": "cases.jsonl", "grader": JUDGE | options})

        yield set_up


def is_right(task):
    return task["reply"] == str(task["reference_answer"])


def by_rubric(task):
    return "PASS" if "competitor" in task["rubric"] or is_right(task) else "FAIL"


@pytest.mark.parametrize(
    ("decide", "options", "finding", "controls"),
    [
        (lambda task: "PASS" if is_right(task) else "FAIL", {}, "works", 3),
        (by_rubric, {}, "lenient_rubric", 5),
        (lambda task: "PASS", {}, "passes_everything", 5),
        (lambda task: "PASS", {"field": "@"}, "passes_everything", 5),
        (lambda task: "PASS" if is_right(task) else "Hm.", {}, "unknown", 3),
        (lambda task: "FAIL", {"negate": True}, "passes_everything", 5),
        (lambda task: "PASS" if is_right(task) else "FAIL", {"negate": True}, "lenient_rubric", 5),
        (lambda task: "SCORE: 3", {"scale": 5, "threshold": 0.9}, "passes_everything", 5),
        (lambda task: "SCORE: 2", {"scale": 5, "threshold": 0.1}, "works", 3),
        (lambda task: "VERDICT: TIE", {"type": "no_worse"}, "passes_everything", 5),
    ],
)
def test_check_fails_only_a_judge_that_passes_everything(
    project, judged_by, decide, options, finding, controls
):
    judged_by(decide, **options)
    is_blind = finding == "passes_everything"
    (checked,) = project.json("check", code=3 if is_blind else 0)["monitors"]
    (judge,) = checked["judges"]
    assert (judge["finding"], judge["controls"]) == (finding, controls)
    assert ("the judge 'judge' passed all 5" in str(checked["problem"])) == is_blind
    is_noted = any("the judge 'judge'" in warning for warning in checked["warnings"])
    assert is_noted == (finding in ("lenient_rubric", "unknown"))


def test_plan_bounds_the_cost_of_checking_a_judge(project, judged_by):
    judged_by(by_rubric)
    project.save(schedule="every 1h", repeats=4)
    (monitor,) = project.json("plan")["monitors"]
    checks = monitor["judge_checks"]
    assert (checks["control_calls"], checks["control_rounds_per_month"]) == (5, 72)
    assert (checks["rejudged_runs"], checks["rejudged_results"]) == (2, 320)
    assert checks["controls_monthly_usd"] == pytest.approx(72 * checks["control_round_usd"])
    assert checks["rejudging_usd"] / 320 == pytest.approx(checks["control_round_usd"] / 5, rel=0.1)
    assert "2 baseline runs again" in project.cli("plan").out


def test_the_audit_finds_a_score_that_an_empty_reply_earns(project):
    project.save(evalset={"cases": "cases.jsonl", "grader": "f1"})
    assert project.json("evalset", "show", "m")["warnings"] == []
    project.save(evalset={"cases": "cases.jsonl", "grader": {"type": "f1", "negate": True}})
    assert len(project.json("evalset", "show", "m")["audit"]["pass_empty"]) == 40
