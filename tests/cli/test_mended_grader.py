"""A release that mends a grader must not look like a change in the model."""

import pytest

from monitor.graders import Grade
from monitor.graders.judge import Judge
from monitor.graders.text import Exact
from monitor.running import lax_judges
from monitor.store import results
from monitor.store.migrate import open_database
from monitor.store.tables import grades


@pytest.fixture
def mend(monkeypatch):
    def make_stricter():
        released = Exact.grade

        def grade(self, case, reply):
            return (
                Grade(False, "now wrong") if int(reply.text) < 16 else released(self, case, reply)
            )

        monkeypatch.setattr(Exact, "grade", grade)
        monkeypatch.setattr(Exact, "revision", Exact.revision + 1)

    return make_stricter


def test_the_pin_holds_the_baseline_is_graded_again_and_nobody_is_alerted(
    on_both, server, database, mend
):
    on_both.save(pin=on_both.json("evalset", "show", "cases.jsonl")["pin"])
    on_both.run(4)
    mend()
    server.requests.clear()
    run = on_both.run()
    assert (run["verdict"], run["accuracy"], server.alerts) == ("healthy", 0.6, [])
    assert len(server.requests) == 40
    assert on_both.json("baseline", "show", "m")["accuracy"] == 0.6
    with database.read() as connection:
        earlier = connection.execute(grades.select().where(grades.c.superseded > 0)).all()
    assert (len(earlier), all(grade.correct for grade in earlier)) == (160, True)

    server.wrong, server.wrong_text = range(16, 32), "99"
    assert "60.0% -> 20.0%" in on_both.run(code=1)["incidents"][0]["summary"]


def test_an_incident_that_only_the_old_grader_made_is_no_recovery(project, server, monkeypatch):
    project.regress()
    server.alerts.clear()
    monkeypatch.setattr(Exact, "grade", lambda self, case, reply: Grade(True))
    monkeypatch.setattr(Exact, "revision", Exact.revision + 1)
    assert (project.run()["verdict"], server.alerts) == ("healthy", [])
    assert [one["resolution"] for one in project.json("incidents")] == ["closed"]


def test_cases_whose_replies_are_gone_learn_anew_and_the_monitor_says_so(project, server, mend):
    project.run(4)
    with open_database("sqlite:///driftbell.db", "write").write() as connection:
        for run in "1234":
            results.drop_replies(connection, run)
    mend()
    project.run(5)
    assert {alert["type"] for alert in server.alerts} == {"info"}
    assert sum("learning 40 cases anew" in alert["title"] for alert in server.alerts) == 1


def test_only_judged_cases_learn_anew_and_no_judge_is_paid_for_the_past(
    project, server, monkeypatch
):
    judged = '{"input": "Say 7", "grader": {"type": "judge", "endpoint": "main", "rubric": "x"}}'
    with (project.folder / "cases.jsonl").open("a") as cases:
        cases.write(f"\n{judged}")
    monkeypatch.setattr(Judge, "read", lambda self, answer: Grade(True))
    monkeypatch.setattr(lax_judges, "controls_of", lambda plan: {})  # which this judge would pass
    project.run(4)
    monkeypatch.setattr(Judge, "read", lambda self, answer: Grade(False))
    monkeypatch.setattr(Judge, "revision", Judge.revision + 1)
    server.requests.clear()
    assert project.run(2)["verdict"] == "healthy"
    assert len(server.requests) == 2 * 42
    assert [alert["title"] for alert in server.alerts] == [
        "m: learning 1 case anew, since a grader was mended"
    ]
