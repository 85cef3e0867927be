"""Shapes that a release could store, which its fixtures happen to lack."""

import json
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest

from monitor.store import digests, incidents, monitors, renames, service
from monitor.store.migrate import open_database
from tests.compatibility import release


@pytest.fixture
def upgraded_after(database_url):
    @contextmanager
    def upgraded_after(statements, fixtures=release.AT_0010):
        release.load_database(database_url, fixtures)
        release.execute(database_url, statements)
        database = open_database(database_url, "migrate")
        with closing(database), database.write() as connection:
            yield connection

    return upgraded_after


def test_every_kind_of_fact_is_kept(upgraded_after):
    digest = {"schedule": "0 9 * * 1", "timezone": "Europe/Berlin", "covered_until": None}
    facts = {
        "digest my chat": json.dumps(digest | {"slot": "2025-01-13T09:00:00+01:00"}),
        "ended session abc": "2025-02-01T00:00:00Z",
        "reused steady": "accepted",
    }
    rows = ", ".join(f"('{name}', '{value}')" for name, value in facts.items())
    with upgraded_after(f"INSERT INTO facts VALUES {rows}") as connection:
        state = digests.states(connection)["my chat"]
        assert (state.timezone, state.slot) == (
            "Europe/Berlin",
            datetime(2025, 1, 13, 8, tzinfo=UTC),
        )
        assert digests.advance(connection, state, state)
        assert service.has_session_ended(connection, "abc")
        assert service.token(connection) == "not-a-secret"
        assert renames.is_reused(connection, "steady", "accepted")
        assert [monitors.successor(connection, one) for one in ("former", "steady")] == [
            "renamed",
            None,
        ]
        assert [one.name for one in monitors.every(connection) if one.paused] == ["paused"]
        keys = [incidents.pager_key(connection, one) for one in "45"]
        assert keys == ["driftbell-former-4", "driftbell-renamed-5"]
