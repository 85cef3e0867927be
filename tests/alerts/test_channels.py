from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins import pagerduty

from monitor.alerts.layout import fit
from monitor.domain.alert import Notice
from tests.waiting import free_port


def test_pagerduty_gets_one_event_per_incident_and_resolves_it(project, server, monkeypatch):
    for region in list(pagerduty.PAGERDUTY_API_LOOKUP):
        monkeypatch.setitem(
            pagerduty.PAGERDUTY_API_LOOKUP, region, f"http://{server.address}/hook/pd"
        )
    project.config["alerts"]["pager"] = "pagerduty://integrationkey@apikey"
    project.save(limits={"cost_usd": 0.1})
    project.run(3)
    server.wrong, server.output_tokens, server.version = range(16), 100, "fake-2"
    project.run(code=1)
    server.wrong, server.output_tokens = (), 10
    project.run()
    events = [(one["event_action"], one["dedup_key"]) for one in server.alerts_of(hook="pd")]
    keys = ("driftbell-m-1", "driftbell-m-2")  # accuracy, the more severe, goes before cost
    assert events == [(action, key) for action in ("trigger", "resolve") for key in keys]
    assert [alert["type"] for alert in server.alerts_of()] == ["failure", "info", "success"]


def test_routing_by_monitor_and_severity(project, server):
    project.config["alerts"] |= {
        "urgent": {"url": project.hook("urgent"), "min_severity": "critical"},
        "others": project.hook("others"),
    }
    project.save(alerts=["ops", "urgent"], limits={"cost_usd": 0.01})
    project.run(3, code=1)
    assert [alert["hook"] for alert in server.alerts] == ["ops"]
    server.wrong = range(16)
    project.run(code=1)
    assert [len(server.alerts_of(hook=hook)) for hook in ("ops", "urgent", "others")] == [2, 1, 0]


def test_model_output_cannot_mention_link_or_inject(project, server):
    server.wrong_text = "<!channel> @everyone <b>[x](http://e.example) `z`"
    project.regress()
    message = server.alerts[0]["message"]
    assert "everyone" in message
    assert not any(part in message for part in ("<", "@everyone", "](", "http://", "`"))


def test_alerts_test_reaches_mail_and_reports_a_dead_channel(project, server):
    letters = []

    class Mailbox:
        async def handle_DATA(self, smtp, session, envelope):
            letters.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    mail = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    project.config["alerts"]["mail"] = (
        f"mailto://127.0.0.1:{mail.port}?from=a@example.com&to=b@example.com"
    )
    project.save()
    server.dead_hooks = {"ops"}
    mail.start()
    outcomes = project.json("alerts", "test", code=3)
    mail.stop()
    assert [one["error"] for one in outcomes] == [None, "the service answered HTTP 500"]
    assert letters[0]["subject"] == "driftbell: test alert"


@pytest.mark.parametrize("room", [60, 160, 400, 1024])
def test_a_short_channel_keeps_the_key_facts_and_the_link(room):
    body = "\n".join(f"fact {number} " * 8 for number in range(30))
    notice = Notice(type="failure", title="m: accuracy fell", parts=[body], footer="http://link")
    title, text = fit(notice, 0, room)
    assert (title, len(text) <= room) == ("", True)
    assert text.startswith("m: accuracy fell")
    assert text.endswith("http://link")


def test_a_mail_that_a_filter_refuses_comes_as_a_headline(project):
    subjects = []

    class Filter:
        async def handle_DATA(self, smtp, session, envelope):
            letter = message_from_bytes(envelope.content, policy=policy.default)
            if "no idea" in letter.get_body().get_content():
                return "554 looks like spam"
            subjects.append(letter["subject"])
            return "250 OK"

    mail = Controller(Filter(), hostname="127.0.0.1", port=free_port())
    address = f"mailto://127.0.0.1:{mail.port}?from=a@example.com&to=b@example.com"
    project.config["alerts"] = {"mail": address}
    project.save()
    mail.start()
    project.regress()
    assert not subjects
    project.run(3, code=1)
    mail.stop()
    assert subjects == ["m: accuracy fell 40.0 points"]
