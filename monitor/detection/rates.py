"""Watching how often cases fail: wrong answers, or refusals."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from monitor.detection.describe import category_masks, effect_of, rate_evidence, rate_headline
from monitor.detection.effect import Effect
from monitor.detection.evalue import MAX_REFERENCE, MAX_WINDOW, log_mean_exp
from monitor.detection.frame import Frame
from monitor.detection.model import Evidence, Mask
from monitor.detection.scan import WINDOWS, Scan, overall
from monitor.detection.watch import Alarm, Memory, News, Step

SUSPICIOUS = log(10)
BOTH_WAYS = log(3)
CLEAR = 4  # standard errors
MIN_CATEGORY_DROP = 0.05
MIN_CATEGORY_CASES_LOST = 2
RECOVERY_RUNS = 4
PLAIN_DROP = 0.1  # the end of one this large can be seen in a single run
ROUNDING = 1e-9
NO_EVIDENCE = 1e-4  # an e-value of 1, give or take rounding


class RateWatch:
    def __init__(self, metric: str, outcome: str, memory: Memory) -> None:
        self.metric, self.outcome, self.memory = metric, outcome, memory
        self.suspicious = False

    def observe(self, step: Step) -> list[News]:
        self.memory.remember(step.run.id)
        self.suspicious = False
        news = []
        if scan := self._scan(step):
            news = self._judge(step, scan)
        if not self.memory.alarms:
            grow_baseline(self.memory, step, self.outcome)
        return news

    def _scan(self, step: Step) -> Scan | None:
        memory = self.memory
        if not memory.alarms and not (step.frame.matrix(self.outcome, memory.recent) == 1).any():
            return None  # the usual case for refusals
        return scan_of(memory, step, self.outcome)

    def _judge(self, step: Step, scan: Scan) -> list[News]:
        if alarm := self.memory.alarms.get(self.metric):
            return self._recovery(step, scan, alarm) or self._worsening(step, scan, alarm)
        if self._has_risen(step, scan, None, 0):
            return [self._open(step, None)]
        if category := self._worst_category(step, scan):
            return [self._open(step, category)]
        return []

    def _has_risen(self, step: Step, scan: Scan, scope: Mask | None, handicap: float) -> bool:
        evidence = scan.evidence(scope)
        strength = overall(evidence) - handicap
        if strength < min(SUSPICIOUS, step.bar.log_e):
            return False
        best = int(evidence.argmax())
        effect = scan.effect(best, scope)
        floor = step.detect.min_drop
        if scope is not None:
            floor = max(floor, MIN_CATEGORY_DROP, MIN_CATEGORY_CASES_LOST / max(effect.cases, 1))
        if effect.change < floor - ROUNDING:
            return False
        if effect.change < CLEAR * effect.error and self._moved_both_ways(scan, scope, best):
            return False
        self.suspicious |= strength < step.bar.log_e
        return strength >= step.bar.log_e

    def _moved_both_ways(self, scan: Scan, scope: Mask | None, window: int) -> bool:
        if scope is None and any(alarm.both_ways for alarm in self.memory.alarms.values()):
            return True
        # In a long window, gains and losses cancel. The short ones still show the gains.
        gains = scan.evidence(scope, mirror=True)
        if gains[window] > BOTH_WAYS or overall(gains) > SUSPICIOUS:
            return True
        # So do a few cases that turned good for sure, if they weigh half as much as the net drop.
        flips = scan.flips if scope is None else scan.flips[:, scope]
        gained, net = -flips.clip(max=0).sum(1).min(), scan.effect(window, scope)
        return bool(gained > 0 and gained >= net.change * net.cases / 2)

    def _worst_category(self, step: Step, scan: Scan) -> str | None:
        masks = category_masks(step.frame)
        if len(masks) < 2:
            return None
        strengths = log_mean_exp(scan.evidence_by_group(np.array(list(masks.values()))), axis=0)
        for strength, name in sorted(zip(strengths, masks, strict=True), reverse=True):
            if strength > SUSPICIOUS and self._has_risen(step, scan, masks[name], log(len(masks))):
                return name
        return None

    def _open(self, step: Step, category: str | None) -> News:
        scope = _scope(step.frame, category)
        # Every length is tried now, to date the change to the run.
        scan = scan_of(self.memory, step, self.outcome, range(1, MAX_WINDOW + 1))
        best = int(scan.evidence(scope).argmax())
        effect, size = scan.effect(best, scope), int(scan.sizes[best])
        self.memory.raise_alarm(self.metric, size, effect.change, category=category)
        self.suspicious = False
        headline = rate_headline(self.metric, effect, category)
        return News(self.metric, self._evidence(step, size, effect, headline))

    def _recovery(self, step: Step, scan: Scan, alarm: Alarm) -> list[News]:
        scope = _scope(step.frame, alarm.category)
        evidence, bad_runs = scan.evidence(scope), self.memory.runs_since(alarm)
        for window, size in enumerate(scan.sizes):
            if size > alarm.age or evidence[window] > NO_EVIDENCE:
                continue
            now = scan.effect(window, scope)
            was = self._rise_in(step.frame, bad_runs[:-size], scope) if bad_runs[:-size] else 0
            gone = now.change + CLEAR * now.error < was
            plainly = was >= PLAIN_DROP and now.change < was / 4 and not self.memory.relapsed
            faded = size == MAX_WINDOW and now.change < step.detect.min_drop
            if faded or (gone and (size >= RECOVERY_RUNS or plainly)):
                self.memory.end_alarm(self.metric)
                level, usual = now.after, now.before
                if self.metric == "accuracy":
                    level, usual = 1 - level, 1 - usual
                where = f" in {alarm.category}" if alarm.category else ""
                headline = f"{self.metric}{where} recovered to {level:.1%} (baseline {usual:.1%})"
                return [News(self.metric, Evidence(headline), ended=True)]
        return []

    def _worsening(self, step: Step, scan: Scan, alarm: Alarm) -> list[News]:
        for category in dict.fromkeys((None, alarm.category)):
            scope = _scope(step.frame, category)
            # A drop in one category was told as a share of that category.
            told, part = alarm.size, _scope(step.frame, alarm.category)
            if category is None and part is not None:
                told *= part.mean()
            for window, size in enumerate(scan.sizes[scan.sizes <= alarm.age - alarm.told_at]):
                now = scan.effect(window, scope)
                much = now.change >= max(1.5 * told, told + 0.05)
                if much and now.change - 3 * now.error > told:
                    alarm.size, alarm.told_at, alarm.category = now.change, alarm.age, category
                    headline = rate_headline(self.metric, now, category)
                    return [News(self.metric, self._evidence(step, size, now, headline))]
        return []

    def _rise_in(self, frame: Frame, runs: Sequence[str], scope: Mask | None) -> float:
        return effect_of(frame, self.outcome, self.memory.baseline, runs, scope).change

    def _evidence(self, step: Step, size: int, effect: Effect, headline: str) -> Evidence:
        baseline, changed = self.memory.baseline, self.memory.recent[-size:]
        found = rate_evidence(
            step.frame, self.metric, self.outcome, baseline, changed, effect, headline
        )
        # Their cases did not always pass: they were only never refused.
        return found if self.outcome == "wrong" else replace(found, broken_cases=[], broken_count=0)


def scan_of(memory: Memory, step: Step, outcome: str, windows: Sequence[int] = WINDOWS) -> Scan:
    # An alarm must be able to end even if `warmup` has been raised since it opened.
    fewest = 1 if memory.alarms else step.detect.learning_runs
    return Scan(step.frame, outcome, memory.baseline, memory.recent, fewest, windows)


def grow_baseline(memory: Memory, step: Step, outcome: str) -> None:
    """Up to a cap, then only while cases that joined the set later lack results."""
    if memory.fixed and len(memory.baseline) >= step.detect.learning_runs:
        return
    if len(memory.baseline) >= MAX_REFERENCE:
        results = (~np.isnan(step.frame.matrix(outcome, memory.baseline))).sum(0)
        present = ~np.isnan(step.frame.matrix(outcome, [step.run.id])[0])
        if not (present & (results < MAX_REFERENCE // 4)).any():
            return
    memory.baseline = [*memory.baseline, step.run.id][-3 * MAX_REFERENCE :]


def _scope(frame: Frame, category: str | None) -> Mask | None:
    return None if category is None else category_masks(frame).get(category)
