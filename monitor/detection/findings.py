"""What detection answers. monitor.alerts.wording puts each kind of finding into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, NamedTuple

from monitor.domain.incident import Edit, Figures, Present
from monitor.domain.metrics import metric_of
from monitor.domain.price import Rates
from monitor.domain.run import Verdict

ResetCause = Literal[
    "accept", "set", "undo", "moved", "billing", "limit", "removed", "regrade", "rename", "unpaired"
]


@dataclass(frozen=True)
class Finding:
    figures: Figures = field(default_factory=Figures, kw_only=True)


@dataclass(frozen=True)
class RateChange(Finding):
    """Of accuracy, a score, refusals or errors."""

    category: str | None = None


@dataclass(frozen=True)
class GradesMoved(Finding):
    """If a judge gives them, it should grade some of these runs again before anything is told."""

    baseline: Sequence[str]


@dataclass(frozen=True)
class JudgeMoved(Finding):
    """It grades the baseline's replies otherwise than it did."""

    is_model_worse: bool  # on like grades


@dataclass(frozen=True)
class LaxJudges(Finding):
    """They pass replies that must fail. With no names, they have stopped doing so."""

    names: Sequence[str]


@dataclass(frozen=True)
class MagnitudeChange(Finding):
    """Of latency, cost or tokens."""

    reasoning_fell: bool = False


@dataclass(frozen=True)
class InputChange(Finding):
    """The same cases have other input token counts."""

    cases: int
    out_of: int
    least: int  # of the changes, in tokens
    most: int
    only_longest: bool  # the shorter prompts are as they were


class DefectShare(NamedTuple):
    defect: str
    before: float
    after: float
    replies: int
    out_of: int


@dataclass(frozen=True)
class DefectRise(Finding):
    shares: Sequence[DefectShare]  # the clearest first
    pile: int | None  # the length at which reasoning piles up


@dataclass(frozen=True)
class Churn(Finding):
    """Steady cases moved both ways, with no clear net drop."""

    lost: int
    gained: int


@dataclass(frozen=True)
class Streak(Finding):
    """A few cases that were always fine have gone wrong in every one of the latest runs."""

    cases: int
    runs: int


@dataclass(frozen=True)
class HighErrors(Finding):
    """Many calls fail, and there is no baseline to compare that with."""

    runs: int


@dataclass(frozen=True)
class OnFallback(Finding):
    replies: int
    out_of: int
    spares: Sequence[str]  # the deployments that took them
    silent: Sequence[str]  # those of the baseline that answered nothing


@dataclass(frozen=True)
class Recovery(Finding):
    """With the level now and the baseline's, where there is one figure to give."""

    measure: str | None = None
    level: float | None = None
    usual: float | None = None
    category: str | None = None


@dataclass(frozen=True)
class LimitCrossed(Finding):
    measure: str
    value: float
    limit: float
    is_within: bool


@dataclass(frozen=True)
class Unmeasured(Finding):
    runs: int
    out_of: int  # the latest runs


@dataclass(frozen=True)
class Overdue(Finding):
    length: timedelta


@dataclass(frozen=True)
class VersionChange(Finding):
    """With accuracy or else a score since the change, if any cases could be compared."""

    cases: int = 0
    outlook: Literal["worse", "doubt", "held"] = "held"
    topic: str = "accuracy"


@dataclass(frozen=True)
class Gain(Finding):
    """Accuracy or a score has risen and stayed there, so it is the baseline now."""


@dataclass(frozen=True)
class Settled(Finding):
    """Latency has stayed at its new level for a week, so that is the baseline now."""

    present: Present | None


@dataclass(frozen=True)
class NoRoomToFall(Finding):
    """The baseline is so low that no drop could show."""

    level: float


@dataclass(frozen=True)
class Edited(Finding):
    edit: Edit


@dataclass(frozen=True)
class NewCases(Finding):
    """Most of a run's cases are not in the baseline."""

    paired: int
    cases: int


@dataclass(frozen=True)
class EverNewCases(Finding):
    """Run after run has other cases, so none is compared with its own past."""

    runs: int


@dataclass(frozen=True)
class CasesGone(Finding):
    """The cases that an incident is about are no longer graded, so it cannot recover."""


@dataclass(frozen=True)
class ScoreGone(Finding):
    """Cases that had this score are graded without it."""


@dataclass(frozen=True)
class MeasureGone(Finding):
    """The endpoint has stopped giving what this measure needs."""

    measure: str


@dataclass(frozen=True)
class NewPrice(Finding):
    price: Rates


@dataclass(frozen=True)
class Reset(Finding):
    """Why there is nothing left to compare with."""

    cause: ResetCause


@dataclass(frozen=True)
class Event:
    """A step in an incident's life. A monitor has at most one open incident on each topic.

    A `notice` is an incident that is over as soon as it opens. `closed` ends one without a
    recovery, as when the baseline moves. `info` and `warning` are news of the monitor itself.
    A `doubt` is told to nobody, and becomes the assessment's `doubts`.
    """

    kind: Literal["opened", "worsened", "resolved", "closed", "notice", "info", "warning", "doubt"]
    topic: str
    since_run: str | None
    finding: Finding
    is_ours: bool = False  # from an edit or a fault of the monitoring, so not the endpoint's doing

    @property
    def metric(self) -> str:
        return metric_of(self.topic)

    @property
    def is_news_of_the_monitor(self) -> bool:
        return self.kind in ("info", "warning")


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    events: Sequence[Event] = ()
    next_run: Literal["warmup", "confirm"] | None = None  # a run that should follow at once
    revision: str | None = None  # the label of the revision that served this run
    # Earlier runs that turn out to belong to that revision, now that the change has lasted.
    relabelled_runs: Sequence[str] = ()
    watched: int = 0  # cases that were compared with a baseline
    # By topic whose grades have moved, the baseline that its judge should grade again, if any.
    doubts: Mapping[str, Sequence[str]] = field(default_factory=dict)
