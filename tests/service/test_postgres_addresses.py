"""Postgres as companies run it: behind a pooler, with several hosts, and in a schema."""

import psycopg
import pytest

from monitor.errors import InputError
from monitor.store.database import Database
from tests.pgbouncer import pgbouncer
from tests.waiting import free_port, wait_for


@pytest.fixture
def busy(project):
    project.write_cases(range(4))
    project.save(schedule="every 1s")
    return project


def test_two_workers_run_behind_a_transaction_pooler(busy, postgres, monkeypatch):
    with pgbouncer(postgres) as port:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        monkeypatch.setenv("DRIFTBELL_DATABASE_URL", url)
        one, other = busy.serve(wait=False), busy.serve()
        wait_for(lambda: len(other.finished()) >= 8)
        assert {run["graded"] for run in other.finished()} == {4}
        assert busy.json("db", "backup", "copy.db")
        assert "job queue" not in one.log() + other.log()
        busy.stop_all()


def test_a_url_may_have_spaces_and_several_hosts(busy, postgres, monkeypatch):
    direct = postgres.new_database()
    with psycopg.connect(direct) as connection:
        connection.execute("CREATE SCHEMA bell")
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{postgres.port}"
    name, options = direct.rpartition("/")[2], "options=-c%20search_path%3Dbell"
    url = f"postgresql://driftbell:open sesa/me@{hosts}/{name}?{options}"
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", url)
    service = busy.serve()
    wait_for(service.finished)
    assert "sesa" not in service.log()
    with psycopg.connect(direct) as connection:
        assert connection.execute("SELECT count(*) FROM bell.runs").fetchone()[0]


@pytest.mark.parametrize(
    "rest", ["a:1,[::1]/db", "/db?host=a:1&host=b:5432", "/db?host=a,::1&port=1,5432"]
)
def test_several_hosts_mean_the_primary_among_them(rest):
    options = Database(f"postgresql://me:x,y@{rest}").postgres_options
    assert (options["port"], options["password"]) == ("1,5432", "x,y")
    assert options["target_session_attrs"] == "read-write"


def test_an_unknown_option_is_named():
    with pytest.raises(InputError, match="no option 'pgbouncer'"):
        Database("postgresql://me@host/db?pgbouncer=true")
