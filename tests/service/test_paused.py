from datetime import timedelta

from monitor.alerts import reminders
from monitor.asking.plan import Planner
from monitor.clock import now
from monitor.config.load import load_config
from monitor.history.overview import overview
from monitor.probes.follow_up import follow_new_dialect
from monitor.store import monitors, outbox, queue
from tests.waiting import wait_for
from tests.workers import synchronise


def adopt(project, database, **changes):
    project.save(**changes)
    config = load_config()
    synchronise(database, config, {"m": Planner().plan(config, "m")})
    return config


def status(database):
    with database.read() as connection:
        return overview(connection, "m")[0]


def test_a_pause_cancels_waiting_runs_and_starts_none(on_both, database):
    on_both.endpoint["probe"] = {"every": "10m"}
    adopt(on_both, database, schedule="every 1h")
    assert status(database).running
    config = adopt(on_both, database, paused=True)
    with database.write() as connection:
        follow_new_dialect(connection, config, "main")
        queue.add_slot(connection, "m", now() + timedelta(hours=1))
    found = status(database)
    assert (found.state, found.running, found.next_run_at) == ("paused", False, None)
    adopt(on_both, database, paused=False)
    assert (status(database).state, status(database).running) == ("waiting", True)


def test_it_is_overdue_neither_while_paused_nor_once_resumed(on_both, database):
    long_ago = now() - timedelta(days=9)

    def age():
        with database.write() as connection:
            monitor = monitors.get(connection, "m", lock=True)
            monitor.created_at = monitor.scheduled_at = long_ago
            monitors.save(connection, monitor)

    def is_overdue(config):
        reminders.alert_on_overdue(database, config, now() - long_ago)
        return bool(status(database).incidents)

    config = adopt(on_both, database, paused=True, overdue_after="1h")
    age()
    assert not is_overdue(config)
    assert not is_overdue(config := adopt(on_both, database, paused=False))
    age()
    assert is_overdue(config)


def test_nobody_is_reminded_of_it_until_it_is_resumed(on_both, database):
    on_both.write_cases(range(2))
    on_both.server.wrong = range(2)
    on_both.config["alerts"]["ops"]["remind_every"] = "0.001s"
    on_both.save(limits={"accuracy": 0.9})
    [incident] = on_both.run(code=1)["incidents"]

    def is_reminded(paused):
        reminders.remind(database, adopt(on_both, database, paused=paused))
        with database.read() as connection:
            return outbox.is_waiting(connection, "ops", kind="reminder", incident_id=incident["id"])

    assert not is_reminded(paused=True)
    wait_for(lambda: is_reminded(paused=False))


def test_it_keeps_its_incident_and_is_shown_as_paused(project):
    project.write_cases(range(4))
    project.run()
    assert project.json("rank")[0]["role"] == "use"
    project.save(paused=True, schedule="every 1s", limits={"accuracy": 0.9})
    ranked = project.json("rank")[0]
    assert (ranked["state"], ranked["excluded"], ranked["role"]) == ("paused", "paused", None)
    project.server.wrong = range(4)
    project.run(code=1)
    service = project.serve()
    [found] = service.items("monitors")
    assert (found["state"], len(found["incidents"])) == ("paused", 1)
    assert "Not watched while paused" in service.http.get("/").text
    gauges = service.http.get("/metrics").text
    assert 'driftbell_monitor_paused{monitor="m"} 1.0' in gauges
    assert "driftbell_last_measured_timestamp_seconds{" not in gauges
    project.save(paused=False)
    wait_for(lambda: any(run["trigger"] == "schedule" for run in service.finished()))
