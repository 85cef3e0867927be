"""promptfoo's assertions as graders, from a config or the `__expected` columns of a CSV.

One that would not get promptfoo's verdict is refused, since `harness:` runs promptfoo itself.
"""

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import regex

from monitor.cases.promptfoo_files import FILE, Files, no_equal
from monitor.config.templates import name_key
from monitor.config.yaml_reader import read_documents
from monitor.config.yaml_types import typed
from monitor.domain.case import Case
from monitor.domain.values import MAX_VALUES, as_text, is_empty, structure_in, texts_in
from monitor.errors import InputError
from monitor.graders.promptfoo import GRADERS
from monitor.graders.registry import RULES

if TYPE_CHECKING:
    from monitor.cases.promptfoo_templates import Renderer

COLUMNS = ("__expected", "__expected1", "__description")
UNREAD_COLUMNS = ("__threshold", "__config", "__provideroutput")
CELL = re.compile(r"((?:not-)?([a-z][a-z0-9-]*))(?:\([\d.]+\))?(?::\s*(.*))?", re.S)
CONTAINS = re.compile(r"(i?)contains(-any|-all)?")
RUBRICS = ("llm-rubric", "grade", "g-eval")
KEPT = ("equals", "regex", "starts-with", "is-json", "contains-json", *RUBRICS)
# promptfoo's other assertions. A cell that names none is the expected text.
OTHERS = re.compile(
    r"fn|eval|javascript|python|ruby|package|webhook|similar|levenshtein|rouge-\w|bleu|gleu|meteor"
    r"|perplexity(-score)?|cost|latency|moderation|classifier|factuality|pi|select-best|guardrails"
    r"|(answer|conversation)-relevance|context-(faithfulness|recall|relevance)|model-graded-.+"
    r"|(is|contains)-(xml|sql|html)|is-valid-.+|is-refusal|finish-reason|word-count|skill-used"
    r"|trace-(error|span)-.+|trajectory|(agent|search)-rubric|tool-call-f1"
)
ITEM = re.compile(r'[\s,]*+(?:"((?:\\["\\]|""|[^"])*+)"\s*(?=,|$)|([^",][^,]*)|$)')


def is_promptfoo(values: dict[str, Any]) -> bool:
    return any(name.lstrip().startswith("__") for name in values)


