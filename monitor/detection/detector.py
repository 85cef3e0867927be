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
from monitor.detection.availability import watch_availability
from monitor.detection.case_matrix import CaseMatrix, Loader
from monitor.detection.coverage import Coverage, cover, expected_cases
from monitor.detection.defects import DEFECTS, DefectWatch
from monitor.detection.errors import ErrorWatch
from monitor.detection.evalue import MAX_REFERENCE, MAX_WINDOW
from monitor.detection.fallbacks import watch_fallbacks
from monitor.detection.figures import as_measured, effect_of
from monitor.detection.findings import (
    Edited,
    Event,
    Gain,
    LimitCrossed,
    NewCases,
    NewPrice,
    Outcome,
    Reopened,
    Reset,
    VersionChange,
)
from monitor.detection.inputs import watch_inputs
from monitor.detection.levels import LevelWatch
from monitor.detection.limits import check_limits
from monitor.detection.rates import RateWatch
from monitor.detection.run_data import RunData
from monitor.detection.versions import Versions
from monitor.detection.watch import MAX_BASELINE, Signal, Step, WatchState
from monitor.domain.baseline import BaselineChange
from monitor.domain.incident import Edit
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.run import Verdict

RATES = ("accuracy", "refusals", "errors")
LEVELS = ("latency", "cost", "tokens")
WATCHES = (*RATES, *LEVELS, DEFECTS)
BACK_TO_BACK = ("warmup", "confirm")  # these hit a warm cache and share any passing spike

State = dict[str, Any]


