"""Questions on a fictional company's handbook, given as scored chunks."""

from collections.abc import Iterator
from typing import Any

from monitor.cases.generators.dice import Dice

SYSTEM = (
    "Answer from the material only. End with a line of the form ANSWER: <number>. "
    "If the material does not hold the answer, reply only: Not in the material."
)
# A statement, the question that it answers, and the range of its figure.
FACTS = (
    ("Customers of {0} may return goods within {1} days.", "days to return goods", 14, 90),
    ("{0} gives a warranty of {1} months on repairs.", "months of warranty on repairs", 6, 48),
    ("Staff at {0} may claim {1} euros a night for hotels.", "euros a night for hotels", 80, 240),
    ("{0} keeps audit logs for {1} days.", "days of keeping audit logs", 100, 900),
    ("Invoices from {0} are due after {1} days.", "days until an invoice is due", 10, 75),
    ("{0} charges {1} euros for an urgent call-out.", "euros for an urgent call-out", 45, 380),
    ("New staff at {0} get {1} hours of training.", "hours of training for new staff", 12, 70),
    ("{0} accepts pallets of up to {1} kg.", "kg that a pallet may weigh", 300, 990),
    ("Support at {0} replies within {1} minutes.", "minutes until support replies", 15, 95),
    ("{0} grants {1} days of paid leave a year.", "days of paid leave a year", 21, 38),
)
ASIDES = (
    "Questions about this go to the operations desk.",
    "The figure is reviewed every spring.",
    "This applies to all contracts, whatever their size.",
    "Local managers cannot waive it.",
)
KINDS = ("lookup", "amended", "combine", "unanswerable")


def cases(dice: Dice, size: int) -> Iterator[dict[str, Any]]:
    for index in range(size):
        yield _case(dice, KINDS[index % len(KINDS)])


def _case(dice: Dice, kind: str) -> dict[str, Any]:
    branch, sister, third = (f"the {name} branch" for name in dice.names(3))
    (statement, measure, low, high), *others = dice.some(FACTS, 7)
    value, sister_value, amended = dice.some(range(low, high + 1), 3)
    needed = [statement.format(sister, sister_value)]
    question, answer = f"For {branch}, what is the number of {measure}?", value
    if kind != "unanswerable":
        needed.append(statement.format(branch, value))
    if kind == "amended":
        needed.append(f"Amendment, which replaces older text: {statement.format(branch, amended)}")
        answer = amended
    elif kind == "combine":
        extra = dice.between(2, 9)
        needed.append(f"For {third}, the number of {measure} is {extra} higher than for {branch}.")
        question, answer = f"For {third}, what is the number of {measure}?", value + extra
    # The needed chunks always fit the budget; the lowest-scored of the rest do not.
    scored = [(text, dice.between(60, 95)) for text in needed]
    for text, _, least, most in others:
        for owner, scores in ((branch, (50, 90)), (sister, (20, 55)), (dice.name(), (1, 30))):
            scored.append((text.format(owner, dice.between(least, most)), dice.between(*scores)))
    chunks = [
        {"text": f"{text[0].upper()}{text[1:]} {dice.pick(ASIDES)}", "score": score / 100}
        for text, score in dice.shuffled(scored)
    ]
    case = {"category": kind, "system": SYSTEM, "chunks": chunks, "input": question}
    if kind == "unanswerable":
        return case | {"grader": "abstention", "metadata": {"reference": "Not in the material."}}
    reference = {"reference": f"ANSWER: {answer}"}
    return case | {"expected": answer, "grader": "number", "metadata": reference}
