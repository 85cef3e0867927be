"""Marked blind text and secrets are planted, and looked for wherever text leaves."""

import json
import os
import pty
import re
import sqlite3
from contextlib import closing
from itertools import product
from unittest.mock import Mock

import pytest

from monitor.domain.hashes import digest, is_blind
from monitor.domain.result import HELD_BACK
from tests.fakes import chunk, events
from tests.waiting import wait_for

BLIND, VISIBLE, SECRET = "blindmark", "openmark", "zq7hush"
KEY, HEADER = f"sk-{SECRET}-{SECRET}-0001", f"{SECRET}-0002"
SHARE = 0.5


def write_cases(project, count=16, **extra):
    """Even cases are blind at SHARE, and odd ones are not. The marks say which."""
    cases = []
    for number in range(count):
        mark = VISIBLE if number % 2 else BLIND
        inputs = (f"{mark} {salt} {number}" for salt in range(100))
        text = next(t for t in inputs if is_blind(digest({"input": t}), SHARE) == (mark == BLIND))
        cases.append({"id": f"c{number}", "input": text, "expected": f"{mark} {number}"} | extra)
    (project.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))


def set_blind(project, share, **evalset):
    project.save(evalset={"cases": "cases.jsonl", "blind": share} | evalset)


def says(text, **delta):
    return (
        200,
        {},
        events(chunk(content=text, **delta), chunk("stop") | {"model": "fake-1"}, "[DONE]"),
    )


def prompt(body):
    return body["messages"][-1]["content"]


def right(body):
    mark, _, number = prompt(body).split()
    return says(f"{mark} {number}")


def wrong(body):
    call = {"index": 0, "function": {"name": "f", "arguments": json.dumps([prompt(body), KEY])}}
    # The grader's reason quotes 60 characters, which cuts the key short.
    text = f"{prompt(body):.<46}{KEY} {HEADER}"
    return says(text, reasoning_content=text, tool_calls=[call])


def rejecting(status, mark=""):
    def answer(body):
        if mark not in prompt(body):
            return right(body)
        message = f"cannot process {prompt(body)} for {KEY} and {HEADER}"
        return status, {}, json.dumps({"error": {"message": message}}).encode()

    return answer


def get_routes(service, runs, incidents):
    """Every GET route of the app, with each value that its parameters can take here."""
    values = {"run_id": runs, "incident_id": incidents, "case": ["c0", "c1"], "a": "1", "b": "4"}
    values |= {
        "monitor": "m",
        "endpoint": ["main"],
        "name": ["m", "fake-1"],
        "format": ["json", "csv"],
    }
    for route in get_operations():
        if route["path"].startswith("/pictures/"):  # these cases have none; see test_pictures.py
            continue
        known = [one for one in route["parameters"] if one["name"] in values]
        responses = [
            service.http.get(route["path"].format(run_id=run))
            for run in runs
            if route["path"].endswith("{run_id}")
        ]
        for chosen in product(*(values[one["name"]] for one in known)):
            given = {one["name"]: value for one, value in zip(known, chosen, strict=True)}
            query = {one["name"]: given[one["name"]] for one in known if one["in"] == "query"}
            responses.append(service.http.get(route["path"].format(**given), params=query))
        assert any(not one.is_client_error for one in responses), (
            f"add the values that {route} needs"
        )
        yield from responses


def get_operations():
    """Pages are left out of the app's OpenAPI document, so its routers are walked."""
    from fastapi.dependencies.utils import get_flat_params
    from fastapi.routing import iter_route_contexts

    from monitor.web.app import create_app

    for route in iter_route_contexts(create_app(Mock()).routes):
        if "GET" in route.methods:
            dependant = getattr(route, "dependant", None)
            parameters = [
                {"name": field.alias, "in": field.field_info.in_.value}
                for field in (get_flat_params(dependant) if dependant else ())
            ]
            yield {"path": route.path_format, "parameters": parameters}


