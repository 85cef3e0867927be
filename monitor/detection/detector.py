"""One monitor's runs and people's decisions go in, and verdicts and incident events come out.

A detector that is rebuilt from its state decides as the old one would have, so live runs, several
workers and `backtest` all agree.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Literal

import numpy as np

from monitor.config.detect import Detect, Rules
from monitor.detection import findings
from monitor.detection.case_matrix import CaseMatrix, Loader
from monitor.detection.coverage import cover, expected_cases, floor_of, sharing_cases
from monitor.detection.evalue import MAX_WINDOW
from monitor.detection.figures import as_measured, effect_of
from monitor.detection.findings import Assessment, Event, Reset, VersionChange
from monitor.detection.grades import GradeWatch
from monitor.detection.limits import LimitWatch
from monitor.detection.run_data import RunData
from monitor.detection.state import State, Stored
from monitor.detection.watch import FULL_BASELINE, Step
from monitor.domain.baseline import Decision
from monitor.domain.incident import Edit, Present
from monitor.domain.metrics import REGRESSIONS, metric_of
from monitor.domain.run import Verdict

KNOWN_PRICES = 8  # some providers charge by the hour of the day, so several lists can be in use
EVER_NEW_RUNS = 3  # in a row with mostly new cases, which is more than an edit and its correction
MOST_EDITS = 3  # in a row; a setup that changes in more runs holds a date or a build number


class Detector:
    def __init__(self, stored: Stored | None = None, load: Loader | None = None) -> None:
        self.state, self.matrix = State.load(stored), CaseMatrix(load)

    def open_topics(self) -> dict[str, str]:
        """Return each topic that has an alarm, with the run at which its trouble began."""
        watches = reversed(self.state.watches)
        return {watch.topic: watch.alarm.since for watch in watches if watch.alarm}

    def presents(self) -> dict[str, Present]:
        """Return where the open incidents stand, for the topics that have levels."""
        watches = [watch for watch in self.state.watches if watch.alarm]
        self.matrix.fetch([run for watch in watches for run in watch.runs_in_use()])
        return {one.topic: found for one in watches if (found := one.present(self.matrix))}

    def runs_in_use(self) -> set[str]:
        runs = {run for watch in self.state.watches for run in watch.runs_in_use()}
        return runs | ({self.state.last_run} if self.state.last_run else set())

    def is_learning(self, detect: Detect) -> bool:
        has_alarm = any(watch.alarm for watch in self.state.qualities)
        return self.state.accuracy.levels.runs_seen < detect.learning_runs and not has_alarm

    def observe(self, run: RunData, rules: Rules) -> Assessment:
        state, matrix, was_open = self.state, self.matrix, self.open_topics()
        if not run.is_measured:
            events = state.availability.observe(Step(run, matrix, rules, None, np.zeros(0, bool)))
            return Assessment("unmeasured", events)
        matrix.add(run)
        matrix.fetch(self.runs_in_use() | {*run.rejudged, *run.rejudged.values()})
        self._follow_scores(run, rules)
        revision, new_version, began_with = state.versions.observe(run)
        if new_version:
            state.known_change = began_with[0]
        elif run.trigger == "probe":
            state.known_change = run.id
        earlier = [*state.accuracy.levels.baseline, *state.accuracy.levels.current]
        expected = expected_cases(matrix, earlier, state.errors)
        state.coverage = cover(matrix, earlier, expected, run.id)
        good_runs = [one for one in state.baseline if one not in began_with]
        news = [*self._edits(run), *self._new_prices(run), *self._lax_judges(run)]
        news += self._lost_scores(run)
        is_learning = self.is_learning(rules.detect) or state.coverage.is_mostly_new

        events = self._watch(Step(run, matrix, rules, state.known_change, expected), is_learning)
        for figures in (event.finding.figures for event in events):
            if figures.edit and figures.edit.cause == "setup" and self._is_setup_ever_new:
                figures.edit = None  # or every drop would be excused
        doubts = {
            event.topic: event.finding.baseline
            for event in events
            if isinstance(event.finding, findings.GradesMoved)
        }
        events = [event for event in events if event.kind != "doubt"]
        if any(event.finding.figures.edit for event in events):  # that alert names it already
            news = [event for event in news if not isinstance(event.finding, findings.Edited)]
        events = [*self._one_for_each_topic([*news, *events], was_open)]
        if new_version:
            finding = self._with_grades(new_version, good_runs, began_with)
            events.append(Event("notice", "version", began_with[0], finding))
        if not is_learning:
            events += self._look_for_floors(run, rules.detect)
        matrix.keep(self.runs_in_use())
        return Assessment(
            verdict=self._verdict(run, is_learning),
            events=events,
            next_run=self._next_run(run, rules.detect),
            revision=revision,
            relabelled_runs=began_with[:-1],
            watched=state.coverage.watched,
            doubts=doubts,
        )

    def decide(self, decision: Decision) -> list[Event]:
        state, matrix, was_open = self.state, self.matrix, self.open_topics()
        chosen = list(decision.runs[-FULL_BASELINE:])
        if state.last_run is None:
            self._begin_with(chosen)
        matrix.fetch(self.runs_in_use() | set(chosen))
        for watch in state.watches:
            if decision.action == "set":
                watch.set_baseline(matrix, list(chosen))
            elif decision.accepts(watch.topic):
                if (had_alarm := watch.alarm) and watch is state.behaviour:
                    state.accuracy.accept_since(had_alarm.since)
                watch.accept(matrix, decision.levels.get(watch.topic))
                if had_alarm and watch is state.accuracy:  # the answers that it takes are no news
                    state.behaviour.alarm = None
        self._note_baseline()
        ended = [topic for topic in was_open if topic not in self.open_topics()]
        return [Event("closed", one, was_open[one], Reset(decision.action)) for one in ended]

    def _begin_with(self, runs: list[str]) -> None:
        """Learn from runs that it never saw, such as imported ones, and tell nobody of them."""
        of_today = deepcopy((self.state.availability, self.state.fallback))  # not theirs to change
        self.matrix.fetch(runs)
        for run in [self.matrix[one] for one in runs]:
            self.observe(run, Rules())
        self.state.availability, self.state.fallback = of_today

    def _follow_scores(self, run: RunData, rules: Rules) -> None:
        """Watch each score and floor that is new. A score that has long been gone is forgotten."""
        state = self.state
        watched = {watch.measure.name for watch in state.scores}
        state.scores = [
            watch
            for watch in state.scores
            if watch.alarm or watch.measure.name in run.scores or self._is_recent(watch)
        ]
        state.scores += [GradeWatch.of_score(name) for name in run.scores if name not in watched]
        limited = {watch.score for watch in state.limits}
        for name in sorted(rules.limits.scores.keys() - limited):
            state.limits.append(LimitWatch("score", score=name))

    def _is_recent(self, watch: GradeWatch) -> bool:
        runs = watch.levels.current[-MAX_WINDOW:]
        return any(watch.measure.name in self.matrix[run].scores for run in runs)

    def _watch(self, step: Step, is_learning: bool) -> list[Event]:
        state, run = self.state, step.run
        events = [event for watch in state.qualities for event in watch.observe(step)]
        events += self._watch_refusals(step)
        state.last_run = run.id
        self._note_baseline()
        step = replace(
            step,
            baseline=self._sharing_cases(state.accuracy.levels.baseline_runs),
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
            elif any(watch.alarm for watch in state.qualities):
                # It waits until it is known which level is normal. No run could settle a doubt.
                state.refusals.is_suspect = False
                return []
            else:
                state.refusals.start_from(self.matrix, state.accuracy.levels, run.id)
            state.refusal_revision = run.refusal_revision
        return state.refusals.observe(step)

    def _note_baseline(self) -> None:
        """The runs that are normal in accuracy and in every score, or else one baseline."""
        state, matrix = self.state, self.matrix
        last = [matrix[state.last_run]] if state.last_run else []
        given = [one for one in state.qualities for run in last if one.measure.of(run) is not None]
        first, *others = each = [one.levels.baseline_runs for one in given or [state.accuracy]]
        common = [run for run in first if all(run in other for other in others)]
        if not common and all(each):  # one with today's grades, or the one that began last
            common = max(each, key=lambda runs: (matrix[runs[0]].is_a_copy, matrix[runs[0]].time))
        state.baseline = self._sharing_cases(common)

    def _sharing_cases(self, runs: list[str]) -> list[str]:
        last_run = self.state.last_run
        return (sharing_cases(self.matrix, runs, last_run) if last_run else []) or runs

    def _lax_judges(self, run: RunData) -> Iterator[Event]:
        told, self.state.lax_judges = self.state.lax_judges, list(run.lax_judges)
        if told != self.state.lax_judges:
            kind: Literal["warning", "info"] = "warning" if run.lax_judges else "info"
            yield Event(kind, "judge", None, findings.LaxJudges(list(run.lax_judges)))

    def _lost_scores(self, run: RunData) -> list[Event]:
        """A score that these same cases used to have may have collapsed unseen."""
        state, lost = self.state, []
        is_graded = self.matrix.rows("missed", [run.id])[0] == 0
        for watch in state.scores:
            if watch.measure.name not in run.scores:
                earlier = self.matrix.rows(watch.measure.source, watch.levels.baseline_runs)
                if (is_graded & ~np.isnan(earlier).all(0)).any():
                    lost.append(watch.topic)
        told, state.lost_scores = state.lost_scores, lost
        news = (topic for topic in lost if topic not in told)
        return [Event("warning", topic, None, findings.ScoreGone()) for topic in news]

    @property
    def _is_setup_ever_new(self) -> bool:
        return self.state.runs_of_new_setups > MOST_EDITS

    def _edits(self, run: RunData) -> Iterator[Event]:
        """An edit closes nothing. Only what has nothing to be compared with learns anew."""
        state, coverage = self.state, self.state.coverage
        setup, state.setup = state.setup, run.setup
        judge, state.judge = state.judge, run.judge or state.judge
        state.runs_of_new_setups = state.runs_of_new_setups + 1 if setup != run.setup else 0
        if not state.baseline:
            return
        if 0 < state.runs_of_new_setups <= MOST_EDITS:
            edit = Edit(cause="setup", before_run=state.last_run, after_run=run.id)
            yield Event("info", "baseline", None, findings.Edited(edit))
            # Another prompt is meant to take other time and tokens, and may ask for another script.
            for watch in (state.latency, state.cost, state.tokens, state.defects):
                if not watch.alarm:
                    watch.reset()
        elif judge and judge != state.judge:
            edit = Edit(cause="judge", before=judge, after=state.judge)
            yield Event("info", "baseline", None, findings.Edited(edit))
        yield from self._new_cases()
        if not coverage.watched and not coverage.ungraded:
            for rate in state.rates:
                rate.learn_anew()

    def _new_cases(self) -> Iterator[Event]:
        """A set that never repeats itself gets one warning, and no notice at each run."""
        state, coverage = self.state, self.state.coverage
        is_new = coverage.is_mostly_new and coverage.ungraded <= coverage.new
        state.runs_of_new_cases = state.runs_of_new_cases + 1 if is_new else 0
        if state.runs_of_new_cases == EVER_NEW_RUNS:
            yield Event("warning", "baseline", None, findings.EverNewCases(EVER_NEW_RUNS))
        elif is_new and state.runs_of_new_cases < EVER_NEW_RUNS:
            new = findings.NewCases(coverage.watched, coverage.watched + coverage.new)
            yield Event("info", "baseline", None, new)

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

    def _one_for_each_topic(
        self, events: Sequence[Event], was_open: dict[str, str]
    ) -> Iterator[Event]:
        """A limit and a watch can alarm on one topic, which has one incident for both."""
        is_open, told = self.open_topics(), set()
        for event in sorted(events, key=lambda event: event.kind == "notice"):
            topic = event.topic
            if event.is_news_of_the_monitor or event.kind == "notice":
                yield event
            elif topic in told:
                continue
            elif event.kind in ("resolved", "closed"):
                if topic not in is_open:
                    told.add(topic)
                    yield replace(event, since_run=was_open[topic])
            elif topic not in was_open or not isinstance(event.finding, findings.LimitCrossed):
                told.add(topic)
                is_limited = any(one.alarm and one.topic == topic for one in self.state.limits)
                yield replace(
                    event,
                    kind="worsened" if topic in was_open else "opened",
                    since_run=was_open.get(topic, event.since_run),
                    is_ours=event.is_ours or (bool(event.finding.figures.edit) and not is_limited),
                )

    def _with_grades(
        self, change: VersionChange, earlier: list[str], since: list[str]
    ) -> VersionChange:
        """Add how accuracy or a score has fared: the one in most trouble, or else the first."""
        watches = sorted(self.state.qualities, key=lambda one: (not one.alarm, not one.is_suspect))
        for watch in watches:
            own = [run for run in since if run in watch.runs_in_use()]
            if (effect := effect_of(self.matrix, watch.levels.outcome, earlier, own)).cases:
                figures = change.figures
                figures.measure = "accuracy" if watch.metric == "accuracy" else None
                figures.before, figures.after = as_measured(watch.measure, effect)
                outlook: Literal["doubt", "held"] = "doubt" if watch.is_suspect else "held"
                return VersionChange(
                    effect.cases, "worse" if watch.alarm else outlook, watch.topic, figures=figures
                )
        return change

    def _look_for_floors(self, run: RunData, detect: Detect) -> Iterator[Event]:
        """Warn once when one is found, and again only after the baseline has clearly left it."""
        for watch in self.state.qualities:
            if watch.alarm:
                continue
            runs, was_known = watch.levels.baseline_runs, watch.floor is not None
            source, margin = watch.measure.source, 2 if was_known else 1
            watch.floor = floor_of(self.matrix, source, runs, run.id, detect.min_drop, margin)
            if watch.floor is not None and not was_known:
                yield Event("warning", watch.topic, None, findings.NoRoomToFall(watch.floor))

    def _verdict(self, run: RunData, is_learning: bool) -> Verdict:
        state = self.state
        if any(metric_of(topic) in REGRESSIONS for topic in self.open_topics()):
            return "regressed"
        if state.coverage.is_partial or state.lost_scores:
            return "partial"
        if any(watch.is_suspect for watch in state.rates):
            return "suspect"
        if run.lax_judges:
            return "unwatched"
        if is_learning:
            return "learning"
        given = [one for one in state.qualities if one.measure.of(run) is not None]
        return "healthy" if any(watch.floor is None for watch in given) else "unwatched"

    def _next_run(self, run: RunData, detect: Detect) -> Literal["warmup", "confirm"] | None:
        has_alarm = any(watch.alarm for watch in self.state.qualities)
        in_doubt = [runs for watch in self.state.rates if (runs := watch.runs_in_doubt())]
        if self.state.accuracy.levels.runs_seen < detect.warmup and not (has_alarm or in_doubt):
            return "warmup"
        for runs in in_doubt:
            # At most one round among the last few runs, or lingering doubt would treble the bill.
            triggers = [self.matrix[one].trigger for one in runs[-detect.confirm - 2 :]]
            done = triggers.count("confirm")
            if done < detect.confirm and (done == 0 or run.trigger == "confirm"):
                return "confirm"
        return None