class Detector:
    def __init__(self, state: State | None = None, load: Loader | None = None) -> None:
        state = deepcopy(state or {})
        self.matrix = CaseMatrix(load)
        self.watches = {
            name: WatchState.from_json(state.get("memories", {}).get(name, {}))
            for name in (*WATCHES, "input", "limits", "availability", "fallback")
        }
        self.setup: str | None = state.get("setup")
        self.coverage = Coverage(**state.get("coverage", {}))  # of the last measured run
        # Counted, so that a worker which holds these runs in memory sees that they are stale.
        self.regradings: int = state.get("regradings", 0)
        self._versions = Versions(**state.get("versions", {}))
        self.judge: str | None = state.get("judge")
        self._prices: list[Any] = list(state.get("prices", ()))  # the latest last
        self._known_change: str | None = state.get("known_change")
        self.before_move: State | None = state.get("before_move")  # the watches that it changed
        # For a regrade to restore: the watches reset as no case paired, and the runs since.
        self.forgotten: State | None = state.get("forgotten")

    def state(self) -> State:
        return {
            "memories": {name: asdict(watch) for name, watch in self.watches.items()},
            "setup": self.setup,
            "coverage": asdict(self.coverage),
            "regradings": self.regradings,
            "versions": asdict(self._versions),
            "judge": self.judge,
            "prices": list(self._prices),
            "known_change": self._known_change,
            "before_move": deepcopy(self.before_move),
            "forgotten": deepcopy(self.forgotten),
        }

    def open_metrics(self) -> dict[str, str]:
        """Each with the run at which its trouble began."""
        alarms = (pair for watch in self.watches.values() for pair in watch.alarms.items())
        return {metric: alarm.since for metric, alarm in reversed(list(alarms))}

    def baseline_runs(self) -> list[str]:
        return self.watches["accuracy"].whole_runs

    def runs_in_use(self) -> set[str]:
        watches = [self.watches[name] for name in (*WATCHES, "input")]
        return {run for watch in watches for run in (*watch.baseline, *watch.recent)}

    def runs_to_review(self) -> set[str]:
        """Those in use, and those that an undo or a regrade would bring back into use."""
        forgotten = self.forgotten or {}
        stored = (self.before_move, forgotten.get("memories"))
        earlier = (Detector({"memories": one}).runs_in_use() for one in stored if one)
        return self.runs_in_use().union(*earlier, forgotten.get("since", ()))

    def is_learning(self, rules: Rules) -> bool:
        is_short = len(self.baseline_runs()) < rules.detect.learning_runs
        return is_short and not self.watches["accuracy"].alarms

    @property
    def undoable(self) -> dict[str, str] | None:
        """What was open before the last accept or set, or None if there is none to take back."""
        return self.before_move and Detector({"memories": self.before_move}).open_metrics()

    def observe(self, run: RunData, rules: Rules) -> Outcome:
        was_open = self.open_metrics()
        signals = watch_availability(self.watches["availability"], run)
        if not run.is_measured:
            return Outcome("unmeasured", list(self._events(signals, was_open)))
        self.matrix.add(run)
        self.matrix.fetch(self.runs_in_use())
        revision, new_version, began_with = self._versions.observe(run)
        if new_version:
            self._known_change = began_with[0]
        elif run.trigger == "probe":
            self._known_change = run.id
        step = Step(run, self.matrix, rules.detect, self._known_change)
        accuracy, errors = self.watches["accuracy"], self.watches["errors"]
        earlier = [one for one in accuracy.baseline if one not in began_with]
        expected = expected_cases(self.matrix, accuracy, errors)
        self.coverage = cover(self.matrix, accuracy, expected, run.id)
        edits = self._edits(run) + self._new_prices(run)
        if self.forgotten:
            self.forgotten["since"].append(run.id)
            if len(self.forgotten["since"]) > MAX_BASELINE:
                self.forgotten = None

        is_learning = self.is_learning(rules) or self.coverage.is_mostly_new
        rates = AccuracyWatch(accuracy), RateWatch("refusals", "refused", self.watches["refusals"])
        signals += check_limits(self.watches["limits"], run, rules.limits)
        signals += [signal for watch in rates for signal in watch.observe(step)]
        signals += ErrorWatch(errors, step, expected).observe()
        signals += watch_fallbacks(self.watches["fallback"], step, accuracy.baseline)
        suspicious = any(watch.suspicious for watch in rates)
        signals += self._levels(step, is_learning, suspicious)
        signals += DefectWatch(self.watches[DEFECTS], step).observe()
        if any(signal.finding.figures.edit for signal in signals):  # that alert names it already
            edits = [one for one in edits if not isinstance(one.finding, Edited)]
        events = list(self._events([*edits, *signals], was_open))
        events += watch_inputs(self.watches["input"], step)
        if new_version:
            finding = self._with_accuracy(new_version, earlier, began_with, suspicious)
            events.append(Event("notice", "version", began_with[0], finding))
        self.matrix.keep(self.runs_in_use())
        return Outcome(
            verdict=self._verdict(is_learning, suspicious),
            events=events,
            next_run=self._next_run(step, suspicious),
            revision=revision,
            relabelled_runs=began_with[:-1],
            watched=self.coverage.watched,
        )

    def change_baseline(self, change: BaselineChange) -> list[Event]:
        was_open = self.open_metrics()
        self.forgotten = None  # a person's choice stands
        if change.action == "undo":
            return self._undo(was_open)
        self.matrix.fetch(self.runs_in_use() | set(change.runs))
        before = self.state()["memories"]
        for name in self._watches_moved_by(change):
            watch = self.watches[name]
            if change.action == "set":
                chosen = [run for run in change.runs if name not in LEVELS or self._is_spaced(run)]
                watch.reset(chosen[-MAX_REFERENCE:])
                watch.fixed = True
            else:
                self._accept(name, watch)
        after = self.state()["memories"]
        if moved := {name: before[name] for name in before if before[name] != after[name]}:
            self.before_move = moved
        ended = [metric for metric in was_open if metric not in self.open_metrics()]
        return [Event("closed", one, was_open[one], Reset(change.action)) for one in ended]

    def _watches_moved_by(self, change: BaselineChange) -> Sequence[str]:
        if change.metric:
            return ["accuracy" if change.metric == "behaviour" else change.metric]
        troubled = [
            name for name in WATCHES if name in self.open_metrics() or self.watches[name].alarms
        ]
        moved = troubled if troubled and change.action == "accept" else WATCHES
        return [name for name in moved if name not in change.spared]

    def _accept(self, name: str, watch: WatchState) -> None:
        """With nothing wrong, a baseline stays: a shorter one would only see less."""
        self.watches["limits"].alarms.pop(name, None)  # a limit that is still broken comes back
        if name in ("accuracy", "refusals"):
            RateWatch(name, "wrong" if name == "accuracy" else "refused", watch).accept(self.matrix)
        elif alarm := watch.alarms.get(name):
            # Only the runs at the level that was last reported.
            watch.reset(watch.recent[-(alarm.span + alarm.unreported_runs) :])
            watch.accepted = True

    def _undo(self, was_open: dict[str, str]) -> list[Event]:
        for name, stored in (self.before_move or {}).items():
            old, since = WatchState.from_json(stored), self.watches[name]
            for run in since.recent:
                if run not in old.recent:
                    old.remember(run, MAX_WINDOW)
            old.alarms = since.alarms | old.alarms
            self.watches[name] = old
        self.before_move = None
        reopened = self.open_metrics().items()
        return [
            Event("opened", one, run, Reopened()) for one, run in reopened if one not in was_open
        ]

    def _edits(self, run: RunData) -> list[Signal]:
        """An edit closes nothing. Only what has nothing to be compared with learns anew."""
        accuracy, signals = self.watches["accuracy"], []
        setup, self.setup = self.setup, run.setup
        judge, self.judge = self.judge, run.judge or self.judge
        if not accuracy.baseline:
            return []
        if setup != run.setup:
            signals.append(Signal("baseline", Edited(Edit(cause="setup")), "info"))
            # Another prompt is meant to take other time and tokens, and may ask for another script.
            for name in (*LEVELS, DEFECTS):
                if not self.watches[name].alarms:
                    self.watches[name].reset()
        elif judge and judge != self.judge:
            edit = Edit(cause="judge", before=judge, after=self.judge)
            signals.append(Signal("baseline", Edited(edit), "info"))
        if self.coverage.is_mostly_new and not self.coverage.ungraded > self.coverage.new:
            new = NewCases(self.coverage.watched, self.coverage.watched + self.coverage.new)
            signals.append(Signal("baseline", new, "info"))
        if not self.coverage.watched and not self.coverage.ungraded:
            calm = {name: self.watches[name] for name in RATES if not self.watches[name].alarms}
            memories = {name: asdict(watch) for name, watch in calm.items()}
            self.forgotten = self.forgotten or {"memories": memories, "since": []}
            for watch in calm.values():
                watch.reset()
        return signals

    def _new_prices(self, run: RunData) -> list[Signal]:
        if np.isnan(self.matrix.rows("cost_usd", [run.id])).all():
            return []
        price, known = run.price and dict(run.price), self._prices
        # Some providers charge by the hour of the day, so several lists can be in use.
        self._prices = [*(one for one in known if one != price), price][-8:]
        if known and known[-1] and not price:  # amounts as billed cannot be repriced to match
            was_open = bool(self.watches["cost"].alarms)
            self.watches["cost"].reset()
            return [Signal("cost", Reset("billing"), "closed")] if was_open else []
        if not known or not price or price in known:
            return []
        return [Signal("price", NewPrice(price), "info")]

    def _levels(self, step: Step, is_learning: bool, suspicious: bool) -> list[Signal]:
        if not self._is_spaced(step.run.id):
            return []
        # The first runs by hand are a warm-up in all but name, and the cache shows it.
        cached = step.run.measures.get("cached_tokens", np.zeros(0))
        is_warm = is_learning and step.run.trigger == "manual" and bool((cached > 0).any())
        in_doubt = suspicious or any(self.watches[name].alarms for name in ("accuracy", "refusals"))
        return [
            signal
            for name in LEVELS
            if not (is_warm and name == "cost")
            for signal in LevelWatch(name, self.watches[name]).observe(step, in_doubt)
        ]

    def _events(self, signals: Sequence[Signal], was_open: dict[str, str]) -> Iterator[Event]:
        """A limit and a watch can alarm for one metric, which has one incident for both."""
        is_open, changes = self.open_metrics(), [one for one in signals if one.kind != "info"]
        yield from (
            Event("info", one.metric, None, one.finding) for one in signals if one.kind == "info"
        )
        for metric in dict.fromkeys(one.metric for one in changes):
            own = [one for one in changes if one.metric == metric]
            # A watch has more to say than a limit.
            own.sort(key=lambda one: isinstance(one.finding, LimitCrossed))
            raised = next((one.finding for one in own if one.kind == "raised"), None)
            ending = next((one for one in own if one.kind in ("resolved", "closed")), None)
            if ending and metric not in is_open:
                yield Event(
                    "resolved" if ending.kind == "resolved" else "closed",
                    metric,
                    was_open[metric],
                    ending.finding,
                )
            elif raised and metric not in was_open:
                is_edit = bool(raised.figures.edit) and metric not in self.watches["limits"].alarms
                yield Event("opened", metric, is_open[metric], raised, is_edit)
            elif raised and raised.figures.before is not None:
                yield Event("worsened", metric, was_open[metric], raised)
            for gain in (one.finding for one in own if isinstance(one.finding, Gain)):
                yield Event("notice", metric, gain.since_run, gain)

    def _with_accuracy(
        self, change: VersionChange, earlier: list[str], since: list[str], suspicious: bool
    ) -> VersionChange:
        since = [run for run in since if run in self.watches["accuracy"].recent]
        if not (effect := effect_of(self.matrix, "wrong", earlier, since)).cases:
            return change
        figures = change.figures
        figures.measure = "accuracy"
        figures.before, figures.after = as_measured("accuracy", effect)
        is_worse = "accuracy" in self.watches["accuracy"].alarms
        outlook: Literal["worse", "doubt", "held"] = "doubt" if suspicious else "held"
        return VersionChange(effect.cases, "worse" if is_worse else outlook, figures=figures)

    def _verdict(self, is_learning: bool, suspicious: bool) -> Verdict:
        if any(metric in REGRESSIONS for metric in self.open_metrics()):
            return "regressed"
        if self.coverage.is_partial:
            return "partial"
        return "suspect" if suspicious else "learning" if is_learning else "healthy"

    def _next_run(self, step: Step, suspicious: bool) -> Literal["warmup", "confirm"] | None:
        accuracy = self.watches["accuracy"]
        if len(accuracy.whole_runs) < step.detect.warmup and not (accuracy.alarms or suspicious):
            return "warmup"
        # At most one round among the last few runs, or lingering doubt would treble the bill.
        triggers = [self.matrix[run].trigger for run in accuracy.recent[-step.detect.confirm - 2 :]]
        done = triggers.count("confirm")
        may_go_on = done == 0 or step.run.trigger == "confirm"
        return "confirm" if suspicious and may_go_on and done < step.detect.confirm else None

    def _is_spaced(self, run_id: str) -> bool:
        return self.matrix[run_id].trigger not in BACK_TO_BACK
