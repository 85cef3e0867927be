"""Cases in JSON and YAML: one after another, in a list, or in a list that an object wraps."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monitor.cases.exchanges import is_turns
from monitor.cases.fields import ROLE_OF
from monitor.cases.logs import CONVERSATIONS
from monitor.cases.otel import is_telemetry
from monitor.config.templates import name_key
from monitor.config.yaml_reader import Unquoted, YamlList, YamlMapping, read_documents
from monitor.config.yaml_types import NULLS, typed
from monitor.domain.values import JSON, MAX_VALUES, TOO_DEEP, RawCase
from monitor.errors import InputError

USUAL_KEYS = ("cases", "examples", "samples", "tests", "data", "items", "rows", "questions")
SETTINGS = ("prompt", "system", "fields", "grader", "blind", "pin", "chunk_budget")
NOT_A_CASE = "a case must be an object of fields, such as input and expected"
# Between cases nothing can be misread, so stray commas, comments and byte-order marks may pass.
BETWEEN = re.compile(r"(?:[\s,:\ufeff]++|(?://|#)[^\n]*+)*+")


def json_records(text: str, path: Path) -> Iterator[RawCase]:
    """`json` gives no positions, so each case is decoded by itself to learn its line."""
    at = first = _skip(text, 0)
    line, counted, list_line, wrapped = 1, 0, None, False
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == "[" and not list_line:
            list_line, end = line, at + 1
        elif text[at] == "]" and list_line:
            list_line, end = None, len(text) if wrapped else at + 1
        else:
            value, end = _decode(text, at, path, line)
            if not isinstance(value, dict):
                raise InputError(NOT_A_CASE, path, line)
            is_all = at == first and _skip(text, end) == len(text)
            if is_all and (key := _wrapped_key(value, path, line)):
                _refuse_settings(value, path, line)
                wrapped, end = True, at + 1
                for _ in range(2 * list(value).index(key) + 1):  # the keys and values before it
                    _, end = JSON.raw_decode(text, _skip(text, end))
            else:
                yield RawCase(line, value)
        at = _skip(text, end)
    if list_line:
        cause = "invalid JSON: this list is never closed; is the file cut short?"
        raise InputError(cause, path, list_line)


def _skip(text: str, at: int) -> int:
    return match.end() if (match := BETWEEN.match(text, at)) else at


def _decode(text: str, at: int, path: Path, line: int) -> tuple[Any, int]:
    try:
        return JSON.raw_decode(text, at)
    except json.JSONDecodeError as error:
        cause = f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        if error.lineno > line:
            if text[at : error.pos + 1].partition("\n")[2].lstrip("\n")[:1] in ("", "{"):
                # With one case on each line, the parser notices only in the next one.
                cause = "invalid JSON: a quote or a bracket on this line is not closed"
            else:
                line = error.lineno
        raise InputError(cause, path, line) from None
    except RecursionError:
        raise InputError(TOO_DEEP, path, line) from None
    except ValueError as error:
        raise InputError(str(error).partition(";")[0], path, line) from None


def yaml_records(text: str, path: Path) -> Iterator[RawCase]:
    for start, document in read_documents(text, path, MAX_VALUES, fast=True):
        if isinstance(document, dict) and (key := _wrapped_key(document, path, start)):
            if key != "cases":  # beside `cases`, settings make the file an evalset.yaml
                _refuse_settings(document, path, start)
            document = document[key]
        is_list = isinstance(document, YamlList)
        for line, case in (
            zip(document.lines, document, strict=True) if is_list else [(start, document)]
        ):
            if isinstance(case, YamlMapping):
                yield RawCase(line, {key: _field(value) for key, value in case.items()})
            elif _field(case) is not None:
                raise InputError(f"{NOT_A_CASE}, each written as `name: value`", path, line)


def _field(value: Any) -> Any:
    """A field's own value is text, exactly as typed."""
    if isinstance(value, Unquoted):
        return None if value in NULLS else str(value)
    return typed(value, in_mapping=False)


def _wrapped_key(document: dict[str, Any], path: Path, line: int) -> str | None:
    """The key that holds the cases, or None when the object is a case itself."""
    if is_telemetry(document) or _is_one_exchange(document):
        return None
    lists = [
        key
        for key, value in document.items()
        if isinstance(value, list)
        and name_key(key) not in ROLE_OF
        and (isinstance(value[0], dict) if value else name_key(key) in USUAL_KEYS)
    ]
    if not lists:
        return None
    roles = {ROLE_OF.get(name_key(key)) for key in document}
    if "expected" in roles:
        return None
    usual = [key for key in lists if name_key(key) in USUAL_KEYS]
    if not usual and "input" in roles:
        return None
    if len(usual or lists) > 1:
        names = " and ".join(f"'{key}'" for key in usual or lists)
        raise InputError(
            f"the cases could be under {names}; keep one, or name it 'cases'", path, line
        )
    return (usual or lists)[0]


def _is_one_exchange(document: dict[str, Any]) -> bool:
    """Its lists are the turns of a conversation or the steps of a trace, and not cases."""
    match document:
        case {"observations": [{"traceId": _} | {"trace_id": _} | {"type": "GENERATION"}, *_]}:
            return True
    return any(is_turns(document.get(key)) for key in (*CONVERSATIONS, "contents", "request"))


def _refuse_settings(document: dict[str, Any], path: Path, line: int) -> None:
    """Settings beside the cases would be ignored, and the set graded in a way nobody meant."""
    for key in SETTINGS:
        if key in document:
            raise InputError(
                f"'{key}' has no effect in a cases file; move it to an evalset.yaml", path, line
            )
