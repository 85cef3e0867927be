"""An incident: one metric of one monitor going wrong, with the evidence for it."""

from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from monitor.domain.record import Internal, Record
from monitor.domain.run import WhyUnchecked

Severity = Literal["info", "warning", "critical"]  # in rising order
# `closed` is an end with no recovery, as when the baseline moves. A `notice` is over at once.
# Latency has `settled` when its new level has become the normal one.
Resolution = Literal["recovered", "closed", "notice", "settled"]


class CategoryChange(Record):
    name: str
    before: float
    after: float


class Deployment(Record):
    """The results that one deployment has served since a change."""

    name: str
    is_blamed: bool
    results: int
    failed: int | None = None  # for a rate: those that were wrong, refused or errors
    value: float | None = None  # for latency or a score: the incident's measure


class BrokenCase(Record):
    key: str  # its hash
    id: str
    failed: int | None = None  # of its results since the change
    out_of: int | None = None
    before: float | None = None  # its mean score, in place of those
    after: float | None = None

    @property
    def tally(self) -> str:
        if self.before is not None and self.after is not None:
            return f"{self.before:.0%} -> {self.after:.0%}"
        return f"failed {self.failed} of {self.out_of}" if self.out_of else ""


class Example(Record):
    """A result that shows a change. It holds no text, since its case may become blind."""

    key: str  # its case's hash
    id: str
    run: str
    defect: str | None = None  # a kind, or the name of a script
    before: int | None = None  # input tokens
    after: int | None = None  # the same; for a pile, reasoning tokens


class IncidentStep(Record):
    """An incident's opening, or a worsening."""

    run: str | None = None
    since_run: str | None = None  # the first run of a worsening's level, if that is known
    time: datetime
    version: str | None = None  # that served this run
    revision: str | None = None
    headline: str


class Edit(Record):
    """A change on our own side: of the prompt or parameters, or of the judge's version."""

    cause: Literal["setup", "judge"]
    before: str | None = None
    after: str | None = None
    settings: list[str] = Field(default_factory=list)  # the names of those that were edited
    changes: list[str] = Field(default_factory=list)  # "temperature 0 -> 0.7"
    # The runs on either side of an edit of the setup:
    before_run: str | None = None
    after_run: str | None = None


class RejudgedSample(Record):
    """What today's judge made of replies that are in the baseline."""

    topic: str  # accuracy or a score
    replies: int
    before: float  # as they were graded then
    after: float
    has_moved: bool
    rejudged: dict[str, str]  # by run, its copy with today's grades


class Figures(Record):
    """What detection measured."""

    measure: str | None = None  # a name in MEASURES, or for the metric `score` that of the score
    before: float | None = None
    after: float | None = None
    low: float | None = None  # the 95% interval of after - before
    high: float | None = None
    confirmations: int = 0
    categories: list[CategoryChange] = Field(default_factory=list)  # the worst first
    # The worst first. Empty unless the change sits on some of them, and then there is no category.
    deployments: list[Deployment] = Field(default_factory=list)
    # Cases that always passed and now fail, or whose score fell most, the worst first. The list is
    # capped, unlike the count.
    broken_cases: list[BrokenCase] = Field(default_factory=list)
    broken_count: int = 0
    # Set only if the served version changed as the incident began. Later ones are in `steps`.
    version_before: str | None = None
    version_after: str | None = None
    version_run: str | None = None
    output_tokens_change: float | None = None  # as a share of the baseline's
    reasoning_tokens_change: float | None = None
    markup_change: float | None = None  # of what was charged, over the standard list
    edit: Edit | None = None  # that the change came with
    judge: RejudgedSample | None = None  # if it has moved, the other figures are on like grades
    unchecked_judge: WhyUnchecked | None = None
    examples: list[Example] = Field(default_factory=list)  # of `input` and `defects`


class Present(Record):
    """Where an open incident stands now, which is the level that an accept would take."""

    measure: str  # as in Figures
    level: float
    usual: float  # in the baseline
    since_run: str
    recovering_runs: int = 0  # that look like the baseline, while a recovery is in doubt
    found_run: str | None = None  # after which this level was first shown

    def found_after(self, run_id: str | None) -> "Present":
        return self.model_copy(update={"found_run": run_id})


class Evidence(Figures):
    """The figures, and the words in which they were told."""

    headline: str  # "accuracy fell 6.5 points (91.0% -> 84.5%, 95% interval -8.9 to -4.1)"
    notes: list[str] = Field(default_factory=list)  # "Reasoning tokens -38%."
    run: str | None = None  # that brought this evidence
    steps: list[IncidentStep] = Field(default_factory=list)  # oldest first
    present: Present | None = None

    @property
    def seen_run(self) -> str | None:
        """The last run that changed what a person is shown. Their actions name it."""
        return self.present.found_run if self.present else self.run

    def served_at(self, step: IncidentStep) -> str | None:
        """With its revision, where the name alone would not tell the steps apart."""
        revisions = {one.revision for one in self.steps if one.version == step.version}
        return step.revision if len(revisions) > 1 else step.version


class Incident(Record):
    id: str = ""
    monitor: str  # with an `endpoint`, one of the monitors that it is listed for
    endpoint: str | None = None  # set only for a probe's change, which all its monitors share
    metric: str
    severity: Severity
    opened_at: datetime
    resolved_at: datetime | None = None
    resolution: Resolution | None = None
    since_run: str | None = None
    opened_run: str | None = None
    resolved_run: str | None = None
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    announced_at: Internal[datetime | None] = None  # None while a silence holds it back
    worsened_in_silence: Internal[bool] = False  # and nobody has been told yet
    evidence: Evidence

    def forget_acknowledgement(self) -> None:
        self.acknowledged_at = self.acknowledged_by = None

    @property
    def topic(self) -> str:
        """Its metric, or `score.NAME`. A monitor has at most one open incident on each topic."""
        return f"score.{self.evidence.measure}" if self.metric == "score" else self.metric

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> Literal["open", "resolved"]:
        return "resolved" if self.resolved_at else "open"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        return self.evidence.headline
