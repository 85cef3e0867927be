"""From an alert to what is done about it."""

import html
import re
import shlex

import pytest

from monitor.alerts.channels import send
from monitor.alerts.layout import fit, text_of
from monitor.alerts.next_steps import for_news
from monitor.config.channel import Channel
from monitor.config.load import load_config
from monitor.domain.alert import NextStep, Notice, Trouble
from tests.alerts.test_pagers import TOKEN, pages  # noqa: F401
from tests.detection.live import LiveMonitor
from tests.web.in_process import client_of

SITE, RUNBOOK = "http://localhost", "https://wiki.example.com/llm?a=1&b=2"
PAGE = Notice(
    type="failure",
    title="support: accuracy fell 40.0 points (100.0% -> 60.0%)",
    parts=["\n".join(f"fact {number} " * 8 for number in range(40))],
    next_steps=[
        NextStep(action="look", url=f"{SITE}/incidents/1", command="driftbell incidents 1"),
        NextStep(action="ack", command="driftbell ack 1"),
        NextStep(action="runbook", url=RUNBOOK),
        NextStep(action="accept", command="driftbell baseline accept support --incident 1"),
    ],
)


@pytest.fixture
def small(project):
    project.write_cases(range(16))
    project.config["public_url"] = SITE
    project.save(runbook=RUNBOOK)
    return project


def is_in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def commands_in(text):
    return [shlex.split(one) for one in re.findall(r"(?m): driftbell (.+)$", text)]


def press(client, action, **fields):
    """Return the page that a button leads back to."""
    form = {"csrf": client.site.guard.sessions.form_key, "back": "/incidents/1", "monitor": "m"}
    return client.post(f"/actions/{action}", data=form | fields, follow_redirects=True).text


def test_an_alert_leads_on_and_each_command_works_as_printed(small, server):
    small.config["alerts"]["gate"] = {"webhook": f"http://{server.address}/hook/gate"}
    small.save()
    small.run(3)
    server.wrong = range(10)
    small.run(code=1)
    steps = f"{SITE}/incidents/1", "driftbell ack 1", RUNBOOK, "baseline accept m"
    (alert,), (event,) = server.alerts_of(), server.alerts_of(hook="gate")
    assert alert["message"].startswith(f"Look: {SITE}/incidents/1\nOr run: driftbell incidents 1\n")
    assert is_in_order(alert["message"], *steps[:3], "Since run 4", "if it is intended", steps[3])
    assert [one["action"] for one in event["next_steps"]] == ["look", "ack", "runbook", "accept"]
    assert event["next_steps"][2]["url"] == RUNBOOK

    look, ack, accept = commands_in(alert["message"])
    evidence = small.cli(*look).out
    assert is_in_order(evidence, *steps[:3], "run 3, pass: 0", "run 4, FAIL: no idea", steps[3])
    assert small.cli(*commands_in(evidence)[0]).out.count("FAIL") == 10
    with client_of(small, token=None) as client:
        page = html.unescape(client.get("/incidents/1").text)
        assert is_in_order(page, "See the answers", "Acknowledge", RUNBOOK, "Accept as baseline")
        assert 'href="/incidents/1">Incident 1' in client.get("/alerts").text
        assert "Acknowledged incident 1" in small.cli(*ack).out
        assert "Closed the accuracy incident" in small.cli(*accept).out
        assert RUNBOOK in server.alerts_of()[-1]["message"]

        undone = press(client, "undo", incident="1")
        assert re.search(r'role="status">.*href="/incidents/2">incident 2', undone)
        assert 'opened again as <a href="/incidents/2"' in client.get("/incidents/1").text
        silenced = press(client, "silence", length="2h")
        until = re.search(r"Silenced until ([\d :-]+ UTC)", silenced)[1]
        assert f"silenced</span> by <bdi>dashboard</bdi> until {until}" in silenced
        assert f"m is silenced until {until}" in small.cli("incidents", 2).out
        assert "The silence has ended" in press(client, "silence")
    small.json("baseline", "accept", "m")
    assert "driftbell incidents 3" in small.cli("baseline", "undo", "m").out
    reopened = small.cli("incidents", 3).out
    assert (reopened.count("Open again"), "closed" in reopened) == (1, False)


