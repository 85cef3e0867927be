"""A grader's settings with the case's fields filled in, as a prompt has them."""

import re
from typing import Any

import regex

from monitor.cases.fields import Fields
from monitor.config.templates import PLACEHOLDER, name_key, paths_in, value_at
from monitor.domain.values import as_text, is_empty, structure_in, texts_in
from monitor.errors import InputError
from monitor.graders.registry import RULES

TEXTS = ("rubric", "pattern", "starter")
SETTINGS = (*TEXTS, "expected", "schema", "allow", "optional")
A_FILE = re.compile(r"file://\S+\.(txt|md|j2|jsonl?|ya?ml|csv|py)")
REFERENCE = re.compile(rf"(?P<escape>\\)?{PLACEHOLDER.pattern}")
NESTING = ("json", "table", "tool_call")  # to these, a list within a list is part of the answer


class GraderSettings:
    """For one case."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.names: set[str] = set()  # of the fields that were filled in

    def filled(self, written: Any) -> Any:
        graders = structure_in(written)
        if isinstance(graders, list):
            return list(map(self.filled, graders))
        if not isinstance(graders, dict) or RULES in graders:  # another tool's are filled by now
            return written
        kind = as_text(graders.get("type")).strip().lower()
        keys = ("expected",) if ":" in kind else SETTINGS  # a function's options are its own
        return graders | {
            key: self._setting(graders[key], key, kind) for key in keys if key in graders
        }

    def _setting(self, value: Any, key: str, kind: str) -> Any:
        if isinstance(value, dict):
            return {name: self._setting(item, key, kind) for name, item in value.items()}
        if isinstance(value, list):
            return [one for item in value for one in self._items(item, key, kind)]
        if not isinstance(value, str):
            return value
        if A_FILE.fullmatch(value):
            raise InputError(
                f"the grader's `{key}` names {value}, which is not read; write the text itself"
            )
        whole = REFERENCE.fullmatch(value.strip())
        if whole and not whole["escape"]:
            if key == "pattern":
                return self._in_pattern(whole["name"])
            found = self._value_of(whole["name"])
            return as_text(found) if key in TEXTS or found is None else _typed(found)
        if kind == "code" and not whole:  # Python has double braces of its own
            return value
        return REFERENCE.sub(lambda found: self._text(found, kind), value)

    def _items(self, item: Any, key: str, kind: str) -> list[Any]:
        """A field's list joins the list that names it, or no reply would match it."""
        found = self._setting(item, key, kind)
        nests = key == "schema" or ":" in kind or name_key(kind) in NESTING
        return found if isinstance(item, str) and isinstance(found, list) and not nests else [found]

    def _text(self, reference: re.Match[str], kind: str) -> str:
        if reference["escape"]:
            return reference[0][1:]
        if kind == "regex":
            return regex.escape(self._in_pattern(reference["name"]))
        return as_text(self._value_of(reference["name"]))

    def _in_pattern(self, path: str) -> str:
        found = self._value_of(path)
        if is_empty(found):
            raise InputError(f"the pattern uses {{{{{path}}}}}, which is empty")
        if isinstance(_typed(found), list):
            raise InputError(
                f"the pattern uses {{{{{path}}}}}, which is a list; "
                f'to look for any of its items, write `expected: "{{{{{path}}}}}"`'
            )
        return as_text(found)

    def _value_of(self, path: str) -> Any:
        fields, key = self._fields, name_key(path)
        self.names.add(key)
        if key in ("input", "expected") and key not in fields.values and fields.candidates(key):
            return fields.get(key)
        try:
            return value_at(fields.values, path)
        except LookupError:
            raise InputError(
                f"the grader uses {{{{{path}}}}}, but the case has no such field (for the braces "
                f"themselves, write \\{{{{{path}}}}}){fields.hint(key)}"
            ) from None


def _typed(value: Any) -> Any:
    """In a cell, ["a", "b"] offers two answers, but [1, 2] may well be the text of one."""
    parsed = structure_in(value)
    is_texts = isinstance(parsed, list) and all(isinstance(item, str) for item in parsed)
    return parsed if is_texts else value


def has_references(written: Any) -> bool:
    return any(paths_in(text) or "file://" in text for text in texts_in(written))
