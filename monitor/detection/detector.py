"""One monitor's runs and people's decisions go in, and verdicts and incident events come out.

A detector that is rebuilt from its state decides as the old one would have, so live runs, several
workers and `backtest` all agree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from monitor.config.detect import Detect, Rules
from monitor.detection import findings
from monitor.detection.case_matrix import CaseMatrix, Loader
from monitor.detection.coverage import cover, expected_cases, floor_of, sharing_cases
from monitor.detection.figures import as_measured, effect_of
from monitor.detection.findings import Assessment, Event, Reset, VersionChange
from monitor.detection.run_data import RunData
from monitor.detection.state import State, Stored
from monitor.detection.watch import FULL_BASELINE, Step
from monitor.domain.baseline import Decision
from monitor.domain.incident import Edit, Present
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.run import Verdict

KNOWN_PRICES = 8  # some providers charge by the hour of the day, so several lists can be in use


class Detector:
    def __init__(self, stored: Stored | None = None, load: Loader | None = None) -> None:
        self.state, self.matrix = State.load(stored), CaseMatrix(load)

    def open_metrics(self) -> dict[str, str]:
        """Return each metric that has an alarm, with the run at which its trouble began."""
        watches = reversed(self.state.watches)
        return {watch.metric: watch.alarm.since for watch in watches if watch.alarm}

    def presents(self) -> dict[str, Present]:
        """Return where the open incidents stand, for the metrics that have levels."""
        watches = [watch for watch in self.state.watches if watch.alarm]
        self.matrix.fetch([run for watch in watches for run in watch.runs_in_use()])
        return {one.metric: found for one in watches if (found := one.present(self.matrix))}

    def runs_in_use(self) -> set[str]:
        runs = {run for watch in self.state.watches for run in watch.runs_in_use()}
        return runs | ({self.state.last_run} if self.state.last_run else set())

    def is_learning(self, detect: Detect) -> bool:
        accuracy = self.state.accuracy
        return accuracy.levels.runs_seen < detect.learning_runs and not accuracy.alarm

    def observe(self, run: RunData, rules: Rules) -> Assessment:
        state, matrix, was_open = self.state, self.matrix, self.open_metrics()
        if not run.is_measured:
            events = state.availability.observe(Step(run, matrix, rules, None, np.zeros(0, bool)))
            return Assessment("unmeasured", events)
        matrix.add(run)
        matrix.fetch(self.runs_in_use())
        revision, new_version, began_with = state.versions.observe(run)
        if new_version:
            state.known_change = began_with[0]
        elif run.trigger == "probe":
            state.known_change = run.id
        earlier = [*state.accuracy.levels.baseline, *state.accuracy.levels.current]
        expected = expected_cases(matrix, earlier, state.errors)
        state.coverage = cover(matrix, earlier, expected, run.id)
        good_runs = [one for one in state.baseline if one not in began_with]
        news = [*self._edits(run), *self._new_prices(run)]
        is_learning = self.is_learning(rules.detect) or state.coverage.is_mostly_new

        events = self._watch(Step(run, matrix, rules, state.known_change, expected), is_learning)
        if any(event.finding.figures.edit for event in events):  # that alert names it already
            news = [event for event in news if not isinstance(event.finding, findings.Edited)]
        events = [*self._one_for_each_metric([*news, *events], was_open)]
        if new_version:
            finding = self._with_accuracy(new_version, good_runs, began_with)
            events.append(Event("notice", "version", began_with[0], finding))
        events += self._look_for_floor(run, rules.detect, is_learning)
        matrix.keep(self.runs_in_use())
        return Assessment(
            verdict=self._verdict(is_learning),
            events=events,
            next_run=self._next_run(run, rules.detect),
            revision=revision,
            relabelled_runs=began_with[:-1],
            watched=state.coverage.watched,
        )

    def decide(self, decision: Decision) -> list[Event]:
        state, matrix, was_open = self.state, self.matrix, self.open_metrics()
        chosen = list(decision.runs[-FULL_BASELINE:])
        matrix.fetch(self.runs_in_use() | set(chosen))
        for watch in state.watches:
            if decision.action == "set":
                watch.set_baseline(matrix, list(chosen))
            elif decision.accepts(watch.metric):
                if (had_alarm := watch.alarm) and watch is state.behaviour:
                    state.accuracy.accept_since(had_alarm.since)
                watch.accept(matrix, decision.levels.get(watch.metric))
                if had_alarm and watch is state.accuracy:  # the answers that it takes are no news
                    state.behaviour.alarm = None
        self._note_baseline()
        ended = [metric for metric in was_open if metric not in self.open_metrics()]
        return [Event("closed", one, was_open[one], Reset(decision.action)) for one in ended]

    def _watch(self, step: Step, is_learning: bool) -> list[Event]:
        state, run = self.state, step.run
        events = [*state.accuracy.observe(step), *self._watch_refusals(step)]
        state.last_run = run.id
        self._note_baseline()
        step = replace(
            step,
            baseline=state.baseline,
            level=state.accuracy.levels.since_baseline(),
            standing=state.accuracy.standing,
            is_in_doubt=any(watch.alarm or watch.is_suspect for watch in state.rates),
        )
        # The first runs by hand are a warm-up in all but name, and the cache shows it.
        is_cached = (run.values("cached_tokens") > 0).any()
        is_warm = is_learning and run.trigger == "manual" and is_cached
        for watch in state.other_watches:
            if not (is_warm and watch is state.cost):
                events += watch.observe(step)
        return events

    def _watch_refusals(self, step: Step) -> list[Event]:
        """A release that counts refusals in another way must not tell a known drop again."""
        state, run = self.state, step.run
        if state.refusal_revision != run.refusal_revision:
            if state.refusals.alarm:
                state.refusals.measure_drops_again(self.matrix)
            elif state.accuracy.alarm:
                # It waits until it is known which level is normal. No run could settle a doubt.
                state.refusals.is_suspect = False
                return []
            else:
                state.refusals.start_from(self.matrix, state.accuracy.levels, run.id)
            state.refusal_revision = run.refusal_revision
        return state.refusals.observe(step)

    def _note_baseline(self) -> None:
        state = self.state
        runs = state.accuracy.levels.baseline_runs
        shared = sharing_cases(self.matrix, runs, state.last_run) if state.last_run else []
        state.baseline = shared or runs

    def _edits(self, run: RunData) -> Iterator[Event]:
        """An edit closes nothing. Only what has nothing to be compared with learns anew."""
        state, coverage = self.state, self.state.coverage
        setup, state.setup = state.setup, run.setup
        judge, state.judge = state.judge, run.judge or state.judge
        if not state.baseline:
            return
        if setup != run.setup:
            yield Event("info", "baseline", None, findings.Edited(Edit(cause="setup")))
            # Another prompt is meant to take other time and tokens, and may ask for another script.
            for watch in (state.latency, state.cost, state.tokens, state.defects):
                if not watch.alarm:
                    watch.reset()
        elif judge and judge != state.judge:
            edit = Edit(cause="judge", before=judge, after=state.judge)
            yield Event("info", "baseline", None, findings.Edited(edit))
        if coverage.is_mostly_new and coverage.ungraded <= coverage.new:
            new = findings.NewCases(coverage.watched, coverage.watched + coverage.new)
            yield Event("info", "baseline", None, new)
        if not coverage.watched and not coverage.ungraded:
            for rate in state.rates:
                rate.learn_anew()

    def _new_prices(self, run: RunData) -> Iterator[Event]:
        if np.isnan(self.matrix.rows("cost_usd", [run.id])).all():
            return
        state, price, known = self.state, dict(run.price) if run.price else None, self.state.prices
        state.prices = [*(one for one in known if one != price), price][-KNOWN_PRICES:]
        if known and known[-1] and not price:  # amounts as billed cannot be repriced to match
            if state.cost.alarm:
                yield Event("closed", "cost", state.cost.alarm.since, Reset("billing"))
            state.cost.reset()
        elif known and price and price not in known:
            yield Event("info", "price", None, findings.NewPrice(price))

    def _one_for_each_metric(
        self, events: Sequence[Event], was_open: dict[str, str]
    ) -> Iterator[Event]:
        """A limit and a watch can alarm for one metric, which has one incident for both."""
        is_open, told = self.open_metrics(), set()
        for event in sorted(events, key=lambda event: event.kind == "notice"):
            metric = event.metric
            if event.is_news_of_the_monitor or event.kind == "notice":
                yield event
            elif metric in told:
                continue
            elif event.kind in ("resolved", "closed"):
                if metric not in is_open:
                    told.add(metric)
                    yield replace(event, since_run=was_open[metric])
            elif metric not in was_open or not isinstance(event.finding, findings.LimitCrossed):
                told.add(metric)
                is_limited = any(one.alarm and one.metric == metric for one in self.state.limits)
                yield replace(
                    event,
                    kind="worsened" if metric in was_open else "opened",
                    since_run=was_open.get(metric, event.since_run),
                    is_edit=bool(event.finding.figures.edit) and not is_limited,
                )

    def _with_accuracy(
        self, change: VersionChange, earlier: list[str], since: list[str]
    ) -> VersionChange:
        accuracy = self.state.accuracy
        since = [run for run in since if run in accuracy.runs_in_use()]
        if not (effect := effect_of(self.matrix, "wrong", earlier, since)).cases:
            return change
        figures = change.figures
        figures.measure = "accuracy"
        figures.before, figures.after = as_measured("accuracy", effect)
        outlook: Literal["worse", "doubt", "held"] = "doubt" if accuracy.is_suspect else "held"
        return VersionChange(effect.cases, "worse" if accuracy.alarm else outlook, figures=figures)

    def _look_for_floor(self, run: RunData, detect: Detect, is_learning: bool) -> list[Event]:
        """Warn once when it is found, and again only after the baseline has clearly left it."""
        state = self.state
        if is_learning or state.accuracy.alarm:
            return []
        runs = state.accuracy.levels.baseline_runs
        was_known = state.floor is not None
        state.floor = floor_of(self.matrix, runs, run.id, detect.min_drop, 2 if was_known else 1)
        if was_known or state.floor is None:
            return []
        return [Event("warning", "baseline", None, findings.NoRoomToFall(state.floor))]

    def _verdict(self, is_learning: bool) -> Verdict:
        state = self.state
        if any(metric in REGRESSIONS for metric in self.open_metrics()):
            return "regressed"
        if state.coverage.is_partial:
            return "partial"
        if any(watch.is_suspect for watch in state.rates):
            return "suspect"
        if is_learning:
            return "learning"
        return "healthy" if state.floor is None else "unwatched"

    def _next_run(self, run: RunData, detect: Detect) -> Literal["warmup", "confirm"] | None:
        accuracy = self.state.accuracy
        in_doubt = [runs for watch in self.state.rates if (runs := watch.runs_in_doubt())]
        if accuracy.levels.runs_seen < detect.warmup and not (accuracy.alarm or in_doubt):
            return "warmup"
        for runs in in_doubt:
            # At most one round among the last few runs, or lingering doubt would treble the bill.
            triggers = [self.matrix[one].trigger for one in runs[-detect.confirm - 2 :]]
            done = triggers.count("confirm")
            if done < detect.confirm and (done == 0 or run.trigger == "confirm"):
                return "confirm"
        return None
