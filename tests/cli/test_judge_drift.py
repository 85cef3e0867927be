"""A judge that changes under the same name is not the model's regression."""

import json
from contextlib import closing

import pytest

from monitor.store import results
from monitor.store.migrate import open_database
from tests.fakes import chunk, events


class Judge:
    """It passes a right answer, unless it has turned against that number."""

    def __init__(self, server):
        self.dislikes, self.status, self.calls, self.is_lax = (), 200, 0, False
        self.version, self._model = "judge-1", server.answer
        server.answer = self.answer

    def answer(self, body):
        if body["model"] != "big":
            return self._model(body)
        self.calls += 1
        task = json.loads(body["messages"][-1]["content"])
        is_right = task["reply"] == str(task["reference_answer"])
        passes = self.is_lax or (is_right and int(task["reply"]) not in self.dislikes)
        last = chunk("stop", content=f"VERDICT: {'PASS' if passes else 'FAIL'}")
        return self.status, {}, events(last | {"model": self.version}, "[DONE]")


@pytest.fixture
def judge(project, server):
    project.config["endpoints"]["judge"] = project.endpoint | {"model": "big"}
    project.save(evalset={"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "judge"}})
    judge = Judge(server)
    project.run(4)
    return judge


def metrics(project):
    return [(one["metric"], one["state"]) for one in project.json("incidents")[::-1]]


def test_a_stricter_judge_is_a_warning_and_the_model_is_still_watched(
    on_both, project, server, judge
):
    judge.dislikes, judge.calls = range(10), 0
    run = project.run()
    assert (run["verdict"], run["accuracy"], judge.calls) == ("healthy", 0.75, 40 + 3 * 40)
    assert metrics(project) == [("judge", "resolved")]
    (alert,) = server.alerts
    assert alert["type"] == "warning"
    assert (
        "judge has become stricter, by 25.0 points of accuracy (100.0% -> 75.0%)" in alert["title"]
    )
    assert "120 of the baseline's replies" in alert["message"]
    assert project.json("show", 1)["accuracy"] == 1

    judge.calls = 0
    assert (project.run(2)["verdict"], judge.calls) == ("healthy", 80)
    project.cli("baseline", "export", "m", "-o", "baseline.json")
    assert project.cli("run", "m", "--against", "baseline.json").code == 0
    server.wrong = range(30, 40)
    project.run(code=1)
    (alert,) = server.alerts_of("failure")
    assert "accuracy fell 25.0 points (75.0% -> 50.0%" in alert["title"]
    assert "The judge has not clearly moved." in alert["message"]


def test_both_parts_are_given_and_the_model_can_recover_alone(project, server, judge):
    judge.dislikes, server.wrong = range(8), range(28, 40)
    project.run(code=1)
    (alert,) = server.alerts_of("failure")
    assert "accuracy fell 30.0 points (80.0% -> 50.0%" in alert["title"]
    assert "The model's part is -30.0 points, on like grades. The judge's is -20.0." in str(alert)
    server.wrong = ()
    project.run()
    assert sorted(metrics(project)) == [("accuracy", "resolved"), ("judge", "resolved")]

    live = [one["summary"] for one in project.json("incidents")[::-1]]
    (project.folder / "all.csv").write_text(project.cli("export").out)
    for source in ((), ("all.csv",)):
        assert [one["summary"] for one in project.json("backtest", *source)] == live


def test_a_judge_that_moves_during_an_incident_makes_it_no_worse(project, server, judge):
    server.wrong = range(28, 40)
    project.run(2, code=1)
    judge.dislikes = range(10)
    project.run(2, code=1)
    assert len(server.alerts_of("failure")) == 1
    assert metrics(project) == [("accuracy", "open"), ("judge", "resolved")]
    server.wrong = ()
    project.run()


def test_an_undo_replays_through_the_check_without_asking_the_judge(project, server, judge):
    judge.dislikes = range(10)
    project.json("baseline", "set", "m", 1, 2, 3)
    project.run()
    judge.calls = 0
    project.json("baseline", "undo", "m")
    assert (metrics(project), judge.calls) == ([("judge", "resolved")], 0)


def test_a_new_version_of_the_judge_that_grades_alike_excuses_nothing(project, server, judge):
    judge.version, server.wrong = "judge-2", range(12)
    project.run(code=1)
    assert project.json("incidents")[0]["severity"] == "critical"


def test_a_judge_that_cannot_be_checked_holds_no_alert_back_and_is_tried_again(
    project, server, judge
):
    judge.dislikes, answer, judge.calls = range(12), server.answer, 0

    def failing_after_the_run(body):
        judge.status = 200 if judge.calls < 40 else 500
        return answer(body)

    server.answer = failing_after_the_run
    assert project.run(code=1)["problem"] is None
    (alert,) = server.alerts_of("failure")
    assert "The judge may be the cause, and was not checked: it failed" in alert["message"]
    server.answer, judge.status = answer, 200
    project.cli("run", "m")
    assert project.run()["verdict"] == "healthy"
    assert metrics(project) == [("accuracy", "resolved"), ("judge", "resolved")]


def test_a_judge_that_begins_to_pass_everything_shows_no_recovery(project, server, judge):
    server.wrong = range(16)
    project.run(code=1)
    judge.is_lax = True
    assert project.run(2, code=1)["lax_judges"] == {"judge": ["accuracy"]}
    (warning,) = server.alerts_of("warning")
    assert "the judge passes replies that must fail (judge)" in warning["title"]
    assert metrics(project) == [("accuracy", "open")]
    judge.is_lax, server.wrong = False, ()
    assert project.run()["verdict"] == "healthy"


def test_every_tenth_run_tries_the_judge_even_if_no_grade_has_moved(project, judge):
    judge.is_lax, judge.calls = True, 0
    verdicts = [json.loads(project.cli("run", "m", "--json").out)["verdict"] for _ in range(7)]
    assert verdicts == ["healthy"] * 6 + ["unwatched"]
    assert judge.calls == 7 * 40 + 5
    assert "passes replies that must fail" in project.cli("baseline", "show", "m").out


def test_a_more_lenient_judge_shows_no_recovery(project, server, judge):
    judge.dislikes = range(12)
    project.run()
    server.wrong = range(28, 40)
    project.run(2, code=1)
    judge.dislikes = ()
    assert project.run(2, code=1)["accuracy"] == 0.7  # as in the baseline
    assert not server.alerts_of("success")
    assert len(server.alerts_of("failure")) == 1
    assert "judge has become more lenient" in server.alerts[-1]["title"]


def test_a_judge_may_drift_twice_from_a_baseline_that_was_set(project, server, judge):
    project.json("baseline", "set", "m", 1, 2, 3)
    for disliked in (10, 20):
        judge.dislikes = range(disliked)
        project.run(2)
    assert metrics(project) == [("judge", "resolved")] * 2
    assert len(project.json("history")) == 8  # without the copies
    project.json("baseline", "set", "m", *project.json("baseline", "show", "m")["runs"])


def test_sides_with_different_judges_decide_no_switch(project, judge):
    judge.version = "judge-2"
    project.run()
    assert project.json("compare", 3, 4, "--margin", 10)["decision"] == "safe"
    found = project.cli("compare", 4, 5, "--margin", 10)
    assert found.code == 3
    assert "A was judged by judge-1 and B by judge-2" in found.out


def test_a_recovery_waits_for_a_judge_that_cannot_be_checked(project, server, judge):
    judge.dislikes = range(12)
    project.run()
    server.wrong = range(28, 40)
    project.run(2, code=1)
    judge.dislikes, judge.calls, answer = (), 0, server.answer

    def failing_after_the_run(body):
        judge.status = 200 if judge.calls < 43 else 500
        return answer(body)

    server.answer = failing_after_the_run
    assert project.run(code=1)["unchecked_judge"] == {"accuracy": "failed"}
    server.answer, judge.status = answer, 200
    project.run(2, code=1)
    assert not server.alerts_of("success")
    assert "judge has become more lenient" in server.alerts[-1]["title"]


def test_an_undo_across_a_drift_brings_the_incident_back(project, server, judge):
    judge.dislikes = range(12)
    project.run()
    server.wrong = range(28, 40)
    project.run(2, code=1)
    project.json("baseline", "accept", "m")
    judge.dislikes = ()
    project.run()
    assert "accuracy" in project.json("baseline", "undo", "m")["reopened"]
    project.run(2, code=1)


def test_an_import_keeps_every_copy(project, server, judge, monkeypatch):
    judge.dislikes = range(10)
    project.run()
    server.wrong = range(30, 40)
    project.run(code=1)
    live = [one["summary"] for one in project.json("backtest")]
    (project.folder / "all.csv").write_text(project.cli("export").out)
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", "sqlite:///other.db")
    assert project.json("import", "all.csv")["skipped_runs"] == 0
    assert [one["summary"] for one in project.json("backtest")] == live


def test_a_regrade_that_reaches_only_the_copies_remembers_the_drift(project, judge):
    judge.dislikes = range(10)
    project.run()
    database = open_database("sqlite:///driftbell.db", "write")
    with closing(database), database.write() as connection:
        for run in "12345":
            results.drop_replies(connection, run)
    project.monitor["evalset"]["grader"]["rubric"] = "Is right."
    project.save()
    project.json("regrade", "m", "--yes")
    project.run()
    assert metrics(project) == [("judge", "resolved")]


def test_a_known_drift_between_the_sides_decides_no_switch(on_both, project, judge):
    project.cli("baseline", "export", "m", "-o", "old.json")
    judge.dislikes = range(10)
    project.run()
    gate = ("run", "m", "--margin", 10, "--against")
    for command in (("compare", 4, 5, "--margin", 10), (*gate, "old.json")):
        found = project.cli(*command)
        assert (found.code, "The judge drifted at" in found.out) == (3, True)
    project.cli("baseline", "export", "m", "-o", "new.json")
    assert project.json(*gate, "new.json")["decision"] == "safe"
    assert project.json("compare", 3, 4, "--margin", 10)["decision"] == "safe"
