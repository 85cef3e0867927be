"""One monitor's runs go in, in order, and verdicts and incident events come out.

The state is small JSON that names runs by id. A detector rebuilt from it decides as the old one
would have, so live runs, several workers and `backtest` all agree.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from monitor.config.detect import Rules
from monitor.detection.accuracy import AccuracyWatch
from monitor.detection.evalue import MAX_REFERENCE
from monitor.detection.failures import FailureWatch
from monitor.detection.frame import Frame, Loader
from monitor.detection.levels import LevelWatch
from monitor.detection.limits import check_limits
from monitor.detection.model import (
    REGRESSIONS,
    BaselineChange,
    Event,
    Evidence,
    Outcome,
    RunData,
    Verdict,
)
from monitor.detection.rates import RateWatch
from monitor.detection.versions import Versions
from monitor.detection.watch import Alarm, Memory, News, Step

RATES = ("accuracy", "refusals", "errors")
LEVELS = ("latency", "cost", "tokens")
WATCHES = (*RATES, *LEVELS)
BACK_TO_BACK = ("warmup", "confirm")  # these hit a warm cache and share any passing spike
UNMEASURED_RUNS = 2
ACCEPTED_RUNS = 10  # when nothing is open to say since when

State = dict[str, Any]


class Detector:
    def __init__(self, state: State | None = None, load: Loader | None = None) -> None:
        state = deepcopy(state or {})
        self.frame = Frame(load)
        self.memories = {
            name: Memory.from_json(state.get("memories", {}).get(name, {}))
            for name in (*WATCHES, "limits", "availability")
        }
        self._versions = Versions(**state.get("versions", {}))
        self.setup: str | None = state.get("setup")
        self._prices: list[Any] = list(state.get("prices", ()))  # the latest last

    def state(self) -> State:
        return {
            "memories": {name: asdict(memory) for name, memory in self.memories.items()},
            "versions": asdict(self._versions),
            "setup": self.setup,
            "prices": list(self._prices),
        }

    def open_metrics(self) -> dict[str, str]:
        """Each with the run at which its trouble began."""
        alarms = (pair for memory in self.memories.values() for pair in memory.alarms.items())
        return {metric: alarm.since for metric, alarm in reversed(list(alarms))}

    def baseline_runs(self) -> list[str]:
        return self.memories["accuracy"].baseline

    def runs_in_use(self) -> set[str]:
        watches = [self.memories[name] for name in WATCHES]
        return {run for memory in watches for run in (*memory.baseline, *memory.recent)}

    def observe(self, run: RunData, rules: Rules) -> Outcome:
        if not run.is_measured:
            return Outcome("unmeasured", self._unmeasured(run))
        self.frame.add(run)
        self.frame.fetch(self.runs_in_use())
        step = Step(run, self.frame, rules.detect)
        events = [*self._learn_anew(step), *self._new_prices(run)]
        was_open = self.open_metrics()
        is_learning = self.is_learning(rules)
        news, suspicious = self._watch(step, is_learning)
        news += check_limits(self.memories["limits"], run, rules.limits)
        if self.memories["availability"].alarms:
            news.append(News("availability", Evidence("runs are being measured again"), ended=True))
        self.memories["availability"].reset()
        events += self._events(news, was_open)

        revision, notice, began_with = self._versions.observe(run)
        if notice:
            events.append(Event("noted", "version", began_with[0], notice))
        self.frame.keep(self.runs_in_use())
        verdict: Verdict = "learning" if is_learning else "healthy"
        if any(metric in REGRESSIONS for metric in self.open_metrics()):
            verdict = "regressed"
        return Outcome(verdict, events, self._next_run(step, suspicious), revision, began_with[:-1])

    def is_learning(self, rules: Rules) -> bool:
        accuracy = self.memories["accuracy"]
        return len(accuracy.baseline) < rules.detect.learning_runs and not accuracy.alarms

    def change_baseline(self, change: BaselineChange) -> list[Event]:
        was_open = self.open_metrics()
        self.frame.fetch(self.runs_in_use() | set(change.runs))
        named = "accuracy" if change.metric == "behaviour" else change.metric
        troubled = [name for name in WATCHES if self.memories[name].alarms]
        for name in (
            [named] if named else (troubled if change.action == "accept" else []) or WATCHES
        ):
            memory = self.memories[name]
            if change.action == "set":
                chosen = [run for run in change.runs if name in RATES or self._is_spaced(run)]
                memory.reset(chosen[-MAX_REFERENCE:], fixed=True)
            elif memory.alarms:
                memory.reset(min(map(memory.runs_since, memory.alarms.values()), key=len))
            else:
                memory.reset(memory.recent[-ACCEPTED_RUNS:] or memory.baseline)
        how = "accepted as the baseline" if change.action == "accept" else "the baseline was set"
        return self._closed(was_open, how)

    def _watch(self, step: Step, is_learning: bool) -> tuple[list[News], bool]:
        rates = (
            AccuracyWatch(self.memories["accuracy"]),
            RateWatch("refusals", "refused", self.memories["refusals"]),
        )
        news = [item for watch in rates for item in watch.observe(step)]
        news += FailureWatch(self.memories["errors"]).observe(step)
        suspicious = any(watch.suspicious for watch in rates)
        # The first runs by hand are a warm-up in all but name, and the cache shows it.
        cached = step.run.measures.get("cached_tokens", np.zeros(0))
        is_warm = is_learning and step.run.trigger == "manual" and bool((cached > 0).any())
        if self._is_spaced(step.run.id):
            in_doubt = suspicious or any(watch.memory.alarms for watch in rates)
            for name in LEVELS:
                if not (is_warm and name == "cost"):
                    news += LevelWatch(name, self.memories[name]).observe(step, in_doubt)
        return news, suspicious

    def _events(self, news: Sequence[News], was_open: dict[str, str]) -> Iterator[Event]:
        """A limit and a watch can alarm for one metric, which has one incident for both."""
        is_open = self.open_metrics()
        for metric in dict.fromkeys(item.metric for item in news):
            own = sorted((item for item in news if item.metric == metric), key=lambda n: n.ended)
            if metric not in is_open:
                yield Event("resolved", metric, was_open[metric], own[0].evidence)
            elif metric not in was_open:
                yield Event("opened", metric, is_open[metric], own[0].evidence)
            elif not own[0].ended and own[0].evidence.before is not None:
                yield Event("worsened", metric, was_open[metric], own[0].evidence)

    def _unmeasured(self, run: RunData) -> list[Event]:
        memory = self.memories["availability"]
        memory.remember(run.id, UNMEASURED_RUNS)
        if len(memory.recent) < UNMEASURED_RUNS or memory.alarms:
            return []
        memory.alarms["availability"] = Alarm(memory.recent[0], 0)
        evidence = Evidence(f"could not be measured {UNMEASURED_RUNS} runs in a row")
        return [Event("opened", "availability", memory.recent[0], evidence)]

    def _learn_anew(self, step: Step) -> list[Event]:
        baseline, setup, self.setup = self.memories["accuracy"].baseline, self.setup, step.run.setup
        if not baseline:
            return []
        present = ~np.isnan(self.frame.matrix("failed", [step.run.id])[0])
        known = ~np.isnan(self.frame.matrix("failed", baseline)).all(0)
        cases, paired = (len(set(self.frame.clusters[one])) for one in (present, present & known))
        if setup != step.run.setup:
            reason = "the prompt or the parameters changed"
        elif 2 * paired < cases:
            reason = f"only {paired} of {cases} cases are in the baseline"
        else:
            return []
        was_open = self.open_metrics()
        for name in WATCHES:
            self.memories[name].reset()
        told = Event("told", "baseline", step.run.id, Evidence(f"learning again: {reason}"))
        return [told, *self._closed(was_open, reason)]

    def _new_prices(self, run: RunData) -> list[Event]:
        if np.isnan(self.frame.matrix("cost_usd", [run.id])).all():
            return []
        price, known = run.price and dict(run.price), self._prices
        # Some providers charge by the hour of the day, so several lists can be in use.
        self._prices = [*(one for one in known if one != price), price][-8:]
        if known and known[-1] and not price:  # amounts as billed cannot be repriced to match
            was_open = self.open_metrics()
            self.memories["cost"].reset()
            return self._closed(was_open, "costs are now as the provider bills them")
        if not known or not price or price in known:
            return []
        rates = ", ".join(f"{name} ${rate:g}" for name, rate in price.items())
        evidence = Evidence(f"the price list changed: {rates} per million tokens")
        return [Event("told", "price", run.id, evidence)]

    def _closed(self, was_open: dict[str, str], reason: str) -> list[Event]:
        ended = [metric for metric in was_open if metric not in self.open_metrics()]
        return [
            Event("closed", metric, was_open[metric], Evidence(f"{metric} closed: {reason}"))
            for metric in ended
        ]

    def _next_run(self, step: Step, suspicious: bool) -> Literal["warmup", "confirm"] | None:
        accuracy = self.memories["accuracy"]
        if len(accuracy.baseline) < step.detect.warmup and not accuracy.alarms:
            return "warmup"
        # At most one round among the last few runs, or lingering doubt would treble the bill.
        triggers = [self.frame[run].trigger for run in accuracy.recent[-step.detect.confirm - 2 :]]
        done = triggers.count("confirm")
        may_go_on = done == 0 or step.run.trigger == "confirm"
        return "confirm" if suspicious and may_go_on and done < step.detect.confirm else None

    def _is_spaced(self, run_id: str) -> bool:
        return self.frame[run_id].trigger not in BACK_TO_BACK
