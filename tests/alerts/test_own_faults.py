"""Trouble with the monitoring is told to people, and never diverts traffic."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from monitor.alerts.reminders import alert_on_overdue
from monitor.clock import now
from monitor.config.load import load_config
from monitor.store import tables
from monitor.store.migrate import open_database
from tests.fakes import FakeServer
from tests.web.in_process import client_of


@pytest.fixture(autouse=True)
def watched(project, server):
    hook = f"http://{server.address}/hook/gateway"
    project.config["alerts"]["gateway"] = {"webhook": hook, "min_severity": "critical"}
    project.config["alerts"]["ops"]["min_severity"] = "critical"
    project.save()


def standing(project):
    """The health route's status, the open incidents, and the gateway's critical events."""
    with client_of(project, None) as client:
        status = client.get("/api/v1/monitors/m/health").status_code
    incidents = [(one["metric"], one["severity"]) for one in project.json("incidents")]
    events = project.server.alerts_of(hook="gateway")
    critical = [one["type"] for one in events if one["data"]["severity"] == "critical"]
    return status, incidents, critical


def test_a_spent_budget_is_no_outage_and_hides_none(project, server):
    project.run(3)
    project.config["budget"] = {"daily_usd": 0.01}
    project.save()
    project.run(3, code=3)
    assert standing(project) == (200, [("availability", "warning")], [])
    assert "budget" in server.alerts_of()[0]["title"]

    del project.config["budget"]
    project.save()
    server.status = lambda number: 500
    project.run(2, code=3)
    assert standing(project) == (503, [("availability", "critical")], ["incident.opened"])


@pytest.mark.parametrize(("failing", "metric"), [(40, "availability"), (12, "errors")])
def test_a_failing_judge_is_no_outage(project, server, failing, metric):
    with FakeServer() as judge:
        judge.wrong, judge.wrong_text = [-1], "PASS"
        project.config["endpoints"]["judge"] = project.endpoint | {"base_url": judge.url}
        grader = {"type": "judge", "endpoint": "judge", "rubric": "Is it right?"}
        project.save(evalset={"cases": "cases.jsonl", "grader": grader})
        calls = iter(range(10_000))
        judge.status = lambda number: 500 if next(calls) * 7 % 40 < failing else 200
        for _ in range(2):
            project.cli("run", "m")
        status, incidents, events = standing(project)
    assert (status, events) == (200, [])
    assert (metric, "warning") in incidents


def test_overdue_runs_reach_people_and_then_give_way_to_an_outage(project, server):
    project.save(overdue_after="1h")
    project.run()
    config, long_ago = load_config(None), now() - timedelta(days=1)
    database = open_database(config.settings.database, "write")
    with database.write() as connection:
        times = {"last_measured_at": long_ago, "scheduled_at": long_ago}
        connection.execute(update(tables.monitors).values(times))
    alert_on_overdue(database, config, timedelta(days=1))
    database.close()
    assert standing(project) == (200, [("availability", "warning")], [])

    server.status = lambda number: 500
    project.run(2, code=3)
    assert "no measured run" in server.alerts_of("failure")[0]["title"]
    assert standing(project) == (503, [("availability", "critical")], ["incident.opened"])
