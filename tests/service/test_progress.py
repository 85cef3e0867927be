"""Faults under which the process lives on, but runs or alerts could stop."""

import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import pytest
from sqlalchemy import select, update

from monitor.alerts.reminders import alert_on_overdue
from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.load import load_config
from monitor.errors import InputError
from monitor.running.runner import begin
from monitor.service.truncation import refuse_if_cut_off
from monitor.store import future, queue, tables
from monitor.store.columns import UtcTime
from tests.conftest import require_postgres, skip_or_fail
from tests.postgres import Postgres
from tests.waiting import wait_for
from tests.workers import synchronise

DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def impatient(clean_environment, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_STALLED_AFTER", "2s")


def titles(server, kind):
    return [alert["title"] for alert in server.alerts_of(kind)]


@contextmanager
def frozen(postgres):
    leader = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
    os.kill(leader, signal.SIGSTOP)
    children = Path(f"/proc/{leader}/task/{leader}/children")
    stopped = [leader]
    try:
        for child in map(int, children.read_text().split()):
            os.kill(child, signal.SIGSTOP)
            stopped.append(child)
        yield
    finally:
        for pid in reversed(stopped):
            os.kill(pid, signal.SIGCONT)


def test_a_frozen_postgres_fails_the_health_check_and_is_told(project, server, monkeypatch):
    require_postgres()
    project.save(schedule="every 1s")
    with Postgres() as own, ThreadPoolExecutor(50) as readers:
        monkeypatch.setenv("DRIFTBELL_DATABASE_URL", own.new_database())
        service = project.serve()
        wait_for(service.finished)

        def read():
            with suppress(httpx.TimeoutException):
                return service.http.get("/api/v1/runs", timeout=5).status_code

        with frozen(own):
            for _ in range(50):  # more than the web server has threads
                readers.submit(read)
            wait_for(lambda: service.http.get("/healthz", timeout=3).status_code == 503)
            wait_for(lambda: titles(server, "warning") == ["driftbell: the database is away"])
            assert service.http.get("/livez").is_success
            wait_for(lambda: "no answer in 4 s" in service.log() or "timeout" in service.log())
        wait_for(lambda: titles(server, "info") == ["driftbell: the database is back"])
        done = len(service.finished())
        wait_for(lambda: len(service.finished()) > done)


@contextmanager
def postgres_on_a_small_disk():
    own = Postgres()
    data = own.folder / "data"
    data.mkdir()
    options = f"size=48m,mode=0700,uid={own.folder.stat().st_uid}"
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "tmpfs", data], check=False
    ).returncode:
        shutil.rmtree(own.folder)
        pytest.skip("the full disk test is skipped: mounting a tmpfs is not permitted")
    try:
        own.call("initdb", "-U", "driftbell", "-A", "trust", "-E", "UTF8", "-X", own.folder / "wal")
        own.start()
        yield own
    finally:
        own.call("pg_ctl", "stop", "-m", "immediate", check=False)
        subprocess.run(["umount", "--lazy", data], check=True)
        shutil.rmtree(own.folder)


def test_a_full_data_disk_is_told_although_small_writes_pass(project, server, monkeypatch):
    require_postgres()
    server.pages["/heartbeat"] = "ok"
    with postgres_on_a_small_disk() as own:
        monkeypatch.setenv("DRIFTBELL_DATABASE_URL", own.url("postgres"))
        project.write_cases(range(150))
        project.save(detect={"warmup": 0})
        service = project.serve()
        service.http.post("/api/v1/monitors/m/run")
        wait_for(service.finished)
        filler = own.folder / "data/filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            for _ in range(48 * 256):
                file.write(bytes(4096))
        service.http.post("/api/v1/monitors/m/run")
        (warning,) = wait_for(lambda: server.alerts_of("warning"))
        assert "No space left" in warning["message"]
        own.execute("UPDATE service SET token = token")
        assert service.http.get("/healthz").status_code == 503

        # A new heartbeat is due at once, so its absence shows that it is held back.
        project.config["heartbeat_url"] = f"http://{server.address}/heartbeat"
        project.save()
        wait_for(lambda: "the changed config is in use" in service.log())
        time.sleep(1.2)
        assert not server.alerts_of(hook="heartbeat")
        filler.unlink()
        wait_for(lambda: len(service.finished()) == 2 and server.alerts_of(hook="heartbeat"))
        assert len(server.requests) == 300


