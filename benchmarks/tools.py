"""The same job for each tool: ask, grade and store. Each gives its usage and its own latencies."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import DRIFTBELL, environment, measure, write_project

INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match

@task
def say():
    samples = [Sample(id=str(n), input=f"Say {n}", target=str(n)) for n in range(%d)]
    return Task(dataset=samples, scorer=match())
"""


def driftbell(folder, url, delay, cases, concurrency):
    endpoint = {"base_url": url, "model": str(delay), "concurrency": concurrency}
    monitor = {"endpoint": "e", "detect": {"warmup": 0}}
    write_project(folder, cases, {"e": endpoint}, {"m": monitor})
    usage = measure([DRIFTBELL, "run", "m"], folder)
    results = _json_from([DRIFTBELL, "show", "1", "--json"], folder)["results"]
    return usage, {one["case"]: one["latency_ms"] for one in results if one["correct"]}


def bare(folder, url, delay, cases, concurrency):
    script = Path(__file__).with_name("bare.py")
    usage = measure([sys.executable, script, url, delay, cases, concurrency], folder)
    return usage, json.loads((folder / "output").read_text())


def promptfoo(program, folder, url, delay, cases, concurrency):
    provider = {"id": f"openai:chat:{delay}", "config": {"apiBaseUrl": url, "apiKey": "none"}}
    tests = [
        {"vars": {"n": str(n)}, "assert": [{"type": "equals", "value": str(n)}]}
        for n in range(cases)
    ]
    config = {"prompts": ["Say {{n}}"], "providers": [provider], "tests": tests}
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    quiet = {f"PROMPTFOO_DISABLE_{part}": "1" for part in ("TELEMETRY", "UPDATE", "SHARING")}
    quiet["PROMPTFOO_CONFIG_DIR"] = str(folder / "promptfoo")
    options = f"eval --no-cache --no-table --no-progress-bar -j {concurrency}".split()
    usage = measure([program, *options], folder, **quiet)
    measure([program, "export", "eval", "latest", "-o", "out.json"], folder, **quiet)
    results = json.loads((folder / "out.json").read_text())["results"]["results"]
    return usage, {one["vars"]["n"]: one["latencyMs"] for one in results if one["success"]}


def inspect(program, folder, url, delay, cases, concurrency):
    (folder / "say.py").write_text(INSPECT_TASK % cases)
    options = f"--model openai-api/local/{delay} --max-connections {concurrency} --display none"
    variables = {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none", "XDG_DATA_HOME": str(folder)}
    usage = measure([program, "eval", "say.py", *options.split()], folder, **variables)
    (log,) = (folder / "logs").glob("*.eval")
    samples = _json_from([program, "log", "dump", log], folder)["samples"]
    right = (one for one in samples if one["scores"]["match"]["value"] == "C")
    return usage, {one["id"]: 1000 * one["output"]["time"] for one in right}


def _json_from(command, folder):
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment()))
