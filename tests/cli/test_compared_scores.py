import json
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from monitor.config.load import load_config
from monitor.history.rank import fallback_for
from monitor.store import runs
from monitor.store.migrate import open_database
from tests.scored import run_scoring, use_scores
from tests.web.in_process import client_of

REPORTS = ("--junit", "j.xml", "--markdown", "s.md")


def test_a_set_with_only_scores_is_compared_and_profiled_in_every_view(on_both, server):
    use_scores(on_both, 20)
    run_scoring(on_both, 0.9)
    server.version = "fake-2"
    run_scoring(on_both, lambda n: {0: 1, 5: 0.2}.get(n, 0.8 if n % 2 else 0.9))
    found = on_both.json("compare", 1, 2, *REPORTS, code=1)
    fit = found["scores"]["fit"]
    assert (found["verdict"], found["paired"], found["accuracy"]["a"]) == ("worse", 20, None)
    assert fit["low"] < fit["change"] == pytest.approx(-0.075) and fit["high"] < 0
    assert [one["change"] for one in fit["categories"]] == pytest.approx([0.01, -0.16])
    assert (fit["fallen_cases"][0]["case"], fit["risen_cases"][0]["case"]) == ("c5", "c0")
    assert "fit score 90.0% -> 82.5%" in ElementTree.parse("j.xml").find(".//failure").text
    assert "| fit score: odd | 90.0% | 74.0% |" in Path("s.md").read_text()
    assert "10 cases fell in fit score: c5, c1" in on_both.cli("compare", 1, 2).out
    latest = on_both.json("versions")[0]
    assert (latest["accuracy"], latest["scores"]["fit"]["mean"]) == (None, pytest.approx(0.825))
    assert latest["categories"][1]["scores"]["fit"]["mean"] == pytest.approx(0.74)
    assert "odd, fit" in on_both.cli("versions").out
    with client_of(on_both, None) as client:
        assert client.get("/api/v1/compare?a=1&b=2").json() == found
        assert "0.2 reply-5." in client.get("/compare?a=1&b=2").text
        for page in ("/versions", "/versions/fake-2", "/rank"):
            assert "82.5%" in client.get(page).text


def test_a_score_can_fail_a_comparison_of_equal_accuracy_but_shares_its_risk(project):
    use_scores(project, 12, "passing")
    for fallen in (0, 6, 7):
        run_scoring(project, lambda n, fallen=fallen: 0.5 if n < fallen else 0.9)
    doubtful = project.json("compare", 1, 2)
    assert 0.025 < doubtful["scores"]["fit"]["p_value"] < 0.05
    assert doubtful["summary"][-1] == "With 2 measures, a verdict takes p under 0.025."
    assert project.json("compare", 1, 3, code=1)["summary"][2] == "B is worse: fit score."


def test_the_gate_reads_scores_from_a_file_and_checks_their_floors(project, server):
    use_scores(project, 10)
    run_scoring(project, 1 / 3)
    project.cli("baseline", "export", "m", "-o", "b.json")
    gate = ("run", "m", "--against", "b.json", *REPORTS)
    same = project.json(*gate)["comparison"]
    assert (same["scores"]["fit"]["change"], same["scores"]["fit"]["p_value"]) == (0, 1)
    project.save(limits={"scores": {"fit": 0.5}})
    [floor] = project.json(*gate, "--margin", 50, code=1)["limits"]
    assert (floor["measure"], floor["state"]) == ("score.fit", "broken")
    assert "fit score is 33.3%, below the limit of 50.0%." in Path("s.md").read_text()
    server.score = lambda n: 0 if n < 3 else None
    unmeasured = project.json(*gate, code=3)
    assert (unmeasured["comparison"]["scores"], unmeasured["limits"][0]["state"]) == ({}, "unknown")

    card = json.loads(Path("b.json").read_text())
    next(iter(card["cases"].values()))["scores"]["fit"]["mean"] = 90
    Path("b.json").write_text(json.dumps(card))
    refused = project.cli(*gate)
    assert refused.code == 2 and "scores.fit.mean: Input should be less" in refused.err


@pytest.mark.parametrize("grader", ["close", "passing"])
def test_scores_rank_monitors_and_a_fallback_must_score_as_well(project, another_address, grader):
    use_scores(project, 6, grader)
    for name, score in {"m": 0.5, "poor": 0.4, "spare": 0.8}.items():
        project.config["endpoints"][name] = project.endpoint | {"base_url": another_address()}
        project.config["monitors"][name] = project.monitor | {"endpoint": name}
        project.save()
        run_scoring(project, score, name)
    ranked = project.json("rank")
    assert [one["monitor"] for one in ranked] == ["spare", "m", "poor"]
    assert ranked[0]["score"] == pytest.approx(0.8 if grader == "close" else 0.9)
    assert ranked[0]["scores"] == {"fit": pytest.approx(0.8)}
    assert "80.0%" in project.cli("rank").out
    every = load_config()
    database = open_database(f"sqlite:///{project.folder / 'driftbell.db'}", "read")
    with closing(database), database.read() as connection:
        middling, best = runs.get(connection, "1"), runs.get(connection, "3")
        assert fallback_for(connection, middling, ["score"], every).monitor == "spare"
        assert fallback_for(connection, best, ["score"], every) is None
        middling.cost_usd = middling.cost_per_correct_usd = 1e-9
        assert fallback_for(connection, middling, ["cost"], every) is None


def test_cases_with_only_scores_stay_out_of_accuracy_in_a_mixed_set(project):
    use_scores(project, 8)
    cases = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
    for case in cases[::2]:
        case |= {"grader": "contains", "expected": "reply"}
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    run_scoring(project, 0.5)
    [version], [ranked] = project.json("versions"), project.json("rank")
    assert (version["accuracy"], version["scores"]["fit"]["mean"]) == (1, 0.5)
    assert version["low"] == version["categories"][0]["low"]
    assert (ranked["score"], ranked["accuracy"], ranked["scores"]) == (0.75, 1, {"fit": 0.5})
    found = project.json("compare", 1, 1, "--margin", 100)
    assert (found["paired"], found["scores"]["fit"]["paired"], found["accuracy"]["b"]) == (8, 4, 1)
