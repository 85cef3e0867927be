"""The CPU time of a probe detection step, with its state restored and saved, and the state's size.

python -m benchmarks.probe_step
"""

import gc
import json
import random
import statistics
import time

from monitor.clock import now
from monitor.detection.probe.detector import ProbeDetector
from monitor.domain.probe import Check, ProbeReply

# The checks of each model in turn: enough to fill every remembered state, and then the baseline.
STRETCHES = (24, 24, 24, 80, 3)


def reply(model: int, prompt: int, rng: random.Random) -> ProbeReply:
    logprobs = {f"t{(n + model) % 20}": -1 - n / 2 + rng.gauss(0, 0.1) for n in range(20)}
    answer = str(int(rng.expovariate(0.5)))
    return ProbeReply(prompt=str(prompt), answer=answer, logprobs=logprobs, input_tokens=30)


def measure(prompts: int, repeats: int) -> str:
    rng, stored, times, size = random.Random(0), "{}", [], 0
    for model, checks in enumerate(STRETCHES):
        for _ in range(checks):
            replies = [reply(model, prompt, rng) for prompt in range(prompts)] * repeats
            check = Check(id=str(len(times)), endpoint="e", time=now(), replies=replies)
            started = time.process_time()
            detector = ProbeDetector(json.loads(stored))
            detector.observe(check)
            stored = json.dumps(detector.state())
            times.append(1000 * (time.process_time() - started))
            size = max(size, len(stored))
    median, longest = statistics.median(times), max(times)
    return f"median {median:.0f} ms, longest {longest:.0f} ms, state {size / 1000:.0f} kB"


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as the command does
    first = Check(endpoint="e", time=now(), replies=[reply(0, 0, random.Random(0))])
    ProbeDetector({}).observe(first)  # compiles the records
    for shape in ((16, 1), (32, 8)):
        print("{} prompts, {} of each:".format(*shape), measure(*shape))
