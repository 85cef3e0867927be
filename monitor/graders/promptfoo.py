"""Graders with promptfoo's rules, for its assertions. Unlike ours, they read a reply as it is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from monitor.config.yaml_reader import read_documents
from monitor.config.yaml_types import typed
from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.values import MAX_VALUES, is_empty
from monitor.errors import InputError
from monitor.graders import javascript_patterns
from monitor.graders.base import Grader, either, quoted
from monitor.graders.json_values import MAX_TRIES, check_schema, difference, schema_violation
from monitor.graders.structured import Json
from monitor.graders.text import Contains, Exact, Regex

LONGEST_OBJECT = 100_000  # characters, as in promptfoo
COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*"|://)|//')
# The keywords that promptfoo's validator and ours read alike, by what they hold.
NAMED_SCHEMAS = ("properties", "definitions", "$defs")
SCHEMAS = (
    *("items", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
VALUES = (
    *("type", "enum", "const", "required", "multipleOf", "uniqueItems", "$ref", "$id"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "maxProperties"),
    *("title", "description", "default", "examples", "$comment", "readOnly", "writeOnly"),
)
# It takes a list as `items` and reads the keywords beside a `$ref`, as promptfoo's does.
DIALECT = "https://json-schema.org/draft/2019-09/schema"


class RawExact(Exact):
    revision: ClassVar[int] = Exact.revision + 1

    def check(self, case: Case) -> None:
        """A blank reply can be asked for, or forbidden."""

    def grade(self, case: Case, reply: Reply) -> Grade:
        answers = self.alternatives(case)
        if reply.text in answers:
            return Grade(True, f"is {quoted(reply.text)}")
        got = json.dumps(reply.text, ensure_ascii=False)[1:-1]  # shows a line break at the end
        return Grade(False, f"expected exactly {either(answers)}, got {quoted(got)}")


class RawContains(Contains):
    revision: ClassVar[int] = Contains.revision + 1

    def check(self, case: Case) -> None:
        if not all(self.alternatives(case) or [""]):
            raise ValueError("has an empty expected answer, which every reply would contain")

    def _plain(self, text: str) -> str:
        return text.lower() if self.ignore_case else text


class JavaScriptRegex(Regex):
    revision: ClassVar[int] = Regex.revision + 1

    def _for_engine(self, pattern: str) -> str:
        return javascript_patterns.translate(javascript_patterns.code_units(pattern))

    def _subject(self, text: str) -> str:
        return javascript_patterns.code_units(text)

    def _shown(self, found: str) -> str:
        return quoted(found.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


class AnyJson(Json):
    """The whole reply if `strict`, and else any object in it."""

    revision: ClassVar[int] = Json.revision + 1

    @cached_property
    def _schema(self) -> dict[str, Any] | None:
        return _portable(self.json_schema) | {"$schema": DIALECT} if self.json_schema else None

    def check(self, case: Case) -> None:
        if self._schema:
            check_schema(self._schema)

    def grade(self, case: Case, reply: Reply) -> Grade:
        try:
            values = [_parsed(reply.text)] if self.strict else _objects_in(reply.text)
        except (ValueError, RecursionError) as error:
            return Grade(False, f"not valid JSON: {error}")
        problem: str | None = "holds no JSON object"
        for value in values:
            problem = schema_violation(self._schema, value) if self._schema else None
            if not problem and not is_empty(self.expected):
                problem = difference(self.expected, value, extra_keys=False)
            if not problem:
                return Grade(True, "the JSON is as asked")
        return Grade(False, problem or "")


def _parsed(text: str) -> Any:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def _objects_in(text: str) -> Iterator[Any]:
    """promptfoo closes the braces that are left open, and reads what they hold as YAML."""
    start, failures = text.find("{"), 0
    while start >= 0 and failures < MAX_TRIES:
        piece, depth = text[start : start + LONGEST_OBJECT], 0
        for brace in re.finditer("[{}]", piece):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                piece = piece[: brace.end()]
                break
        try:
            yield _loosely_parsed(piece + "}" * depth)
            start = text.find("{", start + len(piece))
        except InputError:
            start, failures = text.find("{", start + 1), failures + 1


def _loosely_parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return _parsed(text)
    text = COMMENT.sub(lambda found: found[1] or "#", text)
    documents = [one for _, one in read_documents(text, Path(), MAX_VALUES, fast=True)]
    return typed(documents[0], in_mapping=True)


def _portable(schema: Any) -> Any:
    """Raises ValueError for a keyword that our validator would pass by or read otherwise."""
    if isinstance(schema, list):
        return list(map(_portable, schema))
    if not isinstance(schema, dict):
        return schema
    portable: dict[str, Any] = {}
    for key, value in schema.items():
        if key in NAMED_SCHEMAS and isinstance(value, dict):
            portable[key] = {name: _portable(one) for name, one in value.items()}
        elif key in SCHEMAS:
            portable[key] = _portable(value)
        elif key == "pattern" and isinstance(value, str):
            portable[key] = javascript_patterns.translate(value)
        elif key in VALUES:
            portable[key] = value
        elif key != "$schema":
            raise ValueError(f"cannot check the schema's '{key}' as promptfoo does")
    return portable


GRADERS: dict[str, type[Grader]] = {
    "exact": RawExact,
    "contains": RawContains,
    "regex": JavaScriptRegex,
    "json": AnyJson,
}
