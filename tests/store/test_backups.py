"""Backups and restores: several at once, and what a restored database tells and numbers."""

import os
import shutil
import stat
import threading

import pytest
from sqlalchemy import func, insert, select

from monitor.alerts.reminders import remind
from monitor.config.load import load_config
from monitor.store import copying, tables
from monitor.store.migrate import open_database
from monitor.store.new_file import PREFIX
from tests.waiting import wait_for


@pytest.fixture
def small(project, server):
    """A monitor of four cases, whose incident is opened by a limit, and a webhook."""
    project.write_cases(range(4))
    project.config["alerts"]["gate"] = {"webhook": f"http://{server.address}/hook/gate"}
    project.save(limits={"cost_usd": 0.01}, detect={"warmup": 0, "confirm": 0})
    project.run()
    return project


def open_an_incident(project):
    project.server.output_tokens = 100
    wait_for(lambda: project.cli("run", "m").code == 1)
    project.server.output_tokens = 10
    return project.json("incidents")[0]["id"]


def litter(project):
    return list(project.folder.glob(f"{PREFIX}*"))


def test_of_backups_at_once_to_one_name_one_succeeds_and_is_whole(small, monkeypatch):
    backups = [small.start("db", "backup", "copy.db") for _ in range(3)]
    assert sorted(one.wait(60) for one in backups) == [0, 2, 2]
    assert stat.S_IMODE((small.folder / "copy.db").stat().st_mode) == 0o600
    assert not litter(small)
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", "sqlite:///new.db")
    assert small.json("db", "restore", "copy.db")["results"] == 4


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_backup_is_private_and_replaces_no_file_that_came_meanwhile(
    small, monkeypatch, has_hard_links
):
    def while_copying(connection):
        (folder,) = litter(small)
        assert {stat.S_IMODE(one.stat().st_mode) for one in folder.iterdir()} == {0o600}
        (small.folder / "copy.db").write_text("another's")

    def refuse(*_):
        raise PermissionError(1, "no hard links")

    (small.folder / f"{PREFIX}killed").mkdir()
    (small.folder / f"{PREFIX}killed" / "partial").touch()
    monkeypatch.setattr(copying, "advance_ids", while_copying)
    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    assert "the file exists" in small.cli("db", "backup", "copy.db").err
    assert (small.folder / "copy.db").read_text() == "another's"
    assert small.json("db", "backup", "other.db")["runs"] == 1
    assert not litter(small)


def test_of_two_restores_at_once_one_is_refused(small, database, monkeypatch):
    worker = {"host": "w", "config": "c", "monitors": [], "channels": []}
    source = open_database(f"sqlite:///{small.folder / 'driftbell.db'}", "read")
    with source.write() as connection:
        connection.execute(insert(tables.workers).values(worker))
    small.json("db", "backup", "copy.db")
    target = open_database("sqlite:///new.db", "migrate") if database.is_sqlite else database
    with target.write() as connection:
        connection.execute(insert(tables.workers).values(worker))
    outcomes, both_found_it_empty = [], threading.Barrier(2)
    require_empty, looked = copying._require_empty, threading.local()

    def in_step(connection, where):
        require_empty(connection, where)
        if not where.is_sqlite and not vars(looked):
            looked.once = both_found_it_empty.wait(60)

    def restore():
        try:
            with copying.open_backup(small.folder / "copy.db") as backup:
                outcomes.append(copying.restore(backup, target)["runs"])
        except Exception as error:
            outcomes.append("not empty" in str(error) and "refused")

    monkeypatch.setattr(copying, "_require_empty", in_step)
    threads = [threading.Thread(target=restore) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert set(outcomes) == {1, "refused"}
    with target.read() as connection:
        assert connection.scalar(select(func.count()).select_from(tables.workers)) == 1


def test_serve_tells_of_a_backup_that_was_put_in_place_and_takes_no_restore(small, server):
    small.json("db", "backup", "copy.db")
    lost = open_an_incident(small)
    (small.folder / "new").mkdir()
    shutil.copy("copy.db", "new/driftbell.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRIFTBELL_DATABASE_URL", "sqlite:///new/driftbell.db")
        service = small.serve()
        wait_for(lambda: server.alerts_of("notice", "gate"))
        assert "not empty" in small.cli("db", "restore", "copy.db").err
    assert service.http.get("/healthz").is_success
    assert [one["open_incidents"] for one in server.alerts_of(hook="gate")] == [[lost], []]


def test_no_id_is_used_again_and_each_restore_is_told_once(small, server, postgres, monkeypatch):
    small.json("db", "backup", "copy.db")
    incidents, runs = [open_an_incident(small)], [small.json("history")[0]["id"]]
    for url in ("sqlite:///new.db", postgres.new_database()):
        monkeypatch.setenv("DRIFTBELL_DATABASE_URL", url)
        small.json("db", "restore", "copy.db")
        runs.append(small.run()["id"])
        incidents.append(open_an_incident(small))
    assert len(set(incidents)) == len(set(runs)) == 3
    told = [one["open_incidents"] for one in server.alerts_of(hook="gate")]
    assert told == [incidents[:1], [], incidents[1:2], [], incidents[2:]]
    assert ["close its page" in one["message"] for one in server.alerts_of("warning")] == [True] * 2


def test_a_move_to_postgres_is_quiet(small, server, postgres, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", postgres.new_database())
    small.json("db", "restore", "driftbell.db")
    small.run()
    assert not server.alerts


@pytest.mark.parametrize("is_in_config", [True, False])
def test_a_webhook_that_is_away_hears_the_end_of_a_deleted_monitor(small, server, is_in_config):
    incident = open_an_incident(small)
    gate, server.dead_hooks = small.config["alerts"]["gate"], {"gate"}
    if not is_in_config:
        del small.config["alerts"]["gate"]
    small.config["monitors"] = {"n": small.monitor}
    small.save()
    small.json("delete", "m", "--yes")
    small.config["alerts"]["gate"], server.dead_hooks = gate, set()
    small.save()
    config = load_config()
    remind(open_database(config.settings.database, "write"), config)
    small.run(name="n")
    told = [(one["type"], one["data"]["id"]) for one in server.alerts_of(hook="gate")]
    assert told == [("incident.opened", incident), ("incident.resolved", incident)]


def test_a_backup_that_is_copied_into_place_twice_gives_no_id_twice(small, monkeypatch):
    small.json("db", "backup", "copy.db")
    ids = set()
    for name in ("one.db", "two.db"):
        shutil.copy("copy.db", name)
        monkeypatch.setenv("DRIFTBELL_DATABASE_URL", f"sqlite:///{name}")
        ids.add(small.run()["id"])
    assert len(ids) == 2
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", "sqlite:///three.db")
    assert "is lost" in small.cli("db", "restore", "copy.db").err
