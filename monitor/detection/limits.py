"""Fixed limits, which need no baseline and so hold from the first run."""

from dataclasses import dataclass

import numpy as np

from monitor.config.detect import Limits
from monitor.detection.findings import Event, LimitCrossed, MeasureGone, Reset
from monitor.detection.watch import Alarm, Step, Watch
from monitor.domain.columns import Columns
from monitor.domain.incident import Figures
from monitor.domain.metrics import MEASURES, Measure, score_measure

# Judgement, so that a figure that hovers at its limit does not flap. An alarm ends after this many
# passes in a row, or after one that is wide: two standard errors of a floor, a fifth of the rest.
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
    score: str | None = None  # its name, for that metric

    @property
    def topic(self) -> str:
        return score_measure(self.score).topic if self.score else self.metric

    def observe(self, step: Step) -> list[Event]:
        run, alarm = step.run, self.alarm
        every = limits_by_measure(step.rules.limits)
        limits = {one: limit for one, limit in every.items() if one.topic == self.topic}
        margins = {one: found for one in limits if (found := _margin(run, one, limits[one]))}
        if not margins:
            return self._lose_sight(alarm, next(iter(limits), None)) if alarm else []
        measure = min(margins, key=lambda one: margins[one][1])
        value, margin = margins[measure]
        figures = Figures(measure=measure.name, after=value)
        finding = LimitCrossed(measure.name, value, limits[measure], margin >= 0, figures=figures)
        if margin < 0:
            self.alarm = Breach(since=alarm.since if alarm else run.id)
            return [] if alarm else [Event("opened", self.topic, run.id, finding)]
        if alarm and not run.has_lax_judge(self.topic):
            alarm.runs_within, alarm.runs_unmeasured = alarm.runs_within + 1, 0
            if margin >= 1 or alarm.runs_within >= NARROW_PASSES:
                self.alarm = None
                return [Event("resolved", self.topic, alarm.since, finding)]
        return []

    def _lose_sight(self, alarm: Breach, limited: Measure | None) -> list[Event]:
        alarm.runs_unmeasured += 1
        if limited and alarm.runs_unmeasured < NARROW_PASSES:
            return []
        self.alarm = None
        why = MeasureGone(limited.name) if limited else Reset("limit")
        return [Event("closed", self.topic, alarm.since, why)]


def limits_by_measure(limits: Limits) -> dict[Measure, float]:
    given = limits.model_dump(exclude={"scores"}, exclude_none=True)
    fixed = {MEASURES[name]: limit for name, limit in given.items()}
    return fixed | {score_measure(name): limit for name, limit in limits.scores.items()}


def broken_limits(run: Columns, limits: Limits) -> list[Measure]:
    """Return the measures that are beyond their limits."""
    margins = {one: _margin(run, one, limit) for one, limit in limits_by_measure(limits).items()}
    return [measure for measure, found in margins.items() if found and found[1] < 0]


def _margin(run: Columns, measure: Measure, limit: float) -> tuple[float, float] | None:
    """The run's value, and how far within the limit it is: under 0 is beyond, 1 is well within."""
    if (value := measure.of(run)) is None:
        return None
    if measure.worse == "higher":
        return value, (limit - value) / (WIDE_SHARE * limit)
    values = run.values(measure.source)
    noise = WIDE_ERRORS * float(np.nanstd(values) / np.sqrt((~np.isnan(values)).sum()))
    room = round(value - limit, 9)  # a mean of scores that equal the limit may be a hair under it
    return value, room / noise if noise > 1e-9 else (1 if room >= 0 else -1)
