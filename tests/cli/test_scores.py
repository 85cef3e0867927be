"""Scores, from the grader to the alert, the history and the pages."""

import csv
import io

import pytest

from tests.fakes import chunk, events

GRADERS = """
def first(case, reply):
    return float(reply.text.split()[0])

def second(case, reply):
    return float(reply.text.split()[1])
"""


@pytest.fixture
def scored(project, server):
    """The model says its own two scores, which `project.scores` gives for each case."""
    (project.folder / "graders.py").write_text(GRADERS)
    graders = [
        {"type": "graders:first", "label": "F1"},
        {"type": "graders:second", "label": "tone"},
    ]
    project.save(evalset={"cases": "cases.jsonl", "grader": graders})
    project.scores = lambda number: (0.9, 0.8)

    def answer(body):
        number = int(body["messages"][-1]["content"].split()[-1])
        text = "{} {}".format(*project.scores(number))
        return 200, {}, events(chunk("stop", content=text), "[DONE]")

    server.answer = answer
    return project


def open_scores(project):
    return {one["evidence"]["measure"]: one for one in project.json("incidents", "--open")}


def test_a_set_with_only_scores_is_measured_and_its_fall_is_told(scored, server, on_both):
    run = scored.run(4)
    assert (run["verdict"], run["graded"], run["accuracy"]) == ("healthy", 40, None)
    assert run["scores"] == {"F1": 0.9, "tone": 0.8}
    result = scored.json("show", run["id"])["results"][0]
    assert (result["status"], result["correct"], result["scores"]) == ("ok", None, run["scores"])

    scored.scores = lambda number: (0.9 - number / 100 if number % 2 else 0.9, 0.8)
    assert scored.run(code=1)["verdict"] == "regressed"
    (incident,) = open_scores(scored).values()
    assert (incident["metric"], incident["evidence"]["measure"]) == ("score", "F1")
    (alert,) = server.alerts_of("failure")
    assert "m: F1 score fell 10.0 points (90.0% -> 80.0%" in alert["title"]
    assert "Worst: odd 90% -> 70%." in alert["message"]
    assert "Fell most: c39 (90% -> 51%: F1: first returned 0.51" in alert["message"]
    assert scored.json("baseline", "show", "m")["runs"] == ["1", "2", "3", "4"]

    scored.scores = lambda number: (0.9, 0.8)
    scored.cli("run", "m")
    scored.run()
    assert "F1 score recovered to 90.0%" in server.alerts_of("success")[0]["title"]


def test_each_score_has_its_own_incident_and_its_own_accept(scored):
    scored.run(4)
    scored.scores = lambda number: (0.6, 0.8)
    scored.run(code=1)
    scored.scores = lambda number: (0.6, 0.4)
    scored.run(code=1)
    first = open_scores(scored)["F1"]
    assert open_scores(scored).keys() == {"F1", "tone"}

    scored.json("baseline", "accept", "m", "--incident", first["id"])
    assert open_scores(scored).keys() == {"tone"}
    scored.json("baseline", "accept", "m", "--metric", "score")
    assert scored.run()["verdict"] == "healthy"
    scored.json("baseline", "undo", "m", "--incident", first["id"])
    assert open_scores(scored).keys() == {"F1"}


def test_a_floor_holds_from_the_first_run_and_cannot_be_accepted(scored, server):
    scored.save(limits={"scores": {"F1": 0.9, "tone": 0.85}})
    scored.run(code=1)
    assert open_scores(scored).keys() == {"tone"}
    assert "tone score is 80.0%, below the limit of 85.0%" in server.alerts[0]["title"]
    assert "change `limits.scores.tone`" in scored.cli("baseline", "accept", "m").err
    scored.save(limits={"scores": {"tones": 0.5}})
    assert "no grader gives a score 'tones'; did you mean 'tone'" in scored.cli("run", "m").err
    scored.save(limits={})
    scored.run()
    assert not open_scores(scored)


@pytest.mark.parametrize("value", ["1.5", "-0.1", "nan"])
def test_a_value_that_is_no_score_is_ungraded_with_its_cause(scored, value):
    scored.scores = lambda number: (value if number == 0 else 0.9, 0.8)
    run = scored.run()
    assert (run["graded"], run["ungraded"], run["scores"]["F1"]) == (39, 1, 0.9)
    result = scored.json("show", run["id"])["results"][0]
    assert (result["status"], result["scores"]) == ("ungraded", {})
    assert f"the score is {value}, not a number from 0 to 1" in result["reason"]