def test_what_news_of_trouble_offers_works(small):
    small.run()
    config = load_config()
    kinds = [Trouble("budget", "m"), Trouble("setup", "m"), Trouble("channel", "ops"), None]
    with client_of(small, token=None) as client:
        for trouble in kinds:
            look, runbook = for_news(config, "m", trouble)
            assert small.cli(*shlex.split(look.command)[1:]).code == 0
            assert (client.get(look.url).status_code, runbook.url) == (200, RUNBOOK)


@pytest.mark.parametrize("story", ["score gone", "cases gone", "no room"])
def test_what_news_of_a_monitor_offers_works(project, story):
    monitor = LiveMonitor(project.folder, cases=20)
    monitor.score(0 if story == "no room" else 1).run(4, scores={"f1": 0.9})
    if story == "score gone":
        monitor.run()
    elif story == "cases gone":
        monitor.score(0.5).run(scores={"f1": 0.9})
        monitor.cases = dict.fromkeys(range(10, 20), True)
        monitor.run(scores={"f1": 0.9})
    news = monitor.alerts()[-1]
    assert not news.incident_id and "driftbell" not in news.body
    assert (news.next_steps[-1].action == "accept") == (story != "no room")
    for words in commands_in(text_of(news)):
        assert project.cli(*words).code == 0
    assert monitor.incidents("open") == []
    assert story != "score gone" or monitor.run() != "partial"


def test_incidents_that_share_a_message_each_know_how_its_delivery_went(small, server):
    small.config["alerts"]["chat"] = small.hook("chat")
    small.save(limits={"cost_usd": 0.1})
    small.run(3)
    server.wrong, server.output_tokens, server.dead_hooks = range(10), 100, {"chat"}
    small.run(code=1)
    (alert,) = server.alerts_of("failure")
    assert commands_in(alert["message"])[1:3] == [["ack", "1"], ["ack", "2"]]
    failure = "not yet delivered to chat: the service answered HTTP 500. It is still being tried"
    with client_of(small, token=None) as client:
        assert failure in client.get("/incidents/1").text
    assert failure in small.cli("incidents", 2).out

    server.wrong, server.dead_hooks = (), set()
    server.hook_status = lambda hook, alert: 410 if hook == "chat" else 200
    small.run(code=1)
    assert "Still open, in incident 2" in server.alerts_of("success")[0]["message"]
    ended = small.cli("incidents", 1).out
    assert "2 alerts did not reach chat: the service answered HTTP 410" in ended
    assert "now failing" not in ended


@pytest.mark.parametrize("room", [70, 140, 160, 250, 400, 1024])
def test_the_steps_outlast_the_facts_and_accept_does_not(room):
    _, text = fit(PAGE, 0, room)
    assert len(text) <= room and text.startswith("support: accuracy fell")
    assert RUNBOOK in text.split() and "accept" not in text
    if room >= 140:
        assert is_in_order(text, f"{SITE}/incidents/1\n", "driftbell ack 1\n", RUNBOOK)
    assert ("fact 0" in text) == (room >= 250)
    assert fit(PAGE, 100, 10_000) == (PAGE.title, text_of(PAGE))


@pytest.mark.parametrize(
    ("url", "fields", "link"),
    [
        (f"pagerduty://{TOKEN}@{TOKEN}", "custom_details", "links"),
        (f"incidentio://{TOKEN}/{'A' * 26}", "metadata", "source_url"),
        (f"firehydrant://{TOKEN}", "annotations", "links"),
        (f"opsimate://{TOKEN}@127.0.0.1", "tags", "links"),
        (f"opsgenie://{TOKEN}", "details", "details"),
        (f"squadcast://{TOKEN}", "tags", "tags"),
        ("pagertree://int_aaaaaaaaaa", "meta", "meta"),
    ],
    ids=lambda one: one.partition(":")[0],
)
def test_a_page_has_the_steps_as_its_own_link_and_fields(pages, url, fields, link):  # noqa: F811
    assert send(Channel(url=url), PAGE, "driftbell-support-1") is None
    (page,) = pages
    own = page.get("payload", page)[fields]
    assert (own["runbook"], own["ack"], "accept" in own) == (RUNBOOK, "driftbell ack 1", False)
    assert f"{SITE}/incidents/1" in str(page[link])
