"""The databases and files of the release at migration 0010, under today's code."""

import json
from contextlib import closing

import pytest

from monitor.store import probes
from monitor.store.migrate import open_database
from tests.compatibility import release
from tests.compatibility.release import AT_0010, assert_kept, assert_reads_as
from tests.waiting import wait_for


@pytest.fixture
def server():
    with release.ProbedModel() as running:
        running.word = "Blue"  # as at the fixtures' last checks
        yield running


@pytest.fixture
def project(project, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.address)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    release.copy_files(project, AT_0010)
    return project


@pytest.fixture
def upgraded(on_both, database_url):
    on_both.stored = release.recorded(release.load_database(database_url, AT_0010), AT_0010)
    on_both.json("db", "upgrade")
    return on_both


def assert_whole(stored, project, url):
    newer = release.stored_since_0002(project, url)
    assert all(newer.values())
    assert_kept({name: stored.pop(name) for name in newer}, newer)
    assert_reads_as(stored, project)


def test_every_stored_value_reads_back(upgraded, database_url):
    assert_whole(upgraded.stored, upgraded, database_url)
    # The samples that the upgrade made say what the results do.
    from_samples = upgraded.json("versions")
    assert release.rows_of(database_url, "SELECT run_id FROM samples")
    release.execute(database_url, "DELETE FROM samples")
    assert upgraded.json("versions") == from_samples


def test_the_backup_restores_whole(on_both, database_url):
    on_both.json("db", "restore", release.unpack(on_both, "backup.db", AT_0010))
    stored = release.recorded("sqlite", AT_0010)
    stored["show"] = dict(list(stored["show"].items())[:3])  # the export covers every result
    assert_whole(stored, on_both, database_url)


@pytest.mark.parametrize("endpoint", ["open", "closed"])
def test_a_probe_keeps_its_baseline_and_sees_the_next_change(upgraded, server, endpoint):
    assert upgraded.json("probe", "run", endpoint)["reading"]["state"] == "steady"
    assert len(server.requests) == 16
    server.word = "Green"
    assert any(upgraded.cli("probe", "run", endpoint).code == 1 for _ in range(3))


def test_a_stored_change_gets_its_monitors_and_its_runs_under_todays_names(on_both, database_url):
    stored = release.recorded(release.load_database(database_url, AT_0010), AT_0010)
    run = next(one for one in stored["history"] if one["monitor"] == "renamed")
    started = json.dumps({"former": run["id"], "deleted": "999999"})
    release.execute(database_url, f"UPDATE probe_changes SET runs = '{started}' WHERE id = 1")
    on_both.json("db", "upgrade")
    with closing(open_database(database_url, "read")) as database, database.read() as connection:
        [change] = probes.changes(connection, "open")
    assert change.runs == {"renamed": run["id"]}
    assert len(change.monitors) > 1
    for name in change.monitors:
        listed = on_both.json("incidents", "--monitor", name)
        assert [one["endpoint"] for one in listed if one["id"] == change.incident] == ["open"]


def test_every_monitor_goes_on_from_its_baseline(upgraded, server):
    for name in ("steady", "regraded", "application", "paused"):
        run = upgraded.run(name=name)
        assert (run["verdict"], run["watched"]) == ("healthy", 24)
    server.wrong = range(14)
    assert upgraded.run(name="accepted")["verdict"] == "healthy"
    [still_open] = [one["id"] for one in upgraded.stored["incidents"] if one["state"] == "open"]
    assert [one["id"] for one in upgraded.run(name="renamed", code=1)["incidents"]] == [still_open]
    assert len(upgraded.json("incidents")) == len(upgraded.stored["incidents"])
    assert len(upgraded.json("alerts", "list")) == len(upgraded.stored["alerts"])


def test_an_accept_can_still_be_taken_back(upgraded, server):
    server.wrong = range(14)
    assert upgraded.run(name="accepted")["verdict"] == "healthy"
    assert upgraded.json("baseline", "undo", "accepted", "--incident", 3)["reopened"] == [
        "accuracy"
    ]
    assert "no accept" in upgraded.cli("baseline", "undo", "renamed").err  # it was undone before


def test_the_service_sends_the_events_that_were_owed_and_keeps_the_pause(upgraded, server):
    owed = [one for one in upgraded.stored["alerts"] if one["state"] == "pending"]
    service = upgraded.serve()
    wait_for(lambda: all(one["state"] != "pending" for one in service.items("alerts")))
    events = [one for one in owed if one["channel"] == "events"]
    assert len(server.alerts_of(hook="events")) == len(events) > 0
    assert [one["name"] for one in service.items("monitors") if one["paused"]] == ["paused"]
    assert len(service.finished("paused")) == 4


def test_the_baseline_file_passes_the_same_model_and_fails_a_worse_one(project, server):
    gate = ("run", "steady", "--against", "baseline.json")
    assert project.json(*gate)["verdict"] == "healthy"
    server.wrong = range(14)
    assert project.json(*gate, code=1)["verdict"] == "regressed"


def test_the_export_and_the_probe_log_backtest_as_they_did(project):
    then = release.recorded("backtest", AT_0010)
    for incident in then["runs"]:
        del incident["summary"], incident["evidence"]
    export, log = (release.unpack(project, one, AT_0010) for one in ("export.csv", "probes.jsonl"))
    assert then["runs"]
    assert_kept(then["runs"], project.json("backtest", export))
    assert_kept(then["checks"], project.json("probe", "backtest", log))
