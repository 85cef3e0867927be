import os
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import pytest
import typer.main

from monitor.store.migrate import open_database
from tests.fakes import FakeServer
from tests.postgres import Postgres, find_binaries
from tests.project import Project


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("DRIFTBELL_TEST_REQUIRE_ALL") else pytest.skip)(reason)


def require_postgres():
    if not find_binaries():
        skip_or_fail("Postgres tests skipped: initdb is not installed")


@pytest.fixture(autouse=True, scope="session")
def quicker_commands():
    """Commands that run in this process share one parser, and are not timed."""
    one_parser = patch.object(typer.main, "get_command", cache(typer.main.get_command))
    with one_parser, patch("sys.setswitchinterval"):
        yield


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """A developer's own settings must not reach a test, least of all their database."""
    for name in list(os.environ):
        ours = name.startswith("DRIFTBELL_") and not name.startswith("DRIFTBELL_TEST_")
        if ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    require_postgres()
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'driftbell.db'}"
        return
    server = request.getfixturevalue("postgres")
    yield (url := server.new_database())
    server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def database(database_url):
    opened = open_database(database_url, "migrate")
    yield opened
    opened.close()


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running


@pytest.fixture
def another_address(server):
    """Each call gives a `base_url` on a port of its own, which answers as `server` does."""
    with ExitStack() as stack:

        def start():
            other = stack.enter_context(FakeServer())
            other.answer = lambda body: server.answer(body)
            return other.url

        yield start


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    """A folder with a config for the fake server, on SQLite."""
    monkeypatch.chdir(tmp_path)
    made = Project(tmp_path, server)
    yield made
    made.stop_all()


@pytest.fixture
def on_both(database_url, project, monkeypatch):
    """The same, once on each database."""
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", database_url)
    return project
