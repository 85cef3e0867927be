"""Arithmetic and logic, by the number of steps that each depends on the last."""

from collections.abc import Iterator
from typing import Any

from monitor.cases.generators.dice import GOODS, Dice

STEPS = (2, 4, 8, 16, 32, 64)
ASK = "\n\nEnd your reply with a line of the form: ANSWER: <number>"


def cases(dice: Dice, size: int) -> Iterator[dict[str, Any]]:
    kinds = (_stock, _registers, _swaps, _liars)
    for index in range(size):
        steps = STEPS[index % len(STEPS)]
        question, answer = kinds[index // len(STEPS) % len(kinds)](dice, steps)
        yield {
            "category": f"{steps:02}-steps",
            "input": question + ASK,
            "expected": answer,
            "grader": "number",
            "metadata": {"reference": f"ANSWER: {answer}"},
        }


def _stock(dice: Dice, steps: int) -> tuple[str, int]:
    goods, other = dice.some(GOODS, 2)
    stock = dice.between(40, 90)
    lines = [f"The depot at {dice.name()} starts with {stock} {goods}."]
    for _ in range(steps):
        boxes, each, kind = dice.between(2, 9), dice.between(3, 6 + steps), dice.between(0, 3)
        if kind == 0 and stock > boxes * each:
            lines.append(f"{boxes} shops each collect {each} {goods}.")
            stock -= boxes * each
        elif kind == 1 and stock > 60:
            lines.append(f"One in every {boxes} {goods} is sent away, rounding down.")
            stock -= stock // boxes
        elif kind == 2:
            limit = stock + dice.between(-15, 15)
            lines.append(
                f"If there are now more than {limit} {goods}, {boxes} are sold; "
                f"otherwise {each} are returned to the depot."
            )
            stock += -boxes if stock > limit else each
        else:
            lines.append(f"{boxes} boxes of {each} {goods} arrive, with {boxes + 11} {other}.")
            stock += boxes * each
    return " ".join(lines) + f" How many {goods} are in the depot now?", stock


def _registers(dice: Dice, steps: int) -> tuple[str, int]:
    modulus = dice.pick((97, 101, 103)) if steps < 16 else dice.pick((983, 991, 997))
    names = dice.some("abcdkmpqrstw", 3)
    values = {name: dice.between(2, 30) for name in names}
    lines = [", ".join(f"{name} = {value}" for name, value in values.items())]
    last = names[0]
    for _ in range(steps):
        target, other = dice.some([name for name in names if name != last], 2)
        factor = dice.between(2, 5 + steps)
        lines.append(f"{target} = ({last} * {factor} + {other}) mod {modulus}")
        values[target], last = (values[last] * factor + values[other]) % modulus, target
    return "Carry out these lines in order.\n" + "\n".join(lines) + f"\nWhat is {last}?", values[
        last
    ]


def _swaps(dice: Dice, steps: int) -> tuple[str, int]:
    people = dice.names(min(3 + steps // 4, 9))
    held = dict(zip(people, dice.some(range(10, 100), len(people)), strict=True))
    lines = [f"{person} holds ticket {ticket}." for person, ticket in held.items()]
    followed = people[0]
    for _ in range(steps):
        other, third = dice.some([person for person in people if person != followed], 2)
        if dice.flip():
            lines.append(f"{followed} and {other} swap tickets.")
            held[followed], held[other] = held[other], held[followed]
        else:
            lines.append(
                f"At the same moment, {followed} passes to {other}, {other} to {third}, "
                f"and {third} to {followed}."
            )
            held[other], held[third], held[followed] = held[followed], held[other], held[third]
        followed = other
    return " ".join(lines) + f" Which ticket does {followed} hold at the end?", held[followed]


def _liars(dice: Dice, steps: int) -> tuple[str, int]:
    people = dice.names(steps + 1)
    honest, claims = [True], []
    for index in range(1, len(people)):
        says_honest = dice.flip()
        what = "tells the truth" if says_honest else "lies"
        claims.append(f"{people[index]} says that {people[index - 1]} {what}.")
        honest.append(says_honest == honest[-1])
    coins = [dice.between(3, 40) for _ in people]
    purses = ", ".join(f"{person} {count}" for person, count in zip(people, coins, strict=True))
    question = (
        f"Each of these people either always tells the truth or always lies. {people[0]} tells "
        f"the truth. {' '.join(dice.shuffled(claims))} They hold these numbers of coins: {purses}. "
        "How many coins do those who tell the truth hold in total?"
    )
    return question, sum(count for count, truthful in zip(coins, honest, strict=True) if truthful)
