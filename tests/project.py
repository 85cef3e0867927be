"""A user's folder, driven from outside through the command and HTTP."""

import io
import json
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import httpx
import yaml

from monitor.cli.main import main
from tests import processes
from tests.waiting import free_port, wait_until_healthy

CASES = 40


class Finished(NamedTuple):
    code: int
    out: str
    err: str


class Project:
    def __init__(self, folder, server):
        self.folder, self.server, self.processes = folder, server, []
        self.endpoint = {"base_url": server.url, "model": "fake", "retries": 0}
        self.endpoint["price"] = {"input": 10, "output": 100}
        self.monitor = {"endpoint": "main", "evalset": "cases.jsonl"}
        self.config = {
            "endpoints": {"main": self.endpoint},
            "monitors": {"m": self.monitor},
            "alerts": {"ops": {"url": self.hook("ops")}},
        }
        self.write_cases(range(CASES))
        self.save()

    def hook(self, name):
        return f"json://{self.server.address}/hook/{name}"

    def write_cases(self, numbers, name="cases.jsonl"):
        cases = (
            {"id": f"c{n}", "input": f"Say {n}", "expected": n, "category": ("even", "odd")[n % 2]}
            for n in numbers
        )
        (self.folder / name).write_text("\n".join(map(json.dumps, cases)))

    def save(self, **monitor):
        self.monitor.update(monitor)
        (self.folder / "driftbell.yaml").write_text(yaml.safe_dump(self.config))

    def cli(self, *arguments):
        """In this process, which is quicker than starting another."""
        out, err = io.StringIO(), io.StringIO()
        argv = patch.object(sys, "argv", ["driftbell", *map(str, arguments)])
        with argv, redirect_stdout(out), redirect_stderr(err):
            try:
                main()
            except SystemExit as exit_:
                return Finished(exit_.code, out.getvalue(), err.getvalue())
        raise AssertionError("the command did not exit")

    def json(self, *arguments, code=0):
        finished = self.cli(*arguments, "--json")
        assert finished.code == code, finished
        return json.loads(finished.out)

    def run(self, times=1, name="m", code=0):
        return [self.json("run", name, code=code) for _ in range(times)][-1]

    def regress(self):
        """A baseline, then a run that opens an accuracy incident."""
        self.run(3)
        self.server.wrong = range(16)
        return self.run(code=1)

    def start(self, *arguments):
        log = self.folder / f"process-{len(self.processes)}.log"
        process = processes.start([*map(str, arguments)], self.folder, log)
        self.processes.append(process)
        process.log = log.read_text
        return process

    def serve(self, *arguments, wait=True):
        port = free_port()
        process = self.start("serve", "--port", port, *arguments)
        process.url = f"http://127.0.0.1:{port}"
        process.http = httpx.Client(base_url=process.url, timeout=60)
        process.items = lambda what: process.http.get(f"/api/v1/{what}").json()["items"]
        process.finished = lambda name="m": [
            run for run in process.items(f"runs?limit=1000&monitor={name}") if run["finished_at"]
        ]
        if wait:
            wait_until_healthy(process)
        return process

    def stop_all(self):
        for process in self.processes:
            process.send_signal(signal.SIGKILL)
            process.wait()
        assert not any("Traceback" in process.log() for process in self.processes), [
            process.log() for process in self.processes
        ]
