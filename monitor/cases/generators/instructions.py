"""Constraints that are set early in a conversation and must still hold at its end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from monitor.cases.generators.dice import GOODS, Dice


@dataclass(frozen=True)
class Constraint:
    request: str
    pattern: str  # that an obedient reply matches
    apply: Callable[[str], str]


def cases(dice: Dice, size: int) -> Iterator[dict[str, Any]]:
    for index in range(size):
        yield _case(dice, rules=index % 4 + 1)


def _case(dice: Dice, rules: int) -> dict[str, Any]:
    every = _constraints(dice)
    chosen = dice.some(every, rules)
    messages = []
    for turn in range(rules + dice.between(1, 3)):
        question, answer, sentence = _question(dice)
        if turn < rules:
            question = f"From now on, {chosen[turn].request}. {question}"
        for constraint in every:  # in this order they do not undo each other
            sentence = constraint.apply(sentence) if constraint in chosen[: turn + 1] else sentence
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": sentence})
    checks = [{"type": "regex", "pattern": one.pattern, "label": one.request} for one in chosen]
    return {
        "category": f"{rules}-rules",
        "input": messages[:-1],
        "grader": [{"type": "contains", "expected": answer}, *checks],
        "metadata": {"reference": sentence},
    }


def _constraints(dice: Dice) -> list[Constraint]:
    opening, closing = (name.upper() for name in dice.names(2))
    words = dice.between(14, 22)
    return [
        Constraint(
            "put every number in square brackets",
            r"\A(?:\D|(?<=\[)\d+(?=\]))*+\Z",
            lambda text: " ".join(f"[{word}]" if word.isdigit() else word for word in text.split()),
        ),
        Constraint("never use a comma", r"\A[^,]*\Z", lambda text: text.replace(",", "")),
        Constraint("write in capital letters only", r"\A\P{Ll}*\Z", str.upper),
        Constraint(
            "never use the word 'the'",
            r"(?is)\A(?!.*\bthe\b)",
            lambda text: text.replace("the ", "").replace("THE ", ""),
        ),
        Constraint(f"use at most {words} words", rf"\A(?:\S++\s*+){{1,{words}}}\Z", str),
        Constraint(
            f"start each reply with the word {opening}",
            rf"\A\W*{opening}\b",
            lambda text: f"{opening}: {text}",
        ),
        Constraint(
            f"end each reply with the word {closing}",
            rf"\b{closing}\W*\Z",
            lambda text: f"{text} {closing}",
        ),
    ]


def _question(dice: Dice) -> tuple[str, int, str]:
    goods, first, second = dice.pick(GOODS), dice.between(12, 60), dice.between(3, 9)
    question, answer = dice.pick(
        (
            (f"I have {first} {goods} and buy {second} more. How many is that?", first + second),
            (f"How many {goods} are in {second} boxes of {first}?", first * second),
            (f"Of {first + 20} {goods}, {second} broke. How many are left?", first + 20 - second),
        )
    )
    return f"{question} Use digits.", answer, f"In all, that makes {answer} of the {goods}."
