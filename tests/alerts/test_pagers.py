"""Paging services, with their requests caught before they leave the process."""

import asyncio
import inspect
import json
import re
from pathlib import Path

import pytest
import requests
from apprise.plugins import N_MGR

from monitor.alerts import pagers
from monitor.alerts.channels import is_paging, send
from monitor.alerts.routing import tell
from monitor.alerts.troubles import end_troubles
from monitor.asking.context import Context
from monitor.config.channel import Channel
from monitor.config.load import load_config
from monitor.domain.alert import Notice, Trouble
from monitor.service import upkeep
from monitor.service.health import Health
from monitor.store.migrate import open_database

TOKEN = "a" * 32
UUID = "11111111-2222-3333-4444-555555555555"
SPLUNK = f"https://alert.victorops.com/integrations/generic/20131114/alert/{TOKEN}/route"
# The field that has the key, the field that says what to do, and its value for a resolve.
RESOLVING = {
    f"firehydrant://{TOKEN}": ("idempotency_key", "status", "CLOSED"),
    f"goalert://127.0.0.1/{UUID}": ("dedup", "action", "close"),
    f"ilert://{TOKEN}": ("alertKey", "eventType", "RESOLVE"),
    f"incidentio://{TOKEN}/{'A' * 26}": ("deduplication_key", "status", "resolved"),
    f"opsimate://{TOKEN}@127.0.0.1": ("id", "status", "resolved"),
    f"pagerduty://{TOKEN}@{TOKEN}": ("dedup_key", "event_action", "resolve"),
    "pagertree://int_aaaaaaaaaa": ("id", "event_type", "resolve"),
    f"signl4://{TOKEN}?status=new": ("X-S4-ExternalID", "X-S4-Status", "resolved"),
    f"squadcast://{TOKEN}": ("event_id", "status", "resolve"),
    SPLUNK: ("entity_id", "message_type", "RECOVERY"),
}
ONLY_OPENING = (
    f"betterstack://{TOKEN}/ann@example.com",
    f"spike://{TOKEN}",
    f"xmatters://{TOKEN}@example/{UUID}",
)


@pytest.fixture
def pages(monkeypatch):
    """The body of each request. Only those to the test's own hooks are sent."""
    bodies, real_send = [], requests.Session.send

    def catch(session, request, **options):
        if re.match(r"http://127\.0\.0\.1:\d+/hook/", request.url):
            return real_send(session, request, **options)
        bodies.append(json.loads(request.body))
        response = requests.Response()
        response.status_code = 202 if re.search("pagerduty|genie|atlassian", request.url) else 200
        response._content = b'{"requestId": "1"}'
        return response

    monkeypatch.setattr(requests.Session, "send", catch)
    return bodies


@pytest.fixture
def paged(project, pages):
    """What incident.io has been told."""
    project.config["alerts"]["pager"] = f"incidentio://{TOKEN}/{'A' * 26}"
    project.save()
    return lambda: [(one["status"], one["deduplication_key"]) for one in pages]


def notice(kind, **keys):
    return Notice(type=kind, title=f"m: {kind}", parts=["Something."], **keys)


def test_every_plugin_that_speaks_of_incidents_is_known():
    speaking = {
        plugin.__name__
        for plugin in N_MGR.plugins()
        if re.search(
            r"(?i)\bincidents?\b|\bon-call|self\.dedup\b",
            Path(inspect.getfile(plugin)).read_text(),
        )
    }
    assert speaking - pagers.PAGERS.keys() == set()
    assert pagers.PAGERS.keys() <= {plugin.__name__ for plugin in N_MGR.plugins()}


@pytest.mark.parametrize("url", RESOLVING, ids=lambda url: url.partition(":")[0])
def test_a_recovery_resolves_under_the_incidents_key(pages, url):
    key, action, resolve = RESOLVING[url]
    assert is_paging(Channel(url=url))
    for kind in ("failure", "success"):
        assert send(Channel(url=url), notice(kind), "driftbell-m-1") is None
    assert [(one[key], one.get(action) == resolve) for one in pages] == [
        ("driftbell-m-1", False),
        ("driftbell-m-1", True),
    ]


@pytest.mark.parametrize("url", ONLY_OPENING, ids=lambda url: url.partition(":")[0])
def test_a_recovery_opens_no_page_where_it_cannot_resolve_one(pages, url):
    assert is_paging(Channel(url=url))
    for kind in ("failure", "success"):
        assert send(Channel(url=url), notice(kind), "driftbell-m-1") is None
    assert len(pages) == 1


