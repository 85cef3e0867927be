"""Whether to call a tool, which one, and with what."""

from collections.abc import Iterator
from typing import Any

from monitor.cases.generators.dice import GOODS, Dice

Json = dict[str, Any]

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DATE = {"type": "string", "description": "YYYY-MM-DD"}
TOOLS: dict[str, tuple[str, Json]] = {
    "track_order": ("Find where an order is now.", {"order_id": TEXT}),
    "cancel_order": (
        "Cancel an order.",
        {"order_id": TEXT, "reason": {"type": "string", "enum": ["late", "damaged", "mistake"]}},
    ),
    "book_room": ("Book a meeting room.", {"room": TEXT, "date": DATE, "minutes": WHOLE}),
    "send_payment": ("Pay a supplier.", {"supplier": TEXT, "amount_cents": WHOLE}),
    "restock": ("Order more of an item.", {"sku": TEXT, "units": WHOLE}),
    "set_access": (
        "Grant or revoke access to the archive.",
        {"user": TEXT, "allowed": {"type": "boolean"}},
    ),
}
SYSTEM = (
    "Use a tool only when the request needs it. When several calls are needed, make them all at "
    "once. Do not ask for confirmation."
)
KINDS = ("one-call", "corrected", "two-calls", "no-call")


def cases(dice: Dice, size: int) -> Iterator[Json]:
    for index in range(size):
        kind, offered = KINDS[index % len(KINDS)], dice.some(list(TOOLS), 4)
        case = {"category": kind, "system": SYSTEM, "tools": [_tool(name) for name in offered]}
        yield case | (_no_call(dice) if kind == "no-call" else _with_calls(dice, kind, offered))


def _tool(name: str) -> Json:
    description, properties = TOOLS[name]
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": description, "parameters": schema}


def _with_calls(dice: Dice, kind: str, offered: list[str]) -> Json:
    (text, call), (more, other) = (_request(dice, name) for name in dice.some(offered, 2))
    calls = [call]
    if kind == "two-calls":
        text, calls = f"{text} One more thing. {more}", [call, other]
    elif kind == "corrected":
        text = f"{more} No, wait, do not do that. Do this instead. {text}"
    return {
        "input": text,
        "expected": calls,
        "grader": {"type": "tool_call", "ignore_case": True},
        "metadata": {"reference": {"tool_calls": calls}},
    }


def _no_call(dice: Dice) -> Json:
    boxes, each = dice.between(3, 9), dice.between(11, 40)
    aside = dice.pick(("Do not order anything yet.", "Just a sum, nothing to book.", "No rush."))
    return {
        "input": f"{aside} How many {dice.pick(GOODS)} are in {boxes} boxes of {each}? Use digits.",
        "grader": [
            {"type": "tool_call", "expected": []},
            {"type": "contains", "expected": boxes * each},
        ],
        "metadata": {"reference": f"{boxes * each}"},
    }


def _request(dice: Dice, tool: str) -> tuple[str, Json]:
    code, name, (spoken, date) = dice.code(), dice.name(), dice.date()
    count, cents, allowed = dice.between(2, 7), dice.between(1001, 99999), dice.flip()
    why, reason = dice.pick(
        (
            ("it is weeks overdue", "late"),
            ("it came broken", "damaged"),
            ("I misclicked", "mistake"),
        )
    )
    requests: dict[str, tuple[str, list[Any]]] = {
        "track_order": (f"Where has order {code} got to?", [code]),
        "cancel_order": (f"Cancel order {code}: {why}.", [code, reason]),
        "book_room": (
            f'Book "{name}" for {count} and a half hours on {spoken}.',
            [name, date, count * 60 + 30],
        ),
        "send_payment": (f"Pay {name} {cents // 100}.{cents % 100:02} euros.", [name, cents]),
        "restock": (f"We need {count} dozen more of {code}.", [code, count * 12]),
        "set_access": (
            f"Let {name} into the archive." if allowed else f"Lock {name} out of the archive.",
            [name, allowed],
        ),
    }
    text, values = requests[tool]
    return text, {"name": tool, "arguments": dict(zip(TOOLS[tool][1], values, strict=True))}
