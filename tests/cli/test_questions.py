from xml.etree import ElementTree

import pytest


@pytest.fixture
def two_versions(on_both, server):
    on_both.run(3)
    server.wrong, server.version = range(0, 24, 2), "fake-2"
    on_both.run(2, code=1)
    return on_both


def test_history_and_versions_need_no_config(two_versions):
    (two_versions.folder / "driftbell.yaml").unlink()
    new, old = two_versions.json("versions")
    assert [(one["runs"], one["accuracy"]) for one in (old, new)] == [(3, 1), (2, 0.7)]
    even = new["categories"][0]
    assert even["low"] < even["accuracy"] == 0.4 < even["high"]
    for name in ("fake-2", new["revision"]):
        assert [run["id"] for run in two_versions.json("history", "--model-version", name)] == [
            "5",
            "4",
        ]
    assert len(two_versions.json("history", "--since", "1h", "--limit", 2)) == 2
    assert "did you mean 'fake-2'" in two_versions.cli("history", "--model-version", "fak-2").err
    assert len(two_versions.cli("history", "--csv").out.splitlines()) == 6
    assert "40% (22% to 61%)" in two_versions.cli("versions").out
    assert [one["correct"] for one in two_versions.json("case", "m", "c2")] == [False] * 2 + [
        True
    ] * 3


def test_compare_pairs_the_cases(two_versions):
    comparison = two_versions.json("compare", 1, 4, code=1)
    accuracy = comparison["accuracy"]
    assert (comparison["verdict"], accuracy["lost"], accuracy["gained"]) == ("worse", 12, 0)
    assert accuracy["p_value"] == pytest.approx(2 / 2**12)
    assert accuracy["low"] < -0.3 < accuracy["high"] < 0
    assert two_versions.json("compare", "monitor:m", "version:fake-1")["verdict"] == "better"
    same = two_versions.cli("compare", 1, 2)
    assert same.code == 0
    assert "about 15.0 points. That is not evidence that they are the same" in same.out


def test_too_few_shared_cases_cannot_be_compared(project, server):
    project.run()
    project.write_cases(range(20, 60))
    project.run()
    assert project.json("compare", 1, 2, code=3)["comparable"] is False
    server.requests.clear()
    assert project.cli("run", "m", "--against", 1).code == 3
    assert server.requests == []


def test_the_gate_judges_a_changed_prompt_and_pages_nobody(project, server):
    project.run(3)
    project.cli("baseline", "export", "m", "-o", "baseline.json")
    for file in project.folder.glob("driftbell.db*"):
        file.unlink()
    project.save(evalset={"cases": "cases.jsonl", "prompt": "Please. {{input}}"})
    gate = ("run", "m", "--against", "baseline.json", "--junit", "j.xml", "--markdown", "s.md")
    assert project.json(*gate)["comparison"]["verdict"] == "inconclusive"
    server.wrong, server.version = range(10), "<b>[x](y)|@all"
    assert project.json(*gate, code=1)["verdict"] == "regressed"
    failure = ElementTree.parse(project.folder / "j.xml").find("testsuite/testcase/failure")
    assert "lost: c9" in failure.text
    assert "&lt;b>\\[x\\](y)\\|@\u200ball" in (project.folder / "s.md").read_text()
    assert (server.alerts, project.json("incidents")) == ([], [])
    assert project.json("baseline", "show", "m")["runs"] == []


def test_rank_weighs_categories_and_knows_noise(project, server):
    for name, wrong in {"m": range(0, 24, 2), "n": range(1, 21, 2), "dear": ()}.items():
        project.config["monitors"][name] = dict(project.monitor)
        project.save()
        server.wrong, server.output_tokens = wrong, 500 if name == "dear" else 10
        project.run(name=name)
    ranked = project.json("rank", "--max-cost", 0.01)
    assert [(one["monitor"], one["role"]) for one in ranked] == [
        ("n", "use"),
        ("m", None),
        ("dear", None),
    ]
    assert ranked[1]["same_server_as"] == "n"
    assert ranked[1]["within_noise"]
    best, other = project.json("rank", "m", "n", "-w", "odd=9,even=1")
    assert (best["monitor"], other["within_noise"]) == ("m", False)
    assert best["score"] == pytest.approx(0.94)
    assert "did you mean 'even'" in project.cli("rank", "-w", "evn=1").err


def test_rank_prints_a_table_for_each_eval_set(project):
    for name, grader in {"m": "exact", "loose": "contains"}.items():
        evalset = {"cases": "cases.jsonl", "grader": grader}
        project.config["monitors"][name] = project.monitor | {"evalset": evalset}
        project.save()
        project.run(name=name)
    tables = project.cli("rank").out.split("\n\n")
    assert len(tables) == 2
    for table, entry in zip(tables, project.json("rank"), strict=True):
        assert table.startswith(f"cases.jsonl ({entry['evalset_pin'][:15]})")


def test_a_backup_restores_into_either_database(project, database_url, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", "sqlite:///old.db")
    project.regress()
    everything = [project.json(*command) for command in (["history"], ["incidents"], ["show", 4])]
    project.json("db", "backup", "first.db")
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", database_url)
    assert project.json("db", "restore", "first.db")["results"] == 160
    assert [
        project.json(*command) for command in (["history"], ["incidents"], ["show", 4])
    ] == everything
    assert "not empty" in project.cli("db", "restore", "first.db").err
    assert int(project.run(code=1)["id"]) > 5
    assert project.json("db", "backup", "second.db")["runs"] == 5


def test_a_generated_set_is_private_and_shows_its_pin(project):
    made = project.json("evalset", "generate", "domain-qa", "--seed", 5)
    assert made["pin"] == project.json("evalset", "show", "domain-qa-5")["pin"]
    assert made["pin"] != project.json("evalset", "show", "builtin:domain-qa")["pin"]
    assert project.cli("evalset", "generate", "domain-qa", "--seed", 5).code == 2
