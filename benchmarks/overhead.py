"""What driftbell costs, and adds to the latency that it reports, beside other tools."""

import argparse
import os
import statistics
import sys
import time
from functools import partial

import httpx

from benchmarks import tools
from benchmarks.endpoint import simulated_endpoint
from benchmarks.harness import DRIFTBELL, measure, scratch, serving, write_project

# Cases, delay in milliseconds, concurrency.
JOBS = ((2000, 0, 32), (2000, 200, 64), (2000, 2000, 256))
LARGE_JOB = (20_000, 0, 32)
PAGES = ("/", "/monitors/busy", "/runs", "/versions", "/api/v1/runs", "/metrics")


def excess(reported, address):
    truth = httpx.get(f"{address}/truth", trust_env=False).json()
    cuts = statistics.quantiles((reported[case] - true for case, true in truth.items()), n=20)
    return f"reported minus true: p50 {cuts[9]:.1f} ms, p95 {cuts[18]:.1f} ms"


def run_job(name, tool, address, cases, delay, concurrency):
    with scratch() as folder:
        usage, reported = tool(folder, f"{address}/v1", delay, cases, concurrency)
    assert len(reported) == cases, f"{name} passed {len(reported)} of {cases}"
    figures = excess(reported, address) if delay else usage
    print(f"{cases} replies of {delay} ms at {concurrency}: {name:10} {figures}", flush=True)


def run_under_load(address):
    """One monitor is timed while another never rests, and a page is opened every 0.1 s."""
    endpoints = {
        "timed": {"base_url": f"{address}/v1", "model": "200", "concurrency": 64},
        "busy": {"base_url": f"{address}/v1", "model": "0", "concurrency": 8},
    }
    monitors = {
        "timed": {"endpoint": "timed", "detect": {"warmup": 0}},
        "busy": {"endpoint": "busy", "schedule": "every 1s"},
    }
    with scratch() as folder:
        write_project(folder, 2000, endpoints, monitors)
        with serving(folder) as service:

            def finished(monitor):
                runs = service.http.get(f"/api/v1/runs?monitor={monitor}").json()["items"]
                return [run["id"] for run in runs if run["finished_at"]]

            def browse_until(monitor, runs):
                for turn in range(3000):
                    if len(finished(monitor)) >= runs:
                        return turn
                    service.http.get(PAGES[turn % len(PAGES)]).raise_for_status()
                    time.sleep(0.1)
                raise TimeoutError(monitor)

            browse_until("busy", 4)
            before = len(finished("busy"))
            service.http.post("/api/v1/monitors/timed/run")
            pages = browse_until("timed", 1)
            beside = len(finished("busy")) - before
            results = service.http.get(f"/api/v1/runs/{finished('timed')[0]}").json()["results"]
    figures = excess({one["case"]: one["latency_ms"] for one in results}, address)
    print(f"beside {beside} other runs of 2000 cases and {pages} pages: {figures}")


def time_help():
    with scratch() as folder:
        seconds = [measure([DRIFTBELL, "--help"], folder).seconds for _ in range(11)]
    print(f"driftbell --help: {statistics.median(seconds):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--promptfoo", help="the path of its command")
    parser.add_argument("--inspect", help="the path of its command")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    peers = {name: path for name in ("promptfoo", "inspect") if (path := getattr(options, name))}
    if peers and not options.isolated:
        # promptfoo calls its maker even with telemetry off, so it gets a network of loopback alone.
        again = [sys.executable, "-m", "benchmarks.overhead", "--isolated", *sys.argv[1:]]
        script = 'ip link set lo up && exec "$@"'
        os.execvp("unshare", ["unshare", "--net", "sh", "-c", script, "sh", *again])
    chosen = {"driftbell": tools.driftbell, "aiohttp": tools.bare}
    chosen |= {name: partial(getattr(tools, name), path) for name, path in peers.items()}
    time_help()
    with simulated_endpoint() as address:
        for job in JOBS:
            for name, tool in chosen.items():
                run_job(name, tool, address, *job)
        run_job("driftbell", tools.driftbell, address, *LARGE_JOB)
        run_under_load(address)


if __name__ == "__main__":
    main()
