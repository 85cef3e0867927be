"""The real Inspect and the real pytest as harnesses under `serve`, asking a model on loopback."""

import json
import sys
import uuid
from pathlib import Path

import pytest

from tests.conftest import skip_or_fail
from tests.own_evals import use
from tests.waiting import wait_for

INSPECT = Path(__file__).parents[2] / ".venv/inspect/bin/inspect"
TASK = """
import random

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact


@task
def echo():
    # In another order each time, so the ids that Inspect gives say nothing.
    numbers = random.sample(range(30), 30)
    return Task([Sample(input=f"Say {n}", target=str(n)) for n in numbers], scorer=exact())
"""
TESTS = """
import os

import httpx
import pytest


@pytest.fixture(scope="session")
def client():
    return httpx.Client(base_url=os.environ["MODEL_BASE_URL"])


@pytest.mark.parametrize("number", range(30))
def test_echo(client, number):
    body = {"model": "echo", "messages": [{"role": "user", "content": f"Say {number}"}]}
    reply = client.post("chat/completions", json=body).json()
    assert reply["choices"][0]["message"]["content"] == str(number)
"""


@pytest.fixture
def model(server, monkeypatch):
    def answer(body):
        number = int(body["messages"][-1]["content"].split()[-1])
        message = {"role": "assistant", "content": "no" if number in server.wrong else str(number)}
        reply = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": 1,
            "model": "echo-0101",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        return 200, {"content-type": "application/json"}, json.dumps(reply).encode()

    monkeypatch.setattr(server, "answer", answer)
    return server


def drop_under_serve(project, model, command):
    """Return the last run of the baseline, and the alert."""
    env = {"MODEL_BASE_URL": model.url, "MODEL_API_KEY": "none", "HOME": str(project.folder)}
    use(project, harness={"command": command, "env": env}, schedule="every 1d")
    service = project.serve()
    wait_for(lambda: service.finished())
    assert service.finished()[0]["problem"] is None
    good = wait_for(lambda: service.finished()[2:] and service.finished()[0], seconds=180)
    assert (good["accuracy"], good["watched"], model.alerts) == (1, 30, [])

    model.wrong = range(12)
    project.save(schedule="every 1s")
    (alert, *_) = wait_for(lambda: model.alerts_of("failure"))
    assert "accuracy fell 40.0 points" in alert["title"]
    service.terminate()
    assert service.wait() == 0
    return good, alert


def test_a_drop_in_an_inspect_task_alerts(project, model):
    if not INSPECT.exists():
        skip_or_fail("Inspect is not installed; `make test-peers` installs it")
    (project.folder / "task.py").write_text(TASK)
    command = [str(INSPECT), "eval", "task.py", "--model", "openai-api/model/echo"]
    good, _ = drop_under_serve(project, model, [*command, "--log-dir", "{{output}}"])
    assert (good["model_version"], good["input_tokens"]) == ("echo-0101", 3000)


def test_a_drop_in_a_pytest_suite_alerts(project, model):
    (project.folder / "test_echo.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "test_echo.py", "--junitxml={{output}}/report.xml"]
    _, alert = drop_under_serve(project, model, command)
    assert "test_echo[0]" in alert["message"]
