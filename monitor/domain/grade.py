"""What a grader returns, and what all of a case's graders come to."""

from dataclasses import dataclass, field

POOR_SCORE = 0.5


@dataclass(frozen=True, slots=True)
class Grade:
    """With neither `correct` nor a score, the reply could not be graded."""

    correct: bool | None
    reason: str = ""
    judge_model: str | None = None
    judge_cost_usd: float | None = None
    score: float | None = None  # from 0 to 1, and higher is better

    @property
    def is_given(self) -> bool:
        return self.correct is not None or self.score is not None


@dataclass(frozen=True, slots=True)
class CaseGrade:
    correct: bool | None  # None if no grader passes or fails the case, or it is not graded
    reason: str = ""
    judge_model: str | None = None
    judge_cost_usd: float | None = None
    scores: dict[str, float] = field(default_factory=dict)  # by name

    @property
    def is_given(self) -> bool:
        return self.correct is not None or bool(self.scores)


def is_poor(correct: bool | None, scores: dict[str, float]) -> bool:
    """Whether a reply failed or, if it has only scores, got under half in one of them."""
    return min(scores.values(), default=1) < POOR_SCORE if correct is None else not correct
