import asyncio
import json
import os
import socket
import time
from types import SimpleNamespace

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from monitor.config.endpoint import EndpointConfig
from monitor.config.load import load_config
from monitor.endpoints.credentials import credentials_for
from monitor.endpoints.endpoint import open_endpoint
from monitor.endpoints.signin import tokens
from monitor.errors import InputError
from tests.endpoints.conftest import HELLO
from tests.endpoints.identity import CLIENT_SECRET, Guarded, is_signed
from tests.waiting import free_port

AWS_ID, AWS_SECRET = "AKIDEXAMPLE1", "wJalrXUtnFEMI/K7MDENG+EXAMPLEKEY"
AWS = {"type": "aws", "access_key_id": AWS_ID, "secret_access_key": AWS_SECRET}


@pytest.fixture
def server(monkeypatch):
    """No library may find a developer's credentials, or reach past this machine."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    with Guarded() as running:
        yield running


@pytest.fixture
def oauth(server):
    client = {"client_id": "bot", "client_secret": CLIENT_SECRET}
    return {"type": "oauth2", "token_url": server.token_url, **client}


@pytest.fixture
def clock(monkeypatch):
    moved = SimpleNamespace(seconds=0, time=lambda: time.time() + moved.seconds)
    monkeypatch.setattr(tokens, "time", moved)
    return moved


@pytest.fixture
def calls(project):
    """Makes `each` calls at once, and as many after each step. Gives the replies' errors."""

    def make(*steps, each=1, **settings):
        project.endpoint |= settings
        project.save()

        async def complete():
            endpoint, replies = open_endpoint("main", load_config().endpoints["main"]), []
            for step in (lambda: None, *steps):
                step()
                replies += await asyncio.gather(*(endpoint.complete(HELLO) for _ in range(each)))
            await endpoint.aclose()
            return [reply.error for reply in replies]

        return asyncio.run(complete())

    return make


def test_a_run_signs_in_once_and_keeps_no_token(project, server, oauth):
    project.endpoint["auth"] = oauth | {"scope": "api://x/.default"}
    project.write_cases(range(12))
    project.save()
    server.wrong, server.wrong_text = [3], "you sent issued-token-1"
    finished = project.cli("run", "m", "--json")
    assert (finished.code, server.refused) == (0, 0)
    assert [form["scope"] for form in server.forms] == ["api://x/.default"]
    stored = b"".join(file.read_bytes() for file in project.folder.glob("driftbell.db*"))
    kept = stored.decode("latin-1") + finished.out + finished.err
    assert "you sent [redacted]" in kept
    assert "issued-token" not in kept and CLIENT_SECRET not in kept


def test_a_revoked_token_is_replaced_once_for_all_calls(calls, server, oauth):
    assert calls(server.valid.clear, each=8, auth=oauth) == [None] * 16
    assert len(server.issued) == 2


def test_a_second_refusal_is_final(calls, server, oauth):
    server.admits = lambda request, body: False
    [error] = calls(auth=oauth, retries=3)
    assert "not Bearer [redacted]; check the endpoint's auth" in error
    assert (len(server.issued), server.refused) == (2, 2)


@pytest.mark.parametrize(("seconds", "issued"), [(3000, 1), (3400, 2)])
def test_a_token_is_renewed_before_it_expires(calls, server, oauth, clock, seconds, issued):
    assert calls(lambda: setattr(clock, "seconds", seconds), each=3, auth=oauth) == [None] * 6
    assert (len(server.issued), server.refused) == (issued, 0)


def test_a_token_outlasts_its_servers_outage_until_it_expires(calls, server, oauth, clock):
    def outage_at(seconds):
        clock.seconds, server.token_script = seconds, [(503, {}, b"")]

    errors = calls(lambda: outage_at(3400), lambda: outage_at(3700), auth=oauth)
    assert errors[:2] == [None, None] and "answered HTTP 503" in errors[2]
    assert len(server.forms) == 3


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
def test_a_token_is_a_bearer_on_every_api(calls, server, oauth, api):
    server.answer = lambda body: (500, {}, b"")
    calls(auth=oauth, api=api, api_key="unused-key-1")
    assert (len(server.requests), server.refused) == (1, 0)
    assert "unused-key-1" not in str(server.requests[0]["headers"])


def test_a_server_that_takes_only_basic_is_remembered(calls, server, oauth):
    server.only_basic = True
    assert calls(server.valid.clear, auth=oauth) == [None, None]
    assert len(server.forms) == 3


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "answered HTTP 401 (invalid_client: [redacted]); check token_url"),
        ((200, {}, b"<html>"), "gave no access_token"),
        ((200, {}, b" " * 200_000), "gave no access_token"),
        ((200, {}, b'{"access_token": "a\\r\\nb"}'), "gave no access_token"),
        ((307, {"location": "/token"}), "answered HTTP 307"),
    ],
    ids=["refused", "page", "huge", "broken", "redirect"],
)
def test_a_failing_token_server_is_named(calls, server, oauth, answer, message):
    server.secret, server.token_script = "another", [answer] if answer else []
    assert f"cannot sign in: the token server {server.address} {message}" in calls(auth=oauth)[0]
    assert not server.requests


