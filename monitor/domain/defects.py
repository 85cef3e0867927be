"""Scanning a reply for defects that a grader may let pass. Each search is linear in the text.

A scan is one number, with a bit for each thing found. It is stored with the reply, so it outlives
the text. Whether a finding is unusual is for detection to say.
"""

import re
from functools import cache, lru_cache

import regex

from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.reply import Reply
from monitor.domain.result import Result
from monitor.domain.values import texts_in

MARKUP, NO_ANSWER, LOOP, PILE = "markup", "no_answer", "loop", "pile"  # a pile is of a whole run
OTHER_SCRIPT = "other_script"
SCRIPTS = (
    *("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Cyrillic", "Greek", "Arabic", "Hebrew"),
    *("Devanagari", "Bengali", "Tamil", "Telugu", "Kannada", "Malayalam", "Georgian", "Armenian"),
)
TOOL_LOOP = 1  # no defect: the case's input tokens depend on the steps that the model takes
# Stored, so a bit keeps its meaning. Detection holds scans as float32, which has room for 24.
BITS = {name: 2 << at for at, name in enumerate((MARKUP, NO_ANSWER, LOOP, OTHER_SCRIPT, *SCRIPTS))}
MAX_SCAN = 2**24

# The special tokens and tool syntax of the common chat templates.
TEMPLATE_MARKUP = re.compile(
    r"<[|｜][\w▁]{1,40}[|｜]>|<<SYS>>|</s>|<(?:bos|eos|pad|unk|unused\d{1,4})>"
    r"|</?(?:think|tool_calls?|tool_response|function_calls|arg_key|(?:start|end)_of_turn)>"
    r"|<function=|<(?:invoke|parameter) name=|\[/?(?:INST|TOOL_CALLS|TOOL_RESULTS|THINK)\]"
    r"|to=functions\."
)

# By judgement: longer than what prose, code or a table repeats exactly.
LOOP_TURNS, LOOP_LENGTH = 4, 120
RULE_LENGTH = 400  # for a loop with no letter, which could be a table's rule or a row of zeros
LONGEST_TURN = 1000
STRIDE, SAMPLE = 40, 24  # a loop is looked for every so many characters, by so many
CONTEXT = 40  # characters of an excerpt before the defect; twice as many follow


def scan(case: Case, reply: Reply) -> int | None:
    """None if no reply came. What the model was shown is no defect when it comes back."""
    if reply.status in ("error", "unsupported"):
        return None
    found = TOOL_LOOP if case.tool_results else 0
    has_reasoned = bool(reply.reasoning or reply.reasoning_tokens)
    if has_reasoned and reply.status != "refused" and not (reply.text.strip() or reply.tool_calls):
        found |= BITS[NO_ANSWER]
    answer = "\n".join((reply.text, *(call.arguments for call in reply.tool_calls)))
    scripts, markup = _scripts(answer), _markup(answer)
    loop = _loop(answer) or _loop(reply.reasoning)
    if scripts or markup or loop:  # seldom, so the prompt is seldom read
        given = (without_attachments(case.messages), case.tools, case.tool_results)
        prompt = "\n".join(texts_in(given))
        found |= scripts & ~_scripts(prompt)
        found |= BITS[MARKUP] if markup - _markup(prompt) else 0
        found |= BITS[LOOP] if loop and loop not in prompt else 0
    return found


def excerpt(result: Result, defect: str) -> str | None:
    """The text around the defect. None if it has no place, or the text is held back or dropped."""
    calls = (call["arguments"] for call in result.tool_calls or ())
    answer = "\n".join((result.output or "", *calls))
    for text in (answer, result.reasoning or "") if defect == LOOP else (answer,):
        if (at := _place(text, defect)) is not None:
            start, end = max(at - CONTEXT, 0), at + 2 * CONTEXT
            before = "…" if start > 0 else ""
            after = "…" if end < len(text) else ""
            return f"{before}{text[start:end].strip()}{after}"
    return None


def _place(text: str, defect: str) -> int | None:
    if defect == LOOP:
        return text.find(loop) if (loop := _loop(text)) else None
    if defect == MARKUP:
        return match.start() if (match := TEMPLATE_MARKUP.search(text)) else None
    own = {letter for letter in set(text) if _script_of(letter) == BITS.get(defect)}
    return next((at for at, letter in enumerate(text) if letter in own), None)


def _markup(text: str) -> set[str]:
    """A prompt that shows a tag has shown its closing tag too."""
    return {tag.replace("/", "") for tag in TEMPLATE_MARKUP.findall(text)}


def _scripts(text: str) -> int:
    if text.isascii():
        return 0
    found = sum(set(map(_script_of, set(text))))
    # Greek letters that stand alone are mathematics.
    is_maths = found & BITS["Greek"] and not regex.search(r"\p{Greek}{3}", text)
    return found & ~BITS["Greek"] if is_maths else found


@lru_cache(maxsize=2**14)
def _script_of(letter: str) -> int:
    """Its bit, or 0 for Latin, which is at home in any text, and for what is in no script."""
    match = _script_pattern().match(letter)
    return BITS[match.lastgroup] if match and match.lastgroup else 0


@cache
def _script_pattern() -> "regex.Pattern[str]":
    named = "|".join(rf"(?P<{name}>\p{{Script={name}}})" for name in SCRIPTS)
    return regex.compile(rf"[\p{{Latin}}\p{{Common}}]|{named}|(?P<{OTHER_SCRIPT}>\p{{L}})")


def _loop(text: str) -> str | None:
    """The first stretch that is one piece of text over and over."""
    for at in range(0, len(text) - LOOP_LENGTH + 1, STRIDE):
        turn = text.find(text[at : at + SAMPLE], at + 1, at + LONGEST_TURN + SAMPLE) - at
        if turn > 0:
            length = max(LOOP_LENGTH, LOOP_TURNS * turn)
            if text[at + turn : at + length] == text[at : at + length - turn]:
                if not any(map(str.isalpha, text[at : at + turn])):
                    length = max(length, RULE_LENGTH)
                if text[at + turn : at + length] == text[at : at + length - turn]:
                    return text[at : at + length]
    return None
