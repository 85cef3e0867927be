import pytest
from apprise.plugins import discord, jira, opsgenie

from monitor.alerts.channels import send
from monitor.config.channel import Channel
from monitor.domain.alert import Notice

ACCEPTED = 202, {}, b'{"requestId": "not-the-alert"}'


def alert(kind, body="It fell."):
    title = "m: accuracy fell from 100% to 60% (40 points, give or take 9)"
    return Notice(type=kind, title=title, parts=[body], footer="http://link")


@pytest.mark.parametrize(
    ("scheme", "hosts"),
    [("opsgenie", opsgenie.OPSGENIE_API_LOOKUP), ("jira", jira.JIRA_API_LOOKUP)],
)
def test_an_alert_is_closed_by_its_alias(server, monkeypatch, scheme, hosts):
    for region in list(hosts):
        monkeypatch.setitem(hosts, region, f"http://{server.address}/v2/alerts")
    channel = Channel(url=f"{scheme}://key/@ann/@bob")
    server.script = [ACCEPTED, (503, {}, b""), ACCEPTED]
    assert send(channel, alert("failure"), "m/1") is None
    failure = send(channel, alert("success"), "m/1")
    assert (failure.reason, failure.is_rejection) == ("the service answered HTTP 503", False)
    assert send(channel, alert("success"), "m/1") is None
    opened, _, closed = server.requests
    assert (opened["body"]["alias"], len(opened["body"]["responders"])) == ("m/1", 2)
    assert closed["path"] == "/v2/alerts/m%2F1/close?identifierType=alias"
    assert closed["headers"]["authorization"] == "GenieKey key"


def test_the_title_counts_in_discords_limit(server, monkeypatch):
    monkeypatch.setattr(discord.NotifyDiscord, "notify_url", f"http://{server.address}/webhooks")
    server.script = [(200, {}, b"{}")]
    channel = Channel(url=f"discord://{'1' * 18}/{'t' * 64}")
    assert send(channel, alert("failure", "a fact\n" * 500)) is None
    content = server.requests[0]["body"]["content"]
    assert 1990 < len(content) <= 2000
    assert content.startswith("m: accuracy fell")
    assert content.endswith("http://link")