def test_no_surface_shows_blind_text_or_a_secret(project, server):
    project.endpoint |= {"api_key": KEY, "headers": {"X-Gateway": HEADER}}
    write_cases(project)
    set_blind(project, SHARE)
    server.answer = right
    project.run(3)
    project.cli("probe", "run", "main")
    shown, runs = {}, ["4", "5", "6"]
    for run, answer in zip(runs, (wrong, rejecting(400), rejecting(401, BLIND)), strict=True):
        server.answer = answer
        shown[f"run {run}"] = project.cli("run", "m")
        shown[f"check {run}"] = project.cli("check", "--cases", 16)
    incidents = [incident["id"] for incident in project.json("incidents")]
    assert len(incidents) >= 2
    commands = [
        *(["show", 4], ["show", 6]),
        *(["history"], ["versions"], ["rank"], ["incidents"], ["alerts", "list"]),
        *(["case", "m", "c0"], ["compare", 1, 4], ["baseline", "show", "m"]),
        ["evalset", "show", "m", "--cases"],
    ]
    commands += [[*command, "--json"] for command in commands]
    commands += [["export", "--replies"], ["history", "--csv"], ["baseline", "export", "m"]]
    for command in commands:
        shown[str(command)] = finished = project.cli(*command)
        assert finished.out, (command, finished)

    service = project.serve()
    for response in get_routes(service, runs, incidents):
        assert response.status_code < 500 or response.url.path.endswith("/health"), response.url
        shown[str(response.url)] = response.text
    assert VISIBLE in shown[f"{service.url}/runs/4"]
    assert BLIND in service.http.get("/runs/4?reveal=true").text
    service.http.post("/api/v1/monitors/m/run").raise_for_status()
    wait_for(lambda: "HTTP 401" in service.log())
    config = project.folder / "driftbell.yaml"
    config.write_text(config.read_text().replace("retries: 0", f"metadata: {{X-Key:{HEADER}}}"))
    wait_for(lambda: "put a space after the colon" in str(server.alerts))
    shown |= {"log": service.log(), "alerts": server.alerts}

    assert [name for name, text in shown.items() if re.search(f"{BLIND}|{SECRET}", str(text))] == []
    assert "check the endpoint's api_key" in shown["log"]
    with closing(sqlite3.connect(project.folder / "driftbell.db")) as database:
        stored = "\n".join(database.iterdump())
    assert BLIND in stored
    assert SECRET not in stored


def test_a_case_that_becomes_blind_is_held_back_in_what_was_stored_before(on_both, server):
    write_cases(on_both)
    on_both.endpoint["concurrency"] = 2
    set_blind(on_both, 0)
    for answer in (right, right, right, wrong, *[rejecting(401, BLIND)] * 2):
        server.answer = answer
        on_both.cli("run", "m")
    commands = [["export", "--replies"], ["history", "--json"], ["alerts", "list", "--json"]]
    commands += [["case", "m", "c0", "--json"]]
    assert all(BLIND in on_both.cli(*command).out for command in commands)

    # New hashes throughout: c0 has a new id, and c2 a new question.
    write_cases(on_both, grader="contains")
    cases = on_both.folder / "cases.jsonl"
    lines = [json.loads(line) for line in cases.read_text().splitlines()]
    lines[0]["id"], lines[2]["input"] = "renamed", lines[4]["input"]
    cases.write_text("\n".join(map(json.dumps, lines)))
    set_blind(on_both, SHARE)
    server.answer = right
    on_both.cli("run", "m", "--split", "dev")
    assert [command for command in commands if BLIND in on_both.cli(*command).out] == []
    old_run = on_both.cli("show", 4, "--json").out
    assert VISIBLE in old_run
    assert BLIND not in old_run
    assert BLIND in on_both.cli("show", 4, "--json", "--reveal").out

    set_blind(on_both, 0)
    run = json.loads(on_both.cli("run", "m", "--json").out)
    assert BLIND in on_both.cli("show", run["id"], "--json").out


