import os

import pytest

from monitor.store.migrate import open_database
from tests.postgres import Postgres, find_binaries


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("DRIFTBELL_TEST_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """A developer's own settings must not reach a test, least of all their database."""
    for name in list(os.environ):
        ours = name.startswith("DRIFTBELL_") and not name.startswith("DRIFTBELL_TEST_")
        if ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    if not find_binaries():
        skip_or_fail("Postgres tests skipped: initdb is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'driftbell.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(database_url):
    opened = open_database(database_url, "migrate")
    yield opened
    opened.close()
