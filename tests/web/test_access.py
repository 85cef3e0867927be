"""Who may do what, through a real `serve` and a real nginx."""

import re
from ipaddress import ip_network

import httpx
import pytest
from fastapi import Request

from monitor.web.origins import named_person
from tests.nginx import nginx
from tests.waiting import free_port, wait_for
from tests.web.in_process import client_of

PERSON = "Zoë <b>O'Neil</b>"
SHOWN_PERSON = "Zoë &lt;b&gt;O&#39;Neil&lt;/b&gt;"
READ, PUSH = ({"authorization": f"Bearer {token}"} for token in ("to-read", "to-push"))


def test_a_proxy_or_a_public_url_makes_a_loopback_server_ask_for_a_token(project):
    service, port = project.serve(), free_port()
    http, token = service.http, {"authorization": f"Bearer {project.json('token')['token']}"}
    assert http.get("/api/v1/runs").status_code == 200
    for header in ("forwarded", "x-forwarded-for", "x-forwarded-proto", "x-real-ip", "via"):
        assert http.get("/api/v1/runs", headers={header: "x"}).status_code == 401
    # Where version 1.0 is nginx's default, it is all that gives a bare `proxy_pass` away.
    location = f"location / {{ proxy_pass {service.url}; proxy_http_version 1.0; }}"
    with nginx(project.folder / "nginx", {port: location}):
        address = f"http://127.0.0.1:{port}/api/v1/monitors/m/run"
        assert httpx.post(address).status_code == 401
        assert httpx.post(address, headers=token).status_code == 202

    project.config["public_url"] = "https://driftbell.example.com"
    project.save()
    wait_for(lambda: http.get("/api/v1/runs").status_code == 401)
    assert "Sign in" in http.get("/", headers={"host": "driftbell.example.com"}).text
    assert http.get("/api/v1/runs", headers=token).status_code == 200
    assert http.get("/healthz").status_code == 200


def test_the_read_token_only_reads_and_a_sign_in_proxy_names_who_acts(project, server, monkeypatch):
    project.monitor["evalset"] = {"cases": "cases.jsonl", "blind": 1}
    project.save()
    server.wrong_text = "BLINDMARK"
    run = project.regress()["id"]
    settings = {"READ_TOKEN": "to-read", "PUSH_TOKEN": "to-push", "USER_HEADER": "X-User"}
    for name, value in (settings | {"TRUSTED_PROXIES": "10.0.0.0/8, 127.0.0.2"}).items():
        monkeypatch.setenv(f"DRIFTBELL_{name}", value)
    service, named, passing = project.serve(), free_port(), free_port()
    proxying = f"proxy_pass {service.url}; proxy_bind 127.0.0.2;"
    proxying += "proxy_set_header X-Forwarded-For 192.0.2.1;"
    locations = {
        named: f'location / {{ {proxying} proxy_set_header X-User "{PERSON}"; }}',
        passing: f"location / {{ {proxying} }}",
    }
    with (
        nginx(project.folder / "nginx", locations),
        httpx.Client(base_url=f"http://127.0.0.1:{named}") as person,
    ):
        claim = {"x-user": "eve", "x-forwarded-for": "127.0.0.2"}
        assert service.http.get("/", headers=claim).status_code == 401
        for names, status in (([], 401), ([""], 401), (["eve", "bob"], 401), (["bob"], 200)):
            headers = [("x-user", name) for name in names]
            assert httpx.get(f"http://127.0.0.1:{passing}/", headers=headers).status_code == status
        assert person.get("/api/v1/runs", headers=PUSH).status_code == 403
        for client in (service.http, person):
            check_that_the_read_token_only_reads(client, run)
        assert "BLINDMARK" in person.get(f"/runs/{run}?reveal=true").text
        check_that_decisions_bear_the_name(project, person)


def check_that_the_read_token_only_reads(client, run):
    for address in (
        *("/metrics?", "/incidents/1?", f"/runs/{run}?", f"/runs/{run}/repro?case=c0"),
        *("/cases?monitor=m&case=c0", f"/compare?a=1&b={run}", "/api/v1/alerts?"),
        *(f"/api/v1/runs/{run}?format=csv", "/api/v1/monitors/m/cases/c0?"),
    ):
        page = client.get(f"{address}&reveal=false", headers=READ)
        assert page.status_code == 200, address
        assert not re.search('BLINDMARK|Say 0|name="csrf"|>Reveal', page.text), address
        for query in ("reveal=true", "reveal=0&reveal=On", "%72eveal=1"):
            assert client.get(f"{address}&{query}", headers=READ).status_code == 403
    assert client.get("/api/v1/monitors/m/health", headers=READ).status_code == 503
    described = client.get("/openapi.json", headers=READ).json()["paths"]
    for path in ("/actions/run", *(path for path in described if "post" in described[path])):
        address = path.format(monitor="m", incident_id=1)
        assert client.post(address, headers=READ).status_code == 403, address


