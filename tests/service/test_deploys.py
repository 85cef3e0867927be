"""Workers that start and stop with different configs."""

import copy
import signal
from dataclasses import replace
from datetime import timedelta

import pytest
import yaml
from sqlalchemy import update

from monitor.asking.plan import Planner
from monitor.clock import now
from monitor.config.load import load_config
from monitor.domain.worker import Worker
from monitor.service.membership import fingerprint
from monitor.store import tables, workers
from monitor.store.migrate import open_database
from tests.own_evals import BAD, junit, use
from tests.waiting import wait_for
from tests.workers import end_grace, synchronise

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@pytest.fixture
def fleet(on_both, server, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_STALLED_AFTER", "5s")
    on_both.config["alerts"]["gateway"] = {"webhook": f"http://{server.address}/hook/gateway"}
    on_both.save()
    return on_both


def serve_with(project, config):
    file = project.folder / f"config-{len(project.processes)}.yaml"
    file.write_text(yaml.safe_dump(config))
    return project.serve("--config", file)


def stop(worker):
    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 0


def run_once(worker, name):
    run = worker.http.post(f"/api/v1/monitors/{name}/run").json()["id"]
    return wait_for(lambda: next((one for one in worker.finished(name) if one["id"] == run), None))


def route(worker, name="m"):
    return worker.http.get(f"/api/v1/monitors/{name}/health").status_code


def events(server):
    return [one["type"] for one in server.alerts_of(hook="gateway") if one["type"] != "notice"]


@on_postgres
def test_another_config_that_comes_and_goes_changes_nothing(fleet, server, database):
    fleet.regress()
    old = copy.deepcopy(fleet.config)
    old["monitors"] = {"former": fleet.monitor, "n": fleet.monitor | {"renamed_from": "m"}}
    del old["alerts"]["gateway"]
    current = fleet.serve()
    wait_for(lambda: "no schedule" in current.log())
    visitor = serve_with(fleet, old)
    wait_for(lambda: "another config" in visitor.log())
    assert run_once(visitor, "former")["graded"] == 40  # no config's monitor is left unwatched
    assert (end_grace(database), route(visitor), route(visitor, "n")) == (0, 503, 404)
    stop(visitor)

    wait_for(lambda: end_grace(database))
    wait_for(lambda: route(current, "former") == 404)
    assert (route(current), events(server)) == (503, ["incident.opened"])
    server.wrong = ()
    wait_for(lambda: run_once(current, "m") and route(current) == 200)
    wait_for(lambda: events(server) == ["incident.opened", "incident.resolved"])


@on_postgres
def test_a_rolling_deploy_changes_the_model_once(fleet, server, database):
    fleet.write_cases(range(4))
    fleet.save(schedule="every 1s", detect={"warmup": 0})
    new_config = copy.deepcopy(fleet.config)
    new_config["endpoints"]["main"]["model"] = "backup"
    old = fleet.serve()
    wait_for(old.finished)
    new = serve_with(fleet, new_config)
    wait_for(lambda: "another config" in new.log())
    done = len(new.finished())
    wait_for(lambda: len(new.finished()) >= done + 4)
    assert {run["model"] for run in new.finished()} == {"fake"}

    old.send_signal(signal.SIGSTOP)  # it comes back as the newest worker
    wait_for(lambda: new.finished()[0]["model"] == "backup")
    old.send_signal(signal.SIGCONT)
    wait_for(lambda: "another config" in old.log())
    done = len(new.finished())
    wait_for(lambda: len(new.finished()) >= done + 3)
    models = [run["model"] for run in new.finished()]
    assert models == sorted(models)
    stop(old)
    with database.read() as connection:
        assert len(workers.live(connection)) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_monitor_is_closed_only_when_it_stays_away(fleet, server, database):
    fleet.regress()
    without = fleet.config | {"monitors": {}}
    worker = serve_with(fleet, without)
    wait_for(lambda: worker.items("monitors")[0]["state"] == "inactive")
    assert route(worker) == 503
    worker.send_signal(signal.SIGKILL)
    worker.wait()

    worker = fleet.serve()
    wait_for(lambda: worker.items("monitors")[0]["state"] == "regressed")
    assert (end_grace(database), events(server)) == (0, ["incident.opened"])

    fleet.config["monitors"] = {}
    fleet.save()
    wait_for(lambda: end_grace(database))
    wait_for(lambda: events(server) == ["incident.opened", "incident.resolved"])
    assert route(worker) == 404


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_rename_goes_back_with_its_deploy(fleet, server, database):
    fleet.regress()
    renamed = fleet.config | {"monitors": {"n": fleet.monitor | {"renamed_from": "m"}}}
    worker = serve_with(fleet, renamed)
    wait_for(lambda: route(worker, "n") == 503)
    stop(worker)
    worker = fleet.serve()
    wait_for(lambda: end_grace(database))
    wait_for(lambda: route(worker) == 503)
    assert run_once(worker, "m")["verdict"] == "regressed"
    assert events(server) == ["incident.opened"]


@on_postgres
def test_a_push_to_any_worker_is_told_by_the_governing_config(fleet, server):
    use(fleet, push=True)
    for hours in (9, 8, 7, 6):
        fleet.json("push", "m", junit(fleet.folder, ago=timedelta(hours=hours)))
    governing = fleet.serve()
    wait_for(lambda: governing.items("monitors"))
    renamed = {"n": {"push": True, "renamed_from": "m"}}
    renaming = serve_with(fleet, fleet.config | {"monitors": renamed})
    refused = fleet.cli("push", "n", junit(fleet.folder), "--url", renaming.url)
    assert (refused.code, route(governing)) == (2, 200), refused
    visitor = serve_with(fleet, fleet.config | {"alerts": {}})
    wait_for(lambda: "no alert channel" in visitor.log())
    fleet.json("push", "m", junit(fleet.folder, BAD), "--url", visitor.url, code=1)
    wait_for(lambda: server.alerts_of("failure"))


def test_a_run_that_ends_while_its_monitor_is_missing_still_alerts(project, server):
    project.run(3)
    config = load_config(None)
    database = open_database(config.settings.database, "write")
    server.wrong = range(40)
    server.before_reply = lambda number: (
        number or synchronise(database, replace(config, monitors={}))
    )
    project.cli("run", "m")
    database.close()
    assert [one["metric"] for one in project.json("incidents")] == ["accuracy"]


@on_postgres
def test_workers_keep_their_order_through_an_outage_of_the_database(database):
    first, second = (Worker(host=one, config=one, monitors=[], channels=[]) for one in "ab")
    with database.write() as connection:
        for worker in (first, second):
            workers.check_in(connection, worker, timedelta(minutes=1))
        connection.execute(update(tables.workers).values(lease_until=now()))
        for worker in (second, first):
            workers.check_in(connection, worker, timedelta(minutes=1))
        assert [one.host for one in workers.live(connection)] == ["a", "b"]


def test_configs_are_the_same_if_they_would_do_the_same(project):
    def mark():
        project.save()
        return fingerprint(load_config(None), Planner())

    first = mark()
    project.endpoint |= {"api_key": "key-of-this-host", "headers": {"api-key": "this-hosts"}}
    with_key = mark()
    project.endpoint |= {"api_key": "key-of-another", "headers": {"api-key": "anothers"}}
    project.config["heartbeat_url"] = "http://127.0.0.1:1/this-host"
    assert mark() == with_key
    project.endpoint["headers"] = {"x-portkey-config": "a"}
    routed = mark()
    project.endpoint["headers"] = {"x-portkey-config": "b"}
    rerouted = mark()
    project.write_cases(range(41))
    assert len({first, with_key, routed, rerouted, mark()}) == 5
