"""Runs with known truth, for detection's tests and benchmarks."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.detection.run_data import RunData
from monitor.domain.columns import ERROR, OK, REFUSED

START = datetime(2026, 1, 1, tzinfo=UTC)


class History:
    def __init__(self, cases=200, seed=0, every=timedelta(hours=6), categories=1):
        self.random, self.every, self.runs = np.random.default_rng(seed), every, []
        self.passes = self.random.beta(0.4, 0.1, cases).clip(0.002, 0.998)
        self.sizes = self.random.lognormal(0, 0.5, cases)
        self.keys = [f"c{number}" for number in range(cases)]
        self.categories = [f"k{number % categories}" for number in range(cases)]

    def add(self, runs=1, passes=None, errors=0.0, refusals=0.0, scale=None, **fields):
        """`scale` multiplies measures, by name. `fields` go to each RunData."""
        size = len(self.keys)
        for _ in range(runs):
            failed, refused = (self.random.random(size) < share for share in (errors, refusals))
            correct = (
                self.random.random(size) < (self.passes if passes is None else passes)
            ) & ~refused
            length = self.sizes * self.random.lognormal(0, 0.2, size)
            usual = {"latency_ms": 900, "ttft_ms": 300, "output_tokens": 300, "cost_usd": 0.002}
            measures = {name: value * length for name, value in usual.items()}
            measures |= {
                "input_tokens": np.full(size, 1000.0),
                "cached_tokens": np.full(size, 400.0),
            }
            measures["tokens_per_second"] = 60 * self.random.lognormal(0, 0.1, size)
            self.runs.append(
                RunData(
                    id=str(len(self.runs)),
                    time=START + len(self.runs) * self.every,
                    keys=self.keys,
                    case_ids=self.keys,
                    categories=self.categories,
                    repeats=np.zeros(size, np.int32),
                    status=np.select([failed, refused], [ERROR, REFUSED], OK).astype(np.int8),
                    correct=np.where(failed, -1, correct).astype(np.int8),
                    measures={k: v * (scale or {}).get(k, 1) for k, v in measures.items()},
                    **fields,
                )
            )
        return self

    def add_scores(self, **scores):
        """One run that has only these scores."""
        run = self.add().runs.pop()
        self.runs.append(
            replace(run, correct=np.full_like(run.correct, -1), scores=scores, measures={})
        )
        return self

    def fail(self, runs, share, after_ms, **fields):
        """Runs in which this share of the calls fails after so long, as a timeout does."""
        failing = np.arange(len(self.keys)) < share * len(self.keys)
        for _ in range(runs):
            self.add(errors=failing, **fields)
            self.runs[-1].measures["latency_ms"][failing] = after_ms
        return self


def shifted(passes, logits):
    return 1 / (1 + (1 - passes) / passes * np.exp(logits))
