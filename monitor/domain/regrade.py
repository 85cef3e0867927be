"""Grading stored replies again: a new grade, and the report of what changes."""

from typing import Literal, NamedTuple

from pydantic import Field

from monitor.domain.record import Record
from monitor.domain.result import Result, Status

Obstacle = Literal["no_case", "no_text", "ungraded", "stopped"]


class NewGrade(NamedTuple):
    """Has the names of a Result's fields, and none of its text, since many are held at once."""

    asked_hash: str
    repeat: int
    case_hash: str
    grader_revision: int
    status: Status
    correct: bool | None
    scores: dict[str, float]
    judge_model: str | None
    judge_cost_usd: float | None
    grade_reason: str | None

    @classmethod
    def of(cls, result: Result) -> "NewGrade":
        return cls(*(getattr(result, name) for name in cls._fields))


class RegradedReply(Record):
    """A reply whose grade changes. A blind case's has no text."""

    run: str
    correct: bool | None
    scores: dict[str, float]
    output: str | None
    reason: str | None


class RegradedCase(Record):
    case: str
    blind: bool
    now_pass: int = 0
    now_fail: int = 0
    rescored: int = 0  # results whose scores change
    example: RegradedReply


class RunChange(Record):
    run: str
    regraded: int
    changed: int
    accuracy_before: float | None
    accuracy_after: float | None
    scores_before: dict[str, float]
    scores_after: dict[str, float]


class Skipped(Record):
    """Results that keep the grade that they have."""

    cause: Obstacle
    results: int = 0
    cases: list[str] = Field(default_factory=list)  # the first few
    detail: str | None = None


class RegradeReport(Record):
    monitor: str
    dry_run: bool
    regraded: int = 0  # results that get a new grade, which may say the same as the old one
    changed: int = 0  # those that now pass, now fail or have other scores
    to_judge: int = 0  # distinct replies whose grade is unknown until a judge is paid
    judge_estimate_usd: float | None = 0.0  # None if a judge has no price
    judge_cost_usd: float = 0.0
    runs: list[RunChange] = Field(default_factory=list)
    cases: list[RegradedCase] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    # Known only once the grades are stored:
    closed_incidents: list[str] = Field(default_factory=list)
    open_incidents: list[str] = Field(default_factory=list)
    uncovered: list[str] = Field(default_factory=list)  # metrics whose drop the old grades hid
    problem: str | None = None  # why it stopped early
