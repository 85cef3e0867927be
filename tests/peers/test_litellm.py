"""Through a real LiteLLM proxy with its cache on, two deployments and a fallback."""

import json
import os
import re
import subprocess
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.conftest import skip_or_fail
from tests.fakes import FakeServer, chunk, events
from tests.project import CASES
from tests.waiting import free_port, wait_for

LITELLM = Path(__file__).parents[2] / ".venv/litellm/bin/litellm"
GROUPS = {"dep-a": "main", "dep-b": "main", "dep-c": "spare"}
KEY = f"sk-{uuid.uuid4().hex}"
PRICE = {"input_cost_per_token": 1e-5, "output_cost_per_token": 1e-4}


class Deployment(FakeServer):
    """As complete a reply as LiteLLM needs, streamed or not."""

    def __init__(self):
        super().__init__()
        self.mend()

    def mend(self):
        self.is_wrong = self.is_down = False
        self.requests.clear()

    def answer(self, body):
        if self.is_down:
            return 503, {}, b'{"error": {"message": "the GPU is gone"}}'
        text = "no idea" if self.is_wrong else body["messages"][-1]["content"].split()[-1]
        about = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": "model"}
        usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}
        if body.get("stream"):
            chunks = chunk(content=text) | about, chunk("stop") | about | usage
            return 200, {"content-type": "text/event-stream"}, events(*chunks, "[DONE]")
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return 200, {}, json.dumps({"choices": [choice]} | about | usage).encode()


def config_for(deployments):
    models = [
        {
            "model_name": GROUPS[name],
            "model_info": {"id": name},
            "litellm_params": {"model": "hosted_vllm/model", "api_base": server.url} | PRICE,
        }
        for name, server in deployments.items()
    ]
    # A cooldown would outlast the test that caused it.
    routing = {"fallbacks": [{"main": ["spare"]}], "num_retries": 0, "disable_cooldowns": True}
    caching = {"cache": True, "cache_params": {"type": "local"}}
    return {"model_list": models, "router_settings": routing, "litellm_settings": caching}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    if not LITELLM.exists():
        skip_or_fail("LiteLLM is not installed; use make test-peers")
    folder, port = tmp_path_factory.mktemp("litellm"), free_port()
    command = [LITELLM, "--config", "proxy.yaml", "--host", "127.0.0.1", "--port", str(port)]
    environment = {"PATH": os.environ["PATH"], "LITELLM_MASTER_KEY": KEY}
    environment["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it fetches one
    with ExitStack() as stack:
        deployments = {name: stack.enter_context(Deployment()) for name in GROUPS}
        (folder / "proxy.yaml").write_text(yaml.safe_dump(config_for(deployments)))
        log = stack.enter_context((folder / "log").open("w"))
        process = subprocess.Popen(
            [*command, "--telemetry", "False"], cwd=folder, env=environment, stdout=log, stderr=log
        )
        stack.callback(process.wait)
        stack.callback(process.kill)

        def is_up():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health/liveliness", trust_env=False)

        wait_for(is_up, 180)
        yield f"http://127.0.0.1:{port}/v1", deployments


@pytest.fixture
def deployments(proxy, project):
    """The project calls the proxy, with nothing in its config about one."""
    url, deployments = proxy
    for one in deployments.values():
        one.mend()
    project.endpoint.clear()
    project.endpoint |= {"base_url": url, "model": "main", "api_key": KEY, "retries": 0}
    project.save()
    return deployments


def calls_to(deployments):
    return sum(len(one.requests) for one in deployments.values())


def test_the_proxy_replays_to_a_plain_client(project, deployments):
    body = {"model": "main", "messages": [{"role": "user", "content": "Say again"}]}
    url, key = f"{project.endpoint['base_url']}/chat/completions", f"Bearer {KEY}"

    def is_replayed():  # it stores a reply after sending it
        before = calls_to(deployments)
        httpx.post(url, json=body, headers={"authorization": key}).raise_for_status()
        return calls_to(deployments) == before

    assert not is_replayed()
    wait_for(is_replayed, 10)


@pytest.mark.parametrize("stream", [True, False])
def test_it_is_quiet_while_all_is_well_and_names_the_deployment_that_breaks(
    project, deployments, stream
):
    project.endpoint["stream"] = stream
    project.save()
    assert project.json("check")["ok"]
    for _ in range(6):
        before = calls_to(deployments)
        run = project.run()
        assert calls_to(deployments) - before == CASES
    assert (run["verdict"], run["accuracy"]) == ("healthy", 1)
    assert run["cost_usd"] == pytest.approx(CASES * 0.002)
    assert {one["upstream"] for one in run["served"]} == {"dep-a", "dep-b"}
    assert not project.server.alerts

    deployments["dep-b"].is_wrong = True
    project.run(code=1)
    [alert] = project.server.alerts
    assert re.match(r"m: (\d+) of \1 failed on dep-b, 0 of \d+ on dep-a; accuracy", alert["title"])


def test_traffic_on_the_fallback_is_a_warning(project, deployments):
    project.run(3)
    deployments["dep-b"].is_down = True
    assert project.run()["accuracy"] == 1
    [warning] = project.server.alerts_of("warning")
    assert re.fullmatch(r"m: \d+ of 40 replies came from a fallback \(dep-c\)", warning["title"])
    assert "No reply came from dep-b." in warning["message"]


def test_the_probe_sees_an_outage_that_the_cache_would_hide(project, deployments):
    project.endpoint["probe"] = {"every": "1s"}
    project.save()
    project.run(3)
    service = project.serve()
    wait_for(lambda: len(project.cli("probe", "export").out.splitlines()) >= 3 * 16)
    assert not project.server.alerts

    for one in deployments.values():
        one.is_down = True
    [alert] = wait_for(lambda: project.server.alerts_of("failure"))
    assert "could not be measured" in alert["title"]
    assert "the GPU is gone" in alert["title"] + alert["message"]
    assert service.finished()[0]["trigger"] == "probe"

    for one in deployments.values():
        one.mend()
    assert "measured again" in wait_for(lambda: project.server.alerts_of("success"))[0]["title"]