def test_scores_that_cannot_fall_leave_the_monitor_unwatched(scored, server):
    scored.scores = lambda number: (0, 0)
    for _ in range(4):
        finished = scored.cli("run", "m")
    assert "unwatched" in finished.out
    assert "F1 score is not watched" in server.alerts_of("warning")[0]["title"]


def test_an_export_holds_the_scores_and_gives_the_same_incidents(scored):
    scored.run(4)
    scored.scores = lambda number: (0.6, 0.8)
    scored.run(code=1)
    exported = scored.cli("export").out
    last = list(csv.DictReader(io.StringIO(exported)))[-1]
    assert (last["correct"], last["score.F1"], last["score.tone"]) == ("", "0.6", "0.8")
    (scored.folder / "all.csv").write_text(exported.replace("\nm,", "\ncopy,"))
    (found,) = scored.json("backtest", "all.csv")
    assert found["summary"] == open_scores(scored)["F1"]["summary"]
    scored.json("import", "all.csv")
    latest = scored.json("history", "--monitor", "copy")[0]
    assert (latest["verdict"], latest["scores"]) == ("regressed", {"F1": 0.6, "tone": 0.8})
    for command in (("history",), ("show", 1)):
        rows = csv.DictReader(io.StringIO(scored.cli(*command, "--csv").out))
        assert next(rows)["score.tone"] == "0.8"


def test_a_regrade_gives_old_replies_a_score_and_finds_the_slide_they_hid(scored):
    with_scores = scored.monitor["evalset"]
    scored.save(evalset={"cases": "cases.jsonl", "grader": {"type": "regex", "pattern": "."}})
    scored.run(4)
    scored.scores = lambda number: (0.6, 0.8)
    assert scored.run()["verdict"] == "healthy"
    scored.save(evalset=with_scores)
    report = scored.json("regrade", "m")
    assert (report["changed"], report["uncovered"]) == (200, ["score.F1"])
    assert report["runs"][-1]["scores_after"] == {"F1": 0.6, "tone": 0.8}
    scored.run(code=1)
    assert open_scores(scored).keys() == {"F1"}


def test_pages_and_prometheus_show_the_scores(scored):
    scored.run(4)
    scored.scores = lambda number: (0.5 if number < 20 else 0.9, 0.8)
    scored.run(code=1)
    http = scored.serve().http
    assert 'driftbell_score_ratio{monitor="m",score="F1"} 0.7' in http.get("/metrics").text
    assert 'incident_open{metric="score",monitor="m"} 1.0' in http.get("/metrics").text
    expected = {
        "/": "F1 score, last 5 runs",
        "/monitors/m": 'aria-label="tone score over 5 runs"',
        "/incidents/1": "90% → 50%",
        "/runs/5": "F1 50%",
        "/cases?monitor=m&case=c3": "F1 90%",
    }
    for path, text in expected.items():
        page = http.get(path).text
        assert text in page, path
        assert "Accuracy" not in page, path


HEADER = "monitor,run,time,case"


@pytest.mark.parametrize(
    ("columns", "cell", "scores"),
    [
        ("score", "0.25", {"score": 0.25}),
        ("Score.Recall@5", '"0,125"', {"Recall@5": 0.125}),
        ("correct,score.a,score.b", "1,75%,", {"a": 0.75}),
    ],
)
def test_a_results_file_may_have_scores_in_place_of_passes(project, columns, cell, scores):
    (project.folder / "r.csv").write_text(f"{HEADER},{columns}\nm,1,2026-01-01,c,{cell}\n")
    project.json("import", "r.csv")
    (run,) = project.json("history")
    assert (run["graded"], run["scores"]) == (1, scores)


@pytest.mark.parametrize(
    ("columns", "cell", "cause"),
    [
        ("score", "4", "r.csv:2: score '4' should be a score from 0 to 1"),
        ("score.", "1", "r.csv:1: the column 'score.' needs the score's name"),
        ("score,score.score", "1,1", "two columns are named 'score.score'"),
    ],
)
def test_a_bad_score_in_a_file_is_named(project, columns, cell, cause):
    (project.folder / "r.csv").write_text(f"{HEADER},{columns}\nm,1,2026-01-01,c,{cell}\n")
    assert cause in project.cli("backtest", "r.csv").err
