import csv
import io


def metrics(incidents):
    return [one["metric"] for one in incidents if one["state"] == "open"]


def test_accepting_closes_the_incident_and_the_new_level_is_watched(on_both, server):
    on_both.regress()
    assert on_both.json("baseline", "accept", "m", "--metric", "latency")["closed"] == []
    assert on_both.json("baseline", "accept", "m")["closed"] == ["accuracy"]
    assert on_both.run(3)["verdict"] == "healthy"
    server.wrong = range(32)
    on_both.run(code=1)


def test_setting_an_old_version_as_the_baseline_brings_the_alarm_back(project, server):
    project.run(3)
    server.wrong, server.version = range(16), "fake-2"
    project.run(code=1)
    project.json("baseline", "accept", "m")
    project.run()
    assert project.json("baseline", "set", "m", "version:fake-1")["runs"] == ["1", "2", "3"]
    project.run(code=1)
    assert project.json("baseline", "set", "m", "4-6")["closed"] == ["accuracy"]


def test_every_command_names_runs_in_the_same_ways(project):
    project.write_cases(range(6))
    project.run(3)
    for name, ids in {"1-2": "12", "runs:1,3": "13", "3, 1-1": "13", "monitor:m": "123"}.items():
        assert project.json("compare", name, 3)["a"]["runs"] == [*reversed(ids)]
        assert project.json("baseline", "set", "m", name)["runs"] == [*ids]
    assert project.json("run", "m", "--against", "1-2")["comparison"]["a"]["runs"] == ["2", "1"]
    for name, cause in {
        "3-1": "m has no measured run in 3-1",
        "1,x": "'x' is not a run id, or a range",
        "1-9": "there is no run '9'",
        "fake-2": "did you mean 'fake-1'",
    }.items():
        for command in (("compare", 1), ("baseline", "set", "m"), ("run", "m", "--against")):
            assert cause in project.cli(*command, name).err


def test_baseline_show_says_what_would_be_caught(project):
    project.run(4)
    about = project.json("baseline", "show", "m")
    one, three, ten = (entry["drop"] for entry in about["smallest_drops"])
    assert about["state"] == "thin"
    assert 0 < ten < three < one < 0.5
    assert "thin" in project.cli("baseline", "show", "m").out


def test_changing_cases_prompt_or_price_is_no_regression(project, server):
    project.run(5)
    server.wrong = range(100, 200)
    project.write_cases([*range(8, 40), *range(100, 110)])
    assert project.run(2)["verdict"] == "healthy"
    project.endpoint["price"] = {"input": 30, "output": 300}
    project.save()
    assert project.run(3)["verdict"] == "healthy"
    project.save(params={"temperature": 2})
    assert project.run()["verdict"] == "healthy"
    assert project.json("incidents") == []
    assert [alert["title"].split(":")[1] for alert in server.alerts] == [
        " the price list changed",
        " temperature changed",
    ]


def test_a_drop_that_comes_with_an_edit_is_a_warning_that_names_it(project, server):
    project.save(params={"max_tokens": 100})
    project.run(3)
    server.wrong = range(16)
    project.save(params={"max_tokens": 5})
    assert project.run(code=1)["incidents"][0]["severity"] == "warning"
    (alert,) = server.alerts
    assert (alert["type"], "100.0% -> 60.0%" in alert["title"]) == ("warning", True)
    assert "Edited: max_tokens 100 -> 5" in alert["message"]


def test_a_run_that_loses_its_endpoint_midway_is_partial(project, server):
    project.endpoint["concurrency"] = 1
    project.save()
    project.run(3)
    server.status = lambda _: 200 if len(server.requests) <= 3 * 40 + 26 else 503
    run = project.run()
    assert (run["verdict"], run["watched"], run["accuracy"]) == ("partial", 26, 1)
    assert "14 cases that the last run could not grade" in project.cli("baseline", "show", "m").out


def test_doubt_that_is_not_settled_is_shown_as_suspect(project, server):
    project.save(detect={"confirm": 0})
    project.run(6)
    server.wrong = range(4)
    assert (project.run()["verdict"], server.alerts) == ("suspect", [])


def test_accept_names_its_incident_and_does_not_pretend_past_a_limit(on_both, server):
    on_both.save(limits={"accuracy": 0.9})
    on_both.regress()
    assert "accept" not in server.alerts[0]["message"]  # since it would be refused
    refused = on_both.cli("baseline", "accept", "m")
    assert (refused.code, "limits.accuracy" in refused.err) == (2, True)
    on_both.save(limits={"accuracy": 0.5})
    assert on_both.json("baseline", "accept", "m", "--incident", 1)["closed"] == ["accuracy"]
    assert "no longer open" in on_both.cli("baseline", "accept", "m", "--incident", 1).err
    assert on_both.json("baseline", "undo", "m")["reopened"] == ["accuracy"]
    on_both.run(code=1)
    assert [one["state"] for one in on_both.json("backtest")] == ["open"]


def test_replaying_an_export_gives_the_incidents_that_were_opened_live(project, server):
    project.save(limits={"accuracy": 0.3})
    project.run(6)
    server.wrong = range(4)
    project.run(code=1)  # and a confirmation run
    project.json("baseline", "accept", "m")
    server.output_tokens, server.version = 30, "fake-2"
    project.run()
    project.run(2, code=1)
    server.status = lambda _: 401
    project.run(2, code=3)
    project.json("baseline", "set", "m", "1-5")
    server.status, server.wrong = lambda _: 200, range(35)
    project.run(code=1)
    project.cli("export", "-o", "all.csv")

    def essence(incidents):
        names = ("opened_run", "metric", "state", "since_run", "resolved_run", "summary")
        return sorted(tuple(str(one[name]) for name in names) for one in incidents)

    live = project.json("incidents")
    assert {one["metric"] for one in live} == {
        "accuracy",
        "cost",
        "tokens",
        "version",
        "availability",
    }
    assert essence(project.json("backtest", "all.csv")) == essence(live)
    assert essence(project.json("backtest")) == essence(live)
    assert project.json("import", "all.csv")["runs"] == 0


def test_an_export_imports_elsewhere_without_alerts_or_formulas(project, server, monkeypatch):
    server.version = "=cmd()"
    project.regress()
    exported, before = project.cli("export").out, project.json("history")
    assert not any(
        cell.startswith("=") for row in csv.reader(io.StringIO(exported)) for cell in row
    )
    (project.folder / "all.csv").write_text(exported)
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", "sqlite:///other.db")
    server.alerts.clear()
    assert project.json("import", "all.csv") == {"runs": 4, "results": 160, "skipped_runs": 0}
    assert project.json("import", "all.csv")["results"] == 0
    same = ("started_at", "verdict", "model_version", "revision", "accuracy", "cost_usd", "setup")
    for old, new in zip(before, project.json("history"), strict=True):
        assert [old[name] for name in same] == [new[name] for name in same]
    assert (server.alerts, metrics(project.json("incidents"))) == ([], [])


def test_a_range_takes_the_named_monitors_runs_whoever_made_its_ends(project):
    project.config["monitors"]["n"] = project.config["monitors"]["m"]
    project.save()
    for name in "mnmnmn":
        project.run(name=name)
    assert project.json("baseline", "set", "m", "2-6")["runs"] == ["3", "5"]
    assert project.json("compare", "2-6", 1, "--monitor", "m")["a"]["runs"] == ["5", "3"]
