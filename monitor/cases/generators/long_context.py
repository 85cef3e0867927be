"""Facts to find and combine in a long log whose every line looks like them."""

from collections.abc import Iterator, Sequence
from typing import Any

from monitor.cases.generators.dice import GOODS, Dice

DEPTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
CHARACTERS_PER_TOKEN = 3.3  # of this text, roughly; tokenizers differ
CASES_PER_LENGTH = 2 * len(DEPTHS)


def cases(dice: Dice, size: int, lengths: Sequence[int]) -> Iterator[dict[str, Any]]:
    for index in range(size):
        thousands = lengths[index // CASES_PER_LENGTH]
        yield _case(dice, thousands, DEPTHS[index // 2 % len(DEPTHS)], combine=index % 2 == 1)


def _case(dice: Dice, thousands: int, depth: float, combine: bool) -> dict[str, Any]:
    courier, parcel, weight = dice.name(), dice.code(), dice.between(101, 989)
    lines, characters = [], 0
    while characters < thousands * 1000 * CHARACTERS_PER_TOKEN:
        name, code = dice.name(), dice.code()
        if name != courier and code != parcel:
            weighed = _weighed(dice, code, dice.between(101, 989))
            lines.append(weighed if dice.flip() else _carried(dice, name, code))
            characters += len(lines[-1]) + 1
    lines.insert(round(depth * len(lines)), _weighed(dice, parcel, weight))
    question = f"How many kg does shipment {parcel} weigh?"
    if combine:
        lines.insert(round((depth + 0.4) % 1 * len(lines)), _carried(dice, courier, parcel))
        question = f"How many kg does the shipment that {courier} collected weigh?"
    return {
        "category": f"{thousands:03}k",
        "input": "\n".join(["Depot log:", *lines, "", question, "End with: ANSWER: <number>"]),
        "expected": weight,
        "grader": "number",
        "metadata": {"reference": f"ANSWER: {weight}", "tokens": thousands * 1000, "depth": depth},
    }


def _weighed(dice: Dice, code: str, weight: int) -> str:
    goods = dice.pick(GOODS)
    return dice.pick(
        (
            f"Shipment {code}, a load of {goods}, was put on the scales and weighs {weight} kg.",
            f"The scales showed {weight} kg for shipment {code}, which holds {goods}.",
        )
    )


def _carried(dice: Dice, name: str, code: str) -> str:
    when = dice.pick(("before dawn", "at noon", "after the inspection", "late in the evening"))
    return f"The driver {name} collected shipment {code} from the loading bay {when}."
