"""What the watches over single metrics share. A watch's fields are all that it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from math import log
from typing import Literal, NamedTuple

import numpy as np

from monitor.config.detect import Rules
from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.findings import Event
from monitor.detection.run_data import RunData
from monitor.domain.columns import Mask
from monitor.domain.incident import Present

# With 50 runs, the baseline's own noise adds only a fiftieth to the variance of one run's
# comparison with it. The rest are judgement.
FULL_BASELINE = 50
JOINER_RESULTS = 12  # that a case collects if it joins a full baseline
MAX_BASELINE = 150

# How the current level of accuracy compares with the baseline. `other` is better in some cases and
# worse in others, and `unclear` is neither shown to differ nor to be the same.
Standing = Literal["same", "worse", "better", "other", "unclear"]


class Bar(NamedTuple):
    log_e: float  # that accuracy and refusals must reach
    errors: float  # by which latency, cost and tokens must leave the baseline


# An e-value of 100 is reached by chance in at most 1 look of 100, and in simulations in 1 to 3 of
# 10,000. `low` and `high` have about a quarter and four times those false alerts.
BARS = {"low": Bar(log(2000), 5.5), "normal": Bar(log(100), 4), "high": Bar(log(25), 3.25)}


@dataclass(frozen=True)
class Step:
    """The run that is being judged, and what it is judged with."""

    run: RunData
    matrix: CaseMatrix
    rules: Rules
    known_change: str | None  # the last run at which the endpoint is known to have changed
    expected: Mask  # the cases that the endpoint is known to be able to take
    # What the watch over accuracy has made of this run, for the watches that come after it:
    baseline: Sequence[str] = ()
    level: Sequence[str] = ()
    standing: Standing = "same"
    is_in_doubt: bool = False  # accuracy or refusals have, or may have, got worse

    @property
    def bar(self) -> Bar:
        return BARS[self.rules.detect.sensitivity]


@dataclass(kw_only=True)
class Alarm:
    """An open finding. Each watch adds what it needs to follow it."""

    since: str  # the run at which it began


class Watch:
    """What the detector asks of every watch."""

    metric: str
    alarm: Alarm | None

    @property
    def topic(self) -> str:
        return self.metric

    def observe(self, step: Step) -> list[Event]:
        raise NotImplementedError

    def runs_in_use(self) -> list[str]:
        """Return the runs that the next step may read."""
        return []

    def present(self, matrix: CaseMatrix) -> Present | None:
        """Return where the open alarm stands, which is the level that an accept would take."""
        return None

    def accept(self, matrix: CaseMatrix, since: str | None) -> None:
        """Take the alarm's level as normal. A replay may have no alarm yet, only its first run."""
        self.alarm = None

    def set_baseline(self, matrix: CaseMatrix, runs: list[str]) -> None:
        """Fix the baseline to these runs, if this watch has one."""


@dataclass(kw_only=True)
class LevelAlarm(Alarm):
    level: list[str] = field(default_factory=list)  # the runs that an accept would take as normal


@dataclass(kw_only=True)
class BaselineWatch(Watch):
    """A watch that sets its latest runs against a plain list of earlier ones."""

    alarm: LevelAlarm | None = None
    baseline: list[str] = field(default_factory=list)
    recent: list[str] = field(default_factory=list)
    is_fixed: bool = False  # a person chose the baseline's runs, so no others join them
    is_accepted: bool = False  # a person took its first runs as normal

    def runs_in_use(self) -> list[str]:
        return [*self.baseline, *self.recent, *(self.alarm.level if self.alarm else ())]

    def accept(self, matrix: CaseMatrix, since: str | None) -> None:
        if level := self.alarm.level if self.alarm else runs_from(self.recent, since):
            self.reset(level)
            self.is_accepted = True

    def set_baseline(self, matrix: CaseMatrix, runs: list[str]) -> None:
        self.reset(runs)
        self.is_fixed = True

    def reset(self, baseline: Sequence[str] = ()) -> None:
        self.baseline, self.recent, self.alarm = list(baseline), [], None
        self.is_fixed = self.is_accepted = False

    def may_grow(self, step: Step) -> bool:
        return not self.is_fixed or len(self.baseline) < step.rules.detect.learning_runs


def runs_from(runs: list[str], first: str | None) -> list[str]:
    return list(dropwhile(lambda run: run != first, runs))


def grown(matrix: CaseMatrix, outcome: str, baseline: list[str], run: str) -> list[str]:
    """Return the baseline with this run, unless it has enough results of the run's cases."""
    if len(baseline) >= FULL_BASELINE:
        is_there = ~np.isnan(matrix.rows(outcome, [run])[0])
        results = (~np.isnan(matrix.rows(outcome, baseline))).sum(0)[is_there]
        is_full = 2 * (results >= FULL_BASELINE // 2).sum() >= len(results)
        if is_full and (results >= JOINER_RESULTS).all():
            return baseline
    return [*baseline, run][-MAX_BASELINE:]
