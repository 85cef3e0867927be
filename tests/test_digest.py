"""A channel's digest: when it is sent, and what it says."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest

from monitor.alerts import digest as sending
from monitor.alerts.digest_message import notice_of
from monitor.alerts.layout import fit
from monitor.clock import now
from monitor.config.load import load_config
from monitor.domain.alert import Notice
from monitor.domain.probe import Check
from monitor.domain.run import Run
from monitor.history.digest import digest_of
from monitor.store import outbox, probes, runs, spend
from monitor.store.migrate import open_database
from tests.waiting import wait_for
from tests.workers import synchronise

MONDAY = datetime(2030, 1, 7, 9, tzinfo=UTC)
HOUR, WEEK = timedelta(hours=1), timedelta(days=7)


@pytest.fixture
def chore(project, database, monkeypatch):
    """Does the service's chore at some time, and gives the number of digests that it queued."""

    def at(time, line="0 9 * * 1", workers=1, deliver=True, **channel):
        project.config["alerts"]["ops"].update(digest=line, min_severity="critical", **channel)
        project.save()
        config = load_config(None)
        monkeypatch.setattr(sending, "now", lambda: time)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda _: sending.queue_digests(database, config), range(workers)))
        with database.write() as connection:
            queued = outbox.page(connection, 100, undelivered=True)
            for alert in queued if deliver else ():
                outbox.save_attempt(connection, alert.model_copy(update={"state": "delivered"}))
        return queued

    return at


def test_a_fleet_sends_one_digest_for_a_slot_and_one_after_downtime(chore, monkeypatch):
    assert not chore(MONDAY - HOUR, workers=3)
    together = Barrier(3)

    def once_all_have_read(*arguments):
        together.wait(30)
        return notice_of(*arguments)

    with monkeypatch.context() as racing:
        racing.setattr(sending, "notice_of", once_all_have_read)
        (first,) = chore(MONDAY, workers=3)
    assert first.type == "info"
    assert not chore(MONDAY + HOUR)
    (late,) = chore(MONDAY + 3 * WEEK + HOUR)
    assert "2030-01-07 09:00 UTC to 2030-01-28 10:00 UTC" in late.footer
    assert not chore(MONDAY + 3 * WEEK + 2 * HOUR)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
class TestSchedules:
    def test_a_changed_schedule_waits_for_its_next_time(self, chore):
        chore(MONDAY - HOUR)
        assert chore(MONDAY)
        assert not chore(MONDAY + 2 * HOUR, "0 10 * * *")
        assert not chore(MONDAY + 3 * HOUR, "0 10 * * *", timezone="America/New_York")
        (alert,) = chore(MONDAY + 6 * HOUR, "0 10 * * *")
        assert "2030-01-07 09:00 UTC to" in alert.footer

    def test_a_digest_that_is_put_back_owes_nothing(self, chore):
        chore(MONDAY - HOUR)
        chore(MONDAY - HOUR, None)
        assert not chore(MONDAY + HOUR)

    def test_a_clock_that_was_ahead_does_not_hold_digests_up(self, chore):
        chore(MONDAY + 50 * WEEK)
        assert not chore(MONDAY - HOUR)
        assert chore(MONDAY)

    def test_digests_do_not_pile_up_for_a_channel_that_is_down(self, chore):
        chore(MONDAY - HOUR)
        chore(MONDAY, deliver=False)
        assert len(chore(MONDAY + WEEK, deliver=False)) == 1


