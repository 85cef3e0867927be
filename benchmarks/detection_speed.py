"""One detection step as a history grows, and a backtest of a million rows."""

import json
import statistics
import time
from dataclasses import replace

from benchmarks.harness import DRIFTBELL, measure, scratch
from monitor.config.detect import Rules
from monitor.detection.detector import Detector
from tests.simulation import START, History


def numbered_runs(count):
    history = History(categories=8)
    for number in range(count):
        run = history.add().runs.pop()
        yield replace(run, id=str(number), time=START + number * history.every)


def time_backtest():
    with scratch() as folder:
        with (folder / "results.csv").open("w") as out:
            out.write("monitor,run,time,case,category,correct,latency_ms,output_tokens,cost_usd\n")
            for run in numbered_runs(5000):
                measures = (run.measures[n] for n in ("latency_ms", "output_tokens", "cost_usd"))
                for case, kind, correct, latency, tokens, cost in zip(
                    run.keys, run.categories, run.correct, *measures, strict=True
                ):
                    out.write(f"m,{run.id},{run.time.isoformat()},{case},{kind},{correct},")
                    out.write(f"{latency:.0f},{tokens:.0f},{cost:.6f}\n")
        usage = measure([DRIFTBELL, "backtest", "results.csv", "--json"], folder)
        incidents = json.loads((folder / "output").read_text())
    print(f"backtest of 1,000,000 healthy rows: {usage}, {len(incidents)} incidents")


def time_steps():
    detector, rules, took = Detector(), Rules(), []
    for run in numbered_runs(10_000):
        began = time.perf_counter()
        detector.observe(run, rules)
        state = json.dumps(detector.state.dump())
        took.append(1000 * (time.perf_counter() - began))
        if len(took) in (1000, 10_000):
            print(
                f"a step after {len(took):,} runs of 200 cases: median "
                f"{statistics.median(took[-500:]):.1f} ms, slowest of 500 "
                f"{max(took[-500:]):.1f} ms, {len(state):,} bytes of state"
            )


if __name__ == "__main__":
    time_backtest()
    time_steps()
