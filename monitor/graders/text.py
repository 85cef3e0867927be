"""Graders that compare text."""

import unicodedata
from functools import lru_cache
from typing import ClassVar

import regex

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.graders.base import Grader, either, quoted

REGEX_SECONDS = 1.0
PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑−", "''\"\"---")
# A letter or digit, in a script that puts spaces between words.
SPACED = r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]]"  # noqa: E501
IS_SPACED = regex.compile(SPACED, regex.V1).match
ARTICLE = regex.compile(r"\ba(?=\s+(?!(?:is|was|and|or|because)\b)\p{L})")

# What makes digits only a piece of a numeral. A range (3-5), a list (1,5,9) and a date
# (3/5/2024) are made of whole numbers.
SIGN = r"(?<!(?<![\w%])[-–]\p{Sc}?)"
NUMERAL_BEFORE = (
    r"(?<!\d[.^]|(?<![\w.])\.)"  # 1.5, 2^5 and .5
    r"(?!(?<=\d,)\d{3}\b)"  # 1,500
    r"(?!(?<=(?<!\d,?)\d+,)\d++(?!,\d))"  # 7,5
    r"(?!(?<=(?<![\d/])\d+/)\d{1,3}(?![\d/]))"  # 1/5
    r"(?!(?<=\d:)\d\d\b)"  # 5:30
)
NUMERAL_AFTER = (
    r"(?!\.\d*[1-9]|\.\d+\.\d|,\d{3}\b| 000\b|\^|:(?!00)\d\d\b|[百千万萬亿億])"
    r"(?!(?<=(?<!\d,?)\d+),0*[1-9]\d*+(?!,\d))"  # 7,5
    r"(?!(?<=(?<![\d/])\d{1,3})/\d{1,3}(?![\d/]))"  # 1/5
)


def tidy(text: str, ignore_case: bool = False) -> str:
    """Text without the differences that a reader cannot see."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(PLAIN_PUNCTUATION).split())
    return text.casefold() if ignore_case else text


class Exact(Grader):
    """Passes a reply that equals the answer, apart from spacing and typographic punctuation."""

    ignore_case: bool = False
    """Whether letter case is ignored."""

    def grade(self, case: Case, reply: Reply) -> Grade:
        answers = self.alternatives(case)
        for answer in answers:
            # Spreadsheets, Python and JSON each spell these their own way.
            any_case = self.ignore_case or answer.lower() in ("true", "false")
            if tidy(reply.text, any_case) == tidy(answer, any_case):
                return Grade(True, f"is {quoted(answer)}")
        return Grade(False, f"expected {either(answers)}, got {quoted(reply.text)}")


class Contains(Grader):
    """Passes a reply that holds the answer."""

    revision: ClassVar[int] = 2

    ignore_case: bool = True
    """Whether letter case is ignored."""

    whole_words: bool = True
    """Whether it must stand as whole words. 5 is then not in `7,5`, `1/5`, `5/8` or `5:30`."""

    all: bool = False
    """Whether the reply must hold every answer of a list, and not just one."""

    def check(self, case: Case) -> None:
        super().check(case)
        if not all(map(str.strip, self.alternatives(case))):
            raise ValueError("has an empty expected answer, which every reply would contain")

    def grade(self, case: Case, reply: Reply) -> Grade:
        text, answers = self._plain(reply.text), self.alternatives(case)
        found = [answer for answer in answers if self._occurs(answer, text)]
        if "A" in found and self.whole_words:  # the option's letter is not the article
            rest = tidy(ARTICLE.sub("", reply.text), self.ignore_case)
            found = [answer for answer in found if answer != "A" or self._occurs(answer, rest)]
        missing = [answer for answer in answers if answer not in found]
        if not found or (self.all and missing):
            return Grade(False, f"does not contain {either(missing)}")
        return Grade(True, f"contains {quoted(found[0])}")

    def _plain(self, text: str) -> str:
        return tidy(text, self.ignore_case)

    def _occurs(self, answer: str, text: str) -> bool:
        answer = self._plain(answer)
        if answer not in text:
            return False
        return not self.whole_words or whole_words(answer).search(text) is not None


@lru_cache(maxsize=4096)
def whole_words(answer: str) -> regex.Pattern[str]:
    before = f"(?<!{SPACED})" if IS_SPACED(answer[0]) else ""
    after = f"(?!{SPACED})" if IS_SPACED(answer[-1]) else ""
    if answer[0].isdigit():
        before += SIGN + NUMERAL_BEFORE
    elif regex.match(r"\p{Sc}\d", answer):
        before += SIGN
    elif regex.match(r"[-.]\d", answer):  # -5 is not in 3-5, nor .5 in 1.5
        before += r"(?<!\d)"
    if answer[-1].isdigit():
        after += NUMERAL_AFTER
    elif answer[-1].isalpha():  # "can" is not in "can't", nor C in C++ or C#
        after += r"(?!'t\b|\+\+|(?<=\b\w)#)"
    return regex.compile(before + regex.escape(answer) + after, regex.V1)


class Regex(Grader):
    """Passes a reply in which a pattern matches, within one second."""

    needs_expected: ClassVar[bool] = False
    slow: ClassVar[bool] = True

    pattern: str | None = None
    """The pattern. Without it, the expected answer is the pattern."""

    ignore_case: bool = False
    """Whether letter case is ignored."""

    def check(self, case: Case) -> None:
        for pattern in self._patterns(case):
            if not pattern:
                raise ValueError("needs a `pattern`, or one as the expected answer")
            if "\b" in pattern:  # such a pattern never matches, so with `negate` it never fails
                raise ValueError(
                    "has a backspace in its pattern; inside double quotes, write \\b as \\\\b"
                )
            try:
                regex.compile(self._for_engine(pattern))
            except (regex.error, RecursionError, OverflowError) as error:
                raise ValueError(f"cannot use the pattern {quoted(pattern)}: {error}") from None

    def grade(self, case: Case, reply: Reply) -> Grade:
        flags = regex.IGNORECASE if self.ignore_case else 0
        text = self._subject(reply.text)
        for pattern in self._patterns(case):
            try:
                match = regex.search(
                    self._for_engine(pattern), text, flags, timeout=REGEX_SECONDS, concurrent=True
                )
            except TimeoutError:
                return Grade(None, f"the pattern {quoted(pattern)} took over {REGEX_SECONDS:g} s")
            if match:
                return Grade(True, f"{self._shown(match[0])} matches {quoted(pattern)}")
        return Grade(False, f"does not match {either(self._patterns(case))}")

    def _for_engine(self, pattern: str) -> str:
        return pattern

    def _subject(self, text: str) -> str:
        return text.strip()

    def _shown(self, found: str) -> str:
        return quoted(found)

    def _patterns(self, case: Case) -> list[str]:
        return [self.pattern] if self.pattern else self.alternatives(case) or [""]