def test_calls_that_wait_together_share_one_failure(server, oauth):
    server.token_script = [(503, {}, b"")]
    credentials = credentials_for(EndpointConfig(base_url=server.url, model="m", auth=oauth), dict)

    async def together():
        asking = (credentials.authorize("POST", httpx.URL(server.url), b"") for _ in range(5))
        return await asyncio.gather(*asking, return_exceptions=True)

    assert [failure.retry for failure in asyncio.run(together())] == [True] * 5
    assert len(server.forms) == 1


def test_a_token_server_that_is_down_is_named(calls, oauth):
    [error] = calls(auth=oauth | {"token_url": f"http://127.0.0.1:{free_port()}/token"})
    assert "no answer from the token server" in error and "connection refused" in error


def test_a_command_runs_in_the_configs_folder_once_for_each_token(calls, project, server):
    def rotate(token="second-token"):
        (project.folder / "$token").write_text(f"{token}\n")
        server.valid = {f"Bearer {token}"}

    rotate("first-token")
    command = ["sh", "-c", 'echo >> runs; cat "$0"', "$token"]
    assert calls(rotate, each=4, auth={"type": "command", "command": command}) == [None] * 8
    assert (project.folder / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sh", "-c", "echo bad $0 >&2; exit 3", "hunter-22"], "code 3: bad [redacted]"),
        (["no-such-program"], "'no-such-program' cannot start"),
        (["true"], "printed nothing"),
        (["echo", "your token is", 12], "printed more than a token"),
        (["head", "-c", "1000000", "/dev/zero"], "printed more than 64 kB"),
    ],
)
def test_a_failing_command_is_explained(calls, command, message):
    assert message in calls(auth={"type": "command", "command": command})[0]


def test_a_command_has_a_deadline(calls, monkeypatch):
    monkeypatch.setattr(tokens, "SIGN_IN_SECONDS", 0.1)
    assert "within 0.1 s" in calls(auth={"type": "command", "command": ["sleep", 20]})[0]


@pytest.mark.parametrize("source", ["config", "variables", "profile"])
def test_aws_requests_are_signed(calls, project, server, monkeypatch, source):
    keys = {"access_key_id": AWS_ID, "secret_access_key": AWS_SECRET, "session_token": "session-1"}
    auth = {"type": "aws", "region": "eu-west-1"}
    if source == "config":
        auth |= keys
    elif source == "variables":
        (project.folder / ".env").write_text("\n".join(f"AWS_{k.upper()}={keys[k]}" for k in keys))
    else:
        file = project.folder / "credentials"
        file.write_text("[ops]\n" + "\n".join(f"aws_{key}={keys[key]}" for key in keys))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
        monkeypatch.setenv("AWS_CONFIG_FILE", str(project.folder / "none"))
        auth["profile"] = "ops"
    server.admits = lambda *sent: is_signed(*sent, AWS_ID, AWS_SECRET, "eu-west-1/bedrock")
    url = f"http://{server.address}/model/a%3A0%2Fb/v1?z=1&a=x/y%20z"
    assert calls(auth=auth, base_url=url) == [None]
    assert server.requests[0]["headers"]["x-amz-security-token"] == "session-1"
    assert "HTTP 401" in calls(auth=auth | {"region": "us-east-1"})[0]