def assertions_in(values: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of a table's row, as a config writes them."""
    assertions = []
    for name, value in values.items():
        if is_empty(value):
            continue
        if name_key(name).startswith(UNREAD_COLUMNS):
            raise no_equal(f"'{name}'")
        if name_key(name).startswith("__expected"):
            assertions.append(_assertion(as_text(value).strip()))
    return assertions


def _assertion(cell: str) -> dict[str, Any]:
    if match := CELL.fullmatch(cell):
        written, kind, value = match.groups()
        # A lone word such as "python" is an answer, since that assertion would need a value.
        is_assertion = value is not None or "-" in kind or written != cell
        if is_assertion and (_is_kept(kind) or OTHERS.fullmatch(kind)):
            is_list = value and kind.endswith(("-any", "-all"))
            return {"type": written, "value": _items(value) if is_list else value}
    return {"type": "equals", "value": cell}


def _is_kept(kind: str) -> bool:
    return kind in KEPT or CONTAINS.fullmatch(kind) is not None


def check_type(written: str) -> None:
    if not _is_kept(kind := written.removeprefix("not-")):
        raise no_equal(f"assertion '{kind}'")


class Assertions:
    """Makes the graders of one set. Its `grader`, if that is a judge, takes the rubrics."""

    def __init__(self, files: Files, grader: Any) -> None:
        self._files = files
        self._judge = grader if isinstance(grader, dict) and grader.get("type") == "judge" else None

    def translate(self, values: dict[str, Any]) -> dict[str, Any]:
        """A row of a table that has no config, in our own fields."""
        record, special = {}, {}
        for name, value in values.items():
            if not name_key(name).startswith("__"):
                record[name] = value
            elif not is_empty(value):
                special[name_key(name)] = value
        for key in sorted(special.keys() & {"__prefix", "__suffix"}):
            raise InputError(f"'{key}' is not read; make it a column that the `prompt` uses")
        graders = []
        for position, one in enumerate(assertions_in(values), 1):
            if one["type"].removeprefix("not-") == "is-refusal":  # no harness runs a bare table
                negate = one["type"] != "is-refusal"
                graders.append({"type": "refusal", "expected": True, "negate": negate})
            else:
                graders.append(self.grader(one, record, position))
        if "__metadata:category" in special:
            record["category"] = special["__metadata:category"]
        return record | ({"grader": graders} if graders else {})

    def grader(
        self, assertion: dict[str, Any], variables: dict[str, Any], position: int
    ) -> dict[str, Any]:
        written = assertion["type"]
        check_type(written)
        kind = written.removeprefix("not-")
        value = self._filled(assertion.get("value"), variables, kind)
        if value is None and not kind.endswith("-json"):
            raise InputError(f"the assertion '{written}' needs a `value`")
        if kind in RUBRICS:
            grader = self._rubric(kind, value, variables)
            if (threshold := assertion.get("threshold")) is not None:
                # Eleven steps are g-eval's marks from 0 to 10.
                grader |= {"scale": 11, "threshold": threshold, "label": f"g-eval-{position}"}
        else:
            grader = _comparison(kind, value)
            _check(grader, written)
        return grader | {"negate": kind != written, RULES: "promptfoo"}

    def _rubric(self, kind: str, value: Any, variables: dict[str, Any]) -> dict[str, Any]:
        if self._judge is None:
            raise InputError(f"'{kind}' needs `grader: {{type: judge, endpoint: NAME}}` on the set")
        if kind == "g-eval" and isinstance(value, list) and value:
            value = "\n- ".join(["The reply meets these criteria:", *map(as_text, value)])
        if isinstance(value, dict | list):
            raise InputError(f"the `value` of the assertion '{kind}' should be text")
        reference = self._filled(self._judge.get("expected"), variables, kind)
        return self._judge | {"rubric": as_text(value), "expected": reference}

    def _filled(self, value: Any, variables: dict[str, Any], kind: str) -> Any:
        """With the files and vars that it names."""
        if isinstance(value, list):
            return [self._filled(one, variables, kind) for one in value]
        if isinstance(value, str) and value.startswith("package:"):
            raise no_equal("'package:'")
        if isinstance(value, str) and value.startswith(FILE):
            return self._files.value(value)  # promptfoo fills in no var there
        if isinstance(value, dict) and any("{{" in text for text in texts_in(value)):
            raise InputError(
                f"promptfoo fills in no var inside the object of '{kind}'; write the value as text"
            )
        if not any("{" in text for text in texts_in(value)):
            return value
        renderer = self._for_judge if kind in RUBRICS else self._for_comparing
        return renderer.render(value, variables)

    @cached_property
    def _for_judge(self) -> "Renderer":
        from monitor.cases.promptfoo_templates import Renderer  # Jinja is slow to import

        return Renderer()

    @cached_property
    def _for_comparing(self) -> "Renderer":
        from monitor.cases.promptfoo_templates import Renderer

        return Renderer(printed_by=_javascript_text)


def _comparison(kind: str, value: Any) -> dict[str, Any]:
    if kind.endswith("-json"):
        schema = {"schema": _schema(value)} if value else {}
        return {"type": "json", "strict": kind == "is-json", "expected": ""} | schema
    if kind == "equals" and isinstance(value, dict | list):
        return {"type": "json", "strict": True, "expected": value}
    contains = CONTAINS.fullmatch(kind)
    expected: str | list[str]
    if contains and contains[2]:
        items = value if isinstance(value, list) else _items(_javascript_text(value))
        if any(isinstance(item, list) for item in items):
            raise InputError(
                f"promptfoo would look for a list within the list of '{kind}' as one text; "
                "write its items in its place"
            )
        expected = list(map(_javascript_text, items))
    elif isinstance(value, dict | list):
        raise InputError(f"the `value` of the assertion '{kind}' should be text")
    else:
        expected = _javascript_text(value)
    if contains:
        options = {"ignore_case": bool(contains[1]), "all": contains[2] == "-all"}
        return {"type": "contains", "expected": expected, "whole_words": False} | options
    if kind == "equals":
        return {"type": "exact", "expected": expected}
    pattern = expected if kind == "regex" else "^" + regex.escape(as_text(expected))
    return {"type": "regex", "pattern": pattern}


def _check(grader: dict[str, Any], written: str) -> None:
    """A pattern or a schema may hold what only promptfoo can check."""
    if "pattern" in grader or "schema" in grader:
        options = {key: grader[key] for key in ("pattern", "schema") if key in grader}
        try:
            GRADERS[grader["type"]].model_validate(options).check(Case(""))
        except ValueError as error:
            raise no_equal(f"assertion '{written}'", f"our grader {error}") from None


def _schema(value: Any) -> dict[str, Any]:
    schema = structure_in(value)
    if isinstance(schema, str):
        try:
            documents = [one for _, one in read_documents(schema, Path(), MAX_VALUES)]
        except InputError as error:
            raise InputError(f"the schema is {error.cause}") from None
        schema = typed(documents[0], in_mapping=True) if len(documents) == 1 else None
    if not isinstance(schema, dict):
        raise InputError("the schema should be an object, in JSON or YAML")
    return schema


def _items(text: str) -> list[str]:
    """Commas part them, except inside double quotes."""
    items, at = [], 0
    while at < len(text):
        if not (found := ITEM.match(text, at)):
            raise InputError(f"a quote is not closed, or text follows it, in the list {text!r:.60}")
        if found[1] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', r"\1\2", found[1]))
        elif found[2]:
            items.append(found[2].strip())
        at = found.end()
    return items


def _javascript_text(value: Any) -> str:
    if isinstance(value, dict):
        raise InputError("promptfoo would compare with '[object Object]'; name a part, or `dump`")
    if isinstance(value, list):
        return ",".join(map(_javascript_text, value))
    if isinstance(value, float):  # 1.10 is 1.1, and 2.0 is 2
        return repr(float(value)).removesuffix(".0")
    return as_text(value)
