"""Finding the formula that a reply gives as its answer, and having math-verify compare it."""

import atexit
import json
import re
import subprocess
import sys
import threading
import unicodedata
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.errors import require_extra
from monitor.graders.base import Grader, either, quoted
from monitor.graders.markers import ANSWER_IS, TAIL, last_box
from monitor.graders.number import find_answers
from monitor.graders.numerals import DENIED, SCALE, SUPERSCRIPT, VULGAR

MAX_FORMULA = 1000  # characters
MARKER = re.compile(rf"{ANSWER_IS}|^####(?= -?\d\S*$)", re.M)
SENTENCE_END = re.compile(r"[.](?:\s|$)|[\n。]|</answer>")
_SPAN = (
    r"(?:\$\$[^$]{1,1000}\$\$|(?<!\\)\$(?:\\\$|[^$\n]){1,1000}\$"
    r"|\\\(.{1,1000}?\\\)|\\\[.{1,1000}?\\\])"
)
SPANS = re.compile(rf"{_SPAN}(?:(?:,? (?:and|or)|,) {_SPAN})*", re.S)
DELIMITER = re.compile(r"\\?\$|(?<!\\)\\[()\[\]]")
PROSE = re.compile(
    r"(?<![\\a-zA-Z{])(?!(?:sqrt|sin|cos|tan|log|and)\b)[a-zA-Z]{3}|[\u0400-\u1fff\u2e80-\ud7af]"
)
TEXT = re.compile(r"\\(?:text(?:bf|rm|it)?|mathrm|mbox)\s*\{([^{}]*)\}")
UNIT = re.compile(
    r"(?<=[\d}i])(?:\\?[ ,;]|~){0,3}(?:\\(?:text|mathrm|mbox)\{ ?(?P<set>[a-zA-Z][a-zA-Z ./]*)\}"
    r"|(?<= )(?P<bare>(?:square |cubic )?(?:[a-z]{4,}|[ckm]m|kg|ft)))(?P<power>\^\{?\d\}?)?$"
)
NO_UNIT = re.compile(r"^(?:[eixy]|pi)$|\b(?:or|not|squared|cubed|factorial|percent|infinity)\b")
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s+", " "),
        (r"(?<=[\w)])\*\*(?=[\w(])", "^"),
        (r"−", "-"),
        (r"[×·*]", r"\\cdot "),
        (r"π|(?<![\\a-z])pi\b", r"\\pi "),
        (r"∞", r"\\infty "),
        (r"±", r"\\pm "),
        (r"°", r"^\\circ"),
        (r"√(?:\(([^()]*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
        (r"\^(\d{2,})", r"^{\1}"),
        # Left apart, the groups of 70 000 would be added or multiplied.
        (r"(?<=\d)(?:\\?[ ]|\\,|,\\! ?|\{,\})(?=\d{3}(?!\d))", ""),
        (r"(?<![\w.])([\d.]+)e([-+]?\d+)$", r"\1\\cdot 10^{\2}"),
        (r"(?<=\d)_\{?(\d+)\}?$", r"_{\1}"),
    )
]
BASE = re.compile(r"(?<=\d)_\{(\d+)\}$")


class Equality(StrEnum):
    EQUAL = "equal"
    DIFFERENT = "different"
    BAD_EXPECTED = "bad_expected"
    BAD_REPLY = "bad_reply"
    OTHER_UNIT = "other_unit"
    STOPPED = "stopped"


UNDECIDED = {
    Equality.BAD_EXPECTED: "the expected answer cannot be read as LaTeX",
    Equality.BAD_REPLY: "the reply's answer cannot be read as LaTeX",
    Equality.OTHER_UNIT: "their units differ",
    Equality.STOPPED: "math-verify ran out of time or memory, or failed",
}


