"""Watching wrong answers or refusals: opening an alarm, and following it to its end."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.deployments import where_failed
from monitor.detection.drops import (
    CLEAR,
    LARGE_DROP,
    ROUNDING,
    SUBSTANTIAL,
    THIN_RUNS,
    Drop,
    DropSearch,
    Look,
    scope_of,
)
from monitor.detection.effect import steady_runs
from monitor.detection.evalue import MAX_WINDOW
from monitor.detection.figures import as_measured, effect_of, rate_figures
from monitor.detection.findings import CasesGone, RateChange, Recovery
from monitor.detection.run_data import hash_of
from monitor.detection.scan import Scan
from monitor.detection.watch import Alarm, Signal, Step, WatchState
from monitor.domain.columns import Mask, column_means
from monitor.domain.incident import Figures

# By judgement.
COLLAPSE = 0.25  # of a category, which a drop that is spread over the set seldom reaches alone
RECOVERY_RUNS = 4  # fewer can hide a drop of 2 points on 200 cases, which then flaps
PLAIN_DROP = 0.1  # the end of one this large can be seen in a single run
WITNESSES, MIN_WITNESSED = 100, 1 / 3  # the cases that broke, and the share a recovery must show
NO_EVIDENCE = 1e-4  # an e-value of 1, give or take rounding


class RateWatch(DropSearch):
    def __init__(self, metric: str, outcome: str, state: WatchState) -> None:
        super().__init__(outcome, state)
        self.metric = metric

    def observe(self, step: Step) -> list[Signal]:
        state = self.state
        state.remember(step.run.id)
        if alarm := state.alarms.get(self.metric):
            scan = self._scan(step, 1)
            signals = self._worsening(step, scan, alarm) or self._recovery(step, scan, alarm)
            self.suspicious = False
        else:
            signals = self._look(step)
        if step.run.id not in state.baseline:
            state.grow(step, self.outcome, frozen=self._is_frozen())
        return signals

    def accept(self, matrix: CaseMatrix) -> None:
        """Take the level of the latest runs as normal, unless the baseline says as much."""
        state = self.state
        latest = steady_runs(matrix, self.outcome, state.recent)
        for alarm in state.alarms.values():
            latest = latest[-len(state.runs_since(alarm)) :]
        scan = Scan(matrix, self.outcome, state.baseline, latest, 1, [len(latest)], state.partial)
        is_like_baseline = not latest or (scan and scan.evidence()[0] < SUBSTANTIAL)
        if is_like_baseline and (not state.alarms or len(latest) <= self._youngest_alarm()):
            state.alarms, state.recent = {}, latest
        elif latest:
            state.reset(latest)

    def _youngest_alarm(self) -> int:
        return min(alarm.age for alarm in self.state.alarms.values())

    def _is_frozen(self) -> bool:
        return self.metric in self.state.alarms

    def _look(self, step: Step) -> list[Signal]:
        if (
            self.outcome != "wrong"
            and not (step.matrix.rows(self.outcome, self.state.recent) == 1).any()
        ):
            self._settle_edit(step)
            return []  # the usual case for refusals
        usual = Look(
            self._scan(step, step.detect.learning_runs), step.bar.log_e, step.detect.min_drop
        )
        is_thin = len(self.state.whole_runs) < max(THIN_RUNS, step.detect.learning_runs + 1)
        thin = Look(self._scan(step, 1), usual.bar, LARGE_DROP) if is_thin else None
        for look in filter(None, (usual, thin, *self._known_starts(step), *self._steps(step, 2))):
            if drop := self._find(step, look):
                return [self._open(step, self._dated(step, drop) if look is usual else drop)]
        return self._no_drop(step, (thin or usual).scan)

    def _no_drop(self, step: Step, scan: Scan) -> list[Signal]:
        self._settle_edit(step)
        return []

    def _open(self, step: Step, drop: Drop) -> Signal:
        if drop.look.reference:
            self.state.rebase(drop.look.reference)
        drop, edit = self._blame(step, drop)
        drop = self._without_chance_category(step, drop)
        scope, size = scope_of(step.matrix, [drop.category]), int(drop.look.scan.sizes[drop.window])
        effect = drop.look.scan.effect(drop.window, scope)
        alarm = self.state.raise_alarm(self.metric, size, effect.change, category=drop.category)
        self._note_report(step, alarm, self.state.recent[-size:])
        self.suspicious = False
        figures = self._figures(step, drop.look.scan, drop.window, scope)
        figures.edit = edit
        return Signal(self.metric, RateChange(drop.category, figures=figures))

    def _worsening(self, step: Step, scan: Scan, alarm: Alarm) -> list[Signal]:
        usual = Look(scan, step.bar.log_e, step.detect.min_drop)
        drop = _much_worse(step.matrix, usual, alarm) or self._elsewhere(step, usual, alarm)
        for look in () if drop else self._steps(step, alarm.unreported_runs):
            drop = drop or self._find(step, look)
        if not drop:
            return []
        drop = self._without_chance_category(step, drop)
        size = int(drop.look.scan.sizes[drop.window])
        changed = self.state.recent[-size:]
        self.state.give_back(changed)
        if drop.category is None:
            alarm.category, alarm.more_categories = None, []
        elif alarm.category not in (None, drop.category):
            alarm.more_categories = sorted({*alarm.more_categories, drop.category})
        self._note_report(step, alarm, changed)
        scope = scope_of(step.matrix, [drop.category])
        figures = self._figures(step, drop.look.scan, drop.window, scope, drop.look.reference)
        if (edit := self._edit(step)) and edit[1] == size:
            figures.edit = edit[0]
        return [Signal(self.metric, RateChange(drop.category, figures=figures))]

    def _without_chance_category(self, step: Step, drop: Drop) -> Drop:
        """A broken deployment fails the cases that it happens to get."""
        changed = self.state.recent[-drop.look.scan.sizes[drop.window] :]
        earlier = drop.look.reference or [run for run in self.state.baseline if run not in changed]
        if drop.category and where_failed(step.matrix, self.outcome, earlier, changed):
            return Drop(drop.look, None, drop.window)
        return drop

    def _elsewhere(self, step: Step, look: Look, alarm: Alarm) -> Drop | None:
        """The categories that an incident is not about are watched as if it were not open."""
        if (scope := _alarm_scope(step.matrix, alarm)) is None or not look.scan:
            return None
        named = (alarm.category, *alarm.more_categories)
        others = [one for one in self._suspect_categories(step, look.scan) if one not in named]
        if len(others) == 1 and (drop := self._find(step, replace(look, only=others))):
            return drop
        if (window := self._rise(step, look, ~scope, 0)) is not None:
            return Drop(look, None, window)
        return self._find(step, replace(look, only=others)) if others else None

    def _recovery(self, step: Step, scan: Scan, alarm: Alarm) -> list[Signal]:
        matrix, bad_runs = step.matrix, self.state.runs_since(alarm)
        if not alarm.cases:  # it was opened by release 0.1
            self._note_witnesses(step, alarm, bad_runs[: alarm.span])
        if not scan or not _is_witnessed(matrix, scan, alarm):
            alarm.unseen_runs += 1
            return [Signal(self.metric, CasesGone(), "info")] if alarm.unseen_runs == 1 else []
        alarm.unseen_runs, scope = 0, _alarm_scope(matrix, alarm)
        losses, gains = scan.evidence(scope), scan.evidence(scope, mirror=True)
        for window, size in enumerate(scan.sizes[scan.sizes <= alarm.unreported_runs]):
            # A new model can be back at the old level and yet fail other cases than the old one.
            is_other = size >= RECOVERY_RUNS and gains[window] >= step.bar.log_e
            if losses[window] > NO_EVIDENCE and not is_other:
                continue
            now = scan.effect(window, scope)
            was = self._rise_in(matrix, bad_runs[:-size], scope) if bad_runs[:-size] else 0
            gone = now.change + CLEAR * now.error < was
            plainly = was >= PLAIN_DROP and now.change < was / 4 and not self.state.relapsed
            faded = size == MAX_WINDOW and now.change < step.detect.min_drop
            if losses[window] > NO_EVIDENCE:
                is_over = now.change <= ROUNDING
            else:
                is_over = faded or (gone and (size >= RECOVERY_RUNS or plainly))
            if is_over:
                good = steady_runs(matrix, self.outcome, self.state.recent[-RECOVERY_RUNS:])
                self.state.end_alarm(self.metric, len(good))
                usual, level = as_measured(self.metric, now)
                category = None if alarm.more_categories else alarm.category
                return [
                    Signal(self.metric, Recovery(self.metric, level, usual, category), "resolved")
                ]
        return []

    def _note_report(self, step: Step, alarm: Alarm, runs: Sequence[str]) -> None:
        """A drop that shows in the whole set may lie in a few categories. The rest stay watched."""
        matrix, masks = step.matrix, step.matrix.category_masks
        if alarm.category is None and not where_failed(
            matrix, self.outcome, self.state.baseline, runs
        ):
            hit = [one for one in masks if self._rise_in(matrix, runs, masks[one]) >= COLLAPSE]
            if (scope := scope_of(matrix, hit)) is not None and not scope.all():
                whole, rest = (self._rise_in(matrix, runs, one) for one in (None, ~scope))
                if rest < whole / 5:
                    alarm.category, *alarm.more_categories = hit
        alarm.size = self._rise_in(matrix, runs, _alarm_scope(matrix, alarm))
        alarm.reported_at = alarm.age
        self._note_witnesses(step, alarm, runs)

    def _note_witnesses(self, step: Step, alarm: Alarm, runs: Sequence[str]) -> None:
        """The cases that broke the most, so that taking them away cannot pass for a recovery."""
        before, after = (
            column_means(step.matrix.rows(self.outcome, some))
            for some in (self.state.baseline, runs)
        )
        rises = np.nan_to_num(after - before)
        if (scope := _alarm_scope(step.matrix, alarm)) is not None:
            rises *= scope
        worst = np.flatnonzero((rises > 0) & (rises >= 0.8 * rises.max()))
        broken = {hash_of(step.matrix.keys[column]) for column in worst}
        alarm.cases = sorted({*alarm.cases, *broken})[:WITNESSES]

    def _settle_edit(self, step: Step) -> None:
        """Once there are enough runs since a harmless edit, they are the better baseline."""
        if not self.suspicious and (edit := self._edit(step)) and edit[1] >= THIN_RUNS:
            latest = steady_runs(step.matrix, self.outcome, self.state.recent[-edit[1] :])
            if len(latest) >= THIN_RUNS:
                self.state.rebase(latest)

    def _rise_in(self, matrix: CaseMatrix, runs: Sequence[str], scope: Mask | None) -> float:
        return effect_of(matrix, self.outcome, self.state.baseline, runs, scope).change

    def _figures(
        self,
        step: Step,
        scan: Scan,
        window: int,
        scope: Mask | None = None,
        reference: Sequence[str] = (),
    ) -> Figures:
        changed = self.state.recent[-scan.sizes[window] :]
        change = scan.effect(window, scope), scan.interval(window, scope)
        earlier = reference or [run for run in self.state.baseline if run not in changed]
        figures = rate_figures(
            step.matrix, self.metric, self.outcome, earlier, changed, self.state.recent, *change
        )
        if self.outcome != "wrong":  # its cases did not always pass: they were only never refused
            figures.broken_cases, figures.broken_count = [], 0
        return figures


def _much_worse(matrix: CaseMatrix, look: Look, alarm: Alarm) -> Drop | None:
    """Half as bad again as what was last reported, and by at least five points."""
    own = _alarm_scope(matrix, alarm)
    for category in dict.fromkeys((None, None if alarm.more_categories else alarm.category)):
        # A drop in some categories was reported as a share of those.
        reported = alarm.size * (own.mean() if category is None and own is not None else 1)
        for window in range((look.scan.sizes <= alarm.unreported_runs).sum()):
            now = look.scan.effect(window, scope_of(matrix, [category]))
            much = now.change >= max(1.5 * reported, reported + 0.05)
            if much and now.change - 3 * now.error > reported:
                return Drop(look, category, window)
    return None


def _is_witnessed(matrix: CaseMatrix, scan: Scan, alarm: Alarm) -> bool:
    paired = np.flatnonzero((scan.b[0] > 0) & (scan.w[0] > 0))
    seen = {hash_of(matrix.keys[column]) for column in paired}.intersection(alarm.cases)
    return len(paired) > 0 and len(seen) >= MIN_WITNESSED * len(alarm.cases)


def _alarm_scope(matrix: CaseMatrix, alarm: Alarm) -> Mask | None:
    return scope_of(matrix, [alarm.category, *alarm.more_categories])
