"""A promptfoo config with one prompt, as an eval set.

A case is known by its vars and assertions. Like any template, the prompt is in no hash.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from monitor.cases import promptfoo
from monitor.cases.fields import ROLE_OF
from monitor.cases.promptfoo_files import (
    DOCUMENTS,
    JSON_CHAT,
    Files,
    as_list,
    checked_chat,
    no_equal,
    read_prompt,
    refuse_others,
)
from monitor.cases.records import read_records
from monitor.cases.tables import Header
from monitor.config.evalset import EvalSetSpec
from monitor.config.templates import PLACEHOLDER, name_key, paths_in
from monitor.config.yaml_file import MAX_BYTES
from monitor.config.yaml_types import typed
from monitor.domain.hashes import canonical
from monitor.domain.values import MAX_CASES, RawCase, as_text, structure_in
from monitor.errors import InputError
from monitor.files import format_of

PROMPTS_KEY = re.compile(r"""\bprompts["']?\s*:""")
BESIDE_PROMPTS = {"tests", "defaultTest", "providers", "targets", "scenarios"}
NO_EQUAL = ("scenarios", "redteam", "extensions")
TEST_KEYS = ("description", "vars", "assert", "options", "metadata")
AROUND = ("prefix", "suffix")
# `provider` names promptfoo's judge, in whose place the set has its own.
OPTIONS = (*AROUND, "disableVarExpansion", "disableDefaultAsserts", "provider")
ASSERTION_KEYS = ("type", "value", "weight", "metric", "provider")


class Test(NamedTuple):
    """A test with one value for each of its vars."""

    record: RawCase
    messages: tuple[dict[str, Any], ...]
    variables: dict[str, Any]


class Suite(NamedTuple):
    prompt: str
    tests: list[Test]

    @property
    def records(self) -> list[RawCase]:
        """Descriptions are the ids, where no two tests share one."""
        uses = Counter(test.record.values["id"] for test in self.tests)
        return [
            record
            if uses[record.values["id"]] == 1
            else RawCase(record.line, record.values | {"id": None})
            for record, _, _ in self.tests
        ]


def read_suite(path: Path, spec: EvalSetSpec) -> Suite | None:
    """None unless the file is a promptfoo config."""
    if format_of(path) not in (".yaml", ".yml", ".json") or path.stat().st_size > MAX_BYTES:
        return None
    files = Files(path.parent, spec.encoding)
    try:
        config = files.document(path) if PROMPTS_KEY.search(files.text(path)) else None
    except InputError:
        return None  # the reader of cases will say what is wrong
    if not isinstance(config, dict) or "prompts" not in config or not BESIDE_PROMPTS & {*config}:
        return None
    listed = (
        *as_list(config["prompts"]),
        *as_list(config.get("tests")),
        *as_list(config.get("cases")),
    )
    if any(
        ROLE_OF.get(name_key(key)) in ("input", "expected")
        for one in listed
        if isinstance(one, dict)
        for key in one
    ):
        return None  # our own cases, under these names
    for key in ("prompt", "system", "fields", "columns"):
        if getattr(spec, key):
            raise InputError("has no effect on a promptfoo config; remove it", keys=(key,))
    return _Reader(config, path, files, spec.grader).suite()


