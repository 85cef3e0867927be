"""Finding the number that a reply gives as its answer."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import ClassVar

from pydantic import Field, field_validator

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.values import as_text
from monitor.graders.base import Grader, quoted
from monitor.graders.markers import AND, ANSWER_IS, OR, TAIL, last_box
from monitor.graders.numerals import Numeral, decimal_mark, in_words, numerals, plain

MARKER = re.compile(
    rf"####(?=\s?\s?[-$€£.\d])(?!\s*\d+\.\s+[A-Z*])|{ANSWER_IS}|(?P<label>^A:)", re.M
)
OTHER_LABEL = re.compile(r"^[B-D]:", re.M)
SENTENCE_END = re.compile(r"[.;](?:\s|$)|[!?](?:\s|$)|[\n。]|</answer>")
EQUATION = re.compile(r"(?:[-+*/×÷x^(){}.,$%\d\s]|\\times|\\cdot|\\div)*=")
LEAD = re.compile(r"(?:\W|\b(?:about|around|approx\w*|roughly|exactly|therefore|thus|\w)\b)*", re.I)
ALTERNATIVE = re.compile(rf"[\s*$,(]*(?:{OR} ?(?:maybe|perhaps)?|to\b|bis\b|[-–~到至])[\s*$]*")
LISTED = re.compile(rf"[\s*$]*(?:[,，]|{AND})[\s*$]*")
BOLD = re.compile(r"\*\*([^*\n:]{1,40})\*\*(?!:)")


class Number(Grader):
    """Passes a reply that gives the number: the last marked answer, or else a bold one at the end,
    or else the last.
    """

    revision: ClassVar[int] = 2

    tolerance: float = Field(0, ge=0)
    """How far off it may be."""

    relative_tolerance: float = Field(1e-9, ge=0)
    """The same, as a share of the answer. The larger of the two counts."""

    locale: str = "en"
    """Such as `de` or `pt-BR`. It decides only what the digits leave open, as in `70.000`."""

    @field_validator("locale", mode="before")
    @classmethod
    def _known(cls, locale: object) -> object:
        locale = "no" if locale is False else locale  # YAML reads Norwegian as a flag
        decimal_mark(str(locale))
        return locale

    def check(self, case: Case) -> None:
        super().check(case)
        self._answers(case)

    def grade(self, case: Case, reply: Reply) -> Grade:
        answers = self._answers(case)
        wanted = " or ".join(answer.text for answer in answers)
        given = find_answers(reply.text, decimal_mark(self.locale))
        right = [any(self._same(one, answer) for answer in answers) for one in given]
        if given and all(right):
            return Grade(True, f"answered {given[0].text}")
        if any(right):
            named = ", ".join(one.text for one in given[:5])
            return Grade(None, f"expected {wanted}, but the answer could be any of {named}")
        if len(given) != 1 or given[0].value is None:
            return Grade(False, f"expected {wanted}, but the reply gives no single number")
        return Grade(False, f"expected {wanted}, got {given[0].text}")

    def _answers(self, case: Case) -> list[Numeral]:
        wanted = self.wanted(case)
        answers = []
        for one in wanted if isinstance(wanted, list) else [wanted]:
            text = as_text(one)
            # A number in JSON has a decimal point in every language.
            found = _find_expected(text, decimal_mark(self.locale) if isinstance(one, str) else ".")
            if not found and "\\" not in text:
                raise ValueError(f"finds no number in the expected answer {quoted(text)}")
            if not found or found[0].value is None or _is_a_tuple(text):
                raise ValueError(
                    f"cannot read the expected answer {quoted(text)} as one number; use the "
                    "grader 'math' for a formula, or 'contains' for a date or a time"
                )
            answers.append(found[0])
        return answers

    def _same(self, given: Numeral, answer: Numeral) -> bool:
        if given.value is None or answer.value is None:
            return False
        readings = [given.value]
        if given.percent != answer.percent:  # 20% is both 20 and 0.2
            readings.append(given.value / 100 if given.percent else given.value * 100)
        relative = Fraction(str(self.relative_tolerance)) * abs(answer.value)
        room = max(Fraction(str(self.tolerance)), relative)
        return any(abs(reading - answer.value) <= room for reading in readings)


def find_answers(text: str, mark: str = ".") -> list[Numeral]:
    """The last marked answer, else a bold number in the last paragraph, else the last number.

    There are several when a marked sentence does not show which of its numbers is meant.
    """
    text = plain(text[-TAIL:].strip())
    boxed, box_end = last_box(text) or (None, 0)
    for marker in reversed(list(MARKER.finditer(text, box_end))):
        if found := _marked(text, marker, mark):
            return found
    if boxed is not None:
        found = numerals(boxed.rpartition("=")[2] + "}", mark)  # so that 5! is a factorial
        is_one = len(found) < 2 and boxed.count("=") * boxed.count(", ") == 0
        if not is_one or re.search(r"[<>≤≥]|\\(?:[lg]eq?|infty)\b", boxed):
            return _unreadable(found)
        return found or _worded(boxed)
    in_bold = " | ".join(BOLD.findall(text.rpartition("\n\n")[2]))
    for part in (in_bold, text):
        if found := numerals(part, mark):
            gap = part[found[-2].end : found[-1].start] if len(found) > 1 else ""
            hedges = re.fullmatch(rf"[\s*$,]*{OR}[\s*$]*", gap) and not _restated(*found[-2:])
            return _unreadable(found) if hedges or _is_a_tuple(part) else found[-1:]
    return _worded(text)


_find_expected = lru_cache(maxsize=2048)(find_answers)  # read again for every reply


def _marked(text: str, marker: re.Match[str], mark: str) -> list[Numeral]:
    rest = text[marker.end() : marker.end() + 700].lstrip(" \t\r\n*_:$")
    sentence = SENTENCE_END.split(re.sub(r"^\\[(\[]\s*", "", rest), maxsplit=1)[0]
    while equation := EQUATION.match(sentence):
        sentence = sentence[equation.end() :]
    found = numerals(sentence, mark)
    if marker["label"]:  # "A:" answers a "Q:", unless it is a name or the first of a list
        ends = "\n" not in rest or re.search(r"^Q:", text, re.M) or not re.search("[a-z]", sentence)
        if OTHER_LABEL.search(text) or not ends or len(numerals(rest.split("\n")[0], mark)) > 1:
            return []
    if len(found) < 2:
        return found
    first, second = found[:2]
    gap, after = sentence[first.end : second.start], sentence[second.end :]
    is_list = LISTED.fullmatch(gap) and not re.match(r" ?[^\W\d]", after)
    if is_list or (ALTERNATIVE.fullmatch(gap) and not _restated(first, second)):
        return _unreadable(found)
    if LEAD.fullmatch(sentence[: first.start]):
        return [first]
    return numerals(" | ".join(BOLD.findall(sentence)), mark) or found


def _restated(first: Numeral, second: Numeral) -> bool:
    """As in "1/2 or 50%"."""
    sizes = {one.value and one.value / (100 if one.percent else 1) for one in (first, second)}
    return len(sizes) == 1


def _is_a_tuple(text: str) -> bool:
    return bool(
        re.fullmatch(
            r"[$\\]*[(\[{](?:[^a-z]|\\infty)*,(?:[^a-z]|\\infty)*[)\]}]\$?\.?|(-?\d+, )+-?\d+",
            text[:200],
        )
    )


def _unreadable(found: list[Numeral]) -> list[Numeral]:
    return [one._replace(value=None) for one in found[:1]]


def _worded(text: str) -> list[Numeral]:
    return [found] if (found := in_words(text)) else []
