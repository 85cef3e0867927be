"""Accuracy, and the changes in behaviour that are no net drop."""

from math import comb, log
from typing import Any

import numpy as np

from monitor.detection.describe import rate_headline
from monitor.detection.model import Evidence
from monitor.detection.rates import NO_EVIDENCE, SUSPICIOUS, RateWatch, scan_of
from monitor.detection.scan import Scan, overall
from monitor.detection.watch import Alarm, Memory, News, Step
from monitor.formats import count

BEHAVIOUR = "behaviour"
GAIN_HANDICAP = log(10)  # good news can wait until it is surer
STREAK_ODDS = 1000
CALM_RUNS = 8
STEADY = 0.2  # a case that fails, or passes, less often than this


class AccuracyWatch(RateWatch):
    def __init__(self, memory: Memory) -> None:
        super().__init__("accuracy", "wrong", memory)

    def _scan(self, step: Step) -> Scan | None:
        return scan_of(self.memory, step, self.outcome)  # even with no failure: it may be a gain

    def _judge(self, step: Step, scan: Scan) -> list[News]:
        news = super()._judge(step, scan)
        if news or self.metric in self.memory.alarms:
            return news
        if alarm := self.memory.alarms.get(BEHAVIOUR):
            losses, gains = scan.evidence(), scan.evidence(mirror=True)
            alarm.both_ways |= min(overall(losses), overall(gains)) >= step.bar.log_e
            return self._calmed(step, scan, alarm)
        if self.suspicious:
            return []
        return self._shifted(step, scan) or self._broken_for_good(step, scan)

    def _shifted(self, step: Step, scan: Scan) -> list[News]:
        losses, gains = scan.evidence(), scan.evidence(mirror=True)
        worst, best = int(losses.argmax()), int(gains.argmax())
        if overall(losses) >= step.bar.log_e and self._moved_both_ways(scan, None, worst):
            before, after = scan.rates(worst)
            lost = int(((before < STEADY) & (after > before + STEADY)).sum())
            gained = int(((before > 1 - STEADY) & (after < before - STEADY)).sum())
            headline = (
                "answers changed with no clear net drop: "
                f"{count(lost, 'steady case')} got worse and {gained} better"
            )
            return self._notice(step, scan, worst, headline, both_ways=True)
        if overall(gains) >= step.bar.log_e + GAIN_HANDICAP and overall(losses) < SUSPICIOUS:
            effect = scan.effect(best)
            if -effect.change >= step.detect.min_drop:
                return self._notice(step, scan, best, rate_headline(self.metric, effect))
        return []

    def _broken_for_good(self, step: Step, scan: Scan) -> list[News]:
        """Too few cases to move accuracy, but each has failed too often in a row for chance."""
        streaks = (scan.j == 0) & (scan.k == scan.w) & (scan.w > 1)
        for window in np.flatnonzero(streaks.any(1))[::-1]:
            columns = [
                column
                for column in np.flatnonzero(streaks[window])
                if comb(scan.b[window, column] + scan.w[window, column], scan.w[window, column])
                >= STREAK_ODDS * step.frame.width
            ]
            if keys := sorted({step.frame.keys[column] for column in columns}):
                headline = (
                    f"{count(len(keys), 'case')} that always passed "
                    f"failed {scan.sizes[window]} runs in a row"
                )
                return self._notice(step, scan, int(window), headline, cases=keys)
        return []

    def _notice(
        self, step: Step, scan: Scan, window: int, headline: str, **more: Any
    ) -> list[News]:
        effect, size = scan.effect(window), int(scan.sizes[window])
        self.memory.raise_alarm(BEHAVIOUR, size, effect.change, **more)
        return [News(BEHAVIOUR, self._evidence(step, size, effect, headline))]

    def _calmed(self, step: Step, scan: Scan, alarm: Alarm) -> list[News]:
        if alarm.age < CALM_RUNS or CALM_RUNS not in scan.sizes:
            return []
        window = list(scan.sizes).index(CALM_RUNS)
        still_failing = scan.rates(window)[1][np.isin(step.frame.keys, alarm.cases)] > 0.25
        evidence = max(scan.evidence()[window], scan.evidence(mirror=True)[window])
        if still_failing.any() or scan.flips[window].any() or evidence > NO_EVIDENCE:
            return []
        self.memory.end_alarm(BEHAVIOUR)
        return [News(BEHAVIOUR, Evidence("answers are like the baseline's again"), ended=True)]
