import resource
import signal
import threading
import time
from collections import Counter

import pytest

from tests.conftest import require_postgres
from tests.postgres import Postgres
from tests.waiting import wait_for, wait_until_healthy


@pytest.fixture
def gate(server):
    """The server answers cases under 30, and holds the others until this is set."""
    opened = threading.Event()
    server.before_reply = lambda number: number < 30 or opened.wait(120)
    yield opened
    opened.set()


def asked(server):
    return Counter(
        int(one["body"]["messages"][0]["content"].split()[-1]) for one in server.requests
    )


def stored(service):
    return service.http.get("/api/v1/runs/1").json().get("results", [])


def begin_a_run(project, **settings):
    project.endpoint["concurrency"] = 16
    project.save(schedule="every 1h", detect={"warmup": 1}, **settings)
    service = project.serve()
    wait_for(lambda: len(stored(service)) == 30)
    return service


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_run_resumes_and_pays_for_no_stored_case_twice(on_both, server, gate, stop):
    first = begin_a_run(on_both)
    first.send_signal(stop)
    assert first.wait() == (0 if stop == signal.SIGTERM else -stop)
    ended_in_good_order = first.log().endswith("stopped\n")  # not by the last-second exit
    assert ended_in_good_order == (stop == signal.SIGTERM)
    gate.set()
    second = on_both.serve()
    (run,) = wait_for(second.finished)
    assert (run["id"], run["graded"], len(stored(second))) == ("1", 40, 40)
    assert all(asked(server)[number] == 1 for number in range(30))


def test_a_run_is_not_resumed_under_another_setup(project, server, gate):
    begin_a_run(project).kill()
    gate.set()
    project.processes[0].wait()
    project.save(params={"temperature": 1})
    assert project.run()["id"] == "2"
    assert project.json("show", 1)["purpose"] == "abandoned"


def test_alerts_survive_a_kill_keep_their_order_and_spare_other_channels(on_both, server):
    on_both.config["alerts"]["chat"] = on_both.hook("chat")
    on_both.save()
    on_both.run(3)
    server.dead_hooks, server.wrong = {"ops"}, range(16)
    first = on_both.serve()
    for kind in ("failure", "success"):
        first.http.post("/api/v1/monitors/m/run")
        wait_for(lambda kind=kind: server.alerts_of(kind, "chat"))
        server.wrong = ()
    wait_for(lambda: len(first.items("alerts?undelivered=true")) == 2)
    wait_for(lambda: "2 alerts not delivered to ops" in on_both.cli("incidents").err)
    first.kill()
    first.wait()
    server.dead_hooks = set()
    on_both.serve()
    wait_for(lambda: server.alerts_of("success"))
    for hook in ("ops", "chat"):
        assert [alert["type"] for alert in server.alerts_of(hook=hook)] == ["failure", "success"]


def survives(service, server, gate, break_database, mend_database):
    break_database()
    gate.set()
    wait_for(lambda: service.http.get("/healthz").status_code == 503)
    assert "cannot use the database" in service.log()
    mend_database()
    wait_for(lambda: service.http.get("/healthz").is_success)
    assert wait_for(service.finished)[0]["graded"] == 40
    assert set(asked(server).values()) == {1}
    service.http.post("/api/v1/monitors/m/run")
    wait_for(lambda: len(service.finished()) == 2)


@pytest.mark.parametrize("fault", ["restart", "no writes"])
def test_postgres_goes_away_and_the_service_carries_on(project, server, gate, monkeypatch, fault):
    require_postgres()
    with Postgres() as own:
        monkeypatch.setenv("DRIFTBELL_DATABASE_URL", own.new_database())

        def refuse_writes(setting):
            own.execute(f"ALTER SYSTEM SET default_transaction_read_only = {setting}")
            own.execute("SELECT pg_reload_conf()")

        steps = own.stop, own.start
        if fault == "no writes":  # which is how hosted Postgres meets a full disk
            steps = (lambda: refuse_writes("on")), (lambda: refuse_writes("off"))
        survives(begin_a_run(project), server, gate, *steps)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_sqlite_runs_out_of_disk_and_the_service_carries_on(project, server, gate):
    service = begin_a_run(project)

    def limit_files(size):
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    survives(
        service,
        server,
        gate,
        lambda: limit_files(8000),
        lambda: limit_files(resource.RLIM_INFINITY),
    )


@pytest.fixture
def fleet(postgres, project, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("DRIFTBELL_STALLED_AFTER", "4s")
    return project


def test_a_frozen_workers_run_is_finished_by_another_with_nothing_doubled(fleet, server, gate):
    server.wrong = range(20)
    frozen = begin_a_run(fleet, limits={"accuracy": 0.9})
    frozen.send_signal(signal.SIGSTOP)
    other = fleet.serve()
    gate.set()
    wait_for(lambda: server.alerts_of("failure"))
    frozen.send_signal(signal.SIGCONT)
    wait_for(lambda: "taken over" in frozen.log())
    assert (len(other.finished()), len(stored(other)), len(server.alerts)) == (1, 40, 1)


def test_workers_share_an_endpoints_limit_and_run_each_slot_once(fleet, server):
    server.before_reply = lambda _: time.sleep(0.02)
    fleet.write_cases(range(6))
    fleet.endpoint["concurrency"] = 2
    fleet.monitor.update(schedule="*/2 * * * * *", detect={"warmup": 0})
    fleet.config["monitors"] = {name: dict(fleet.monitor) for name in "abc"}
    fleet.save()
    workers = [fleet.serve(wait=False) for _ in range(2)]
    for worker in workers:
        wait_until_healthy(worker)
    wait_for(lambda: all(len(workers[0].finished(name)) >= 4 for name in "abc"))
    runs = workers[0].items("runs")
    assert server.most_in_flight <= 2
    assert len({(run["monitor"], run["slot"]) for run in runs}) == len(runs)
