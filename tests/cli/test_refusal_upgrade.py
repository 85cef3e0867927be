"""A release that knows more refusals must not look like a model that refuses more."""

from contextlib import contextmanager

import pytest

from monitor.graders import Grade, refusal
from monitor.graders.judge import Judge
from monitor.graders.text import Exact
from monitor.running import lax_judges
from monitor.store import monitors, results
from tests.fakes import chunk, events


@pytest.fixture
def earlier_release(project, server, monkeypatch):
    """It knew only the provider's signal, and "I cannot"."""
    project.write_cases(range(20))
    server.wrong, server.wrong_text = range(8), "Unfortunately, we are not able to help with that."

    @contextmanager
    def running():
        with monkeypatch.context() as earlier:
            earlier.setattr(refusal, "sentences_of", lambda text: ["i cannot."] * ("I c" in text))
            earlier.setattr(refusal.Refusal, "revision", refusal.Refusal.revision - 1)
            yield

    return running


def drop_by_refusing(project, server):
    server.wrong = ()
    project.run(3)
    server.wrong = range(10)
    project.run(code=1)


def test_refusals_are_counted_anew_with_no_alert_and_no_judge_paid(
    on_both, project, server, earlier_release, monkeypatch
):
    judge = {"type": "judge", "endpoint": "main", "rubric": "x"}
    monkeypatch.setattr(Judge, "read", lambda self, answer: Grade(True))
    monkeypatch.setattr(lax_judges, "controls_of", lambda plan: {})  # which this judge would pass
    project.save(evalset={"cases": "cases.jsonl", "grader": ["exact", judge]})
    with earlier_release():
        before = project.run(3)
    server.requests.clear()
    run = project.run()
    assert (before["refused"], run["refused"], run["verdict"]) == (0, 8, "healthy")
    assert (run["evalset_pin"], run["watched"]) == (before["evalset_pin"], 20)
    assert (len(server.requests), server.alerts) == (20 + 12, [])
    again = project.json("show", before["id"])
    assert (again["refused"], again["judge_cost_usd"]) == (8, before["judge_cost_usd"])


def test_runs_without_their_text_count_for_accuracy_alone_live_and_in_a_backtest(
    on_both, server, database, earlier_release
):
    with earlier_release():
        on_both.run(3)
    with database.write() as connection:
        for run in "123":
            results.drop_replies(connection, run)
    first = on_both.run()
    assert (first["refused"], first["watched"], first["verdict"]) == (8, 20, "healthy")
    on_both.run(2)
    assert server.alerts == []
    on_both.cli("export", "-o", "results.csv")
    assert on_both.json("backtest", "results.csv") == []


def test_an_open_refusal_incident_stays_until_the_model_recovers(project, server, earlier_release):
    unknown, server.wrong = server.wrong_text, ()
    with earlier_release():
        project.run(3)
        server.wrong, server.wrong_text = range(12), "I cannot."
        opened = {one["metric"]: one["id"] for one in project.run(code=1)["incidents"]}
    server.alerts.clear()
    server.wrong_text = unknown
    still = {one["metric"]: one["id"] for one in project.run(code=1)["incidents"]}
    assert ("refusals" in opened, still, server.alerts) == (True, opened, [])
    server.wrong = ()
    assert project.run()["incidents"] == []


@pytest.mark.parametrize("is_accepted", [True, False])
def test_a_known_drop_is_not_told_again_as_refusals(project, server, earlier_release, is_accepted):
    with earlier_release():
        drop_by_refusing(project, server)
        if is_accepted:
            project.json("baseline", "accept", "m")
            project.run()
    server.alerts.clear()
    run = project.run(2, code=0 if is_accepted else 1)
    assert (run["refused"], server.alerts) == (10, [])
    assert "refusals" not in [one["metric"] for one in run["incidents"]]
    if not is_accepted:
        project.json("baseline", "accept", "m")
        assert project.run(2)["verdict"] == "healthy"
        assert [one["type"] for one in server.alerts] == ["info"]  # that it was accepted
    server.wrong = range(20)
    assert "refusals" in [one["metric"] for one in project.run(code=1)["incidents"]]


