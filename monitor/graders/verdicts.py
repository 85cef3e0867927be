"""Finding a judge's own verdict in its text, among those that it mentions or quotes."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MARKS = r"[^\w\n]|_"
# What may stand before a verdict that is stated, and not merely mentioned.
STATED = re.compile(
    rf"(?:^(?:\d\.)?|[.!?] )(?:{MARKS}|final|overall|the|so|thus|therefore|hence)*$"
    r"|\bmy (?:final )?$",
    re.I,
)
HEDGED = re.compile(
    r"\b(?:not|no|never|cannot|if|unless|whether|would|could|might|either|or|than|instead|without"
    r"|says?|said|claims?|states?|writes?|wrote|asks?|demands?|contains?|includes?|with)\b|n['\u2019]t",
    re.I,
)
CLAUSE_END = re.compile(r"[.!?;] | - |, (?=so |therefore|hence|$)")
CONDITION = re.compile(rf"(?:{MARKS})*?(?:\?|\b(?:if|only if|unless|would|requires?)\b)", re.I)
OPEN_QUOTE = re.compile(r"^\s*>|\w:?[\s(]+[\"'\u201c\u2018\u00ab][*_]*$")
CONTEXT = 200  # characters of a line before a verdict that are looked at


class VerdictMention(NamedTuple):
    verdict: str
    start: int
    end: int
    is_labelled: bool  # with a word such as "verdict"; otherwise alone on its line


class Verdicts:
    """The verdicts that a judge may give, each with a pattern of its spellings."""

    def __init__(self, spellings: Mapping[str, str], heading: str = "verdict") -> None:
        self._spellings, self._heading = spellings, heading
        word = rf"(?:{'|'.join(spellings.values())})(?![^\W_])"
        # Marks before a verdict are taken lazily, which leaves a number its sign.
        label = rf"(?<![^\W_]){heading}(?:[\W_]{{1,12}}is)?[\W_]{{1,12}}?"
        edge = rf"(?:{MARKS}){{0,12}}"
        self._mention = re.compile(rf"{label}({word})|^{edge}?({word}){edge}$", re.I | re.M)
        self._json_key = re.compile(rf'{heading}":')
        either = rf"(?:[/|]|\bor\b){edge}(?:{label})?{word}"
        self._alternative = re.compile(rf"{edge}(?:{either}|, ?{word}{edge}$)", re.I | re.M)

    def read(self, text: str) -> set[str]:
        """Return the verdicts that the text gives most firmly. A clear answer has one."""
        stated, in_passing = set[str](), set[str]()
        skip_to = 0
        for one in self._mentions(text):
            if both := self._alternative.match(text, one.end):  # as in PASS/FAIL
                skip_to = both.end()
            before = text[max(0, one.start - CONTEXT) : one.start].rpartition("\n")[2]
            after = text[one.end : one.end + 20]
            if one.start < skip_to or OPEN_QUOTE.search(before) or CONDITION.match(after):
                continue
            if text.startswith(">", one.start):
                continue
            if STATED.search(before) or self._json_key.match(text, one.start):
                stated.add(one.verdict)
            elif not HEDGED.search(CLAUSE_END.split(before)[-1]):
                in_passing.add(one.verdict)
        return stated or in_passing

    def occur_in(self, data: str) -> bool:
        return any(self._forged(data, labelled=True)) or any(self._mentions(data))

    def own_words(self, text: str, data: str, seal: str) -> str:
        """The judge's text without any verdict that it may have copied from `data`.

        A verdict with the seal is the judge's own, since the data cannot hold its own digest.
        """
        mentions = list(self._mentions(text))
        sealed = re.compile(rf"(?:{MARKS}){{0,12}}{seal}", re.I)
        own = {one for one in mentions if sealed.match(text, one.end)}
        if not own:
            forged = {kind: self._forged(data, labelled=kind) for kind in (True, False)}
            own = {one for one in mentions if one.verdict not in forged[one.is_labelled]}
        kept, end = list[str](), 0
        for one in mentions:
            if one not in own:
                kept += [text[end : one.start], "[quoted verdict]"]
                end = one.end
        return ("".join(kept) + text[end:]).replace(f"#{seal}", "")

    def reason(self, text: str) -> str:
        """The text without the lines that hold only a verdict."""
        lines = text.splitlines()
        return " ".join(one for one in lines if re.search(r"[^\W_]", self._mention.sub("", one)))

    def _mentions(self, text: str) -> Iterator[VerdictMention]:
        for found in self._mention.finditer(text):
            verdict = self._name(found[1] or found[2])
            yield VerdictMention(verdict, found.start(), found.end(), bool(found[1]))

    def _name(self, written: str) -> str:
        spellings = self._spellings.items()
        return next(name for name, one in spellings if re.fullmatch(one, written, re.I))

    def _forged(self, data: str, *, labelled: bool) -> set[str]:
        """Looser than `read`, since a judge may tidy up what it quotes."""
        plain = unicodedata.normalize("NFKC", data)
        plain = "".join(one for one in plain if unicodedata.category(one) != "Cf")
        lead = rf"{self._heading}[\W_]*(?:is[\W_]+)?" if labelled else r"^(?:[^\w\n]|_){0,12}"
        tail = r"(?![^\W_])" if labelled else r"(?:[^\w\n]|_){0,12}$"
        return {
            self._name(written)
            for spelling in self._spellings.values()
            for written in re.findall(rf"{lead}({spelling}){tail}", plain, re.I | re.M)
        }
