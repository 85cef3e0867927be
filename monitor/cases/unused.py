"""The fields of a case that reach neither the model nor a grader."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from monitor.cases.fields import Fields
from monitor.config.templates import name_key, steps_of
from monitor.domain.values import is_empty, structure_in
from monitor.graders.custom import Custom
from monitor.graders.registry import BuiltGrader


def unused_fields(
    fields: Fields, checks: Sequence[BuiltGrader], variables: Collection[str], has_prompt: bool
) -> list[str]:
    if any(isinstance(check.grader, Custom) for check in checks):
        return []  # it may read any of them
    used = fields.values.keys() - fields.without_role() | {"metadata"}
    if has_prompt:
        inputs = fields.candidates("input")
        is_aliased = "input" in variables and "input" not in fields.values
        if len(inputs) > 1 or not (is_aliased or _has_history(fields)):
            used -= {*inputs}
        if "context" not in variables:
            used -= {*fields.candidates("chunks")}
    if any(check.spec["type"] == "code" for check in checks):
        used |= {"entry_point", "test", "test_list", "test_imports", "test_setup_code"}
    if not fields.values.keys() - used:
        return []
    paths = [steps_of(name) for name in (*used, *variables)]
    return [
        name
        for key, value in fields.values.items()
        if key not in used
        for name in _unused(fields.names[key], steps_of(key), value, paths)
    ]


def _has_history(fields: Fields) -> bool:
    """Earlier turns are sent whatever the template says."""
    turns = structure_in(fields.get("input"))
    return isinstance(turns, list) and len(turns) > 1 and isinstance(turns[0], dict)


def _leads_on(path: list[str], paths: list[list[str]]) -> bool:
    return any(len(other) > len(path) and other[: len(path)] == path for other in paths)


def _unused(name: str, path: list[str], value: Any, used: list[list[str]]) -> Iterator[str]:
    if path in used or is_empty(value) or value in ([], {}):
        return
    if not _leads_on(path, used):
        yield name
    elif isinstance(inner := structure_in(value), dict):
        for key, item in inner.items():
            yield from _unused(f"{name}.{key}", [*path, name_key(key)], item, used)
