import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from monitor.asking.plan import Planner
from monitor.config.endpoint import EndpointConfig
from monitor.config.load import load_config
from monitor.domain.case import Case
from monitor.domain.hashes import digest
from monitor.domain.request import Request
from monitor.endpoints.endpoint import open_endpoint
from tests.waiting import wait_for

AWKWARD = 'a "b"\r\nX-Other: 1 &c=d+e #f ../?%41 \\ é {{tenant}}'
DATA = {"answer": "7", "sources": ["refunds.md"], "model": "bot-3", "cost": 0.01, "tokens": 100}


class Application(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        seen = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        self.server.seen.append(seen)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.answer.encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def app():
    with ThreadingHTTPServer(("127.0.0.1", 0), Application) as server:
        server.seen, server.status, server.answer = [], 200, json.dumps({"data": DATA})
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bot(project, app):
    project.endpoint.clear()
    project.endpoint.update(api="http", url=app.url + "/ask", body={"q": "{{input}}"})
    project.endpoint["reply"] = {"text": "data.answer", "model": "data.model"}
    (project.folder / "cases.csv").write_text("input,expected,Tenant\nSay 7,7,a\nSay 8,8,\n")
    project.save(evalset="cases.csv")
    return project


def request(text="hi", **fields):
    return Request.of(Case("c", ({"role": "user", "content": text},), fields=fields), {})


def ask(asked=None, **settings):
    async def call():
        endpoint = open_endpoint("e", EndpointConfig(price={"input": 1, "output": 2}, **settings))
        try:
            return await endpoint.complete(asked or request())
        finally:
            await endpoint.aclose()

    return asyncio.run(call())


def test_case_text_stays_data_in_the_url_the_headers_and_json(app):
    body = {"q": "Q: {{input}}", "n": "{{n}}", "typed": "{{n|json}}", "all": "{{messages}}"}
    url = app.url + "/t/{{ input }}/ask?q={{input}}&id={{user.ids.0}}"
    settings = {"url": url, "body": body, "headers": {"X-Q": "{{input}}"}, "api_key": "k-123456"}
    assert ask(request(AWKWARD, n=4, user={"ids": [9]}), api="http", **settings).status == "ok"
    [seen] = app.seen
    address = urlsplit(seen.path)
    assert list(map(unquote, address.path.split("/"))) == ["", "t", AWKWARD, "ask"]
    assert parse_qs(address.query) == {"q": [AWKWARD], "id": ["9"]}
    assert seen.headers["x-q"].startswith('a "b"%0D%0AX-Other') and "x-other" not in seen.headers
    assert seen.headers["authorization"] == "Bearer k-123456"
    messages = [{"role": "user", "content": AWKWARD}]
    assert json.loads(seen.body) == {"q": f"Q: {AWKWARD}", "n": "4", "typed": 4, "all": messages}


@pytest.mark.parametrize(
    ("body", "kind", "read", "wanted"),
    [
        ("{{input}}", None, str, AWKWARD),
        ('{"q": "{{input}}"}', None, json.loads, {"q": AWKWARD}),
        ({"q": "{{input}}"}, "application/x-www-form-urlencoded", parse_qs, {"q": [AWKWARD]}),
        ("q={{input}}", "application/x-www-form-urlencoded", parse_qs, {"q": [AWKWARD]}),
    ],
)
def test_each_kind_of_body_carries_the_text_whole(app, body, kind, read, wanted):
    app.answer, headers = "plain words\n", {"Content-Type": kind} if kind else {}
    reply = ask(request(AWKWARD), api="http", url=app.url, body=body, headers=headers)
    assert (read(app.seen[0].body), reply.text) == (wanted, "plain words")


def test_a_value_cannot_climb_out_of_its_path(app):
    reply = ask(request(".."), api="http", method="get", url=app.url + "/a/{{input}}/b")
    assert (reply.fault, app.seen) == ("request", [])


def test_a_path_that_matches_nothing_shows_the_shape_and_no_values(app):
    reply = ask(api="http", url=app.url, body="{{input}}", reply={"text": "answer"})
    assert "{data: {answer: text, sources: [text]" in reply.error
    assert "refunds" not in reply.error


def test_token_counts_are_priced(app):
    paths = {"input_tokens": "data.tokens", "output_tokens": "data.tokens"}
    reply = ask(api="http", url=app.url, body="{{input}}", reply=paths)
    assert reply.cost_usd == pytest.approx(300 / 1e6)


def test_a_secret_in_the_body_is_masked_in_an_error(app):
    app.status, app.answer = 404, "no such key: k-123456789"
    reply = ask(api="http", url=app.url, body={"q": "{{input}}", "api_key": "k-123456789"})
    assert reply.error.endswith("[redacted]; check the endpoint's url, method and body")


def test_check_and_run_request_nothing_but_the_url(bot, app):
    bot.endpoint["body"]["tenant"] = "{{tenant}}"
    bot.save()
    assert bot.json("check")["ok"]
    run = bot.run()
    assert (run["accuracy"], run["model_version"], run["cost_usd"]) == (0.5, "bot-3", None)
    assert {(seen.method, seen.path) for seen in app.seen} == {("POST", "/ask")}


def test_a_missing_field_is_refused_before_any_request(bot, app):
    bot.endpoint["body"]["tenant"] = "{{tenent}}"
    bot.save()
    finished = bot.cli("run", "m")
    assert (finished.code, app.seen) == (2, [])
    assert "no field for {{tenent}}" in finished.err


def test_cases_need_no_input_if_the_request_uses_only_fields(bot, app):
    (bot.folder / "cases.csv").write_text("order,expected\n12,7\n")
    bot.endpoint["body"] = {"order": "{{order}}"}
    bot.save()
    assert bot.run()["accuracy"] == 1
    assert json.loads(app.seen[0].body) == {"order": "12"}


def test_a_budget_counts_the_cost_that_the_application_reports(bot, app):
    bot.endpoint["reply"]["cost_usd"] = "data.cost"
    bot.endpoint["budget"] = {"daily_usd": 0.025}
    bot.save(evalset="cases.jsonl")
    bot.cli("run", "m")
    assert len(app.seen) == 3


@pytest.mark.parametrize(
    ("grader", "accuracy"),
    [
        ({"type": "contains", "field": "data.sources", "expected": "refunds.md"}, 1),
        ({"type": "contains", "field": "data.gone", "expected": "x", "negate": True}, 0),
        ({"type": "own:whole"}, 1),
        ({"type": "own:part", "field": "data.model"}, 1),
    ],
)
def test_graders_see_other_parts_of_the_reply(bot, grader, accuracy):
    (bot.folder / "own.py").write_text(
        "whole = lambda case, reply: reply.document['data']['tokens'] == 100\n"
        "part = lambda case, reply: reply.text == 'bot-3'\n"
    )
    bot.save(evalset={"cases": "cases.csv", "grader": grader})
    assert bot.run()["accuracy"] == accuracy


def test_an_edit_changes_the_setup_and_a_rotated_secret_does_not(bot, app):
    def setup(**settings):
        bot.endpoint.update(settings)
        bot.save()
        return Planner().plan(load_config(), "m").setup

    first = setup(url=app.url + "?key=one", body={"q": "{{input}}", "token": "one"})
    assert setup(url=app.url + "?key=two", body={"q": "{{input}}", "token": "two"}) == first
    edits = setup(url=app.url + "/v2"), setup(body="{{input}}"), setup(reply={"text": "answer"})
    assert len({first, *edits}) == 4
    bot.endpoint.clear()
    assert setup(base_url=app.url, model="chat") == digest([{}, {}])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"api": "http", "body": "{{input}}"}, "the key 'url' is missing"),
        ({"api": "http", "url": "http://127.0.0.1"}, "use a placeholder"),
        ({"api": "http", "url": "http://{{host}}/"}, "not in its host"),
        ({"url": "http://127.0.0.1"}, "is for `api: http`"),
        ({"api": "command", "command": "agent --print"}, "should be a list"),
        (
            {"api": "command", "command": ["agent"], "reply": {"text": "a..b"}},
            "should be a JMESPath",
        ),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        EndpointConfig(**settings)


