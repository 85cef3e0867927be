import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.scored import run_scoring, use_scores
from tests.web.in_process import client_of

REPORTS = ("--junit", "j.xml", "--markdown", "s.md", "--html", "r.html")


def test_every_report_and_the_exit_code_follow_the_decision(project, server):
    project.write_cases(range(20))
    project.run()
    server.wrong = range(6)
    for margin, decision, code, tag, title in (
        (60, "safe", 0, "system-out", "Safe to switch"),
        (5, "unsafe", 1, "failure", "Not safe to switch"),
        (40, "undecided", 3, "error", "Not yet decided"),
    ):
        run = project.json("run", "m", "--against", 1, "--margin", margin, *REPORTS, code=code)
        assert (run["decision"], run["comparison"]["verdict"]) == (decision, "worse")
        assert ElementTree.parse("j.xml").find(".//testcase")[0].tag == tag
        assert Path("s.md").read_text().startswith(f"### driftbell: m, {decision}")
        assert f"<h1>{title}</h1>" in Path("r.html").read_text()
        stored = project.json("compare", 1, run["id"], "--margin", margin, code=code)
        assert stored["switch"] == run["comparison"]["switch"]
    assert stored["switch"]["more_cases"] > 0
    with client_of(project, None) as client:
        assert client.get("/api/v1/compare?a=1&b=2&margin=5").json()["decision"] == "unsafe"
        assert "Safe to switch" in client.get("/compare?a=1&b=2&margin=60").text
        for path in ("/compare", "/api/v1/compare"):
            assert client.get(f"{path}?a=1&b=2&margin=nan").status_code == 400


def test_undecided_says_what_would_and_would_not_settle_it(project):
    project.write_cases(range(10))
    project.run(2)
    said = project.cli("compare", 1, 2, "--margin", 2).out
    assert re.search(r"About \d+ more cases would probably settle it", said)
    assert "More runs cannot show that an equal model is safe: this margin takes 149 cases" in said
    said = project.cli("compare", 1, 2, "--margin", 0.02).out
    assert "0.02 points (as from 90% to 89.98%)" in said and "even 10,000 more cases" in said


def test_failing_to_answer_cannot_make_a_model_safe(project, server):
    project.write_cases(range(10))
    project.run(2)
    assert project.json("compare", 1, 2, "--margin", 27)["decision"] == "safe"
    server.status = lambda number: 500 if number < 2 else 200
    project.run()
    for b, margin in (("3", 35), ("2,3", 30)):
        switch = project.json("compare", 1, b, "--margin", margin, code=3)["switch"]
        assert (switch["checks"][0]["loss"], switch["checks"][0]["missed"]) == (0, 2)
    assert project.json("compare", 3, 1, "--margin", 35)["decision"] == "safe"


def test_every_score_must_be_safe_and_on_both_sides(project):
    use_scores(project, 20, "passing")
    run_scoring(project, 0.9)
    run_scoring(project, 0.2)
    checks = project.json("compare", 1, 2, "--margin", 20, code=1)["switch"]["checks"]
    assert {one["measure"]: one["decision"] for one in checks} == {
        "accuracy": "safe",
        "score.fit": "unsafe",
    }
    rows = [f"old,1,2026-01-01,c{n},1" for n in range(20)]
    Path("old.csv").write_text("\n".join(["monitor,run,time,case,correct", *rows]))
    project.cli("import", "old.csv")
    finished = project.cli("compare", "monitor:old", 1, "--margin", 20)
    assert finished.code == 3 and "fit score is undecided: only B has it." in finished.out
    assert "fit score is left out" in project.cli("compare", "monitor:old", 1).out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *[(("--against", 1, "--margin", bad), "to 100") for bad in (0, -2, "nan", 101, "2%", "")],
        (("--margin", 2), "need --against"),
        (("--html", "r.html"), "need --against"),
        (("--against", 1, "--volume", 5), "needs --html"),
    ],
)
def test_bad_options_are_refused_before_anything_is_asked(project, server, options, cause):
    finished = project.cli("run", "m", *options)
    assert (finished.code, server.requests) == (2, [])
    assert cause in finished.err


def test_the_report_has_costs_and_answers_but_no_blind_text_and_loads_nothing(project, server):
    use_scores(project, 10)
    run_scoring(project, 0.9)
    project.cli("baseline", "export", "m", "-o", "b.json")
    server.output_tokens = 30
    run_scoring(project, lambda n: 1 if n == 9 else n / 20)
    use_scores(project, 10, blind=0.5)
    server.score = lambda n: 1 if n == 9 else n / 20
    del project.endpoint["price"]
    project.save()
    gate = project.json("run", "m", "--against", "b.json", "--html", "file.html", code=1)
    blind = {one["case"][1:] for one in project.json("show", gate["id"])["results"] if one["blind"]}
    project.cli("compare", 1, 2, "--html", "stored.html", "--volume", 5000)
    from_file, stored = Path("file.html").read_text(), Path("stored.html").read_text()
    assert blind
    for page in (from_file, stored):
        assert set(re.findall(r"(?:reply-|Say )(\d)", page)) == set("0123456789") - blind
        assert "&lt;script&gt;" in page and "default-src 'none'" in page
        assert not re.search(r"<(script|img|link|a|i)\b|url\(|@import", page)
    assert re.search(r"5,000 a month.*\$10\.00.*\$20\.00.*\+\$10\.00", stored, re.S)
    assert re.search(r"100,000 a month.*\$200\.00.*unknown", from_file, re.S)
    assert "A baseline file holds no answers." in from_file


def test_a_case_that_is_blind_only_for_the_reference_stays_out_of_the_report(project):
    project.config["monitors"]["open"] = project.monitor.copy()
    use_scores(project, 4, blind=0.5)
    project.config["monitors"]["open"]["evalset"] = project.monitor["evalset"] | {"blind": 0}
    project.save()
    run_scoring(project, 0.9)
    project.cli("baseline", "export", "m", "-o", "b.json")
    visible = {one["case"][1:] for one in project.json("show", 1)["results"] if not one["blind"]}
    project.server.score = lambda number: 0.1
    project.cli("run", "open", "--against", "b.json", "--html", "file.html")
    project.cli("compare", 1, 2, "--html", "stored.html")
    assert 0 < len(visible) < 4
    for name in ("file.html", "stored.html"):
        assert set(re.findall(r"(?:reply-|Say )(\d)", Path(name).read_text())) == visible


def test_cases_that_a_file_leaves_out_count_against_it(project):
    rows = [
        f"{side},1,2026-01-01,c{n},1"
        for side, size in (("a", 200), ("b", 170))
        for n in range(size)
    ]
    Path("r.csv").write_text("\n".join(["monitor,run,time,case,correct", *rows]))
    project.json("import", "r.csv")
    found = project.json("compare", "a", "b", "--margin", 2, code=3)
    assert found["switch"]["checks"][0]["missed"] == 30
