import json
import re
from dataclasses import replace
from html import unescape
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

import monitor.web
from monitor.web import pages
from monitor.web.sessions import COOKIE
from tests.web.images import PNG, data_url, read_pictures
from tests.web.in_process import TOKEN, client_of

ADDRESS = re.compile(r'(?:href|action|src|name="(?:back|next)" value)="(?!#|data:)([^"]*)"')
BEARER = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def client(project):
    with client_of(project) as client:
        move(client, "https://tools.example.com/driftbell")
        yield client


def move(client, public_url):
    """As a reload does."""
    client.site.context.config = replace(client.site.context.config, public_url=public_url)


def sign_in(client, **form):
    return client.post("/signin", data={"token": TOKEN, **form})


def test_every_link_and_form_on_every_page_has_the_prefix_and_leads_somewhere(project):
    project.endpoint["probe"] = {"every": "10m"}
    project.config["public_url"] = "https://tools.example.com/team/driftbell/"
    project.save()
    picture = {"id": "c", "input": "Say 99", "expected": 99, "images": [data_url(PNG)]}
    with (project.folder / "cases.jsonl").open("a") as cases:
        cases.write(f"\n{json.dumps(picture)}")
    read_pictures(project.server)
    project.regress()
    prefix, seen, reached = "/team/driftbell", set(), set()
    waiting = [f"{prefix}/", f"{prefix}/signin", f"{prefix}/nowhere"]
    with client_of(project) as client:
        sign_in(client)
        waiting.append(f"{prefix}/runs/4/edit")  # where the notice of an edit leads
        while waiting:
            address = urlsplit(waiting.pop())
            kind = (re.sub(r"\d+", "1", address.path), *sorted(parse_qs(address.query)))
            if kind in seen or "/actions/" in address.path:
                continue
            seen.add(kind)
            page = client.get(address.geturl())
            assert page.status_code == (404 if "nowhere" in address.path else 200), address
            reached.add(address.path.removeprefix(prefix))
            found = [unescape(one) for one in ADDRESS.findall(page.text)]
            assert [one for one in found if not one.startswith(f"{prefix}/")] == [], address
            waiting += found
    parts = [part for part in vars(pages).values() if hasattr(part, "router")]
    routes = [route for part in parts for route in part.router.routes if "GET" in route.methods]
    assert routes
    assert [one.path for one in routes if not any(map(one.path_regex.match, reached))] == []


def test_no_template_spells_an_address_without_link():
    """The crawl cannot reach a link that only a rare state shows."""
    templates = list((Path(monitor.web.__file__).parent / "templates").glob("*.html"))
    spelled = re.compile(r"""(?:href|action|src)=["'](?:\{\{ *["'])?/\S*""")
    assert templates
    assert [(one.name, at) for one in templates for at in spelled.findall(one.read_text())] == []


@pytest.mark.parametrize(
    "prefix", ["/driftbell", "/runs", "/run", "/monitors", "/api", "/healthz", "/caf%C3%A9%20x"]
)
def test_requests_are_answered_with_and_without_the_prefix(client, prefix):
    move(client, f"https://tools.example.com{prefix}")
    for start in (prefix, ""):
        assert "status" in client.get(f"{start}/healthz").json()
        assert "Bearer" in client.get(f"{start}/api/v1/runs").json()["detail"]
        assert f'name="next" value="{prefix}/runs/4?a=b"' in client.get(f"{start}/runs/4?a=b").text
        assert client.get(f"{start}/api/v1/runs", headers=BEARER).json()["items"] == []
        for path, name in (("/", "Monitors"), ("/runs", "Runs")):
            current = f'href="{prefix}{path}" aria-current="page">{name}'
            assert current in client.get(start + path, headers=BEARER).text
        assert "no monitor" in client.get(f"{start}/monitors/x", headers=BEARER).text
        moved = client.get(f"{start}/alerts/?a=b", headers=BEARER)
        assert moved.headers["location"] == f"{prefix}/alerts?a=b"
        assert sign_in(client, next=f"{start}/runs/4").headers["location"] == f"{prefix}/runs/4"
        assert f"Path={prefix};" in sign_in(client).headers["set-cookie"]
        client.cookies.clear()


def test_the_first_page_and_openapi_follow_a_changed_public_url(client):
    for public_url, prefix in (
        ("https://tools.example.com/driftbell", "/driftbell"),
        ("tools.example.com//other", "/other"),
        ("driftbell.example.com", ""),
        (None, ""),
    ):
        move(client, public_url)
        assert f'href="{prefix}/" aria-current' in client.get(prefix or "/", headers=BEARER).text
        servers = client.get(f"{prefix}/openapi.json", headers=BEARER).json().get("servers")
        assert servers == ([{"url": prefix}] if prefix else None)


def test_signing_in_never_leads_out_of_the_prefix(client):
    for target in ("", "//example.com", "/%2Fexample.com", "/driftbell/../x", "/%2e%2e/x"):
        assert sign_in(client, next=target).headers["location"] == "/driftbell/"


def test_a_cookie_from_before_the_prefix_neither_hides_a_session_nor_outlives_it(client):
    old, new = (sign_in(client).cookies[COOKIE] for _ in range(2))
    client.cookies.clear()
    assert client.get("/", headers={"cookie": f"{COOKIE}={new}; {COOKIE}=stale"}).is_success
    both = {"cookie": f"{COOKIE}={new}; {COOKIE}={old}"}
    client.post(
        "/actions/signout", data={"csrf": client.site.guard.sessions.form_key}, headers=both
    )
    assert client.get("/", headers=both).status_code == 401
