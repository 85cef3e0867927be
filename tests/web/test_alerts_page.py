import html
import re
from datetime import UTC, datetime

from monitor.domain.alert import Notice
from monitor.store import outbox
from tests.web.in_process import client_of


def test_every_alert_can_be_reached_and_says_how_its_delivery_went(project):
    arrived = {"state": "delivered", "delivered_at": datetime(2026, 4, 1, 9, 30, tzinfo=UTC)}
    outcomes = [{"state": "dropped", "attempts": 4, "error": "HTTP 410"}] * 101
    outcomes += [arrived | {"attempts": 3}, {"attempts": 1, "error": "HTTP 503"}, {}]
    with client_of(project, token=None) as client:
        with client.site.context.database.write() as connection:
            for number, outcome in enumerate(outcomes, 1):
                notice = Notice(type="info", title=f"T{number}.", parts=[])
                outbox.add(connection, notice, ["ops"])
                [alert] = outbox.page(connection, 1)
                outbox.save_attempt(connection, alert.model_copy(update=outcome))

        words = " ".join(client.get("/alerts").text.split())
        assert "Delivered 2026-04-01 09:30 UTC. 3 attempts, 2 failed." in words
        assert "1 attempt, 1 failed. Next attempt" in words
        assert "4 attempts, 4 failed. It will not be tried again." in words
        assert "Last failure: HTTP 410" in words
        assert "Not tried yet." in words

        first = client.get("/alerts?undelivered=true").text
        rest = client.get(html.unescape(re.search(r'rel="next" href="(.*?)"', first)[1])).text
        undelivered = [str(number) for number in (104, 103, *range(101, 0, -1))]
        assert re.findall(r" T(\d+)\.<", first + rest) == undelivered
        assert "More alerts" not in rest

        first = client.get("/api/v1/alerts?undelivered=true").json()
        rest = client.get(f"/api/v1/alerts?undelivered=true&cursor={first['next']}").json()
        assert [one["id"] for one in first["items"] + rest["items"]] == undelivered
        assert rest["next"] is None
        assert client.get("/api/v1/alerts?cursor=x").status_code == 400
