"""Correcting an expected answer or a grader after runs have been made."""

import json
import threading

import pytest

from monitor.cli.commands import regrade as command
from monitor.config.load import load_config
from monitor.graders import Grade
from monitor.graders.judge import Judge
from monitor.regrading import regrade
from monitor.store.migrate import open_database
from monitor.store.tables import grades
from tests.fakes import chunk, events
from tests.waiting import wait_for

JUDGE = {"type": "judge", "endpoint": "judge", "rubric": "It is a number."}


def edit(project, numbers=range(40), **changes):
    file = project.folder / "cases.jsonl"
    cases = [json.loads(line) for line in file.read_text().splitlines()]
    for number in numbers:
        cases[number] |= {k: v(number) if callable(v) else v for k, v in changes.items()}
    file.write_text("\n".join(map(json.dumps, cases)))


def allow(project, numbers, text="no idea"):
    edit(project, numbers, expected=lambda number: [str(number), text])


def stored_grades():
    with open_database(load_config().settings.database, "read").read() as connection:
        return len(connection.execute(grades.select()).all())


def accuracies(project):
    return [run["accuracy"] for run in project.json("history")]


def test_a_corrected_answer_mends_history_once_and_keeps_the_earlier_grades(
    on_both, server, database
):
    edit(on_both, range(4), expected="typo")
    on_both.run(3)
    on_both.write_cases(range(40))
    on_both.run()
    server.requests.clear()
    shown = on_both.json("regrade", "m", "--dry-run")
    assert [(one["case"], one["now_pass"]) for one in shown["cases"]] == [
        (f"c{n}", 3) for n in range(4)
    ]
    assert {(one["accuracy_before"], one["accuracy_after"]) for one in shown["runs"]} == {(0.9, 1)}
    assert accuracies(on_both) == [1, 0.9, 0.9, 0.9]
    assert "Stored 12 new grades" in on_both.cli("regrade", "m").out
    assert (accuracies(on_both), server.requests) == ([1] * 4, [])
    assert on_both.json("compare", "1", "4")["paired"] == 40
    [version] = on_both.json("versions")
    assert version["cost_per_correct_usd"] == pytest.approx(version["cost_per_case_usd"])
    assert on_both.json("show", "1")["results"][0]["expected"] == 0
    assert on_both.json("regrade", "m")["regraded"] == 0
    with database.read() as connection:
        assert len(connection.execute(grades.select().where(grades.c.superseded > 0)).all()) == 12
    assert (on_both.run()["verdict"], server.alerts) == ("healthy", [])


def test_an_incident_of_wrong_grades_is_closed_and_nobody_is_alerted(on_both, server):
    [incident] = on_both.regress()["incidents"]
    server.alerts.clear()
    allow(on_both, range(16))
    assert on_both.json("regrade", "m")["closed_incidents"] == [incident["id"]]
    assert "regressed" not in {run["verdict"] for run in on_both.json("history")}
    assert (on_both.run()["verdict"], server.alerts) == ("healthy", [])
    [sent] = on_both.json("alerts", "list")  # it still says what it said
    assert 'c0 (failed 1 of 1: expected "0", got "no idea")' in sent["body"]


def test_a_real_incident_stays_with_its_cases_and_later_recovers(project, server):
    [incident] = project.regress()["incidents"]
    server.alerts.clear()
    allow(project, range(4))
    edit(project, grader={"type": "exact", "label": "new"})
    assert project.json("regrade", "m")["open_incidents"] == [incident["id"]]
    broken = project.json("incidents", incident["id"])["evidence"]["broken_cases"]
    failed = {one["case_hash"] for one in project.json("show", "4", "--failed")["results"]}
    assert broken and {one["key"] for one in broken} <= failed
    assert (project.run(code=1)["watched"], server.alerts) == (40, [])
    server.wrong = ()
    assert any(project.cli("run", "m").code == 0 for _ in range(5))


def test_a_baseline_that_a_new_grader_reset_comes_back_and_shows_a_hidden_drop(project, server):
    project.run(4)
    edit(project, grader="number")
    server.wrong = range(16)
    project.run(2)
    server.alerts.clear()
    assert project.json("regrade", "m")["uncovered"] == ["accuracy"]
    assert server.alerts == []
    assert "100.0% -> 60.0%" in project.run(code=1)["incidents"][0]["summary"]


def test_a_hidden_drop_that_is_over_alerts_nobody(project, server):
    allow(project, range(40))
    project.run(4)
    server.wrong = range(20)
    project.run(2)
    server.wrong = ()
    project.write_cases(range(40))
    assert project.json("regrade", "m")["changed"] == 40
    assert (project.run()["verdict"], server.alerts) == ("healthy", [])


