"""Programming problems in the shapes of HumanEval and MBPP, as cases for the `code` grader."""

import re
from typing import Any

from monitor.cases.fields import Fields
from monitor.config.evalset import EvalSetSpec
from monitor.config.templates import name_key
from monitor.domain.values import as_text, is_empty, structure_in
from monitor.errors import InputError
from monitor.graders.code_reply import parse

DEFINES_CHECK = re.compile(r"^def check\(", re.M)
CALLS_CHECK = re.compile(r"(?<!def )\bcheck\(")


def translate(values: dict[str, Any], spec: EvalSetSpec) -> dict[str, Any]:
    """Any other record, and one whose tests already run as they are, comes back unchanged."""
    if not {"entry_point", "test_list"}.intersection(map(name_key, values)):
        return values
    fields = Fields(values, spec.fields)
    grader = fields.get("grader") or spec.grader or "code"
    options = {"type": grader} if isinstance(grader, str) else grader
    if not isinstance(options, dict) or options.get("type") != "code" or "expected" in options:
        return values
    if fields.candidates("expected") and not (fields.get("grader") or spec.grader):
        is_test = fields.candidates("expected") == ["test"]
        if not is_test or not DEFINES_CHECK.search(as_text(fields.get("expected"))):
            return values
    has_entry_point = not is_empty(fields.values.get("entry_point"))
    roles = _humaneval(fields, options) if has_entry_point else {}
    roles = roles or _mbpp(fields, options, spec)
    if not roles:
        return values
    if not fields.candidates("id") and "task_id" in fields.values and "id" not in spec.fields:
        roles["id"] = fields.values["task_id"]
    result = dict(values)
    chosen = {str(role): name_key(name) for role, name in spec.fields.items()}
    for role, value in roles.items():
        key = next(iter(fields.candidates(role)), chosen.get(role, role))
        result[fields.names.get(key, key)] = value
    return result


def _humaneval(fields: Fields, options: dict[str, Any]) -> dict[str, Any]:
    tests = fields.get("expected") or fields.values.get("test")
    if not isinstance(tests, str):
        return {}
    name = as_text(fields.values["entry_point"]).strip()
    if DEFINES_CHECK.search(tests) and not CALLS_CHECK.search(tests):
        if not parse(call := f"check({name})"):
            raise InputError(f"the entry_point '{name}' should be the name of a function")
        tests = f"{tests}\n{call}"
    elif fields.candidates("expected"):
        return {}
    prompt = fields.values.get("prompt")
    is_stub = isinstance(prompt, str) and f"def {name}(" in prompt
    if is_stub and (parse(f"{prompt}") or parse(f"{prompt}\n    pass")):
        options = {"starter": prompt} | options
    return {"expected": tests, "grader": options}


def _mbpp(fields: Fields, options: dict[str, Any], spec: EvalSetSpec) -> dict[str, Any]:
    tests = _lines(fields.values.get("test_list"))
    if not tests or fields.candidates("expected"):
        return {}
    setup = _lines(fields.values.get("test_imports")) + _lines(fields.values.get("test_setup_code"))
    roles: dict[str, Any] = {"expected": "\n".join(setup + tests), "grader": options}
    task = (fields.get("input") or fields.values.get("text")) if spec.prompt is None else None
    if isinstance(task, str):  # only the tests tell the function's name
        roles["input"] = "\n".join([task, "Your Python code should pass these tests:", *tests])
    return roles


def _lines(value: Any) -> list[str]:
    parsed = structure_in(value)
    return [as_text(one) for one in (parsed if isinstance(parsed, list) else [value]) if one]