def test_an_alert_that_waits_quotes_only_what_is_visible_when_it_is_sent(project, server):
    write_cases(project)
    set_blind(project, 0)
    server.answer = right
    project.run(3)
    # Markup is defused in an alert, so its text differs from the stored reason.
    server.answer, server.dead_hooks = lambda body: says(f"*<@{prompt(body)}>*"), {"ops"}
    project.run(code=1)
    [before] = project.json("alerts", "list")
    assert f'got "∗‹@\u200b{BLIND}' in before["body"]

    set_blind(project, SHARE)
    server.alerts.clear()
    server.dead_hooks = set()
    project.run(code=1)
    for text in (project.json("alerts", "list")[-1]["body"], server.alerts[0]["message"]):
        assert f"c0 (failed 1 of 1: {HELD_BACK})" in text
        assert VISIBLE in text
        assert BLIND not in text


def test_check_says_what_failed_when_every_case_is_blind(project, server):
    write_cases(project)
    set_blind(project, 1)
    server.answer = rejecting(400)
    assert f"HTTP 400: the request was rejected {HELD_BACK}; check" in project.cli("check").err
    server.answer = wrong
    assert f"no sampled case passed, as in: {HELD_BACK}" in project.cli("check").err


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        ("X-Title", "Acme Helpdesk", "Acme Helpdesk"),
        ("HTTP-Referer", "https://acme.example/help", "https://acme.example/help"),
        ("X-Api-Key", "correct horse battery", "[redacted]"),
        ("X-Gateway", HEADER, "[redacted]"),
    ],
)
def test_a_reply_is_graded_as_it_came_and_stored_without_secrets(
    project, server, name, value, stored
):
    project.endpoint["headers"] = {name: value}
    project.save()
    write_cases(project, 1, expected=value)
    server.answer = lambda body: says(value)
    (result,) = project.json("show", project.run()["id"])["results"]
    assert (result["correct"], result["output"]) == (True, stored)


def test_a_judge_sees_the_reply_as_it_came_and_repeats_no_secret(project, server):
    project.endpoint["api_key"] = KEY
    judge = {"base_url": server.url, "model": "judge", "api_key": HEADER}
    project.config["endpoints"]["judge"] = judge
    write_cases(project, 1)
    set_blind(project, 0, grader={"type": "judge", "endpoint": "judge"})
    verdict = f"It says {KEY[:-3].upper()}, and I am {HEADER}.\nVERDICT: PASS"
    server.script = [says(KEY), says(verdict)]
    (result,) = project.json("show", project.run()["id"])["results"]
    assert KEY in prompt(server.requests[1]["body"])
    assert (result["correct"], result["reason"]) == (
        True,
        "It says [redacted], and I am [redacted].",
    )


def test_no_escape_sequence_is_printed_and_an_export_still_imports(project, server, monkeypatch):
    server.version = name = "fake\x1b]0;title\x07\x9b2J␛1b;"
    server.wrong, server.wrong_text = [0], "\x1b[2J\rover\u202e"
    project.write_cases(range(2))
    project.run()
    commands = [["export", "--replies"], ["history"], ["history", "--csv"], ["versions"]]
    commands += [["show", 1], ["show", 1, "--json"], ["case", "m", "c0"], ["check"], ["rank"]]
    assert not re.search("[\x1b\x07\x9b]", "".join(project.cli(*one).out for one in commands))

    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as reading, os.fdopen(terminal, "rb"):
        project.cli("export", "--replies", "-o", os.ttyname(terminal))
        seen = b""
        while b"c1" not in seen:
            seen += reading.read(4096)
    assert "\ufffdover\ufffd".encode() in seen

    (project.folder / "results.csv").write_text(project.cli("export").out)
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", f"sqlite:///{project.folder}/other.db")
    project.json("import", "results.csv")
    assert project.json("show", 1)["results"][0]["served_model"] == name


def test_a_secret_param_is_hidden_however_deep_it_lies(project):
    params = {"hf_token": "hidden-1", "fallbacks": [{"api_key": "hidden-2"}], "eos_token": "</s>"}
    project.save(params=params)
    shown = project.run()["params"]
    assert shown == {"hf_token": "…", "fallbacks": [{"api_key": "…"}], "eos_token": "</s>"}