def test_a_program_runs_in_the_folder_of_the_config(bot, monkeypatch):
    (bot.folder / "agent.sh").write_text('read _ word; echo "{\\"said\\": $word, \\"v\\": $V}"')
    bot.endpoint.clear()
    bot.endpoint.update(api="command", command=["sh", "agent.sh"], env={"V": 2})
    bot.endpoint["reply"] = {"text": "said", "model": "v"}
    bot.save()
    monkeypatch.setenv("DRIFTBELL_CONFIG", str(bot.folder / "driftbell.yaml"))
    monkeypatch.chdir(bot.folder.parent)
    assert bot.json("check")["ok"]
    run = bot.run()
    assert (run["accuracy"], run["model_version"]) == (1, "2")


def test_a_long_prompt_reaches_a_program_whole_and_need_not_be_read():
    text = (AWKWARD + " $(x)") * 20_000
    assert ask(request(text), api="command", command=["cat"]).text == text
    assert ask(request(text), api="command", command=["echo", "$HOME"]).text == "$HOME"


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (["sh", "-c", "seq 9999 >&2; echo bad $A_KEY >&2; exit 3"], "9999 bad [redacted]"),
        (["yes"], "size cap of 8 MB"),
        (["./absent"], "check the endpoint's command and cwd"),
    ],
)
def test_a_program_that_fails_is_an_error(command, ending):
    reply = ask(api="command", command=command, env={"A_KEY": "k-123456789"})
    assert reply.status == "error" and reply.error.endswith(ending)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("end", ["timeout", "cancel", "exit"])
def test_no_child_outlives_a_call(tmp_path, end):
    file = tmp_path / "child"
    script = "sleep 60 >&- 2>&- & echo $! > child" + ("" if end == "exit" else "; wait")
    settings = {"command": ["sh", "-c", script], "timeout": 0.3 if end == "timeout" else 60}
    endpoint = open_endpoint("e", EndpointConfig(api="command", cwd=str(tmp_path), **settings))

    def child():
        return file.read_text().strip() if file.exists() else ""

    async def call():
        task = asyncio.create_task(endpoint.complete(request()))
        if end == "cancel":
            await asyncio.to_thread(wait_for, child)
            task.cancel()
        await asyncio.wait([task])
        return "cancel" if task.cancelled() else task.result().fault or "exit"

    def is_gone():
        try:
            return Path(f"/proc/{child() or 0}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    assert asyncio.run(call()) == end
    wait_for(is_gone)


def test_a_mounted_secret_in_the_body_is_masked_and_its_rotation_is_no_edit(bot, app):
    bot.endpoint["body"]["caller"] = "${file:caller}"
    bot.save()
    setups = set()
    for secret in ("first-0123456789", "second-0123456789"):
        (bot.folder / "caller").write_text(secret)
        app.answer = json.dumps({"data": DATA | {"answer": f"7, {secret}"}})
        setups.add((run := bot.run())["setup"])
        assert json.loads(app.seen[-1].body)["caller"] == secret
        assert secret not in bot.cli("show", run["id"], "--json").out
    assert len(setups) == 1
