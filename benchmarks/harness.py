"""Starting processes, and counting what they use."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.waiting import free_port, wait_until_healthy

DRIFTBELL = str(Path(sys.executable).with_name("driftbell"))


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.megabytes:.0f} MB"


def environment(**variables):
    """Without the user's own settings, so that no benchmark can reach their database."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("DRIFTBELL_") and not name.lower().endswith("_proxy")
    }
    return kept | variables


def measure(command, folder, **variables):
    """Run a command to its end. What it prints goes to `output` in its folder."""
    began = time.perf_counter()
    with Path(folder, "output").open("w") as out, Path(folder, "errors").open("w") as errors:
        options = {"cwd": folder, "env": environment(**variables), "stdout": out, "stderr": errors}
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options)
        _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, Path(folder, "errors").read_text()[-2000:]
    return Usage(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="driftbell-benchmark-") as folder:
        yield Path(folder)


def write_project(folder, cases, endpoints, monitors, **more):
    rows = (
        {"id": str(n), "input": f"Say {n}", "expected": str(n), "category": f"kind-{n % 8}"}
        for n in range(cases)
    )
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {
        "endpoints": {
            name: {"price": {"input": 3, "output": 15}} | own for name, own in endpoints.items()
        },
        "monitors": {name: {"evalset": "cases.jsonl"} | own for name, own in monitors.items()},
    }
    (folder / "driftbell.yaml").write_text(json.dumps(config | more))


@contextmanager
def serving(folder, **variables):
    """A `driftbell serve` process, with a client for it as `http`."""
    port = free_port()
    with (folder / f"serve-{port}.log").open("w") as log:
        command = [DRIFTBELL, "serve", "--port", str(port)]
        process = subprocess.Popen(command, cwd=folder, env=environment(**variables), stderr=log)
    process.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    process.log = Path(log.name).read_text
    try:
        wait_until_healthy(process)
        yield process
    finally:
        process.terminate()
        process.wait()
    assert "Traceback" not in process.log(), process.log()[-3000:]


def resident_megabytes(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
