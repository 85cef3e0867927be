"""Seeded generators for the built-in sets. Each case holds a right reply in `metadata.reference`.

A released generator's output is pinned: to change one, add another under a new name.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from monitor.cases.generators import (
    agent,
    code,
    domain_qa,
    instructions,
    long_context,
    reasoning,
    requirement_chain,
    structured_output,
    tool_calls,
    transcript,
)
from monitor.cases.generators.dice import Dice
from monitor.errors import InputError, suggest

Generated = dict[str, Any]

# Each takes the number of cases to make, and deals its categories in turn.
GENERATORS: dict[str, tuple[Callable[[Dice, int], Iterator[Generated]], int]] = {
    "domain-qa": (domain_qa.cases, 100),
    "reasoning": (reasoning.cases, 120),
    "structured-output": (structured_output.cases, 80),
    "long-context": (partial(long_context.cases, lengths=(2, 4, 8, 16)), 40),
    "long-context-128k": (partial(long_context.cases, lengths=(2, 4, 8, 16, 32, 64, 128)), 70),
    "requirement-chain": (requirement_chain.cases, 80),
    "instructions": (instructions.cases, 80),
    "tool-calls": (tool_calls.cases, 80),
    "code": (code.cases, 60),
    "transcript": (transcript.cases, 90),
    "agent": (agent.cases, 70),
}
CORE = {
    "domain-qa": 28,
    "reasoning": 48,
    "structured-output": 28,
    "long-context": 10,  # the shortest length only
    "requirement-chain": 24,
    "instructions": 20,
    "tool-calls": 24,
    "transcript": 18,
}
NAMES = ("core", *GENERATORS)


def generate(name: str, seed: int) -> list[Generated]:
    if name == "core":
        return [
            record | {"category": part}
            for part, size in CORE.items()
            for record in _make(part, Dice(f"core {part} {seed}"), size)
        ]
    if name not in GENERATORS:
        raise InputError(f"there is no generator '{name}'{suggest(name, NAMES)}")
    return _make(name, Dice(f"{name} {seed}"), GENERATORS[name][1])


def _make(name: str, dice: Dice, size: int) -> list[Generated]:
    made = GENERATORS[name][0](dice, size)
    return [{"id": f"{name}-{number:03}", **record} for number, record in enumerate(made, 1)]
