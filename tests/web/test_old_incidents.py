"""Nothing loads all of a long history of incidents."""

from datetime import timedelta

from monitor.alerts.reminders import remind
from monitor.clock import now
from monitor.history import digest
from monitor.store import incidents
from tests.old_incidents import add_old_incidents
from tests.web.in_process import client_of

OLD = 700


def test_pages_chores_and_regrades_load_few_of_them(on_both, monkeypatch):
    on_both.write_cases(range(4))
    on_both.run()
    loaded, records = [], incidents.records

    def counting(*given):
        loaded.extend(found := records(*given))
        return found

    with client_of(on_both, token=None) as client:
        context = client.site.context
        add_old_incidents(context.database, OLD)
        monkeypatch.setattr(incidents, "records", counting)
        assert f"latest 10 of {OLD}" in client.get("/monitors/m").text
        ago = [(now() - timedelta(hours=hours)).strftime("%FT%TZ") for hours in (100.25, 50.25)]
        ranged = client.get("/monitors/m", params=dict(zip(("since", "until"), ago, strict=True)))
        assert "latest 10 of 50" in ranged.text
        for path in ("/", "/incidents/1", "/metrics", "/api/v1/monitors/m/health"):
            assert client.get(path).is_success
        remind(context.database, context.config)
        on_both.save(evalset={"cases": "cases.jsonl", "grader": "contains"})
        assert on_both.json("regrade", "m")["regraded"] == 4
        on_both.run()
        assert len(loaded) < 50
        with context.database.read() as connection:
            found = digest.digest_of(
                connection, context.config, "ops", now() - timedelta(99), now()
            )
        assert (len(found.ended_incidents), found.ended_count) == (digest.MAX_ENDED, OLD)
