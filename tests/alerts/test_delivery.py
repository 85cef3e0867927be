import time

import pytest

from monitor.alerts.reminders import remind
from monitor.config.load import load_config
from tests.waiting import wait_for


def test_a_rejected_notice_blocks_nothing_and_a_regression_is_sent_shorter(on_both, server):
    server.hook_status = lambda hook, alert: (
        400 if alert["type"] == "info" or len(alert["message"]) > 80 else 200
    )
    on_both.run(3)
    server.version = "fake-2"
    on_both.run(2)
    assert {one["state"] for one in on_both.json("alerts", "list")} == {"dropped"}
    assert "not delivered to ops: the service answered HTTP 400" in on_both.cli("incidents").err
    server.wrong = range(16)
    on_both.run(code=1)
    (alert,) = server.alerts_of("failure")
    assert alert["title"].startswith("m: accuracy fell 40")
    assert "not delivered" not in on_both.cli("incidents").err


def test_a_dead_channel_is_reported_and_stays_visible_until_it_works(on_both, server):
    on_both.config["alerts"]["chat"] = on_both.hook("chat")
    on_both.save()
    server.hook_status = lambda hook, alert: 404 if hook == "ops" else 200
    on_both.regress()
    server.wrong = ()
    on_both.run()
    service = on_both.serve()
    report = wait_for(lambda: server.alerts_of("warning", "chat"))[0]
    assert report["title"] == "driftbell: alerts are not reaching ops"
    assert "HTTP 404" in report["message"]
    assert [one["state"] for one in service.items("alerts") if one["channel"] == "ops"] == [
        "dropped"
    ] * 2
    assert "2 alerts not delivered to ops" in on_both.cli("incidents").err
    assert "not delivered to ops" in service.http.get("/").text
    assert 'driftbell_channel_failing{channel="ops"} 1' in service.http.get("/metrics").text
    server.hook_status, server.wrong = lambda hook, alert: 200, range(16)
    service.http.post("/api/v1/monitors/m/run")
    assert "missed 1 alert" in wait_for(lambda: server.alerts_of("warning"))[0]["title"]
    assert 'driftbell_channel_failing{channel="ops"} 0' in service.http.get("/metrics").text


def test_the_service_is_unhealthy_while_no_channel_takes_alerts(project, server, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_STALLED_AFTER", "2s")
    server.hook_status = lambda hook, alert: 429
    project.regress()
    service = project.serve()
    wait_for(lambda: service.http.get("/healthz").json()["problems"] == ["no channel takes alerts"])
    server.hook_status = lambda hook, alert: 200
    project.run(code=1)
    wait_for(lambda: server.alerts_of("failure") and service.http.get("/healthz").is_success)


def test_a_worsening_during_a_silence_is_told_afterwards(project, server):
    project.regress()
    project.json("ack", 1)
    project.json("silence", "m", "--for", "2h")
    server.wrong = range(36)
    project.run(2, code=1)
    assert len(server.alerts) == 1
    project.serve()
    project.json("silence", "m", "--off")
    wait_for(lambda: len(server.alerts_of("failure")) == 2)
    assert "worse still" in server.alerts[-1]["title"]


@pytest.mark.parametrize("ending", ["ack", "silence", "recovery"])
def test_a_queued_reminder_is_withdrawn(on_both, server, database, ending):
    on_both.config["alerts"]["ops"]["remind_every"] = "0.01s"
    on_both.save()
    on_both.regress()
    for _ in range(2):
        time.sleep(0.02)
        remind(database, load_config())
    assert [one["type"] for one in on_both.json("alerts", "list", "--undelivered")] == ["warning"]
    if ending == "recovery":
        server.wrong = ()
    else:
        on_both.json(*{"ack": ("ack", 1), "silence": ("silence", "m", "--for", "1h")}[ending])
    on_both.run(code=0 if ending == "recovery" else 1)
    assert not server.alerts_of("warning")
    assert not on_both.json("alerts", "list", "--undelivered")