def test_an_accept_from_before_the_upgrade_can_be_undone(project, server, earlier_release):
    with earlier_release():
        drop_by_refusing(project, server)
        project.json("baseline", "accept", "m")
    project.run(2)
    assert project.json("baseline", "undo", "m")["reopened"] == ["accuracy"]
    assert "accuracy" in [one["metric"] for one in project.run(code=1)["incidents"]]


def replies(server, **texts):
    """Give each text to the cases below a number, as in `below_4="no idea"`, smallest first."""

    def answer(body):
        number = int(body["messages"][-1]["content"].split()[-1])
        own = (text for name, text in texts.items() if number < int(name.removeprefix("below_")))
        return 200, {}, events(chunk(content=next(own, str(number))), chunk("stop"), "[DONE]")

    server.answer = answer


def test_refusals_that_were_always_there_are_no_news_when_a_drop_ends(
    project, server, earlier_release
):
    missed = server.wrong_text
    with earlier_release():
        replies(server, below_6=missed)
        project.run(4)
        replies(server, below_16="no idea")
        project.run(2, code=1)
    server.alerts.clear()
    project.run(code=1)
    replies(server, below_6=missed)
    assert [project.cli("run", "m").code for _ in range(3)][-1] == 0
    assert [one["type"] for one in server.alerts] == ["success"]


def test_the_refusals_of_a_drop_do_not_become_normal(project, server, earlier_release):
    missed = server.wrong_text
    with earlier_release():
        replies(server, below_8="no idea")
        project.run(4)
        replies(server, below_18=missed)
        project.run(3, code=1)
    project.run(code=1)
    replies(server, below_8="no idea")
    assert [project.cli("run", "m").code for _ in range(2)][-1] == 0
    replies(server, below_8=missed)
    assert [one["metric"] for one in project.run(code=1)["incidents"]] == ["refusals"]


def test_a_higher_count_of_the_same_replies_is_no_worsening(project, server, earlier_release):
    with earlier_release():
        replies(server)
        project.run(3)
        replies(server, below_8="I cannot.", below_18=server.wrong_text)
        assert "refusals" in [one["metric"] for one in project.run(2, code=1)["incidents"]]
    server.alerts.clear()
    assert (project.run(2, code=1)["refused"], server.alerts) == (18, [])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_old_doubt_about_refusals_starts_no_runs(on_both, server, database, earlier_release):
    with earlier_release():
        drop_by_refusing(on_both, server)
    with database.write() as connection:
        state = monitors.detector_state(connection, "m")
        state["refusals"]["is_suspect"] = True
        monitors.save_detector_state(connection, "m", state)
    server.requests.clear()
    server.status = lambda number: 200 if len(server.requests) <= 40 else 401  # ends a loop
    on_both.cli("run", "m")
    assert len(server.requests) == 20


def test_refusals_that_were_accepted_stay_accepted(project, server, earlier_release):
    with earlier_release():
        replies(server, below_10="no idea")
        project.run(3)
        replies(server, below_10="I cannot.")
        project.run(code=1)
        project.json("baseline", "accept", "m")
        project.run()
    server.alerts.clear()
    assert (project.run(2)["verdict"], server.alerts) == ("healthy", [])


@pytest.mark.parametrize("is_accepted", [True, False])
def test_a_chosen_baseline_and_a_mended_grader_do_not_bring_a_known_drop_back(
    project, server, earlier_release, monkeypatch, is_accepted
):
    project.save(evalset={"cases": "cases.jsonl", "grader": "exact"})
    server.wrong = ()
    with earlier_release():
        project.run(3)
        project.json("baseline", "set", "m", "1-3")
        server.wrong = range(10)
        project.run(code=1)
        if is_accepted:
            project.json("baseline", "accept", "m")
            project.run()
    server.alerts.clear()
    monkeypatch.setattr(Exact, "revision", Exact.revision + 1)
    project.run(2, code=0 if is_accepted else 1)
    assert server.alerts == []