def test_a_log_source_is_no_pager_and_an_unfinished_url_is_one():
    assert not is_paging(Channel(url=f"betterstack://{TOKEN}@logs.example.com"))
    assert is_paging(Channel(url="pagerduty://"))


def test_severity_sets_the_priority_unless_the_url_does(project, server, pages):
    project.config["alerts"] = {"pager": "opsgenie://key/@ann"}
    project.save(limits={"cost_usd": 0.01})
    project.run(3, code=1)
    server.wrong = range(16)
    project.run(code=1)
    send(Channel(url="jira://key/@ann?priority=P2"), notice("failure", severity="critical"), "key")
    assert [one["priority"] for one in pages] == ["P3", "P1", "P2"]


def test_a_pager_gets_no_notice_and_hears_the_end_after_the_routing_changed(project, server, paged):
    project.run(3)
    server.wrong, server.version = range(16), "fake-2"
    project.run(code=1)
    server.wrong = ()
    project.save(alerts=["ops"])
    project.run()
    assert paged() == [("firing", "driftbell-m-1"), ("resolved", "driftbell-m-1")]


def test_a_spent_budget_is_resolved_when_the_monitor_is_measured_again(project, paged):
    project.write_cases(range(4))
    for usd, code in ((0, 3), (100, 0), (0, 3)):
        project.endpoint["budget"] = {"daily_usd": usd}
        project.save()
        project.run(code=code)
    assert paged() == [(one, "driftbell:budget:m") for one in ("firing", "resolved", "firing")]


def test_a_failing_channel_is_resolved_when_it_works(project, server, paged, monkeypatch):
    monkeypatch.setattr("monitor.alerts.delivery._is_late", lambda _, patience: not patience.days)
    project.write_cases(range(4))
    project.save(limits={"cost_usd": 0.001}, alerts=["ops"])
    server.dead_hooks = {"ops"}
    project.run(3, code=1)
    server.dead_hooks = set()
    project.run(2, code=1)
    assert paged() == [(one, "driftbell:channel:ops") for one in ("firing", "resolved")]


def test_a_bad_config_is_resolved_when_the_one_on_disk_is_in_use(project, paged):
    old = load_config()
    database = open_database(old.settings.database, "write")
    project.write_cases(range(4))
    project.save(repeats=10)
    with database.write() as connection:
        tell(connection, old, None, "invalid", "It is.", trouble=Trouble("config"))
        tell(connection, old, None, "news with no end", "It is.")
    end_troubles(database, old)
    assert len(project.json("alerts", "list")) == 3
    project.run()
    assert paged() == [(one, "driftbell:config") for one in ("firing", "resolved")]


def test_an_outage_of_the_database_is_one_page_for_all_workers(project, paged, monkeypatch):
    config = load_config()
    context = Context(config, open_database(config.settings.database, "write"))
    health = Health(60, context.stalls)
    workers = [upkeep.Upkeep(context, health) for _ in range(2)]
    for outage in ("it is away", None):
        monkeypatch.setattr(health, "outage", lambda outage=outage: outage)
        for worker in workers * upkeep.STEADY_LOOKS:
            asyncio.run(worker.report_trouble())
    assert paged() == [(one, "driftbell:database") for one in ["firing"] * 2 + ["resolved"] * 2]


def test_a_pager_that_is_down_hears_the_end_of_a_deleted_monitor(project, server, monkeypatch):
    monkeypatch.setattr("monitor.alerts.delivery._is_late", lambda *_: True)
    project.config["alerts"] = {"pager": f"opsimate://{TOKEN}@{server.address}/hook/pager"}
    project.save(limits={"cost_usd": 0.001})
    project.write_cases(range(4))
    project.run(3, code=1)
    server.hook_status = lambda hook, body: 503
    project.config["monitors"] = {"n": project.monitor | {"limits": {}}}
    project.save()
    assert project.json("delete", "m", "--yes")["queued_alerts"] == 1
    server.hook_status = lambda hook, body: 200
    project.run(name="n")
    told = [(one["status"], one["id"]) for one in server.alerts]
    assert told == [("firing", "driftbell-m-1"), ("resolved", "driftbell-m-1")]