def test_a_digest_tells_of_trouble_first_and_only_of_the_channels_monitors(on_both):
    project = on_both
    project.endpoint["budget"] = {"monthly_usd": 100}
    project.config["budget"] = {"daily_usd": 50}
    project.config["alerts"]["other"] = project.hook("other")
    project.config["monitors"]["theirs"] = project.monitor | {"alerts": ["other"]}
    project.save()
    project.regress()
    project.cli("silence", "m", "--for", "1h")
    shown = project.json("alerts", "digest", "ops", "--send")
    sent = project.server.alerts_of("info")[-1]
    assert shown["sent"]
    assert sent["title"].startswith("driftbell digest: 1 regressed; 1 open incident")
    assert sent["message"].startswith("Open incidents:\n- m: accuracy fell")
    for words in (
        "No schedule: m",
        "Silenced until 20",
        "last 60.0%",
        "of $100.00 this",
        "$50.00 today",
    ):
        assert words in sent["message"]
    assert "theirs" not in sent["message"]
    assert shown["spending"][0]["month_usd"] > 0
    project.cli("baseline", "accept", "m")
    assert "(incident 1, closed)" in project.cli("alerts", "digest", "ops").out
    project.server.hook_status = lambda hook, alert: 500
    assert "500" in project.json("alerts", "digest", "ops", "--send", code=3)["error"]


def test_a_hundred_monitors_make_a_short_digest_with_trends_and_versions_as_text(project):
    project.config["monitors"] = {f"m{number}": project.monitor for number in range(100)}
    project.save()
    config, time = load_config(None), now()
    database = open_database(config.settings.database, "migrate")
    synchronise(database, config, {})
    history = (30, "v1", 40), (20, "<!channel> @here", 30), (10, "v1", 34)
    with database.write() as connection:
        for name in config.monitors:
            for hours, version, correct in history:
                at = time - hours * HOUR
                run = Run(monitor=name, trigger="manual", started_at=at, finished_at=at)
                run.verdict, run.revision, run.graded, run.correct = "healthy", version, 40, correct
                runs.add(connection, run)
        digest = digest_of(connection, config, "ops", time - 24 * HOUR, time)
    database.close()
    alert = notice_of(digest, None)
    assert len(digest.monitors) == 100
    assert "m0: healthy, 80.0% over 2 runs (-20.0 points)" in alert.body
    assert "v1 -> ‹!channel> @\u200bhere -> v1: m0, m1, m10, m11, m12, and 95 more" in alert.body
    assert len(alert.body) < 2000
    assert "No schedule: m0" in fit(alert, 250, 400)[1]


def test_a_digest_never_pages(project):
    pager = {"url": "pagerduty://key@key"}
    project.config["alerts"]["pager"] = pager | {"digest": "@daily"}
    project.save()
    refused = project.cli("alerts", "test", "ops")
    assert refused.code == 2
    assert "a digest would page someone" in refused.err
    project.config["alerts"]["pager"] = pager
    project.save()
    open_database(load_config(None).settings.database, "migrate").close()
    assert "would page someone" in project.cli("alerts", "digest", "pager", "--send").err
    assert "ops" in project.cli("alerts", "digest", "opss").err


def test_a_digest_names_failing_probes_and_channels_and_a_spent_budget(project):
    project.endpoint.update(probe={"every": "10m"}, budget={"monthly_usd": 10})
    project.save()
    database = open_database(load_config(None).settings.database, "migrate")
    with database.write() as connection:
        probes.add_check(connection, Check(endpoint="main", time=now(), calls=4, failed_calls=4))
        outbox.add(connection, Notice(type="info", title="", parts=[]), ["mail"])
        [alert] = outbox.page(connection, 1)
        outbox.save_attempt(connection, alert.model_copy(update={"error": "down"}))
        spend.add(connection, "main", {now().date(): 9})
    database.close()
    text = project.cli("alerts", "digest", "ops").out
    assert "- Not run yet: m\n" in text
    assert "- Probe failing: main\n- Alerts are not reaching: mail (1 undelivered)" in text
    assert "Budgets running out:\n- main: $9.00 of $10.00 this month" in text


def test_the_service_sends_a_digest_when_all_is_quiet(project):
    project.config["alerts"]["ops"]["digest"] = "* * * * * *"
    project.save()
    project.serve()
    wait_for(lambda: project.server.alerts_of("info"))
    assert project.server.alerts_of("info")[0]["title"].startswith("driftbell digest: ")
