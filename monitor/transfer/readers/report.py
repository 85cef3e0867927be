"""What a reader gives back, whichever tool wrote the file."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from monitor.domain.case import Case
from monitor.domain.defects import scan
from monitor.domain.grade import CaseGrade
from monitor.domain.reply import Reply
from monitor.domain.result import Result
from monitor.domain.values import as_text
from monitor.errors import InputError
from monitor.formats import read_time, shorten
from monitor.graders.refusal import Refusal, is_refusal
from monitor.transfer.cells import MAX_NUMBER
from monitor.transfer.readers.settings import without_keys

MAX_NAME = 300  # characters of an id, a category, a model or a score's name
MAX_SCORES = 100  # of one result
ROUNDING = 1e-6  # a cosine of 1.0000001 is a score of 1


class NoRunError(InputError):
    """A file that is not damaged, but holds no whole run, as when it is unfinished or empty."""


@dataclass(eq=False)
class Subject:
    """One model under one prompt. A reader may fill it in until the file ends."""

    suite: str
    setup: str
    model: str | None = None
    model_label: str | None = None
    prompt_names: tuple[str, ...] = ()  # the first is the one to show
    settings: dict[str, Any] | None = None  # that `setup` is the hash of, as far as they are known

    @property
    def model_names(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.model_label, self.model)))


@dataclass
class Report:
    """What a file says of itself, which a reader fills in as it goes."""

    encoding: str | None = None  # of a CSV, since the other formats state their own
    time: datetime | None = None  # when the tool finished
    invocation: str | None = None  # an id that the files of one command share
    spent_usd: float | None = None
    refusal_revision: int | None = Refusal.revision

    def spend(self, cost: float | None) -> None:
        self.spent_usd = total([self.spent_usd, cost])


@dataclass
class Reported:
    """One result. Its repeat and position are given when the run is put together."""

    subject: Subject
    result: Result
    case: Case | None = None  # if its text is to be stored
    order: tuple[Any, ...] = ()  # within its file, if that is not the order of writing
    # These tell apart cases that ask the same question. A later one counts only where needed.
    distinctions: tuple[str, ...] = ()
    group: str | None = None  # the category of a case that has none, if a run has several groups
    details: list[Any] = field(default_factory=list)  # more that tells two runs apart


Reader = Callable[[Path, Report], Iterator[Reported]]


def result_of(case: Case, reply: Reply, grade: CaseGrade) -> Result:
    """With the status and the scan that a reply to our own runner would get."""
    result = Result.of(case, 0, 0, reply, None)
    if reply.status not in ("error", "unsupported"):
        if len(grade.scores) > MAX_SCORES:
            raise InputError(f"'{case.id}' has over {MAX_SCORES} scores")
        if not grade.is_given:  # a judge's error may quote its URL
            grade = replace(grade, reason=without_keys(grade.reason))
        result.set_grade(grade, partial(is_refusal, reply))
        shown = (turn for turn in reply.transcript if turn["role"] != "assistant")
        result.reply_scan = scan(replace(case, messages=(*case.messages, *shown)), reply)
    return result


def cached_reply(advice: str) -> Reply:
    summary = "the reply came from the harness's cache"
    return Reply(status="error", error=f"{summary}; {advice}", error_summary=summary)


def failed_reply(error: str) -> Reply:
    summary = "the harness reported an error"
    return Reply(status="error", error=without_keys(error), error_summary=summary)


def score_of(value: float) -> float:
    """A value that is out of range stays so, and the run then leaves its score out."""
    return min(max(float(value), 0.0), 1.0) if -ROUNDING <= value <= 1 + ROUNDING else float(value)


def name_of(value: Any) -> str | None:
    return shorten(as_text(value), MAX_NAME) or None


def model_name(value: Any) -> str | None:
    """The id or label of a model, which may be a URL."""
    return name_of(without_keys(as_text(value)))


def id_from(text: str, case_hash: str) -> str:
    """For a case that its tool knows only by its position."""
    return f"{shorten(text[:1000], 48)} {case_hash[:6]}".strip()


def amount(value: Any) -> float | None:
    """A count, a time or a cost. None if it is not given."""
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < MAX_NUMBER:
        raise InputError(f"'{shorten(str(value), 40)}' should be a number that is not negative")
    return number


def tokens(*counts: Any) -> int | None:
    return None if (found := total(map(amount, counts))) is None else round(found)


def total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def time_of(text: Any) -> datetime | None:
    try:
        return read_time(str(text)) if text else None
    except ValueError as error:
        raise InputError(f"'{shorten(str(text), 40)}' {error}") from None