def test_replies_follow_their_prompts_through_duplicates_repeats_and_reused_ids(project):
    edit(project, [1, 2], input="Say 1", expected="typo")
    project.save(repeats=2)
    project.run()
    edit(project, [1, 2], expected=1)
    edit(project, [3], input="Say 99", expected=99)
    edit(project, [4], id="renamed", expected=5)
    report = project.json("regrade", "m")
    changes = {one["case"]: (one["now_pass"], one["now_fail"]) for one in report["cases"]}
    assert changes == {"c1": (2, 0), "c2": (2, 0), "renamed": (0, 2)}
    assert [(one["cause"], one["cases"]) for one in report["skipped"]] == [("no_case", ["c3"])]


def test_a_case_that_has_become_blind_shows_no_text(project):
    project.run()
    edit(project, expected="hush")
    project.save(evalset={"cases": "cases.jsonl", "blind": 0.5})
    blind = {one["case"] for one in project.json("regrade", "m")["cases"] if one["blind"]}
    shown = project.json("show", "1")["results"]
    assert blind and not any("hush" in str(one) for one in shown if one["case"] in blind)


def test_a_custom_grader_that_reads_tokens_sees_each_reply_and_a_broken_one_changes_nothing(
    project, server
):
    project.run()
    server.output_tokens = 11
    project.run()
    grader = project.folder / "own.py"
    edit(project, grader="own:grade")
    grader.write_text("def grade(case, reply): return 1 / 0")
    assert [one["cause"] for one in project.json("regrade", "m")["skipped"]] == ["ungraded"]
    grader.write_text("def grade(case, reply): return reply.output_tokens == 10")
    project.json("regrade", "m")
    assert accuracies(project)[0] == 0 and accuracies(project)[-1] == 1


def test_a_judge_is_paid_only_when_allowed_within_its_budget_and_once_a_reply(
    project, server, monkeypatch
):
    monkeypatch.setattr(Judge, "read", lambda self, answer: Grade(answer.status == "ok" or None))
    project.run(3)
    edit(project, range(5), grader=JUDGE)
    judge = project.config["endpoints"]["judge"] = project.endpoint | {"model": "judge"}
    judge["budget"] = {"daily_usd": 0.001}
    project.save()
    server.requests.clear()
    refused = project.cli("regrade", "m")
    assert (refused.code, "--yes" in refused.err, server.requests) == (2, True, [])
    assert "budget" in project.json("regrade", "m", "--yes", code=3)["problem"]
    del judge["budget"]
    project.save()
    server.requests.clear()
    assert project.json("regrade", "m", "--yes")["regraded"] == 15
    assert [one["body"]["model"] for one in server.requests] == ["judge"] * 5


def test_two_regrades_at_once_pay_and_store_once(project, server):
    project.write_cases(range(5))
    project.run(2)
    edit(project, range(5), grader=JUDGE)
    project.config["endpoints"]["judge"] = project.endpoint | {"model": "judge"}
    project.save()
    server.requests.clear()
    both_have_begun = threading.Event()

    def judge(body):
        both_have_begun.wait(60)
        return 200, {}, events(chunk("stop", content="VERDICT: PASS"), "[DONE]")

    server.answer = judge
    both = [project.start("regrade", "m", "--yes") for _ in range(2)]
    wait_for(lambda: len(server.requests) > 5 or any("Waiting" in one.log() for one in both))
    both_have_begun.set()
    assert [one.wait(60) for one in both] == [0, 0]
    assert (len(server.requests), stored_grades()) == (5, 20)


def test_grades_that_another_process_has_stored_meanwhile_are_not_stored_again(
    project, monkeypatch
):
    project.write_cases(range(5))
    project.run()
    allow(project, range(5))
    store = regrade.store
    monkeypatch.setattr(regrade, "store", lambda *given: [store(*given) for _ in range(2)])
    project.json("regrade", "m")
    assert stored_grades() == 10


@pytest.mark.parametrize("step", ["regrading.storing._total", "monitors.replaying.close_quietly"])
def test_a_regrade_that_crashed_is_finished_by_the_next(project, server, monkeypatch, step):
    project.regress()
    allow(project, range(16))
    with monkeypatch.context() as patch:
        patch.setattr(f"monitor.{step}", lambda *_: 1 / 0)
        assert project.cli("regrade", "m").code == 3
    assert accuracies(project)[0] == (0.6 if step == "regrading.storing._total" else 1)
    assert project.json("regrade", "m")["closed_incidents"]


def test_it_waits_for_a_run_that_began_before_the_edit(project, server, monkeypatch):
    project.run(3)
    server.requests.clear()
    may_reply = threading.Event()
    server.before_reply = lambda number: may_reply.wait(60)
    other = project.start("run", "m")
    wait_for(lambda: server.requests)
    edit(project, grader="number")
    monkeypatch.setattr(regrade, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(command, "_note_wait", lambda run: may_reply.set())
    assert project.json("regrade", "m")["regraded"] == 160
    assert other.wait(60) == 0
    assert (project.run()["verdict"], server.alerts) == ("healthy", [])


@pytest.mark.parametrize("arguments", [("run", "m"), ("regrade", "m")])
def test_a_pin_mismatch_names_the_next_steps(project, arguments):
    project.run()
    project.save(pin="sha256:0")
    assert "`driftbell regrade" in project.cli(*arguments).err
