"""Scores for how much of the expected answer a reply holds."""

import ast
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import regex

from monitor.domain import documents
from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.values import as_text, structure_in
from monitor.graders.base import Scorer, listed, quoted
from monitor.graders.text import SPACED, tidy, whole_words

# Where a script has no spaces, each character with its marks stands for a word.
WORD = regex.compile(rf"{SPACED}+(?:(?:'|(?<=\d)[.,](?=\d)){SPACED}+)*|\p{{L}}\p{{M}}*", regex.V1)
GROUPED_NUMERAL = regex.compile(r"\d{1,3}(,\d{3})+")
NUMBER_LIST = regex.compile(r"\d+(, ?\d+)+")
ID_MARK = regex.compile(r"[\d_-]")
JOINED_BEFORE, JOINED_AFTER = regex.compile(r"(?<=\w[-_])"), regex.compile(r"[-_]\w")


class F1(Scorer):
    """Scores the overlap of words with the expected answer, or with the best of a list.

    That is twice the number of shared words, over the words of both texts. It ignores letter case,
    punctuation and order. In Chinese, Japanese, Korean, Thai and similar scripts, each character
    counts as a word.
    """

    needs_expected: ClassVar[bool] = False
    needs_reference: ClassVar[bool] = True

    def grade(self, case: Case, reply: Reply) -> Grade:
        if not (references := self.references(case)):
            return Grade(None, "the case has no reference")
        given = _words(reply.text)
        wanted = max(map(_words, references), key=lambda words: _f1(words, given))
        reason = f"has {(wanted & given).total()} of {wanted.total()} expected words"
        reason += f" among its {given.total()}"
        if missing := wanted - given:
            reason += f"; lacks {listed([quoted(word, 30) for word in missing])}"
        return Grade(None, reason, score=_f1(wanted, given))


def _words(text: str) -> Counter[str]:
    """Of a text with no words, such as an emoji, its characters."""
    text = tidy(unicodedata.normalize("NFKC", text), ignore_case=True)
    return Counter(WORD.findall(text) or text.replace(" ", ""))


def _f1(wanted: Counter[str], given: Counter[str]) -> float:
    return 2 * (wanted & given).total() / (wanted.total() + given.total())


class Recall(Scorer):
    """Scores the share of the expected items that the reply holds.

    It finds items as whole words, so `doc-1` is in neither `doc-12` nor `doc-1-b`. In JSON it reads
    the values, and the keys whose values are not false or empty. The expected answer is a list. A
    text, as in a CSV cell, is read as a JSON or Python list, or else split at line breaks, `;`, `|`
    or commas, whichever of these it holds first in that order.
    """

    literal: ClassVar[bool] = True

    ignore_case: bool = True
    """Whether letter case is ignored."""

    def check(self, case: Case) -> None:
        super().check(case)
        self._items(case)

    def grade(self, case: Case, reply: Reply) -> Grade:
        # JSON is decoded first, since it may spell an item with escapes.
        document = documents.parse(reply.text)
        parts = [*_scalars(document)] if isinstance(document, dict | list) else [reply.text]
        if NUMBER_LIST.fullmatch(reply.text.strip()):  # which would read as one numeral
            parts += reply.text.split(",")
        texts = [tidy(part, self.ignore_case) for part in parts]
        items = self._items(case)
        missing = [
            quoted(written, 40)
            for item, written in items.items()
            if not any(_holds(text, item) for text in texts)
        ]
        found = len(items) - len(missing)
        reason = f"holds {found} of {len(items)} expected items"
        if missing:
            reason += f"; lacks {listed(missing)}"
        return Grade(None, reason, score=found / len(items))

    def _items(self, case: Case) -> dict[str, str]:
        """Each as it is written, by the form in which it is looked for. Raises ValueError."""
        wanted = structure_in(self.wanted(case))
        if isinstance(wanted, str):
            wanted = _split(wanted.strip())
        items = wanted if isinstance(wanted, list) else [wanted]
        if any(isinstance(item, dict | list) for item in items):
            raise ValueError("needs a list of texts or numbers as the expected answer")
        texts = [text for item in items if (text := as_text(item).strip())]
        if not texts:
            raise ValueError("needs at least one expected item")
        return {tidy(text, self.ignore_case): text for text in texts}


def _split(cell: str) -> list[Any]:
    """Read a list as people type it into a cell, or as pandas writes it."""
    if bracketed := regex.fullmatch(r"\[([^\[\]]*)\]", cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            items = ast.literal_eval(cell)
            if all(isinstance(one, str | int) for one in items):
                return list(items)
        cell = bracketed[1]
    for separator in "\n;|":
        if separator in cell:
            return cell.split(separator)
    return [cell] if GROUPED_NUMERAL.fullmatch(cell) else cell.split(",")


def _scalars(document: Any) -> Iterator[str]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.values()
            waiting += [key for key in value if value[key]]  # as in a map of ids to their ranks
        elif isinstance(value, list):
            waiting += value
        else:
            yield as_text(value)


def _holds(text: str, item: str) -> bool:
    """Paris is in "Paris-based", but the id doc-1 is not in doc-1-b."""
    if item not in text:
        return False
    is_id = ID_MARK.search(item)
    for found in whole_words(item).finditer(text):
        goes_on = JOINED_BEFORE.match(text, found.start()) or JOINED_AFTER.match(text, found.end())
        if not (is_id and goes_on):
            return True
    return False
