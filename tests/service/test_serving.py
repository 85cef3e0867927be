import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from itertools import pairwise

from tests.waiting import wait_for


def test_the_service_warms_up_keeps_its_schedule_alerts_and_resolves(on_both, server, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_LOG_FORMAT", "json")
    on_both.save(schedule="every 1s")
    service = on_both.serve()
    wait_for(lambda: len(service.finished()) >= 4)
    assert on_both.run()["verdict"] == "healthy"  # a command beside the service takes its turn
    server.wrong = range(20)
    wait_for(lambda: server.alerts_of("failure"))
    server.wrong = ()
    wait_for(lambda: server.alerts_of("success"))
    runs = service.finished()[::-1]
    assert [run["trigger"] for run in runs[:3]] == ["warmup"] * 3
    times = [
        [datetime.fromisoformat(run[end]) for end in ("started_at", "finished_at")] for run in runs
    ]
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(times))
    assert len(server.alerts_of("success")) == 1
    assert any(
        json.loads(line).get("verdict") == "regressed" for line in service.log().splitlines()
    )


def test_slots_missed_while_down_become_one_run(project):
    project.save(schedule="every 1h", detect={"warmup": 0})
    project.run()
    with closing(sqlite3.connect(project.folder / "driftbell.db")) as database, database:
        database.execute("UPDATE monitors SET created_at = datetime('now', '-330 minutes')")
    service = project.serve()
    wait_for(lambda: len(service.finished()) == 2)
    service.terminate()
    assert service.wait() == 0
    with closing(sqlite3.connect(project.folder / "driftbell.db")) as database:
        assert database.execute("SELECT trigger FROM runs").fetchall() == [
            ("manual",),
            ("schedule",),
        ]


def test_a_changed_config_is_picked_up_and_an_invalid_one_is_reported(project, server):
    project.regress()
    service = project.serve()
    (project.folder / "driftbell.yaml").write_text("monitors: {m: {endpiont: main}}")
    (warning,) = wait_for(lambda: server.alerts_of("warning"))
    assert "did you mean 'endpoint'" in warning["message"]
    assert service.http.post("/api/v1/monitors/m/run").status_code == 202
    wait_for(lambda: len(service.finished()) == 5)

    project.config["monitors"] = {"n": project.monitor | {"schedule": "every 1h"}}
    project.save()
    wait_for(lambda: len(service.finished("n")) == 3)
    assert len(service.finished("m")) == 5


def test_one_broken_monitor_grader_or_endpoint_stops_no_other(project, server):
    (project.folder / "mine.py").write_text("def check(case, reply): raise KeyError('oops')")
    project.write_cases([999], "stuck.jsonl")
    server.before_reply = lambda number: time.sleep(60 if number == 999 else 0)
    project.save(schedule="every 1s")
    project.config["monitors"] |= {
        "lost": project.monitor | {"evalset": "missing.jsonl"},
        "crashing": project.monitor | {"evalset": {"cases": "cases.jsonl", "grader": "mine:check"}},
        "stuck": project.monitor | {"evalset": "stuck.jsonl", "overdue_after": "2s"},
    }
    project.save()
    service = project.serve()
    wait_for(lambda: len(service.finished()) >= 5 and len(server.alerts_of("failure")) == 3)
    told = {
        one["title"].partition(":")[0]: one["title"] + one["message"]
        for one in server.alerts_of("failure")
    }
    assert "missing.jsonl" in told["lost"]
    assert "KeyError" in told["crashing"]
    assert "no measured run" in told["stuck"]


def test_silence_reminders_ack_heartbeat_and_retention(project, server):
    project.json("silence", "m", "--for", "2h")
    project.regress()
    assert server.alerts == []
    server.pages["/heartbeat"] = "ok"
    project.config["alerts"]["ops"]["remind_every"] = "1s"
    project.config |= {
        "heartbeat_url": f"http://{server.address}/heartbeat",
        "retention": {"replies": "0.1s"},
    }
    project.save()
    project.serve()
    project.json("silence", "m", "--off")
    wait_for(lambda: server.alerts_of("failure") and server.alerts_of(hook="heartbeat"))
    assert "still open" in wait_for(lambda: server.alerts_of("warning"))[0]["title"]
    project.json("ack", 1)
    queued = len(project.json("alerts", "list"))
    time.sleep(2.5)
    assert len(project.json("alerts", "list")) == queued
    in_baseline, outside = (project.json("show", run)["results"][0] for run in (1, 4))
    assert (in_baseline["output"], outside["output"], outside["correct"]) == ("0", None, False)


def test_a_second_service_on_one_sqlite_file_is_refused(project):
    project.config["alerts"] = {}
    project.save()
    first = project.serve()
    second = project.serve(wait=False)
    assert second.wait() == 2
    assert "another `driftbell serve` is using this SQLite file" in second.log()
    wait_for(lambda: "no schedule" in first.log() and "no alert channel" in first.log())
