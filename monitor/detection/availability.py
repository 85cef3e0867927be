"""Watching whether runs can be measured at all."""

from dataclasses import dataclass, field
from itertools import pairwise

from monitor.detection.findings import Event, Recovery, Unmeasured
from monitor.detection.watch import Alarm, Step, Watch

# By judgement. One failed run is a blip, which every endpoint has. Two in a row are an outage, and
# so are three separate ones in ten runs. That kind is over only when it has stayed away.
IN_A_ROW = 2
SEPARATE, WITHIN_RUNS = 3, 10
CALM_RUNS = 4


@dataclass(kw_only=True)
class Outage(Alarm):
    is_intermittent: bool = False
    is_ours: bool = False  # the endpoint has not been seen to fail


@dataclass
class AvailabilityWatch(Watch):
    metric: str = "availability"
    alarm: Outage | None = None
    missed: list[bool] = field(default_factory=list)  # of each of the latest runs
    recent: list[str] = field(default_factory=list)  # those runs
    endpoint_failures: int = 0  # runs in a row that were missed through its fault

    def observe(self, step: Step) -> list[Event]:
        self.recent = [*self.recent, step.run.id][-WITHIN_RUNS:]
        missed = self.missed = [*self.missed, not step.run.is_measured][-WITHIN_RUNS:]
        is_intermittent = count_spells(missed) >= SEPARATE
        has_failed = missed[-1] and not step.run.has_own_fault
        self.endpoint_failures = self.endpoint_failures + 1 if has_failed else 0
        if alarm := self.alarm:
            alarm.is_intermittent |= is_intermittent
            if alarm.is_ours and self.endpoint_failures >= IN_A_ROW:
                alarm.is_ours = False
                return [Event("worsened", self.metric, alarm.since, Unmeasured(IN_A_ROW, IN_A_ROW))]
            if any(missed[-(CALM_RUNS if alarm.is_intermittent else 1) :]):
                return []
            self.alarm = None
            return [Event("resolved", self.metric, alarm.since, Recovery())]
        if missed[-IN_A_ROW:] == [True] * IN_A_ROW:
            runs = IN_A_ROW
        elif is_intermittent and missed[-1]:
            runs = len(missed) - missed.index(True)
        else:
            return []
        alarm = self.alarm = Outage(
            since=self.recent[-runs], is_intermittent=is_intermittent, is_ours=not has_failed
        )
        finding = Unmeasured(sum(missed[-runs:]), runs)
        return [Event("opened", self.metric, alarm.since, finding, alarm.is_ours)]


def count_spells(is_bad: list[bool]) -> int:
    return sum(now and not before for before, now in pairwise([False, *is_bad]))
