"""Reported results, whose text waits in a temporary file until they are stored."""

import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from monitor.domain.case import Case
from monitor.domain.hashes import digest
from monitor.domain.result import Result
from monitor.transfer.readers.report import Reported, Subject

MAX_TEXT = 20_000  # characters that are stored of each text of a result, such as its output
MIN_ROOM = 500  # so that a long system prompt leaves the start of the question
CUT = "… [cut]"
NODE_SIZE = 5  # what a value counts for beyond its text
TEXTS = ("output", "reasoning", "refusal", "tool_calls", "transcript", "error", "grade_reason")
NAMES = ("case", "category", "served_model", "judge_model", "finish_reason")
FIELDS = [field.name for field in fields(Result) if field.name != "position"]


@dataclass(slots=True)
class Entry:
    """As much of a result as is needed to put a run together."""

    subject: Subject
    case: str
    case_hash: str
    distinctions: tuple[str, ...]
    group: str | None
    order: tuple[Any, ...]
    content: str  # a hash of the whole result
    offset: int
    out_of_range: tuple[tuple[str, float], ...]  # its scores that do not lie from 0 to 1


def _rounded_off(score: float) -> float:
    """A cosine can lie a little under 0, or by rounding over 1."""
    return min(max(score, 0.0), 1.0) if -0.25 < score < 1.001 else score


class Spool:
    def __init__(self) -> None:
        # It has no name, so what is unpickled can only be what was written here.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def put(self, one: Reported) -> Entry:
        result, offset = one.result, self._file.seek(0, 2)
        result.scores = {name: _rounded_off(score) for name, score in result.scores.items()}
        pickle.dump((result, one.case), self._file)
        return Entry(
            subject=one.subject,
            case=result.case,
            case_hash=result.case_hash,
            distinctions=one.distinctions,
            group=one.group,
            order=one.order,
            content=digest([one.details, *(getattr(result, name) for name in FIELDS)], 32),
            offset=offset,
            out_of_range=tuple(one for one in result.scores.items() if not 0 <= one[1] <= 1),
        )

    def get(self, entry: Entry, masked: Callable[[str], str]) -> tuple[Result, Case | None]:
        """Fit to store. Text is masked before it is cut, or half of a secret could stay."""
        self._file.seek(entry.offset)
        result, case = pickle.load(self._file)
        result.case, result.category = entry.case, result.category or entry.group
        result.case_hash = result.asked_hash = entry.case_hash
        for name in (*TEXTS, *NAMES):
            setattr(result, name, _Cutter(masked).fit(getattr(result, name)))
        if case:
            messages, expected = (
                _Cutter(masked).fit(own) for own in (case.messages, case.expected)
            )
            case = replace(case, hash=entry.case_hash, messages=tuple(messages), expected=expected)
        return result, case


class _Cutter:
    """Keeps about the first MAX_TEXT characters of all the text in a value."""

    def __init__(self, masked: Callable[[str], str]) -> None:
        self._masked, self._left = masked, MAX_TEXT

    def fit(self, value: Any) -> Any:
        if isinstance(value, str):
            text = self._masked(value)
            room = max(self._left, MIN_ROOM)
            self._left -= min(len(text), room)
            return text if len(text) <= room else text[:room] + CUT
        self._left -= NODE_SIZE
        if isinstance(value, list | tuple):
            return [self.fit(item) for item in value if self._left > -4 * MIN_ROOM]
        if isinstance(value, dict):
            return {key: self.fit(item) for key, item in value.items()}
        return value
