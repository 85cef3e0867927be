"""Small functions made of drawn steps, with tests computed by carrying the steps out."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from monitor.cases.generators.dice import Dice

STEPS = (1, 2, 4, 6)


class ListOperation(NamedTuple):
    words: str
    source: str  # an expression in `xs`, for the reference answer
    apply: Callable[[list[int]], Any]


def cases(dice: Dice, size: int) -> Iterator[dict[str, Any]]:
    for index in range(size):
        count = STEPS[index % len(STEPS)]
        steps = [*dice.some(_changes(dice), count), dice.pick(_endings(dice))]
        name = f"{dice.name().lower()}_numbers"
        tests = []
        for length in (0, 1, 5, 8, 11, 14, 17, 20):
            given = result = [dice.between(-9, 20) for _ in range(length)]
            for step in steps:
                result = step.apply(result)
            tests.append(f"assert {name}({given}) == {result!r}")
        listed = "\n".join(f"{number}. {step.words}." for number, step in enumerate(steps, 1))
        body = "".join(f"    xs = {step.source}\n" for step in steps)
        yield {
            "category": f"{count + 1}-steps",
            "input": f"Write a Python function {name}(xs) that takes a list of integers, which "
            f"may be empty, and does these steps in order:\n{listed}\n\n"
            "Use no imports, classes, generators or del. Reply with one code block.",
            "expected": "\n".join(tests),
            "grader": "code",
            "metadata": {"reference": f"```python\ndef {name}(xs):\n{body}    return xs\n```"},
        }


def _changes(dice: Dice) -> list[ListOperation]:
    k, cap = dice.between(3, 5), dice.between(8, 15)
    return [
        ListOperation(
            f"Drop every multiple of {k}",
            f"[x for x in xs if x % {k}]",
            lambda xs: [x for x in xs if x % k],
        ),
        ListOperation(
            "Keep only the first occurrence of each value",
            "[x for i, x in enumerate(xs) if x not in xs[:i]]",
            lambda xs: list(dict.fromkeys(xs)),
        ),
        ListOperation(
            "Replace each value by the sum of itself and all values before it",
            "[sum(xs[: i + 1]) for i in range(len(xs))]",
            lambda xs: [sum(xs[: i + 1]) for i in range(len(xs))],
        ),
        ListOperation(
            f"Move the first {k} values to the end, or change nothing if there are fewer",
            f"xs[{k}:] + xs[:{k}]",
            lambda xs: xs[k:] + xs[:k],
        ),
        ListOperation(
            f"Subtract {cap} from each value that is greater than {cap}, once",
            f"[x - {cap} if x > {cap} else x for x in xs]",
            lambda xs: [x - cap if x > cap else x for x in xs],
        ),
        ListOperation(
            "Sort by absolute value, smallest first, with a negative value before its opposite",
            "sorted(xs, key=lambda x: (abs(x), x))",
            lambda xs: sorted(sorted(xs), key=abs),
        ),
        ListOperation(
            f"Multiply the values at odd indexes, counting from 0, by {k}",
            f"[x * {k} if i % 2 else x for i, x in enumerate(xs)]",
            lambda xs: [x * k if i % 2 else x for i, x in enumerate(xs)],
        ),
    ]


def _endings(dice: Dice) -> list[ListOperation]:
    k, glue = dice.between(2, 4), dice.pick(";|:")
    return [
        ListOperation("Return the list in reverse order", "xs[::-1]", lambda xs: xs[::-1]),
        ListOperation(
            f"Return it cut into lists of {k} values, of which the last may be shorter",
            f"[xs[i : i + {k}] for i in range(0, len(xs), {k})]",
            lambda xs: [xs[i : i + k] for i in range(0, len(xs), k)],
        ),
        ListOperation(
            f"Return the values as one string, joined by '{glue}'",
            f"'{glue}'.join([str(x) for x in xs])",
            lambda xs: glue.join(map(str, xs)),
        ),
    ]
