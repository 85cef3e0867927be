"""A database at migration 0002, under today's code."""

import re
from datetime import UTC, datetime

from monitor.graders.registry import GRADERS
from tests.compatibility import release
from tests.compatibility.release import IDS, assert_kept, assert_reads_as
from tests.shared import ROOT


def ids(documents):
    return [one["id"] for one in documents]


def test_every_stored_value_reads_back(upgraded):
    assert_reads_as(upgraded.stored, upgraded)


def test_a_released_backup_restores_whole_and_takes_new_runs(on_both):
    copied = on_both.json("db", "restore", release.unpack(on_both, "backup.db"))
    assert (copied["runs"], copied["results"]) == (34, 802)
    stored = release.recorded("sqlite")
    # A few runs in full are enough here, since the export covers every result.
    few = (IDS["good"], IDS["mixed"], IDS["interrupted"])
    stored["show"] = {run: stored["show"][run] for run in few}
    assert_reads_as(stored, on_both)
    assert on_both.run(name="steady")["verdict"] == "healthy"


def test_the_first_run_is_healthy_and_sends_nothing(upgraded, server):
    server.dead_hooks = {"flaky"}  # it is still owed an alert
    assert upgraded.run(name="steady")["verdict"] == "healthy"
    assert server.alerts == []
    assert ids(upgraded.json("alerts", "list")) == ids(upgraded.stored["alerts"])
    assert ids(upgraded.json("incidents")) == ids(upgraded.stored["incidents"])
    baseline = upgraded.json("baseline", "show", "steady")
    assert baseline["state"] == "ready"
    assert set(baseline["runs"]) >= set(upgraded.stored["baselines"]["steady"]["runs"])


def test_the_first_run_is_judged_against_the_old_baseline(upgraded, server):
    server.wrong = range(14)
    [incident] = upgraded.run(name="steady", code=1)["incidents"]
    assert incident["metric"] == "accuracy"
    assert len(server.alerts_of("failure")) == 1


def test_the_open_incident_stays_open_while_the_model_is_bad_and_then_resolves(upgraded, server):
    server.wrong = range(14)
    assert ids(upgraded.run(name="broken", code=1)["incidents"]) == [IDS["open"]]
    assert server.alerts_of() == []
    server.wrong = ()
    assert any(upgraded.cli("run", "broken").code == 0 for _ in range(6))
    assert upgraded.json("incidents", IDS["open"])["resolution"] == "recovered"
    assert [alert["type"] for alert in server.alerts_of()] == ["success"]


def test_the_service_takes_up_where_the_release_stopped(upgraded, server):
    before = upgraded.stored["show"][IDS["interrupted"]]["results"]
    [owed] = [alert for alert in upgraded.stored["alerts"] if alert["state"] == "pending"]
    service = release.serve_until_idle(upgraded)

    new = [run for run in service.items("runs") if run["id"] not in upgraded.stored["show"]]
    assert [run["verdict"] for run in new if run["monitor"] == "steady"] == ["healthy"]
    resumed = upgraded.json("show", IDS["interrupted"])
    assert resumed["graded"] == 24
    kept = {result["case"]: result for result in resumed["results"]}
    assert_kept({result["case"]: result for result in before}, kept)
    assert len(server.requests) == sum(run["cases"] for run in new) + 24 - len(before)
    # However old it is, an alert is given up only after one more failure.
    assert [(one["hook"], one["title"]) for one in server.alerts] == [("flaky", owed["title"])]
    for page in ("", "monitors/steady", f"incidents/{IDS['open']}", f"runs/{IDS['mixed']}"):
        assert service.http.get(f"/{page}").status_code == 200
    rules = (ROOT / "deploy/prometheus-rules.yaml").read_text()
    served = set(re.findall(r"# TYPE (\w+)", service.http.get("/metrics").text))
    assert set(re.findall(r"driftbell_\w+", rules)) <= served


def test_stored_spending_still_counts_against_the_budget(
    on_both, database_url, server, monkeypatch
):
    history = release.recorded(release.load_database(database_url))["history"]
    day, today = "2025-01-12", datetime.now(UTC).date()
    release.execute(database_url, f"UPDATE spend SET day = '{today}' WHERE day = '{day}'")
    spent = sum(run["cost_usd"] or 0 for run in history if run["started_at"].startswith(day))
    on_both.json("db", "upgrade")
    monkeypatch.setenv("DAILY_USD", str(0.99 * spent))
    assert on_both.run(name="steady", code=3)["verdict"] == "unmeasured"
    assert server.requests == []


def test_raised_revisions_keep_pins_and_baselines_and_send_no_alert(upgraded, server, monkeypatch):
    for grader, revision in {one: one.revision for one in GRADERS.values()}.items():
        monkeypatch.setattr(grader, "revision", revision + 1)
    server.dead_hooks = {"flaky"}
    run = upgraded.run(name="steady")  # it is pinned, like the other two
    assert (run["verdict"], run["watched"]) == ("healthy", run["cases"])
    baseline = upgraded.json("baseline", "show", "steady")["runs"]
    assert set(baseline) >= set(upgraded.stored["baselines"]["steady"]["runs"])
    server.wrong = range(14)
    assert ids(upgraded.run(name="broken", code=1)["incidents"]) == [IDS["open"]]
    assert server.alerts == []
    assert upgraded.json("regrade", "mixed", "--dry-run")["to_judge"] == 1


def test_the_releases_replies_are_regraded_after_an_edit(upgraded_sqlite, server):
    config = upgraded_sqlite.folder / "driftbell.yaml"
    lines = [line for line in config.read_text().splitlines() if "pin:" not in line]
    edited = "evalset: {cases: numbers.csv, grader: contains}"
    config.write_text("\n".join(lines).replace("evalset: numbers.csv", edited))
    report = upgraded_sqlite.json("regrade", "broken")
    assert (report["skipped"], report["open_incidents"]) == ([], [IDS["open"]])
    assert report["regraded"] > 0
    server.wrong, server.dead_hooks = range(14), {"flaky"}
    run = upgraded_sqlite.run(name="broken", code=1)
    assert (run["watched"], server.alerts) == (run["cases"], [])
