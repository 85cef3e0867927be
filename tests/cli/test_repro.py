"""The printed command is run by bash, and what arrives is compared with what the run sent."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode

import pytest

from tests.conftest import skip_or_fail
from tests.fakes import Handler, chunk, events
from tests.web.in_process import client_of

SECRET = "zq7hush"
KEY, OTHER, THIRD = (f"{SECRET}-000{number}" for number in range(3))
NASTY = '-it\'s "$(touch pwned)" `touch pwned` ${KEY} %s \\n !! é\n\x1b[2J\r\u202e 7'
PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@pytest.fixture
def sent(server):
    """Each request as it arrived. The answer is the server's next script, or a plain one."""
    if not shutil.which("curl"):
        skip_or_fail("curl is not installed")
    requests = []

    class Recorder(Handler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            headers = {name.lower(): value for name, value in self.headers.items()}
            requests.append({"path": self.path, "headers": headers, "body": body})
            last = chunk("stop") | {"model": "v2\n$(touch pwned)\x1b"}
            usual = 200, {"x-request-id": "req'$(touch pwned)"}, events(chunk(content="7"), last)
            self.reply(*(server.script.pop(0) if server.script else usual))

    server.RequestHandlerClass = Recorder
    return requests


def ask(project, **case):
    case = {"id": "c", "input": NASTY, "expected": "7"} | case
    (project.folder / "cases.jsonl").write_text(json.dumps(case))
    del project.config["alerts"]
    project.save()
    finished = project.cli("run", "m")
    assert finished.code in (0, 3), finished


def replay(project, *options, **variables):
    code, script, error = project.cli("repro", 1, "c", *options)
    assert code == 0, error
    assert SECRET not in script
    assert script.replace("\n", "").isprintable()
    (project.folder / "repro.sh").write_text(script)
    environment = {"PATH": os.environ["PATH"]} | variables
    subprocess.run(["bash", "-eu", "repro.sh"], env=environment, check=True, capture_output=True)
    assert not (project.folder / "pwned").exists()
    return script


@pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic", "gemini", "bedrock"])
def test_curl_sends_what_the_run_sent_with_no_secret_set(project, server, sent, monkeypatch, api):
    monkeypatch.setenv("MY_KEY", KEY)
    project.endpoint |= {
        "api": api,
        "base_url": f"http://me:{THIRD}@{server.address}/v1?sig={OTHER}&api-version=1",
        "model": "it's $(touch pwned)",
        "api_key": "${MY_KEY}",
        "headers": {"X-Gateway": f"Bearer {SECRET}", "X-Title": "Acme's desk"},
    }
    project.monitor["params"] = {"temperature": 0.5, "max_tokens": 20, "api_key": f"{SECRET}-p"}
    (project.folder / "dot.png").write_bytes(PNG)
    ask(project, images=["dot.png"], tools=[{"name": "f", "parameters": {"type": "object"}}])
    with_key = project.cli("repro", 1, "c").out
    monkeypatch.delenv("MY_KEY")
    secrets = {"MY_KEY": KEY, "QUERY_SIG": OTHER, "HEADER_X_GATEWAY": SECRET}
    secrets["PARAM_API_KEY"] = f"{SECRET}-p"
    assert replay(project, URL_USER="me", URL_PASSWORD=THIRD, **secrets) == with_key
    original, again = sent
    assert again == original
    assert "Not exact" not in with_key
    with client_of(project, token=None) as client:
        assert SECRET not in client.get("/runs/1").text + client.get("/api/v1/runs/1").text


@pytest.mark.parametrize(
    ("url", "variables"),
    [
        ("http://HOST/{KEY}/v1", {"URL_PATH": KEY}),
        ("http://HOST/key/zqword/v1", {"URL_PATH": "zqword"}),
        ("http://${WHERE}/${TEAM}/v1?app=${APP}", {"WHERE": "HOST", "TEAM": "zq", "APP": "zqa"}),
        ("${BASE}", {"BASE": "http://HOST/zqword/v1/"}),
        ("${BASE}", {"BASE": "http://me:zqpw@HOST/zqword/v1/chat/completions?app=zqa&b=zqb"}),
    ],
)
@pytest.mark.parametrize("api", ["openai", "anthropic", "http"])
def test_nothing_from_a_variable_and_no_key_in_the_path_is_printed(
    project, server, sent, monkeypatch, api, url, variables
):
    url = url.replace("HOST", server.address).replace("{KEY}", KEY)
    variables = {name: value.replace("HOST", server.address) for name, value in variables.items()}
    variables |= {"DESK": "zqdesk", "WHO": "zqwho", "EFFORT": "low"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    params = {"user": "${WHO}", "reasoning_effort": "${EFFORT}"}
    endpoint = {"base_url": url, "model": "fake", "params": params}
    if api == "http":
        endpoint = {"url": url, "body": {"q": "{{input}}", "who": "by ${WHO}"}}
    endpoint |= {"api": api, "retries": 0, "headers": {"X-Title": "the ${DESK}"}}
    project.config["endpoints"]["main"] = endpoint
    ask(project)
    monkeypatch.delenv("WHO")  # the run has stored its value among the params
    assert "zq" not in replay(project, **variables)
    assert sent[1] == sent[0]


def test_an_error_that_echoes_the_path_loses_its_key_and_an_export_is_private(
    project, server, sent
):
    project.endpoint["base_url"] = f"http://{server.address}/{KEY}/v1"
    server.script = [(404, {}, f"Cannot POST /{KEY}/v1/chat/completions".encode())]
    ask(project)
    project.cli("export", "--replies", "-o", "out.csv")
    exported = project.folder / "out.csv"
    assert "Cannot POST /[redacted]/v1" in exported.read_text()
    assert exported.stat().st_mode & 0o077 == 0


def test_the_stored_request_outlives_edits_and_says_so(on_both, sent):
    on_both.monitor["params"] = {"top_p": 1, "seed": 3}
    ask(on_both, input=NASTY + "x" * 140_000)
    assert on_both.json("repro", 1, "c")["caveats"] == []
    on_both.endpoint["model"] = "newer"
    on_both.save(params={})
    on_both.write_cases([1])
    script = replay(on_both)
    assert sent[1] == sent[0]
    assert "Not exact: the model of main has changed to newer" in script
    found = on_both.json("repro", 1, "c")
    assert found["request_id"] == "req'$(touch pwned)"
    assert re.search(r"Request id: req.*\n# Time of the run: 20.*\n.*Served version: v2", script)


@pytest.mark.parametrize(
    "body",
    [
        {"q": "{{input}}", "who": "{{tenant}}", "auth": {"token": OTHER}, "via": "${VIA}"},
        f"token={OTHER}&via=${{VIA}}&q={{{{input}}}}",
    ],
)
def test_an_application_gets_its_fields_and_a_token(project, server, sent, monkeypatch, body):
    monkeypatch.setenv("VIA", f"{THIRD}==")
    project.config["endpoints"]["main"] = {
        "api": "http",
        "url": f"{server.url}/{{{{tenant}}}}?key={SECRET}",
        "headers": {"X-Tenant": "{{tenant}}"},
        "body": body,
        "auth": {"type": "command", "command": ["echo", KEY]},
    }
    ask(project, tenant="a'b [c]")
    secrets = {"BODY_TOKEN": OTHER, "VIA": f"{THIRD}==", "QUERY_KEY": SECRET}
    script = replay(project, ACCESS_TOKEN=KEY, **secrets)
    assert sent[1] == sent[0]
    assert "Not exact" not in script
    (project.folder / "cases.jsonl").unlink()
    code, _, error = project.cli("repro", 1, "c")
    assert (code, "fields are not stored" in error) == (2, True)


def test_a_program_gets_the_same_input_arguments_and_environment(project):
    code = (
        "import os, sys\n"
        "seen = sys.argv[1:], os.environ['DB'], os.environ['A_KEY'], sys.stdin.buffer.read()\n"
        "print(ascii(seen), file=open('seen', 'a'))"
    )
    project.config["endpoints"]["main"] = {
        "api": "command",
        "command": [sys.executable, "-Sc", code, "--token", KEY, "a\t'$(touch pwned)", ""],
        "env": {"A_KEY": OTHER, "DB": f"postgres://me:{THIRD}@db/x"},
    }
    ask(project)
    replay(project, ARG_TOKEN=KEY, ENV_A_KEY=OTHER, ENV_CREDENTIALS=f"me:{THIRD}")
    original, again = (project.folder / "seen").read_text().splitlines()
    assert again == original


def test_curl_signs_for_aws(project, sent):
    pytest.importorskip("botocore")
    keys = {"access_key_id": KEY, "secret_access_key": OTHER, "session_token": THIRD}
    project.endpoint |= {"api": "bedrock", "auth": {"type": "aws", "region": "eu-west-1"} | keys}
    ask(project)
    replay(project, **{f"AWS_{name.upper()}": value for name, value in keys.items()})
    assert sent[1]["body"] == sent[0]["body"]
    assert sent[1]["headers"]["x-amz-security-token"] == THIRD
    scope = rf"Credential={KEY}/\d+/eu-west-1/bedrock/"
    assert re.search(scope, sent[1]["headers"]["authorization"])


def test_a_tool_loop_gives_its_first_step(project, server, sent):
    call = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}
    server.script = [(200, {}, events(chunk(tool_calls=[call]), chunk("tool_calls"), "[DONE]"))]
    ask(project, tools=[{"name": "f", "parameters": {"type": "object"}}], tool_results={"f": 7})
    assert "first step of a tool loop" in replay(project)
    assert sent[2] == sent[0] != sent[1]


def test_an_imported_run_and_a_changed_image_are_not_exact(project, sent, monkeypatch):
    (project.folder / "dot.png").write_bytes(PNG)
    ask(project, images=["dot.png"])
    (project.folder / "dot.png").write_bytes(PNG + b"\0")
    assert "placeholders stand in" in project.cli("repro", 1, "c").out
    (project.folder / "results.csv").write_text(project.cli("export").out)
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", f"sqlite:///{project.folder}/other.db")
    project.json("import", "results.csv")
    assert "the run was imported" in replay(project)


def test_a_blind_case_needs_reveal(project, sent):
    project.monitor["evalset"] = {"cases": "cases.jsonl", "blind": 1}
    ask(project, input="blindmark")
    code, out, error = project.cli("repro", 1, "c", "--json")
    assert (code, out, "--reveal" in error) == (2, "", True)
    assert re.search("(?s)a blind case, revealed.*blindmark", replay(project, "--reveal"))
    with client_of(project, token=None) as client:
        page = client.get("/runs/1/repro?case=c").text
        assert "blindmark" not in page
        (link,) = re.findall(r'href="([^"]*reveal=True)"', page)
        assert "blindmark" in client.get(html.unescape(link)).text


def test_pages_offer_the_command_for_each_broken_case(project):
    run = project.regress()["id"]
    with client_of(project, token=None) as client:
        links = set(re.findall(r'href="([^"]*/repro[^"]*)"', client.get("/incidents/1").text))
        assert {link.rpartition("=")[2] for link in links} == {f"c{n}" for n in range(16)}
        assert f"/runs/{run}/repro?case=c0" in client.get(f"/runs/{run}").text
        page = html.unescape(client.get(f"/runs/{run}/repro?case=c0").text)
        assert project.cli("repro", run, "c0").out.strip() in page
        assert client.get(f"/runs/{run}/repro?case=c0&repeat=2").status_code == 404
    assert "did you mean 'c1'" in project.cli("repro", run, "cc1").err
