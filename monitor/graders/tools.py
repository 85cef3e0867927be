"""Whether the right tools were called, with the right arguments."""

import re
from typing import Any, ClassVar, NamedTuple

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply, ToolCall
from monitor.domain.values import is_empty, structure_in
from monitor.errors import suggest
from monitor.graders.base import Grader
from monitor.graders.json_values import check_schema, difference, parse_json, schema_violation

# What providers and other eval tools call a call's arguments.
ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")
LABEL_KEYS = ("id", "call_id", "type", "index")  # come with a logged call, and ask for nothing


class ExpectedCall(NamedTuple):
    name: str
    arguments: dict[str, Any] | None  # None takes any that fit the schema


class ToolCalls(Grader):
    """Passes a reply that makes the expected calls. The answer is a tool's name, `{name,
    arguments}`, a list of those in any order, or `[]` for none.
    """

    revision: ClassVar[int] = 2
    literal: ClassVar[bool] = True
    slow: ClassVar[bool] = True

    extra_keys: bool = True
    """Whether further arguments that the tool's schema allows may be given."""

    ignore_case: bool = False
    """Whether letter case is ignored."""

    def check(self, case: Case) -> None:
        if is_empty(self.wanted(case)):
            raise ValueError("needs the expected calls; write [] where no tool should be called")
        names = [tool["name"] for tool in case.tools]
        for call in self.calls(case):
            if names and call.name not in names:
                hint = suggest(call.name, names)
                raise ValueError(f"expects '{call.name}', which is not among the tools{hint}")
        for tool in case.tools:
            check_schema(tool.get("parameters") or {})

    def grade(self, case: Case, reply: Reply) -> Grade:
        wanted, made = self.calls(case), list(reply.tool_calls)
        names = [call.name for call in wanted]
        if sorted(names) != sorted(call.name for call in made):
            got = ", ".join(call.name for call in made[:5]) or "no call"
            return Grade(False, f"expected {', '.join(names) or 'no call'}, got {got}")
        for name in dict.fromkeys(names):
            namesakes = [one for one in made if one.name == name]
            problems = [
                [self._problem(case, call, one) for one in namesakes]
                for call in wanted
                if call.name == name
            ]
            if problem := _unmatched(problems):
                return Grade(False, f"{name}: {problem}")
        return Grade(True, f"called {', '.join(names) or 'no tool'}")

    def calls(self, case: Case) -> list[ExpectedCall]:
        wanted = structure_in(self.wanted(case))
        return [_expected_call(call) for call in (wanted if isinstance(wanted, list) else [wanted])]

    def _problem(self, case: Case, wanted: ExpectedCall, call: ToolCall) -> str | None:
        try:
            arguments = parse_json(call.arguments)
        except ValueError as error:
            return f"the arguments are not valid JSON: {error}"
        if not isinstance(arguments, dict):
            return "the arguments are not a JSON object"
        schema = next((t.get("parameters") for t in case.tools if t["name"] == call.name), None)
        if schema and (violation := schema_violation(schema, arguments)):
            return violation
        if wanted.arguments is None:
            return None
        return self._difference(wanted.arguments, arguments)

    def _difference(self, wanted: Any, given: Any) -> str | None:
        return difference(wanted, given, extra_keys=self.extra_keys, ignore_case=self.ignore_case)


class BfclCalls(ToolCalls):
    """BFCL compares texts without their letter case, spaces and some punctuation."""

    revision: ClassVar[int] = ToolCalls.revision + 1

    def _difference(self, wanted: Any, given: Any) -> str | None:
        if super()._difference(_bare(wanted), _bare(given)) is None:
            return None
        return super()._difference(wanted, given)


def _bare(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _bare(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_bare, value))
    if isinstance(value, str):
        return re.sub(r"[-_ ,./*^]", "", value.lower()).replace("'", '"')
    return value


def _expected_call(call: Any) -> ExpectedCall:
    """Raises ValueError for a key that would go unchecked, since then a wrong call would pass."""
    call = structure_in(call)
    if isinstance(call, str):
        return ExpectedCall(call, None)
    if isinstance(call, dict) and call.keys() - LABEL_KEYS == {"function"}:  # as OpenAI logs it
        call = call["function"]
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise ValueError("expects each call as {name: ..., arguments: {...}}")
    name = call["name"]
    for key in call:
        if key not in ("name", *ARGUMENT_KEYS, *LABEL_KEYS):
            raise ValueError(
                f"does not know the key '{key}' in the expected call of '{name}'; "
                "write {name: ..., arguments: {...}}"
            )
    given = [key for key in ARGUMENT_KEYS if call.get(key) is not None]
    if len(given) > 1:
        raise ValueError(f"has both '{given[0]}' and '{given[1]}' in the expected call of '{name}'")
    arguments = structure_in(call[given[0]]) if given else None
    if given and not isinstance(arguments, dict):
        raise ValueError(f"expects the '{given[0]}' of '{name}' as an object, such as {{a: 1}}")
    return ExpectedCall(name, arguments)


def _unmatched(problems: list[list[str | None]]) -> str | None:
    """Why the expected calls (rows) cannot each have a call (column) of their own, if so.

    A bipartite matching by augmenting paths: an earlier row gives way if another call suits it.
    """

    holders: dict[int, int] = {}

    def place(row: int, tried: set[int]) -> bool:
        fitting = [column for column, problem in enumerate(problems[row]) if problem is None]
        for column in sorted(fitting, key=holders.__contains__):  # a free call first
            if column not in tried:
                tried.add(column)
                if column not in holders or place(holders[column], tried):
                    holders[column] = row
                    return True
        return False

    left = [row for row in range(len(problems)) if not place(row, set())]
    spare = (column for column in range(len(problems)) if column not in holders)
    return problems[left[0]][next(spare)] if left else None
