"""Every route is found in the app, so a new one is covered without a change here."""

import json
import os
import random
import re
from urllib.parse import quote

from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute, iter_route_contexts

from monitor.web.admission import MAX_BODY_BYTES
from tests.web.in_process import TOKEN, client_of

# fmt: off
ODD = [
    "", " ", "NaN", "inf", "-inf", "1e999", "-1", "0", "9" * 19, "9" * 5000, "²", "٣", "\0", "m\0",
    "\ud800", "a\r\nb", "%", "//[", "'\"<", "0001-01-01", "9999-12-31", "0001-01-01T00:00+23:59",
    "9999-12-31T23:59:59-23:59", "999999w", "400000w", "1-" + "9" * 30, "version:", "monitor:",
    "version:\0", "even=nan", "even=inf", "even=1e308,odd=1e308", "even=0", "=",
]
ODD_JSON = [
    "NaN", "-Infinity", "1e999", "9" * 30, "9" * 5000, "null", "[]", "{}", "[" * 5000 + "]" * 5000,
    "[" * 500 + "]" * 500, '{"\\ud800": 1}', '"\udcff"', "{",
]
# fmt: on
HEADERS = ["host", "origin", "authorization", "cookie", "content-type", "content-length"]
# Sound values for the other parameters, so that the odd one gets as far as it can.
SOUND = {"monitor": "m", "name": "m", "case": "c1", "a": "1", "b": "4", "token": TOKEN}
ACTIONS = {"length": "silence", "incident": "ack", "seen_run": "accept"}  # that read each field
# Odd values for each parameter. Set this to 100 to try them all.
TRIES = int(os.environ.get("DRIFTBELL_TEST_ODD_VALUES", "1"))
AS_JSON = {"content-type": "application/json"}
AS_FORM = {"content-type": "application/x-www-form-urlencoded"}


def raw(text):
    return text.encode(errors="surrogatepass")


def encoded(values):
    return "&".join(f"{name}={quote(raw(value))}" for name, value in values.items())


def operations(app):
    """The pages and forms too, which the published description leaves out."""
    routes = [
        APIRoute(route.path, route.endpoint, methods=route.methods, response_model=None)
        for route in iter_route_contexts(app.routes)
        if isinstance(route.original_route, APIRoute)
    ]
    described = get_openapi(title="all", version="1", routes=routes)
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            fields, content = [], operation.get("requestBody", {}).get("content", {})
            for name in re.findall(r"schemas/(\w+)", json.dumps(content)):
                fields += described["components"]["schemas"][name]["properties"]
            places = [(one["in"], one["name"]) for one in operation.get("parameters", ())]
            places += [("json" if "application/json" in content else "form", one) for one in fields]
            required = {one["name"] for one in operation.get("parameters", ()) if one["required"]}
            yield method, path, places, required


def odd_requests(client, chance):
    sound = SOUND | {"csrf": client.site.guard.sessions.form_key, "action": "run"}

    def some(values):
        return chance.sample(values, min(TRIES, len(values)))

    for method, path, places, required in operations(client.app):
        for place, name in places:
            for odd in some(ODD):
                sound["action"] = ACTIONS.get(name) or chance.choice(["run", "silence", "undo"])
                given = {"path": {}, "query": {}, "form": {}, "json": {}}
                for where, other in places:
                    if other in required or (other in sound and other != "name"):
                        given[where][other] = sound.get(other, "1")
                given[place][name] = odd
                url = path.format_map({k: quote(raw(v), safe="") for k, v in given["path"].items()})
                url += f"?{encoded(given['query'])}"
                if place == "json":
                    text = json.dumps(odd)
                    for value in (text, f"[{text}]", chance.choice(ODD_JSON)):
                        yield method, url, AS_JSON, raw(f'{{"{name}": {value}}}')
                    yield method, url, AS_JSON, raw(chance.choice(ODD_JSON))
                else:
                    yield method, url, AS_FORM, encoded(given["form"])
        url = path.format_map({name: sound.get(name, "1") for name in required})
        for header, odd in some([(header, odd) for header in HEADERS for odd in ODD]):
            if header == "cookie":
                odd = f"driftbell_session={odd}.{odd}.{odd}; driftbell_done={odd}"
            signed_out = {"authorization": ""} if header == "cookie" else {}
            yield method, url + chance.choice(["", "/"]), signed_out | {header: raw(odd)}, b""


def test_no_odd_value_in_any_route_gives_a_server_error_or_json_in_place_of_a_page(on_both):
    on_both.regress()
    faults, statuses = [], set()
    with client_of(on_both) as client:
        client.headers["authorization"] = f"Bearer {TOKEN}"
        chance = random.Random(client.site.context.database.url.get_backend_name())
        for method, url, headers, body in odd_requests(client, chance):
            try:
                response = client.request(method, url, headers=headers, content=body)
            except Exception as error:
                faults.append(f"{method} {url[:90]} {body[:70]} {error!r:.150}")
                continue
            if response.status_code == 503 and response.url.path.endswith("/m/health"):
                continue  # the right answer while m is regressed
            statuses.add(response.status_code)
            is_page = response.headers.get("content-type", "").startswith("text/html")
            is_for_programs = url.startswith(("/api/", "/healthz", "/livez", "/metrics"))
            if response.is_server_error or (response.is_error and is_page == is_for_programs):
                faults.append(f"{method} {url[:90]} {response.status_code}")
    assert not faults, "\n".join(faults)
    assert {200, 303, 400, 404, 422} <= statuses


def test_a_bad_address_or_number_gets_a_page_and_a_bad_body_is_not_sent_back(project):
    with client_of(project, token=None) as client:
        assert "There is no page at this address" in client.get("/nowhere").text
        assert "Check “reveal”: Input should be a valid bool" in client.get("/runs/1?reveal=x").text
        assert client.get("/actions/run").headers["allow"] == "POST"
        foreign = client.get("/", headers={"host": "other.example"})
        assert foreign.status_code == 401
        assert client.site.guard.sessions.form_key not in foreign.text
        assert "/incidents" not in foreign.text

        path = "/api/v1/monitors/m/baseline/set"
        [mistake] = client.post(path, json={"runs": "marked"}).json()["detail"]
        assert mistake["loc"] == ["body", "runs"]
        assert "marked" not in str(mistake)
        for value in ('"\\ud800"', *ODD_JSON):
            body = raw(f'{{"runs": [{value}]}}')
            assert client.post(path, content=body, headers=AS_JSON).is_client_error
        assert len(client.post(path, json={"runs": ["x" * 50_000]}).text) < 1000


def test_a_body_past_the_limit_is_refused_before_anything_is_done(project):
    project.run()
    path, most = "/api/v1/monitors/m/run", b"x" * MAX_BODY_BYTES
    with client_of(project, token=None) as client:
        for target in (path, "/signin"):
            for body in (most + b"x", iter([most, b"x"])):
                refused = client.post(target, content=body)
                assert refused.status_code == 413
                assert "at most 100,000 bytes" in refused.text
                assert "xxx" not in refused.text
        assert len(project.json("history")) == 1
        assert client.post(path, content=most).status_code == 202