class Verifier:
    """One worker process for all threads, started at first need and again after it has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def compare(self, expected: str, given: str, seconds: float) -> Equality:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = subprocess.Popen(
                    # -P, or this very file would hide Python's own `math`.
                    [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for driftbell to handle
                )
            questions, answers = self._process.stdin, self._process.stdout
            assert questions and answers
            with suppress(BrokenPipeError):
                questions.write(json.dumps([expected, given, seconds]).encode() + b"\n")
                questions.flush()
                if line := answers.readline():
                    return Equality(json.loads(line))
            self.close()
            return Equality.STOPPED

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


VERIFIER = Verifier()


class Math(Grader):
    """Passes a reply that gives an equal formula: the last boxed or marked one, or else the last.
    It needs the `math` extra.
    """

    slow: ClassVar[bool] = True

    seconds: float = Field(5, gt=0, le=20)
    """The processor time allowed for each comparison."""

    def check_installed(self) -> None:
        require_extra("math_verify", "math", "the grader 'math'")

    def check(self, case: Case) -> None:
        super().check(case)
        if not all(0 < len(answer) <= MAX_FORMULA for answer in self._answers(case)):
            raise ValueError(
                f"needs a formula of up to {MAX_FORMULA} characters as the expected answer, "
                r"or a solution that has one in \boxed{}"
            )

    def grade(self, case: Case, reply: Reply) -> Grade:
        answers, given = self._answers(case), find_formula(reply.text)
        if not given or len(given) > MAX_FORMULA:
            return Grade(False, f"expected {either(answers)}, but the reply gives no formula")
        outcomes = [self._compare(answer, given) for answer in answers]
        if Equality.EQUAL in outcomes:
            return Grade(True, f"answered {quoted(given)}")
        reason = f"expected {either(answers)}, got {quoted(given)}"
        doubt = next((UNDECIDED[one] for one in outcomes if one in UNDECIDED), None)
        # Prose that happens to hold signs is a wrong reply, and no gap in the grader.
        is_prose = Equality.BAD_REPLY in outcomes and not last_box(reply.text[-TAIL:])
        return Grade(None, f"{reason}; {doubt}") if doubt and not is_prose else Grade(False, reason)

    def _answers(self, case: Case) -> list[str]:
        return [
            find_formula(text) if last_box(text) or MARKER.search(text) else _tidy(text)
            for text in self.alternatives(case)
        ]

    def _compare(self, expected: str, given: str) -> Equality:
        if _spelling(expected) == _spelling(given):
            return Equality.EQUAL
        if TEXT.fullmatch(expected) and re.fullmatch(r"[^\W\d]{2,}", _spelling(expected)):
            # As products of their letters, "east" and "seat" would be equal.
            same = _spelling(expected).casefold() == _spelling(given).casefold()
            return Equality.EQUAL if same else Equality.DIFFERENT
        (expected, wanted_unit), (given, unit) = _split_unit(expected), _split_unit(given)
        bases = {match[1] for one in (expected, given) if (match := BASE.search(one))}
        if len(bases) > 1:  # math-verify drops the base of 52_8
            return Equality.DIFFERENT
        outcome = VERIFIER.compare(expected, given, self.seconds)
        units_differ = unit and wanted_unit and unit != wanted_unit
        return Equality.OTHER_UNIT if outcome is Equality.EQUAL and units_differ else outcome


def find_formula(text: str) -> str:
    """The last boxed or marked answer, else the reply itself, else its last formula or number."""
    text = text[-TAIL:].strip()
    boxed, box_end = last_box(text) or (None, 0)
    for marker in reversed(list(MARKER.finditer(text, box_end))):
        rest = text[marker.end() : marker.end() + 2 * MAX_FORMULA].lstrip(" \t\r\n*:")
        span = SPANS.match(rest)
        marked = _tidy(span[0] if span else SENTENCE_END.split(rest, maxsplit=1)[0])
        is_a_check = boxed is not None and "=" in marked  # "We check the answer: 17 * 44 = 748"
        if marked and not is_a_check and not _is_prose(marked):
            return marked
        if boxed is None and re.fullmatch(r"\w+", marked):
            return marked
    if boxed is not None:
        return _tidy(boxed)
    if len(text) <= MAX_FORMULA and "\n" not in text:
        whole = _tidy(text)
        if not _is_prose(whole) or whole.isalpha():
            return whole
    spans = list(SPANS.finditer(text))
    if spans and not re.search(r"\d", text[spans[-1].end() :]):
        last = spans[-1]
        return "" if DENIED.search(text[: last.start()][-20:]) else _tidy(last[0])
    numbers = find_answers(text)
    if len(numbers) != 1 or numbers[0].value is None:
        return ""
    return _tidy(numbers[0].text) if numbers[0].percent else str(numbers[0].value)


def _is_prose(formula: str) -> bool:
    return bool(PROSE.search(TEXT.sub("", _split_unit(formula)[0])))


def _tidy(formula: str) -> str:
    """As LaTeX, without delimiters, emphasis or a full stop."""
    formula = DELIMITER.sub("", formula).strip(" \t\r\n*`").rstrip(". *")
    formula = SUPERSCRIPT.sub(lambda power: f"^{{{_ascii(power[0])}}}", formula)
    formula = VULGAR.sub(lambda glyph: rf"\frac{{{_ascii(glyph[0])}}}".replace("⁄", "}{"), formula)
    formula = _ascii(formula)
    for pattern, replacement in REWRITES:
        formula = pattern.sub(replacement, formula)
    return formula.strip()


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _spelling(formula: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)|\\left|\\right", "", TEXT.sub(r"\1", formula))


def _split_unit(formula: str) -> tuple[str, str]:
    match = UNIT.search(formula)
    unit = (match["set"] or match["bare"]).strip() if match else ""
    if not match or SCALE.match(unit) or NO_UNIT.search(unit):
        return formula, ""
    power = (match["power"] or "").strip("^{}")
    singular = unit.removesuffix("s") + power
    return formula[: match.start()], singular or unit  # "s" is a unit itself
