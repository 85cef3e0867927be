"""promptfoo's assertions as graders, from a config or the `__expected` columns of a CSV."""

import csv
import re
from typing import Any

import regex

from monitor.config.templates import name_key
from monitor.domain.values import as_text, is_empty, structure_in
from monitor.errors import InputError

COLUMNS = ("__expected", "__expected1", "__description")
EXPECTED = re.compile(r"__expected_?\d*")
ASSERTION = re.compile(r"(not-)?([a-z][a-z0-9-]*)(?:\([\d.]+\))?(?::\s*(.*))?", re.S)
CODE = ("fn", "eval", "javascript", "python", "ruby", "file", "package", "webhook")
NO_MATCH_HERE = re.compile(
    r"similar|levenshtein|rouge-\w|bleu|gleu|meteor|perplexity.*|cost|latency|moderation"
    r"|classifier|factuality|answer-relevance|context-\w+|model-graded-.+|g-eval|select-best"
    r"|(is|contains)-(xml|sql|html)|is-valid-.+|finish-reason|guardrails|word-count|trace-.+"
)


def is_promptfoo(values: dict[str, Any]) -> bool:
    return any(name.lstrip().startswith("__") for name in values)


def translate(values: dict[str, Any], judge: dict[str, Any] | None) -> dict[str, Any]:
    """The record in our own fields. `judge` is the set's judge, for rubric assertions."""
    record, graders = {}, []
    for name, value in values.items():
        key = name_key(name)
        if not key.startswith("__"):
            record[name] = value
        elif is_empty(value):
            continue
        elif EXPECTED.fullmatch(key):
            graders.append(_grader(as_text(value).strip(), judge))
        elif key == "__metadata:category":
            record["category"] = value
        elif key in ("__prefix", "__suffix"):
            raise InputError(f"'{key}' is not read; make it a column that the `prompt` uses")
    return record | ({"grader": graders} if graders else {})


def grader_for(written_type: str, value: Any, judge: dict[str, Any] | None) -> dict[str, Any]:
    """For an assertion of a config, whose value may be a list or an object."""
    kind = written_type.removeprefix("not-")
    if kind in CODE:
        raise _runs_code(kind)
    if _known(kind, "", {}) is None:
        raise InputError(f"promptfoo's assertion '{kind}' has no grader here")
    grader = _known(kind, None if value is None else as_text(value), judge)
    if grader is None:
        raise InputError(f"the assertion '{written_type}' needs a `value`")
    if isinstance(value, list) and kind.endswith(("-any", "-all")):
        grader["expected"] = list(map(as_text, value))
    elif isinstance(value, dict | list) and kind == "equals":
        grader = {"type": "json", "strict": True, "extra_keys": False, "expected": value}
    elif isinstance(value, dict | list) and not kind.endswith("-json"):
        raise InputError(f"the `value` of the assertion '{written_type}' should be text")
    return grader | {"negate": kind != written_type}


def _runs_code(name: str) -> InputError:
    return InputError(
        f"the assertion '{name}' runs code, which a cases file may not; "
        "write it as a `module:function` grader"
    )


def _grader(cell: str, judge: dict[str, Any] | None) -> dict[str, Any]:
    match = ASSERTION.fullmatch(cell)
    negated, kind, value = match.groups() if match else (None, "", None)
    if value is not None and kind in CODE:
        raise _runs_code(f"{kind}:")
    if NO_MATCH_HERE.fullmatch(kind) and (value is not None or "-" in kind):
        raise InputError(f"promptfoo's assertion '{kind}' has no grader here")
    grader = _known(kind, value, judge)
    if grader is None:
        return {"type": "exact", "expected": cell}
    return grader | {"negate": bool(negated)}


def _known(kind: str, value: str | None, judge: dict[str, Any] | None) -> dict[str, Any] | None:
    if kind in ("is-json", "contains-json"):
        schema = {"schema": structure_in(value)} if value else {}
        return {"type": "json", "strict": kind == "is-json", "expected": ""} | schema
    if kind == "is-refusal":
        return {"type": "refusal", "expected": True}
    if value is None:
        return None
    if contains := re.fullmatch(r"(i?)contains(-any|-all)?", kind):
        listed = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True), [])
        return {
            "type": "contains",
            "expected": listed if contains[2] else value,
            "ignore_case": bool(contains[1]),
            "all": contains[2] == "-all",
            "whole_words": False,
        }
    if kind in ("llm-rubric", "grade"):
        if judge is None:
            raise InputError(f"'{kind}' needs `grader: {{type: judge, endpoint: NAME}}` on the set")
        return judge | {"rubric": value}
    return {
        "equals": {"type": "exact", "expected": value},
        "regex": {"type": "regex", "pattern": value},
        "starts-with": {"type": "regex", "pattern": "^" + regex.escape(value)},
    }.get(kind)