def test_runs_go_on_after_the_clock_jumps_a_day_ahead_and_back(on_both, server, monkeypatch):
    if not (library := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)):
        skip_or_fail("the clock test is skipped: libfaketime is not installed")
    offset = on_both.folder / "offset"

    def set_clock(text):
        offset.with_suffix(".new").write_text(text)
        offset.with_suffix(".new").replace(offset)

    set_clock("+0")
    on_both.write_cases(range(4))
    on_both.save(schedule="every 1s", detect={"warmup": 0})
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(library))
        patch.setenv("FAKETIME_TIMESTAMP_FILE", str(offset))
        patch.setenv("FAKETIME_CACHE_DURATION", "1")
        patch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        patch.setenv("FAKETIME_FORCE_MONOTONIC_FIX", "0")
        service = on_both.serve()

    def is_ahead():
        times = (datetime.fromisoformat(run["finished_at"]) for run in service.finished())
        return any(one > now() + DAY / 2 for one in times)

    wait_for(service.finished)
    set_clock("+1d")
    wait_for(is_ahead)
    set_clock("+0")
    wait_for(lambda: not is_ahead())
    done = len(service.finished())
    wait_for(lambda: len(service.finished()) >= done + 2)
    ids = [int(run["id"]) for run in service.finished()]
    assert ids == sorted(ids, reverse=True)
    assert service.http.get("/healthz").is_success
    assert not server.alerts_of("failure")


def shift(database, by):
    with database.write() as connection:
        for table in tables.metadata.sorted_tables:
            times = [column for column in table.c if isinstance(column.type, UtcTime)]
            for row in connection.execute(select(table)).mappings().all() if times else ():
                moved = {column: row[column] and row[column] + by for column in times}
                same = (column == row[column] for column in table.primary_key)
                connection.execute(update(table).where(*same).values(moved))


def test_a_restart_finds_every_stored_time_a_day_ahead(on_both, server, database):
    server.dead_hooks = {"ops"}
    on_both.regress()
    on_both.json("silence", "m", "--for", "1s")
    with database.write() as connection:
        held = {"owner": "elsewhere 1 a", "lease_until": now()}
        connection.execute(update(tables.alerts).values(held))
        connection.execute(update(tables.monitors).values(last_slot=now()))
        waiting = {"monitor": "m", "trigger": "schedule", "purpose": "monitor", "slot": now()}
        connection.execute(tables.runs.insert().values(queued_at=now(), **waiting, **held))
    shift(database, DAY)
    server.dead_hooks = set()
    on_both.config["alerts"]["ops"]["remind_every"] = "1s"
    on_both.save(schedule="every 1s")
    service = on_both.serve()
    wait_for(lambda: server.alerts_of("failure") and server.alerts_of("warning"))
    wait_for(lambda: sum(run["trigger"] == "schedule" for run in service.finished()) >= 2)
    with database.read() as connection:
        assert not future.has_times(connection, timedelta(seconds=2))
        for table in tables.metadata.sorted_tables:
            for column in (one for one in table.c if isinstance(one.type, UtcTime)):
                assert not connection.scalar(select(column).where(column > now() + DAY / 2)), column


def test_runs_from_the_future_stay_before_one_that_began_since(on_both, database):
    for _ in range(3):
        on_both.json("run", "m")
    ahead = {"started_at": now() + DAY, "finished_at": now() + DAY}
    with database.write() as connection:
        connection.execute(update(tables.runs).where(tables.runs.c.id != "3").values(ahead))
        future.bring_back(connection, timedelta(seconds=2))
    assert [run["id"] for run in on_both.json("history")] == ["3", "2", "1"]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_runs_from_the_future_stay_before_one_that_is_just_beginning(on_both, database):
    on_both.run()
    context = Context(load_config(None), database)
    with database.write() as connection:
        ahead = {"started_at": now() + DAY, "finished_at": now() + DAY}
        connection.execute(update(tables.runs).values(ahead))
        queue.add(connection, "m", "manual")
        run = queue.claim(connection, "m", DAY)

    def repair():
        with database.write() as connection:
            future.bring_back(connection, DAY)

    def is_waiting():
        with database.read() as connection:
            return connection.exec_driver_sql("SELECT 1 FROM pg_locks WHERE NOT granted").first()

    with ThreadPoolExecutor() as thread:
        with database.write() as connection:
            begin(connection, context, context.planner.plan(context.config, "m"), run)
            repairing = thread.submit(repair)
            wait_for(lambda: repairing.done() or is_waiting())
        repairing.result()
    assert [run["id"] for run in on_both.json("history")] == ["2", "1"]


