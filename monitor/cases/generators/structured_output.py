"""Prose to be turned into JSON that fits a schema, or into a well-formed CSV table."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from monitor.cases.generators.dice import GOODS, Dice

Json = dict[str, Any]
TYPES = {str: "string", int: "integer", bool: "boolean"}


def cases(dice: Dice, size: int) -> Iterator[Json]:
    kinds = (_booking, _invoice, _table, _roster)
    for index in range(size):
        yield kinds[index % len(kinds)](dice)


def _booking(dice: Dice) -> Json:
    guest, hotel = dice.names(2)
    (spoken, arrival), nights, breakfast = dice.date(), dice.between(2, 12), dice.flip()
    adults, children = dice.between(2, 4), dice.between(2, 3)
    sentences = [
        f"We arrive on {spoken} and stay {nights} nights.",
        f"There will be {adults} adults and {children} children.",
        "Please add breakfast." if breakfast else "We will not need breakfast.",
    ]
    text = f"Dear Hotel {hotel}, {' '.join(dice.shuffled(sentences))} Regards, {guest}"
    value = {
        "guest": guest,
        "arrival": arrival,
        "nights": nights,
        "people": adults + children,
        "breakfast": breakfast,
    }
    return _json_case("json-flat", text, value, "Write the date as YYYY-MM-DD.")


def _invoice(dice: Dice) -> Json:
    goods, number = dice.some(GOODS, dice.between(3, 6)), dice.code()
    lines = [(item, dice.between(2, 30), dice.between(3, 80)) for item in goods]
    cancelled = dice.pick(goods)
    ordered = "; ".join(f"{count} {item} at {price} euros each" for item, count, price in lines)
    text = f"Order {number}: {ordered}. Later the {cancelled} were cancelled."
    kept = [line for line in lines if line[0] != cancelled]
    value = {
        "order": number,
        "lines": [{"item": item, "quantity": n, "amount": n * price} for item, n, price in kept],
        "total": sum(count * price for _, count, price in kept),
    }
    rule = "Leave out cancelled lines, keep the order, and name items exactly as in the text."
    return _json_case("json-nested", text, value, f"{rule} An amount is quantity times price.")


def _roster(dice: Dice) -> Json:
    people = dice.names(dice.between(5, 9))
    teams = dice.some(("north", "south", "east", "west"), 2)
    team_of = {person: teams[at % 2] for at, person in enumerate(dice.shuffled(people))}
    text = " ".join(f"{person} joined the {team_of[person]} team." for person in people)
    mover = dice.pick(people)
    team_of[mover] = teams[team_of[mover] == teams[0]]
    text += f" Then {mover} moved to the other team."
    value = {team: sorted(one for one in people if team_of[one] == team) for team in teams}
    return _json_case("json-sorted", text, value, "List each team's members alphabetically.")


def _table(dice: Dice) -> Json:
    names, counts = dice.names(dice.between(3, 7)), dice.some(range(5, 400), 7)
    rows = [
        (f"{name}, Ltd" if dice.flip() else f"{name} Supply", dice.pick(GOODS), count)
        for name, count in zip(names, counts, strict=False)
    ]
    text = " ".join(f"<{firm}> delivered {count} {item}." for firm, item, count in rows)
    table = io.StringIO()
    ordered = sorted(rows, key=lambda row: -row[2])
    csv.writer(table, lineterminator="\n").writerows([("supplier", "item", "count"), *ordered])
    return {
        "category": "csv",
        "input": f"{text}\n\nWrite this as CSV with the header supplier,item,count, the highest "
        "count first. Keep each supplier's name as it stands between < and >, without those "
        "marks. Reply with the CSV only.",
        "expected": table.getvalue(),
        "grader": "table",
        "metadata": {"reference": table.getvalue()},
    }


def _json_case(category: str, text: str, value: Json, rule: str) -> Json:
    schema = _schema_of(value)
    return {
        "category": category,
        "input": f"{text}\n\nGive this as JSON that fits the schema below. {rule} "
        f"Reply with the JSON only.\n{json.dumps(schema)}",
        "expected": value,
        "grader": {"type": "json", "schema": schema},
        "metadata": {"reference": json.dumps(value)},
    }


def _schema_of(value: Any) -> Json:
    if isinstance(value, list):
        return {"type": "array", "items": _schema_of(value[0])}
    if isinstance(value, dict):
        properties = {key: _schema_of(item) for key, item in value.items()}
        closed = {"required": list(value), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}
    return {"type": TYPES[type(value)]}
