"""What the database's files give away: to other users, and after retention."""

import os
import stat
from datetime import timedelta

from sqlalchemy import select, update

from monitor.clock import now
from monitor.config.load import load_config
from monitor.domain.probe import Check, ProbeReply
from monitor.monitors.retention import drop_old_replies
from monitor.store import probes, results, tables
from monitor.store.migrate import open_database

MARK = "REPLYMARK"


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def test_the_database_is_for_its_owner_alone_whatever_the_umask(project, monkeypatch):
    folder = project.folder / "data"
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", url := f"sqlite:///{folder}/d.db")
    # Without the mending of old files, so that these are the modes of the first byte.
    with monkeypatch.context() as patch:
        patch.setattr("monitor.store.migrate.make_private", lambda file: None)
        usual = os.umask(0)
        try:
            database = open_database(url, "write")
        finally:
            os.umask(usual)
    private = dict.fromkeys(("d.db", "d.db-wal", "d.db-shm"), 0o600)
    assert (modes(folder), modes(project.folder)["data"]) == (private, 0o700)

    for path in folder.iterdir():
        path.chmod(0o664)
    project.json("history")
    assert set(modes(folder).values()) == {0o664}
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        open_database(url, "write").close()
    assert set(modes(folder).values()) == {0o664}
    project.serve()
    assert modes(folder) == private | {"d.db.lock": 0o600}
    database.close()


def holding_the_mark(database):
    with database.read() as connection:
        return {
            table.name
            for table in tables.metadata.sorted_tables
            if MARK.lower() in str(connection.execute(select(table)).all()).lower()
        }


def test_retention_leaves_no_copy_of_a_reply(on_both, server):
    project = on_both
    project.run(3)
    server.wrong, server.wrong_text = range(16), MARK
    earlier, regraded = (project.run(code=1)["id"] for _ in range(2))
    server.script = [(400, {}, f'{{"error": {{"message": "cannot parse {MARK}"}}}}'.encode())] * 40
    failed = project.run(code=3)["id"]
    project.config["retention"] = {"replies": "0.001s"}
    project.save()
    config = load_config()
    database = open_database(config.settings.database, "write")
    with database.write() as connection:
        results.replace_grades(connection, regraded, results.of_run(connection, regraded))
        # As an earlier release left a run.
        connection.execute(update(tables.replies).filter_by(run_id=earlier).values(output=None))
        connection.execute(update(tables.runs).filter_by(id=earlier).values(replies_dropped=True))
        probes.lock(connection, "main")
        for days in (-1, 1):
            answers = [ProbeReply(prompt="p", answer="a")]
            time = now() + timedelta(days=days)
            probes.add_check(connection, Check(endpoint="main", time=time, replies=answers))
    assert holding_the_mark(database) == {"replies", "grades", "runs"}
    assert MARK.lower() in str(project.json("alerts", "list")).lower()

    drop_old_replies(database, config)
    assert holding_the_mark(database) == set()
    assert MARK.lower() not in str(project.json("alerts", "list")).lower()
    shown, kind = project.json("show", failed), "HTTP 400: the request was rejected"
    assert kind in shown["problem"]
    assert any(one["reason"].startswith(kind) for one in shown["results"])
    assert "blind case" not in str(shown)
    with database.read() as connection:
        kept = connection.scalars(select(tables.probe_checks.c.replies).order_by("time"))
        assert [bool(one) for one in kept] == [False, True]
    for path in project.folder.glob("driftbell.db*"):
        assert MARK.lower().encode() not in path.read_bytes().lower(), path
    database.close()
