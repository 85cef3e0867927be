"""Fixed limits, which need no baseline and so hold from the first run."""

from dataclasses import dataclass

from monitor.config.detect import Limits
from monitor.detection.findings import Event, LimitCrossed, MeasureGone, Reset
from monitor.detection.watch import Alarm, Step, Watch
from monitor.domain.columns import Columns
from monitor.domain.incident import Figures
from monitor.domain.metrics import MEASURES

# Judgement, so that a figure that hovers at its limit does not flap. An alarm ends after this many
# passes in a row, or after one that is wide: two standard errors of accuracy, a fifth of the rest.
NARROW_PASSES = 3
WIDE_ERRORS, WIDE_SHARE = 2, 0.2


@dataclass(kw_only=True)
class Breach(Alarm):
    runs_within: int = 0  # in a row
    runs_unmeasured: int = 0  # in a row


@dataclass
class LimitWatch(Watch):
    metric: str  # all of whose limits it checks
    alarm: Breach | None = None

    def observe(self, step: Step) -> list[Event]:
        run, alarm = step.run, self.alarm
        limits = {
            name: limit
            for name, limit in step.rules.limits
            if limit is not None and MEASURES[name].metric == self.metric
        }
        margins = {name: found for name in limits if (found := _margin(run, name, limits[name]))}
        if not margins:
            return self._lose_sight(alarm, next(iter(limits), None)) if alarm else []
        name = min(margins, key=lambda name: margins[name][1])
        value, margin = margins[name]
        figures = Figures(measure=name, after=value)
        finding = LimitCrossed(name, value, limits[name], margin >= 0, figures=figures)
        if margin < 0:
            self.alarm = Breach(since=alarm.since if alarm else run.id)
            return [] if alarm else [Event("opened", self.metric, run.id, finding)]
        if alarm:
            alarm.runs_within, alarm.runs_unmeasured = alarm.runs_within + 1, 0
            if margin >= 1 or alarm.runs_within >= NARROW_PASSES:
                self.alarm = None
                return [Event("resolved", self.metric, alarm.since, finding)]
        return []

    def _lose_sight(self, alarm: Breach, limited: str | None) -> list[Event]:
        alarm.runs_unmeasured += 1
        if limited and alarm.runs_unmeasured < NARROW_PASSES:
            return []
        self.alarm = None
        why = MeasureGone(limited) if limited else Reset("limit")
        return [Event("closed", self.metric, alarm.since, why)]


def broken_limits(run: Columns, limits: Limits) -> dict[str, str]:
    """By metric, a measure that is beyond its limit."""
    margins = {name: _margin(run, name, limit) for name, limit in limits if limit is not None}
    return {MEASURES[name].metric: name for name, one in margins.items() if one and one[1] < 0}


def _margin(run: Columns, name: str, limit: float) -> tuple[float, float] | None:
    """The run's value, and how far within the limit it is: under 0 is beyond, 1 is well within."""
    if (value := MEASURES[name].of(run)) is None:
        return None
    if name != "accuracy":
        return value, (limit - value) / (WIDE_SHARE * limit)
    noise = WIDE_ERRORS * (value * (1 - value) / int((run.correct >= 0).sum())) ** 0.5
    return value, (value - limit) / noise if noise else (1 if value >= limit else -1)