SLOW_FINISH = """
import time
from monitor.store import run_data

load = run_data.load
run_data.load = lambda *given: time.sleep(3) or load(*given)

def check(case, reply):
    return True
"""


def test_a_run_that_is_slow_to_finish_is_not_taken_over(on_both, database, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_STALLED_AFTER", "1s")
    (on_both.folder / "slow.py").write_text(SLOW_FINISH)  # stands in for a very large run
    on_both.save(evalset={"cases": "cases.jsonl", "grader": "slow:check"})
    service = on_both.serve()
    command = on_both.start("run", "m")
    owners = set()

    def has_finished():
        with database.read() as connection:
            run = connection.execute(select(tables.runs)).first()
        if run and run.owner:
            owners.add(run.owner)
        return run and run.finished_at

    wait_for(has_finished)
    assert (len(owners), command.wait()) == (1, 0)
    assert "taken over" not in service.log()


def test_a_config_that_is_cut_off_is_refused(project, server):
    project.regress()
    service, file = project.serve(), project.folder / "driftbell.yaml"
    whole = file.read_text()
    file.write_text(whole[: whole.index("endpoints:")] + "endpoints:\n")
    (warning,) = wait_for(lambda: server.alerts_of("warning"))
    assert "lost every monitor" in warning["message"]
    assert service.items("incidents")[0]["state"] == "open"
    assert service.items("monitors")[0]["state"] == "regressed"


WHOLE = """endpoints:
  main: {base_url: "http://127.0.0.1:1/v1", model: fake}
alerts:
  ops: json://127.0.0.1:1/hook
monitors:
  m:
    endpoint: main
    repeats: 10
    schedule: every 1h
  n: {endpoint: main}
"""


@pytest.mark.parametrize(
    ("end", "is_refused"),
    [
        ("fake}\n", True),
        ("monitors:\n", True),
        ("repeats: 1", True),
        ("schedule:", True),
        ("1h\n", False),
    ],
)
def test_a_cut_is_told_from_deleting_the_last_monitor(project, end, is_refused):
    file, text = project.folder / "driftbell.yaml", WHOLE[: WHOLE.index(end) + len(end)]
    file.write_text(WHOLE)
    old = load_config()
    file.write_text(text)
    with pytest.raises(InputError, match="cut off") if is_refused else nullcontext():
        refuse_if_cut_off(old, WHOLE, load_config(), text)


def test_the_service_does_not_start_on_a_config_that_lost_every_monitor(project):
    project.run()
    (project.folder / "driftbell.yaml").write_text("endpoints:\n")
    service = project.serve(wait=False)
    assert service.wait(60) == 2
    assert "monitors: {}" in service.log()


def test_a_monitor_that_is_added_again_or_first_scheduled_is_not_overdue(on_both, server, database):
    on_both.config["monitors"]["n"] = on_both.monitor | {"schedule": "every 1h"}
    on_both.config["monitors"]["late"] = on_both.monitor | {"schedule": "every 1h"}
    on_both.save()
    for name in ("m", "n", "late"):
        on_both.run(name=name)
    shift(database, -7 * DAY)
    with database.write() as connection:
        removed = update(tables.monitors).where(tables.monitors.c.name == "n")
        connection.execute(removed.values(configured=False))
    on_both.save(schedule="every 1h")
    loaded = load_config()
    synchronise(database, loaded, ())
    alert_on_overdue(database, loaded, watched_for=DAY)
    assert [one["monitor"] for one in on_both.json("incidents")] == ["late"]