def check_that_decisions_bear_the_name(project, person):
    csrf = re.search(r'name="csrf" value="(\w+)"', person.get("/incidents/1").text)[1]

    def press(action, **fields):
        form = {"csrf": csrf, "monitor": "m", "incident": "1", **fields}
        assert person.post(f"/actions/{action}", data=form).status_code == 303

    seen_run = person.get("/api/v1/incidents/1").json()["evidence"]["present"]["found_run"]
    press("ack", seen_run=seen_run)
    assert project.json("ack", 1)["acknowledged_by"] == PERSON  # the first one stays
    assert f"acked by {PERSON}" in project.cli("incidents").out
    press("silence", length="2h")
    assert person.get("/api/v1/monitors").json()["items"][0]["silenced_by"] == PERSON
    page = person.get("/incidents/1").text
    for word in ("acknowledged", "silenced"):
        assert f"{word}</span> by <bdi>{SHOWN_PERSON}" in page
    assert person.post("/api/v1/monitors/m/silence").json()["silenced_by"] is None

    press("accept", seen_run=seen_run)
    assert f"{SHOWN_PERSON} accepted it" in person.get("/incidents/1").text
    assert person.post("/api/v1/monitors/m/baseline/undo").is_success
    [undone] = person.get("/api/v1/monitors/m/baseline").json()["undone_decisions"]
    assert (undone["made_by"], undone["undone_by"]) == (PERSON, PERSON)
    assert project.cli("baseline", "show", "m").out.count(PERSON) == 2
    assert person.get("/monitors/m").text.count(f"UTC by <bdi>{SHOWN_PERSON}") == 2
    reopened, closed, _ = project.json("alerts", "list")
    assert closed["title"].endswith("accepted as the baseline by Zoë ‹b>O'Neil‹/b>")
    assert "Zoë ‹b>O'Neil‹/b> took back a decision" in reopened["body"]


@pytest.mark.parametrize(
    ("peer", "trusted", "name"),
    [
        ("::ffff:10.1.2.3", "10.0.0.0/8", "ann"),
        ("10.1.2.3", "::ffff:10.1.2.3", "ann"),
        ("::ffff:11.1.2.3", "10.0.0.0/8", None),
        ("::10.1.2.3", "10.0.0.0/8", None),
    ],
)
def test_both_spellings_of_an_ipv4_proxy_are_the_same_address(peer, trusted, name):
    request = Request({"type": "http", "client": (peer, 1), "headers": [(b"x-user", b"ann")]})
    assert named_person(request, "X-User", [ip_network(trusted)]) == name


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"USER_HEADER": "X-User"}, "needs DRIFTBELL_TRUSTED_PROXIES"),
        ({"TRUSTED_PROXIES": "10.0.0.1"}, "needs DRIFTBELL_USER_HEADER"),
        ({"USER_HEADER": "X-User", "TRUSTED_PROXIES": "proxy"}, "addresses or networks"),
        ({"TOKEN": "twice", "READ_TOKEN": "twice"}, "is the same as DRIFTBELL_TOKEN"),
    ],
)
def test_settings_that_cannot_be_meant_stop_the_start(project, monkeypatch, settings, cause):
    for name, value in settings.items():
        monkeypatch.setenv(f"DRIFTBELL_{name}", value)
    service = project.serve(wait=False)
    assert (service.wait(60), cause in service.log()) == (2, True)


def test_only_a_stuck_worker_with_a_working_database_asks_for_a_restart(project):
    with client_of(project) as client:
        health = client.site.health
        health.alerts_are_stuck = True
        assert (client.get("/healthz").status_code, client.get("/livez").status_code) == (503, 200)
        health.scheduler_is_stuck = True
        assert client.get("/livez").status_code == 503
        health.database_problem = "it is away"
        assert client.get("/livez").status_code == 200
