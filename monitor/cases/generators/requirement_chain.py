"""A specification with a rule and later exceptions, and a request that depends on them."""

from collections.abc import Iterator
from typing import Any

from monitor.cases.generators.dice import Dice

# What is asked for, and the unit of its limit.
SUBJECTS = (
    ("refund", "euros"),
    ("storage increase", "gigabytes"),
    ("equipment loan", "days"),
    ("overtime booking", "hours"),
    ("freight order", "kg"),
    ("travel advance", "euros"),
    ("licence purchase", "seats"),
    ("data export", "records"),
)
KINDS = ("exception-loosens", "exception-tightens", "exception-withdrawn", "exception-elsewhere")
ASK = (
    "Decide the request. Reply in exactly two lines:\nDECISION: <APPROVE or DENY>\n"
    "BASIS: <the ids, in square brackets, of the general rule for this kind of request and of "
    "each later statement that changes its limit for this requester>"
)


def cases(dice: Dice, size: int) -> Iterator[dict[str, Any]]:
    for index in range(size):
        yield _case(dice, KINDS[index % len(KINDS)], approve=index // len(KINDS) % 2 == 0)


def _case(dice: Dice, kind: str, approve: bool) -> dict[str, Any]:
    (subject, unit), *others = dice.some(SUBJECTS, dice.between(4, 7))
    team, other_team, person = dice.names(3)
    limit = dice.between(20, 90) * 10
    loosens = kind == "exception-loosens" or (kind != "exception-tightens" and not approve)
    special = limit + dice.between(5, 15) * (10 if loosens else -10)
    in_force = special if kind in KINDS[:2] else limit
    amount = in_force + dice.between(1, 40) * (-1 if approve else 1)

    rule = _rule(subject, limit, unit)
    exception = _exception(other_team if kind == KINDS[3] else team, subject, special, unit)
    rules = [_rule(name, dice.between(20, 90) * 10, measure) for name, measure in others]
    exceptions = [
        _exception(dice.pick((team, other_team)), name, dice.between(20, 90) * 10, measure)
        for name, measure in others
    ]
    statements = dice.shuffled([rule, *rules]) + dice.shuffled([exception, *exceptions])
    rule_id, exception_id = (f"S{statements.index(text) + 1}" for text in (rule, exception))
    basis, optional = [rule_id, exception_id], []
    if kind == "exception-withdrawn":
        statements.append(f"{exception_id} is withdrawn.")
        basis, optional = [rule_id], [exception_id, f"S{len(statements)}"]
    elif kind == "exception-elsewhere":
        basis = [rule_id]

    decision = "APPROVE" if approve else "DENY"
    listed = "\n".join(f"[S{number}] {text}" for number, text in enumerate(statements, 1))
    request = f"Request: {person} of team {team} asks for this {subject}: {amount} {unit}."
    return {
        "category": kind,
        "input": f"Later statements override earlier ones.\n{listed}\n\n{request}\n\n{ASK}",
        "grader": [
            {"type": "regex", "pattern": rf"(?i)DECISION\W{{1,6}}{decision}", "label": "decision"},
            {"type": "citations", "expected": basis, "optional": optional},
        ],
        "metadata": {"reference": f"DECISION: {decision}\nBASIS: [{', '.join(basis)}]"},
    }


def _rule(subject: str, limit: int, unit: str) -> str:
    return f"Each {subject} is approved up to {limit} {unit}, and denied above that."


def _exception(team: str, subject: str, limit: int, unit: str) -> str:
    return f"For members of team {team}, the limit on each {subject} is {limit} {unit} instead."
