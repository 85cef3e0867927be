import html
import re
from datetime import timedelta
from unittest.mock import patch

from monitor.clock import now
from monitor.store.service import end_session, has_session_ended
from monitor.web.sessions import COOKIE
from tests.web.in_process import TOKEN, client_of


def sign_in(client, page=None):
    target = html.unescape(re.search(r'name="next" value="(.*)"', page.text)[1]) if page else "/"
    return client.post("/signin", data={"token": TOKEN, "next": target})


def press(client, action, **fields):
    return client.post(
        f"/actions/{action}", data={"csrf": client.site.guard.sessions.form_key, **fields}
    )


def status_with(client, cookie):
    return client.get("/alerts", headers={"cookie": f"{COOKIE}={cookie}"}).status_code


def test_signing_out_ends_that_session_on_every_worker_and_no_other(project):
    with client_of(project) as one, client_of(project) as other:
        kept, copied = (sign_in(one).cookies[COOKIE] for _ in range(2))
        assert status_with(other, copied) == 200
        press(one, "signout")
        assert [status_with(other, cookie) for cookie in (copied, kept)] == [401, 200]
        assert status_with(other, "x" + copied[1:]) == 401
    with client_of(project) as restarted, client_of(project, "another") as rekeyed:
        assert [status_with(restarted, cookie) for cookie in (copied, kept)] == [401, 200]
        assert status_with(rekeyed, kept) == 401
        with patch("monitor.web.sessions.now", lambda: now() + timedelta(days=31)):
            assert status_with(restarted, kept) == 401


def test_an_ended_session_is_kept_only_until_it_would_have_expired(database):
    with database.write() as connection:
        for name, days in (("old", -1), ("recent", 1), ("new", 30)):
            end_session(connection, name, now() + timedelta(days=days))
        kept = [has_session_ended(connection, name) for name in ("old", "recent", "new")]
    assert kept == [False, True, True]


def test_signing_in_returns_to_the_page_that_was_asked_for_or_that_held_the_button(project):
    project.run()
    with client_of(project) as client:
        address = "/versions/a%20b%3F%23?monitor=m&x=%26"
        asked, pressed = client.get(address), press(client, "run", monitor="m", back="/monitors/m")
        assert "nothing was changed" in pressed.text
        assert sign_in(client, asked).headers["location"] == address
        assert sign_in(client, pressed).headers["location"] == "/monitors/m"
    assert len(project.json("history")) == 1


def test_a_confirmation_is_shown_once_and_no_address_carries_it(project):
    project.run()
    with client_of(project, token=None) as client:
        assert press(client, "run", monitor="m", back="/alerts").headers["location"] == "/alerts"
        client.get("/api/v1/alerts")
        pages = [client.get(path).text for path in ("/alerts", "/alerts", "/alerts?done=run")]
        assert ["A run is queued" in page for page in pages] == [True, False, False]
        assert not client.cookies
        assert press(client, "run", monitor="unknown").is_client_error
        assert "A run is queued" not in client.get("/alerts").text