@contextmanager
def _at(path: Path, line: int | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error if error.file else InputError(error.cause, path, line) from None


def _with_lines(items: Any, line: int | None) -> Iterator[tuple[Any, int | None]]:
    items = as_list(items)
    return zip(items, getattr(items, "lines", [line] * len(items)), strict=True)


class _Reader:
    def __init__(self, config: dict[str, Any], path: Path, files: Files, grader: Any) -> None:
        from monitor.cases.promptfoo_templates import Renderer  # Jinja is slow to import

        self._config, self._path, self._files, self._grader = config, path, files, grader
        self._graders = promptfoo.Assertions(files, grader)
        self._lines: dict[str, int] = getattr(config, "lines", {})
        self._tests: list[Test] = []
        self._renderer, self._json_renderer = Renderer(), Renderer(in_json=True)
        self._refuse_unequalled()
        with _at(path, self._lines.get("prompts")):
            self._prompt = read_prompt(config["prompts"], files)
            self._names = self._renderer.names_in(self._prompt)
        with _at(path, self._lines.get("defaultTest")):
            self._default = self._read_test(files.value(config.get("defaultTest") or {}))

    def suite(self) -> Suite:
        # A config with only `defaultTest` has one test.
        written = self._config.get("tests") or [{}]
        for entry, line in _with_lines(written, self._lines.get("tests")):
            with _at(self._path, line):
                for test, path, own_line in self._tests_in(entry, line):
                    with _at(path, own_line):
                        self._add(self._read_test(test), line)
        if not self._tests:
            raise InputError("the eval set is empty: `tests` holds none", self._path)
        before, after = (as_text(self._default["options"].get(key)) for key in AROUND)
        return Suite(before + as_text(self._prompt) + after, self._tests)

    def _refuse_unequalled(self) -> None:
        for key in NO_EQUAL:
            if self._config.get(key):
                cause = no_equal(f"'{key}'").cause
                raise InputError(cause, self._path, self._lines.get(key))
        for key in ("providers", "targets"):
            for provider, line in _with_lines(self._config.get(key), self._lines.get(key)):
                if isinstance(provider, dict) and "transform" in provider:
                    cause = no_equal("'transform' in a provider").cause
                    raise InputError(cause, self._path, line)

    def _tests_in(self, entry: Any, line: int | None) -> Iterator[tuple[Any, Path, int | None]]:
        """Each test, and its place."""
        if not isinstance(entry, str):
            yield entry, self._path, line
            return
        for path in self._files.find(entry):
            if format_of(path) in DOCUMENTS:
                for test, own_line in _with_lines(self._files.document(path), None):
                    yield test, path, own_line
                continue
            known = {*promptfoo.COLUMNS, *map(name_key, self._names)}
            rows = read_records(path, Header(known, needs_known=False), self._files.encoding)
            for row in rows:
                with _at(path, row.line):
                    test = self._from_row(row.values)
                yield test, path, row.line

    def _from_row(self, cells: dict[str, Any]) -> dict[str, Any]:
        variables = {name: cell for name, cell in cells.items() if not name.startswith("__")}
        special = {name: cell for name, cell in cells.items() if name not in variables and cell}
        options = {key: special.pop(f"__{key}") for key in AROUND if f"__{key}" in special}
        category = {name_key(name): cell for name, cell in special.items()}.get(
            "__metadata:category"
        )
        test = {"vars": variables, "options": options, "description": special.get("__description")}
        return test | {
            "metadata": {"category": category},
            "assert": promptfoo.assertions_in(special),
        }

    def _read_test(self, written: Any) -> dict[str, Any]:
        test: dict[str, Any] = typed(written, in_mapping=True)
        refuse_others(test, TEST_KEYS, "a test")
        for key in ("vars", "options", "metadata"):
            test[key] = self._files.value(test.get(key)) or {}
            if not isinstance(test[key], dict):
                raise InputError(f"`{key}` should be a mapping of names to values")
        refuse_others(test["options"], OPTIONS, "`options`")
        assertions = [
            one for entry in as_list(test.get("assert")) for one in self._assertions(entry)
        ]
        return test | {"assert": assertions}

    def _assertions(self, entry: Any) -> Iterator[dict[str, Any]]:
        if isinstance(entry, dict) and "$ref" in entry:
            entry = self._referred(as_text(entry["$ref"]))
        if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
            raise InputError("an assertion needs a `type`")
        if entry.get("weight") == 0:  # promptfoo reports such a one, but never fails it
            return
        if entry["type"] == "assert-set":
            refuse_others(entry, ("type", "assert", "weight", "metric"), "an assert-set")
            for inner in as_list(entry.get("assert")):
                if isinstance(inner, dict) and inner.get("type") in (None, "assert-set"):
                    raise InputError(
                        "write out the assertions of an assert-set, each with a `type`"
                    )
                yield from self._assertions(inner)
            return
        promptfoo.check_type(entry["type"])  # an unknown type is the first cause
        keys = (*ASSERTION_KEYS, "threshold") if "g-eval" in entry["type"] else ASSERTION_KEYS
        refuse_others(entry, keys, f"the assertion '{entry['type']}'")
        yield entry

    def _referred(self, reference: str) -> Any:
        found: Any = self._config
        for key in reference.removeprefix("#/").split("/"):
            if not isinstance(found, dict) or key not in found:
                raise InputError(f"the `$ref` '{reference}' names nothing in this config")
            found = found[key]
        return typed(found, in_mapping=True)

    def _add(self, test: dict[str, Any], line: int | None) -> None:
        given, options, metadata = (
            self._default[key] | test[key] for key in ("vars", "options", "metadata")
        )
        shared = [] if options.get("disableDefaultAsserts") else self._default["assert"]
        assertions = shared + test["assert"]
        if not (assertions or self._grader):
            raise InputError("the test has no assertion, so no reply could fail; add an `assert`")
        for variables in self._combinations(given, bool(options.get("disableVarExpansion"))):
            graders = [
                self._graders.grader(one, variables, position)
                for position, one in enumerate(assertions, 1)
            ]
            # Vars may have any name, so they stand in one field, where none is taken for a role.
            asked = {name: canonical(value) for name, value in variables.items()}
            own = [test["options"].get(key) for key in AROUND]
            values = {
                "id": as_text(test.get("description")).strip() or None,
                "input": "vars " + json.dumps([asked, own], sort_keys=True),
                "category": metadata.get("category"),
                "grader": graders or None,
            }
            messages = self._messages(variables, options)
            self._tests.append(Test(RawCase(line, values), messages, variables))

    def _combinations(self, given: dict[str, Any], as_given: bool) -> Iterator[dict[str, Any]]:
        """promptfoo makes a test of each item of a list of texts."""
        choices = [
            value
            if not as_given and isinstance(value, list) and value and isinstance(value[0], str)
            else [value]
            for value in given.values()
        ]
        if len(self._tests) + math.prod(map(len, choices)) > MAX_CASES:
            raise InputError(f"more than the limit of {MAX_CASES:,} cases; split the set")
        for chosen in product(*choices):
            values = (self._files.value(value) for value in chosen)
            trimmed = (one.removesuffix("\n") if isinstance(one, str) else one for one in values)
            yield _with_references(dict(zip(given, trimmed, strict=True)))

    def _messages(
        self, variables: dict[str, Any], options: dict[str, Any]
    ) -> tuple[dict[str, Any], ...]:
        before, after = (as_text(options.get(key)) for key in AROUND)
        prompt = self._prompt
        if isinstance(prompt, str) and not JSON_CHAT.match(prompt):
            content = self._renderer.render(before + prompt + after, variables)
            return ({"role": "user", "content": content},)
        if before or after:
            raise InputError("a `prefix` or `suffix` cannot be put around chat messages")
        if isinstance(prompt, str):  # JSON only once it is filled in
            return tuple(checked_chat(structure_in(self._json_renderer.render(prompt, variables))))
        return tuple(self._renderer.render(prompt, variables))


def _with_references(variables: dict[str, Any]) -> dict[str, Any]:
    """A var may name another. It is no template: any other braces in it are the case's own text."""

    def filled(found: re.Match[str]) -> str:
        name = found["name"]
        if name not in variables or found["json"]:
            return found[0]
        text = as_text(variables[name])
        if variables.keys() & paths_in(text):
            raise InputError(f"the variable '{name}' is named by a variable, and names one itself")
        return text

    return {
        name: PLACEHOLDER.sub(filled, value) if isinstance(value, str) else value
        for name, value in variables.items()
    }
