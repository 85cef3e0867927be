"""What every grader is: its options as fields, and one method that grades."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from monitor.config.section import Section
from monitor.domain.case import Case
from monitor.domain.documents import JmesPath
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.values import as_text, is_empty
from monitor.formats import shorten

NO_SCORE = "gives no score, so it takes no `threshold`"
LISTED = 5  # in a reason


class Grader(Section):
    """A grader gives a reason that a person can read, and sees the answer without the reasoning
    text. A reply that cannot be graded is `ungraded`: it stays out of accuracy and counts as an
    error.
    """

    # Stored with each grade, and in no hash. Raise it whenever some reply would get another
    # grade, so that stored replies are graded again and an upgrade is not taken for a regression.
    revision: ClassVar[int] = 1
    needs_expected: ClassVar[bool] = True
    # Its expected answer may be recorded later, so a case loads without one and a run refuses it.
    needs_reference: ClassVar[bool] = False
    literal: ClassVar[bool] = False  # a list is the answer itself, not a choice of answers
    slow: ClassVar[bool] = False  # graded off the event loop, where it cannot delay a timing
    limits_itself: ClassVar[bool] = False  # by its work, so no clock may cut it short

    expected: Any = None
    """The expected answer, in place of the case's."""

    field: JmesPath | None = None
    """A JMESPath to the part of the whole reply to grade, in place of its text."""

    negate: bool = False
    """Turns a pass into a failure and the reverse, and gives one minus a score."""

    label: str | None = None
    """Names its score, and the check in a failure's reason."""

    _type: str = PrivateAttr("score")

    def of_type(self, name: str) -> Self:
        self._type = name
        return self

    @property
    def score_name(self) -> str:
        return (self.label or "").strip() or self._type

    @property
    def gives_score(self) -> bool | None:
        """None if only its grade can tell."""
        return False

    @property
    def pass_mark(self) -> float | None:
        """The least score that passes, if the score also passes or fails the case."""
        return None

    @property
    def gives_only_score(self) -> bool:
        """Whether it is known never to pass or fail a case."""
        return bool(self.gives_score) and self.pass_mark is None

    def grade(self, case: Case, reply: Reply) -> Grade:
        raise NotImplementedError

    def check_installed(self) -> None:
        """Raise InputError if the grader needs an extra that is missing."""

    def prepare(self) -> None:
        """Do now the slow work that the first grade would otherwise do."""

    def check(self, case: Case) -> None:
        """Raise ValueError if no reply to this case could be graded."""
        wanted = self.wanted(case)
        if self.needs_expected and (is_empty(wanted) or (wanted == [] and not self.literal)):
            raise ValueError("needs an expected answer")

    def wanted(self, case: Case) -> Any:
        return case.expected if self.expected is None else self.expected

    def alternatives(self, case: Case) -> list[str]:
        wanted = self.wanted(case)
        return [as_text(one) for one in (wanted if isinstance(wanted, list) else [wanted])]

    def references(self, case: Case) -> list[str]:
        """The expected answers that are not empty."""
        return [text for text in self.alternatives(case) if not is_empty(text)]


class Scorer(Grader):
    """A built-in grader that gives a score, or does so with some option."""

    how_to_score: ClassVar[str] = ""  # for the error about a threshold without a score

    threshold: float | None = Field(None, ge=0, le=1)
    """The least score that passes. Without it, a score neither passes nor fails."""

    @property
    def gives_score(self) -> bool:
        return True

    @property
    def pass_mark(self) -> float | None:
        return self.threshold

    @model_validator(mode="after")
    def _has_a_score_to_pass(self) -> Self:
        if self.threshold is not None and not self.gives_score:
            raise ValueError(f"{NO_SCORE}{self.how_to_score}")
        return self


def quoted(text: str, length: int = 60) -> str:
    return f'"{shorten(text, length)}"'


def either(texts: Sequence[str]) -> str:
    return " or ".join(map(quoted, texts[:3])) + (" or others" if len(texts) > 3 else "")


def listed(texts: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(texts) - LISTED:,} more" if len(texts) > LISTED else ""
    return separator.join(texts[:LISTED]) + more


def same_name(score: str) -> str:
    return f"two graders give a score named '{score}'; give each a `label` of its own"


def as_flag(value: Any, default: bool) -> bool:
    """An expected value that says yes or no. Any other, meant for another grader, is passed by."""
    words = {"true": True, "yes": True, "false": False, "no": False}
    return words.get(as_text(value).strip().lower(), default)
