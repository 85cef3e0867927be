"""Reading JSON out of a reply, and saying how it differs from a schema or an expected value."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from statistics import fmean
from typing import Any

import regex

from monitor.formats import shorten
from monitor.graders.text import REGEX_SECONDS, tidy

FENCE = re.compile(r"^[ \t]*```[\w+-]*[ \t]*\n(.*?)(?:\n[ \t]*```|```\s*$|\Z)", re.S | re.M)
OPENING = re.compile(r"[{\[]")
MAX_TRIES = 200
ABSENT = object()  # unlike null, which a field may be expected to hold


def _refuse_constant(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def _one_value_per_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ in which of two values they keep, so neither is the answer."""
    mapping = dict(pairs)
    for key, value in pairs if len(mapping) < len(pairs) else ():
        if value != mapping[key]:
            raise ValueError(f'the key "{shorten(key, 40)}" has two values')
    return mapping


_decoder = json.JSONDecoder(parse_constant=_refuse_constant, object_pairs_hook=_one_value_per_key)


def parse_json(text: str) -> Any:
    """Raises ValueError."""
    try:
        return _decoder.decode(text.strip())
    except RecursionError:
        raise ValueError("nested too deeply") from None


def find_json(text: str) -> Any:
    """The whole reply, else the last fenced block, else the longest value in the prose.

    A later object with the same keys corrects the longest, and is taken in its place.
    """
    problem = None
    answer = text.rpartition("</think>")[2].replace("\r\n", "\n")
    for candidate in (text, answer, *reversed(FENCE.findall(answer))):
        try:
            return parse_json(candidate)
        except ValueError as error:
            problem = error
    found, at = [], 0
    for _ in range(MAX_TRIES):
        if not (opening := OPENING.search(answer, at)):
            break
        try:
            value, at = _decoder.raw_decode(answer, opening.start())
            found.append((at - opening.start(), at, value))
        except (ValueError, RecursionError):
            # Skip all of a broken value: a sound part inside it is not the answer.
            at = _end_of_brackets(answer, opening.start())
    if not found:
        raise ValueError(str(problem))
    longest = max(found, key=lambda entry: entry[:2])[2]
    if not isinstance(longest, dict):
        return longest
    objects = (value for *_, value in reversed(found) if isinstance(value, dict))
    return next(value for value in objects if value.keys() == longest.keys())


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for bracket in re.compile(r"[{}\[\]]").finditer(text, start):
        depth += 1 if bracket[0] in "{[" else -1
        if depth == 0:
            return bracket.end()
    return len(text)


def difference(
    wanted: Any, given: Any, *, extra_keys: bool, ignore_case: bool = False, path: str = ""
) -> str | None:
    """The first way in which `given` is not `wanted`, for a person."""
    where = f" in {path}" if path else ""
    parts: list[tuple[str, Any, Any]]
    if isinstance(wanted, dict) and isinstance(given, dict):
        if missing := [key for key in wanted if key not in given]:
            return f'missing key "{missing[0]}"{where}'
        if not extra_keys and (extra := [key for key in given if key not in wanted]):
            return f'unexpected key "{shorten(extra[0], 40)}"{where}'
        parts = [(f"{path}.{key}".lstrip("."), wanted[key], given[key]) for key in wanted]
    elif isinstance(wanted, list) and isinstance(given, list):
        if len(wanted) != len(given):
            return f"expected {len(wanted)} items{where}, got {len(given)}"
        parts = [(f"{path}[{at}]", item, given[at]) for at, item in enumerate(wanted)]
    elif _same_scalar(wanted, given, ignore_case):
        return None
    else:
        return f"expected {_shown(wanted)}{where}, got {_shown(given)}"
    differences = (
        difference(one, other, extra_keys=extra_keys, ignore_case=ignore_case, path=inner)
        for inner, one, other in parts
    )
    return next(filter(None, differences), None)


def right_fields(
    wanted: Any, given: Any, *, ignore_case: bool, path: str = ""
) -> tuple[list[float], list[str]]:
    """Return how right each expected field is, from 0 to 1, and what is wrong, for a person.

    The fields of a nested object each count. A list is one field, so that a long one does not
    outweigh the rest. Its items are compared in order, and one too many counts as a wrong one.
    """
    if not wanted or not isinstance(wanted, dict | list):
        if given is ABSENT:
            return [0.0], [f"{path} is missing"]
        problem = difference(wanted, given, extra_keys=True, ignore_case=ignore_case, path=path)
        return ([0.0], [problem]) if problem else ([1.0], [])
    marks: list[float] = []
    problems: list[str] = []
    if isinstance(wanted, dict):
        fields = given if isinstance(given, dict) else {}
        for key, value in wanted.items():
            inner, other = f"{path}.{key}".lstrip("."), fields.get(key, ABSENT)
            own, wrong = right_fields(value, other, ignore_case=ignore_case, path=inner)
            marks += own
            problems += wrong
        return marks, problems
    items = given if isinstance(given, list) else []
    if len(items) != len(wanted):
        problems.append(f"expected {len(wanted)} items in {path or 'the list'}, got {len(items)}")
    for at, (value, other) in enumerate(zip(wanted, items, strict=False)):
        own, wrong = right_fields(value, other, ignore_case=ignore_case, path=f"{path}[{at}]")
        marks.append(fmean(own))
        problems += wrong
    return [sum(marks) / max(len(wanted), len(items))], problems


def _same_scalar(wanted: Any, given: Any, ignore_case: bool) -> bool:
    if isinstance(wanted, str) and isinstance(given, str):
        return wanted == given or (ignore_case and tidy(wanted, True) == tidy(given, True))
    return bool(wanted == given) and isinstance(wanted, bool) == isinstance(given, bool)


def _shown(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 50)


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raises ValueError."""
    _validator(json.dumps(schema))


def schema_violation(schema: Mapping[str, Any], value: Any) -> str | None:
    from jsonschema.exceptions import best_match

    error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    if error is None:
        return None
    return f"{shorten(error.message, 120)} at {error.json_path}"


@lru_cache(maxsize=1024)
def _validator(schema_text: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
    from referencing import Registry

    def timed_pattern(validator: Any, pattern: str, value: Any, _: Any) -> Iterator[Any]:
        if isinstance(value, str) and not regex.search(
            pattern, value, timeout=REGEX_SECONDS, concurrent=True
        ):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    schema = json.loads(schema_text)
    if remote := re.search(r'"\$(?:ref|dynamicRef)": "([^#"][^"]*)"', schema_text):
        raise ValueError(f"does not fetch the $ref '{remote[1]}'; put it under $defs")
    if not isinstance(schema, dict):
        raise ValueError("has a schema that is not an object")
    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"has an invalid schema: {error.message} at {error.json_path}") from None
    timed = validators.extend(kind, {"pattern": timed_pattern})  # type: ignore[no-untyped-call]
    return timed(schema, registry=Registry())  # an empty registry never goes to the network
