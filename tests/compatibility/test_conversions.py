"""Shapes that a release could store, which its fixtures happen to lack."""

import json
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5

import pytest

from monitor.domain.attachments import without_attachments
from monitor.domain.result import HELD_BACK
from monitor.store import digests, incidents, monitors, outbox, renames, results, service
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


def test_events_are_known_even_if_a_clock_correction_erased_their_keys(upgraded_after):
    with upgraded_after("UPDATE alerts SET once = NULL WHERE state <> 'pending'") as connection:
        assert outbox.believed_open(connection, "events") == {"6"}
        assert outbox.last_told(connection, "events", "3").resolution == "closed"
        for alert in outbox.page(connection, 100, undelivered=True):
            sent_as = f"{alert.channel} {alert.id} {alert.created_at.timestamp()}"
            assert alert.uid == uuid5(NAMESPACE_URL, sent_as).hex


def test_waiting_reminders_and_digests_are_known(upgraded_after):
    statements = """
        UPDATE alerts SET once = 'reminder 6 1736900000 1' WHERE id = 19;
        UPDATE alerts SET once = 'digest 2025-01-13T09:00:00+00:00' WHERE id = 17;
    """
    with upgraded_after(statements) as connection:
        assert outbox.is_waiting(connection, "ops", kind="digest")
        assert outbox.is_waiting(connection, "ops", kind="reminder", incident_id="6")


def test_blind_text_that_scrubbing_missed_is_held_back(upgraded_after):
    body = [
        "Cause: 3 not graded, as in: ‹hush",
        "Always passed, now failing: c0 (failed 1 of 1: ∗hush), (hush…), c1 (hush), c2, and 9 more",
        "Example: c0 has a loop of repeated text: «hush» hush»",
        "steady could not be measured (main: (hush)).",
    ]
    statements = f"""
        UPDATE alerts SET body = '{chr(10).join(body)}' WHERE id = 19;
        INSERT INTO blind_cases
        SELECT DISTINCT 'renamed', asked_hash, 1000 FROM replies WHERE case_id = 'c0'
        ON CONFLICT DO NOTHING;
    """
    with upgraded_after(statements) as connection:
        lines = outbox.page(connection, 1)[0].body.splitlines()
    assert "hush" not in str(lines)
    assert lines[1] == (
        f"Always passed, now failing: c0 (failed 1 of 1: {HELD_BACK}), "
        'c1 (expected "1", got "no idea"), c2, and 9 more'
    )


def test_the_first_releases_images_and_incidents_take_todays_shapes(upgraded_after):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "user", "content": [image]}]
    statement = f"UPDATE cases SET messages = '{json.dumps(messages)}'"
    with upgraded_after(statement, release.AT_0002) as connection:
        assert results.of_run(connection, "1")[0].messages == without_attachments(messages)
        incident = incidents.get(connection, "3")
    [opening] = incident.evidence.steps
    assert (opening.run, opening.time) == (incident.opened_run, incident.opened_at)


def test_cases_whose_shortened_ids_are_alike_keep_their_own_reasons(upgraded_after):
    start = "x" * 39
    line = f'Always passed, now failing: {start}… (expected "1", got "no idea"), '
    line += f'{start}… (expected "0", got "no idea")'
    statements = f"""
        UPDATE replies SET case_id = '{start}-' || case_id;
        UPDATE alerts SET body = '{line}' WHERE id = 19;
    """
    with upgraded_after(statements) as connection:
        assert outbox.page(connection, 1)[0].body == line
