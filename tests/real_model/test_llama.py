"""Opt-in tests against a real llama.cpp server. docs/methods/architecture.md says how."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.shared import SHARED
from tests.waiting import free_port, wait_for

SERVER, MODELS = (os.environ.get(f"DRIFTBELL_TEST_{name}") for name in ("LLAMA_SERVER", "MODELS"))
QUESTIONS = os.environ.get("DRIFTBELL_TEST_QUESTIONS", str(SHARED / "real-model/easy.jsonl"))
HOUR = 3600

pytestmark = pytest.mark.skipif(
    not (SERVER and MODELS), reason="set DRIFTBELL_TEST_LLAMA_SERVER and DRIFTBELL_TEST_MODELS"
)


@contextmanager
def llama(quantisation, port, *more):
    options = "--alias smol --host 127.0.0.1 -c 1024 -np 1 -t 1 --cache-ram 0 --offline --no-webui"
    command = [SERVER, "-m", Path(MODELS, f"{quantisation}.gguf"), "--port", str(port)]
    process = subprocess.Popen([*command, *options.split(), *more], stderr=subprocess.DEVNULL)

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    try:
        wait_for(is_up)
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def port(project):
    chosen = free_port()
    project.endpoint.update(base_url=f"http://127.0.0.1:{chosen}/v1", model="smol")
    project.endpoint.update(concurrency=1, retries=6)
    project.save(
        evalset={"cases": QUESTIONS, "grader": "contains"},
        params={"temperature": 0.7, "max_tokens": 16},
    )
    return chosen


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic"])
def test_each_adapter_reads_a_real_server(project, port, api, stream):
    questions = Path(QUESTIONS).read_text().splitlines()
    (project.folder / "few.jsonl").write_text("\n".join(questions[:8]))
    project.endpoint.update(api=api, stream=stream)
    project.save(evalset={"cases": "few.jsonl", "grader": "contains"})
    with llama("Q8_0", port):
        run = project.run()
    assert (run["graded"], run["model_version"]) == (8, "smol")
    assert run["correct"] > 0
    assert run["served"][0]["weights"].startswith("size:")
    assert run["input_tokens"] > 8 * 30
    assert 8 <= run["output_tokens"] <= 8 * 16
    assert (run["ttft_p50_ms"] is not None) == stream


def test_a_silent_swap_alerts_and_swapping_back_resolves(project, server, port):
    project.save(schedule="every 20s")

    def about_accuracy(kind):
        return [
            one for one in server.alerts_of(kind) if "accuracy" in one["title"] + one["message"]
        ]

    with llama("Q8_0", port):
        service = project.serve()
        wait_for(lambda: len(service.finished()) >= 6, HOUR, every=1)
        assert server.alerts == []
    with llama(os.environ.get("DRIFTBELL_TEST_WORSE", "Q4_0"), port):
        wait_for(lambda: about_accuracy("failure"), HOUR, every=1)
    with llama("Q8_0", port):
        wait_for(lambda: about_accuracy("success"), HOUR, every=1)
    print(project.cli("history").out, *server.alerts, sep="\n")
    assert (len(about_accuracy("failure")), len(about_accuracy("success"))) == (1, 1)
    assert any("served version changed" in one["title"] for one in server.alerts_of("info"))
