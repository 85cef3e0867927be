import json
from base64 import b64encode
from datetime import timedelta

import pytest
from sqlalchemy import update
from standardwebhooks import Webhook, WebhookVerificationError

from monitor.alerts import delivery
from monitor.alerts.reminders import remind
from monitor.clock import now
from monitor.config.load import load_config
from monitor.store import future, tables
from tests.fakes import Handler
from tests.web.in_process import client_of

SECRET = "whsec_" + b64encode(bytes(range(32))).decode()


@pytest.fixture
def attempts(project, server):
    """The headers and body of each request to the channel `gate`."""
    seen = []

    class Recording(Handler):
        def do_POST(self):
            if self.path != "/gate":
                return super().do_POST()
            body = self.rfile.read(int(self.headers["content-length"]))
            seen.append((dict(self.headers), body))
            return self.reply(server.hook_status("gate", json.loads(body)), {}, b"")

    server.RequestHandlerClass = Recording
    project.config["alerts"]["gate"] = {
        "webhook": f"http://{server.address}/gate",
        "secret": SECRET,
    }
    project.save()
    return seen


def events(attempts):
    return [Webhook(SECRET).verify(body, headers) for headers, body in attempts]


def types(attempts):
    return [one["type"].removeprefix("incident.") for one in events(attempts)]


def test_each_step_is_a_signed_event_and_health_follows_despite_a_silence(
    project, server, attempts
):
    project.run(3)
    project.json("silence", "m", "--for", "2h")
    with client_of(project, token=None) as client:
        health = "/api/v1/monitors/m/health"
        assert client.get(health).status_code == 200
        server.wrong = range(16)
        project.run(code=1)
        assert events(attempts)[0]["data"] == client.get("/api/v1/incidents/1").json()
        assert (client.get(health).status_code, client.get(health).json()["incidents"]) == (
            503,
            ["1"],
        )
        server.wrong = range(36)
        project.run(2, code=1)
        assert not server.alerts
        project.json("silence", "m", "--off")
        remind(client.site.context.database, load_config())
        project.json("baseline", "accept", "m")
        assert client.get(health).status_code == 200
        project.run()
        assert client.get("/api/v1/monitors/other/health").status_code == 404
        assert SECRET not in client.get("/alerts").text
    assert types(attempts) == ["opened", "worsened", "resolved"]
    assert len({headers["webhook-id"] for headers, _ in attempts}) == 3
    headers, body = attempts[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b"critical", b"info"), headers)


def test_a_refused_event_is_kept_in_order_with_its_id(project, server, attempts, monkeypatch):
    monkeypatch.setattr(delivery, "GIVE_UP_AFTER", timedelta())
    server.hook_status = lambda hook, event: 401 if hook == "gate" else 200
    project.regress()
    server.wrong = ()
    project.run(2)
    server.hook_status = lambda hook, event: 200
    project.run()
    *opened, resolved = events(attempts)
    assert len(opened) > delivery.MIN_ATTEMPTS
    assert len({(headers["webhook-id"], body) for headers, body in attempts[:-1]}) == 1
    assert (opened[-1]["type"], opened[-1]["data"]["state"]) == ("incident.opened", "open")
    assert (resolved["type"], resolved["data"]["resolution"]) == ("incident.resolved", "recovered")


def test_a_webhook_catches_up_on_what_happened_while_it_was_out(
    on_both, server, attempts, database
):
    def with_gate(**monitor):
        on_both.config["alerts"]["gate"] = gate
        on_both.save(**monitor)
        for _ in range(2):
            remind(database, load_config())

    def without_gate():
        del on_both.config["alerts"]["gate"]
        on_both.save()

    gate = on_both.config["alerts"]["gate"]
    without_gate()
    on_both.regress()
    with_gate()
    on_both.run(code=1)
    assert types(attempts) == ["opened"]
    without_gate()
    server.wrong = ()
    on_both.run()
    with_gate(alerts=["ops"])  # it hears the end even so
    on_both.run()
    assert types(attempts) == ["opened", "resolved"]


def test_a_webhook_hears_of_the_recovery_after_the_clock_is_put_back(
    on_both, server, attempts, database
):
    on_both.run(3)
    server.wrong = range(16)
    on_both.run(code=1)
    with database.write() as connection:  # it was told while the clock was a day ahead
        connection.execute(update(tables.alerts).values(created_at=now() + timedelta(days=1)))
        future.bring_back(connection, timedelta(seconds=30))
    server.wrong = ()
    assert any(on_both.cli("run", "m").code == 0 for _ in range(6))
    assert types(attempts) == ["opened", "resolved"]


def test_tests_and_notices_open_nothing_and_obey_min_severity(project, server, attempts):
    assert project.json("alerts", "test")[0]["delivered"]
    project.write_cases(range(4))
    project.run(3)
    server.version = "fake-2"
    project.run(2)
    project.config["alerts"]["gate"]["min_severity"] = "critical"
    project.save()
    server.version = "fake-3"
    project.run(2)
    test, version = events(attempts)
    assert types(attempts) == ["notice"] * 2
    assert (test["data"]["metric"], version["data"]["metric"]) == ("message", "version")
    assert test["data"].keys() == version["data"].keys()


def test_one_unmeasured_run_is_unhealthy(project, server):
    server.script = [(500, {}, b"")] * 40
    assert json.loads(project.cli("run", "m", "--json").out)["verdict"] == "unmeasured"
    with client_of(project, token=None) as client:
        assert client.get("/api/v1/monitors/m/health").status_code == 503


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"secret": "hush-hush!"}, "not base64"),
        ({"secret": ""}, "not base64"),
        ({"webhook": "hush"}, "not a URL"),
        ({"url": "json://hush"}, "either `url`"),
        ({"remind_every": "1h"}, "no `remind_every`"),
        ({"digest": "mondays"}, "not a schedule"),
    ],
)
def test_a_bad_webhook_is_named_without_its_secrets(project, attempts, keys, cause):
    project.config["alerts"]["gate"].update(keys)
    project.save()
    error = project.cli("alerts", "test").err
    assert cause in error
    assert "hush" not in error
    assert SECRET not in error
    assert not attempts