@pytest.mark.parametrize(
    ("host", "scope"),
    [
        ("bedrock-runtime-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1/bedrock"),
        ("vpce-1.bedrock-runtime.eu-west-1.vpce.amazonaws.com", "eu-west-1/bedrock"),
        ("bedrock-mantle.us-east-1.api.aws", "us-east-1/bedrock-mantle"),
        ("runtime.sagemaker.us-east-2.amazonaws.com", "us-east-2/sagemaker"),
        ("abc.lambda-url.eu-west-1.on.aws", "eu-west-1/lambda"),
    ],
)
def test_the_host_gives_the_region_and_service(host, scope):
    config = EndpointConfig(base_url=f"https://{host}", model="m", auth=AWS)
    signing = credentials_for(config, dict).authorize("POST", httpx.URL(config.base_url), b"")
    assert f"/{scope}/aws4_request" in asyncio.run(signing).headers["Authorization"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_google_signs_an_assertion_with_the_latest_key(calls, project, server):
    def new_key(known=True):
        key = rsa.generate_private_key(65537, 1024)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        pem = key.private_bytes(*form, serialization.NoEncryption()).decode()
        account = {"type": "service_account", "client_email": "bot@example.com", "project_id": "p"}
        account |= {"private_key": pem, "token_uri": server.token_url}
        (project.folder / "key.json").write_text(json.dumps(account))
        server.public_key = key.public_key() if known else server.public_key
        server.valid.clear()

    new_key()
    auth = {"type": "google", "credentials_file": "key.json"}
    spoil = (project.folder / "key.json").write_text
    errors = calls(new_key, lambda: new_key(False), lambda: spoil("[]"), each=2, auth=auth)
    assert errors[:4] == [None] * 4 and len(server.issued) == 2
    assert "cannot sign in to Google: invalid_client" in errors[4]
    assert "key.json holds no usable key" in errors[6]


@pytest.mark.parametrize(
    "settings",
    [{"api_key": "${file:key}"}, {"headers": {"Authorization": "Bearer ${file:key}"}}],
)
def test_a_key_that_is_rotated_in_mid_call_is_picked_up(calls, project, server, settings):
    file = project.folder / "key"
    file.write_text(" first-key-1\r\n", "utf-8-sig")

    def admits(request, body):
        file.write_text("second-key-2\n")
        return request.headers["authorization"] == "Bearer second-key-2"

    def refuse():
        server.admits = lambda request, body: False

    server.admits = admits
    errors = calls(file.unlink, lambda: file.write_text("a\nb"), refuse, **settings)
    assert errors[:3] == [None] * 3
    assert "[redacted]" in errors[3] and "second-key-2" not in errors[3]
    sent = [request["headers"]["authorization"] for request in server.requests]
    assert sent == ["Bearer first-key-1", *["Bearer second-key-2"] * 4]


def test_a_rotated_client_secret_is_picked_up(calls, project, server, oauth):
    def rotate(secret="second-secret"):
        (project.folder / "secret").write_text(secret)
        server.secret, server.valid = secret, set()

    rotate("first-secret")
    assert calls(rotate, auth=oauth | {"client_secret": "${file:secret}"}) == [None, None]


def test_a_file_can_hold_the_key_when_there_is_no_config(project, monkeypatch):
    (project.folder / "driftbell.yaml").unlink()
    (project.folder / "key").write_text("from-a-file\n")
    variables = {"BASE_URL": project.server.url, "MODEL": "${M}", "API_KEY": "${file:key}"}
    for name, value in variables.items():
        monkeypatch.setenv(f"DRIFTBELL_{name}", value)
    endpoint = load_config().endpoints["default"]
    assert (endpoint.model, endpoint.api_key.get_secret_value()) == ("${M}", "from-a-file")


def test_files_serve_any_key_and_alert_urls_follow_them(project, monkeypatch):
    for name in ("model", "hook"):
        (project.folder / name).write_text(f"the-{name}\n")
    project.endpoint["model"] = "${file:model} $${file:model}"
    project.config["alerts"] = {"a": "json://${file:hook}", "b": {"url": "json://${file:hook}"}}
    project.save()
    monkeypatch.chdir(project.folder.parent)
    config = load_config(project.folder / "driftbell.yaml")
    assert config.endpoints["main"].model == "the-model ${file:model}"
    assert project.folder / "model" in config.files
    (project.folder / "hook").write_text("other")
    assert {one.url.get_secret_value() for one in config.alerts.values()} == {"json://other"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key": "${file:run/secrets/k}"}, "api_key: ${file:run/secrets/k}: cannot read"),
        ({"api_key": "${file:.}"}, "not a file"),
        ({"api_key": "${file:empty}"}, "the file is empty"),
        ({"api": "${file:secret}"}, "'${file:secret}' is not valid"),
        ({"auth": {"type": "oauth"}}, "main.auth: needs a `type` of oauth2, command"),
        ({"auth": {"type": "oauth2"}}, "main.auth: the key 'token_url' is missing"),
        ({"auth": {"type": "aws", "regoin": "x"}}, "did you mean 'region'"),
        ({"auth": {"type": "aws", "secret_access_key": "Zq7hunter"}}, "needs both"),
        ({"auth": {"type": "command", "command": "get Zq7hunter"}}, "should be a list"),
        ({"auth": {"type": "google", "credentials_file": "none"}}, "no such file"),
        ({"auth": AWS}, "names no AWS region"),
        ({"auth": AWS, "headers": {"Authorization": "x"}}, "keep one"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(project, settings, message):
    (project.folder / "empty").write_text("\n")
    (project.folder / "secret").write_text("Zq7hunter")
    project.endpoint |= settings
    project.save()
    with pytest.raises(InputError) as mistake:
        config = load_config()
        config.require()
        open_endpoint("main", config.endpoints["main"])
    assert message in str(mistake.value) and "Zq7hunter" not in str(mistake.value)


def test_an_application_signs_in_too(calls, project, server, oauth):
    project.endpoint.clear()
    body = {"model": "bot", "messages": [{"role": "user", "content": "{{input}}"}]}
    reply = {"delta": "choices[0].delta.content"}
    assert (
        calls(api="http", url=server.url, body=body, reply=reply, auth=oauth, each=3) == [None] * 3
    )
    assert (len(server.forms), server.refused) == (1, 0)
