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
    excused: list[str] = field(default_factory=list)  # those missed through our own fault

    def observe(self, step: Step) -> list[Event]:
        run = step.run
        self.recent = [*self.recent, run.id][-WITHIN_RUNS:]
        missed = self.missed = [*self.missed, not run.is_measured][-WITHIN_RUNS:]
        self.excused = [one for one in self.excused if one in self.recent]
        if missed[-1] and run.has_own_fault:
            self.excused.append(run.id)
        pairs = zip(missed, self.recent, strict=True)
        failed = [was_missed and one not in self.excused for was_missed, one in pairs]
        alarm = self.alarm
        if (not alarm or alarm.is_ours) and _runs_in_trouble(failed):
            return [self._raise(failed, is_ours=False)]
        if not alarm:
            return [self._raise(missed, is_ours=True)] if _runs_in_trouble(missed) else []
        bad = missed if alarm.is_ours else failed
        alarm.is_intermittent |= count_spells(bad) >= SEPARATE
        if missed[-1] or (alarm.is_intermittent and any(bad[-CALM_RUNS:])):
            return []
        self.alarm = None
        return [Event("resolved", self.metric, alarm.since, Recovery())]

    def _raise(self, bad: list[bool], *, is_ours: bool) -> Event:
        runs, known = _runs_in_trouble(bad), self.alarm
        since = known.since if known else self.recent[-runs]
        is_intermittent = count_spells(bad) >= SEPARATE
        self.alarm = Outage(since=since, is_intermittent=is_intermittent, is_ours=is_ours)
        finding = Unmeasured(sum(bad[-runs:]), runs)
        return Event("worsened" if known else "opened", self.metric, since, finding, is_ours)


def _runs_in_trouble(is_bad: list[bool]) -> int:
    """How many of the latest runs an outage spans, or 0 if they show none."""
    if is_bad[-IN_A_ROW:] == [True] * IN_A_ROW:
        return IN_A_ROW
    if is_bad[-1] and count_spells(is_bad) >= SEPARATE:
        return len(is_bad) - is_bad.index(True)
    return 0


def count_spells(is_bad: list[bool]) -> int:
    return sum(now and not before for before, now in pairwise([False, *is_bad]))
