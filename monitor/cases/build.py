"""From records to cases that are ready to run. Every mistake shows here, before a paid call."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor.cases import (
    bfcl,
    blocks,
    image_parts,
    langfuse,
    logs,
    otel,
    programs,
    promptfoo,
    truths,
)
from monitor.cases.fields import USUAL_NAMES, Fields, folded
from monitor.cases.grader_settings import GraderSettings, has_references
from monitor.cases.images import CaseImage, ImageReader
from monitor.cases.left_out import LeftOut
from monitor.cases.multiple_choice import MultipleChoice
from monitor.cases.promptfoo_files import Files
from monitor.cases.prompts import (
    attach_images,
    build_messages,
    names_in,
    rewrites_parts,
    variables_in,
)
from monitor.cases.tool_results import (
    check_offered,
    implied_tool,
    read_max_steps,
    read_results,
    read_tools,
)
from monitor.cases.unused import unused_fields
from monitor.config.evalset import EvalSetSpec
from monitor.config.templates import name_key, steps_of
from monitor.domain.case import DEFAULT_MAX_STEPS, Case
from monitor.domain.hashes import canonical, digest, is_blind
from monitor.domain.values import PYTHON_LIST, RawCase, as_text, check_depth, is_empty, structure_in
from monitor.errors import InputError
from monitor.graders.base import Grader
from monitor.graders.registry import BuiltGrader, Registry

NOT_THE_QUESTION = ("id", "category", "grader", "expected")
SEVERAL_ANSWERS = ("answers", "ground_truths", "references")


class CaseBuilder:
    def __init__(
        self, spec: EvalSetSpec, registry: Registry, file: Path | str, folder: Path
    ) -> None:
        """Paths in the cases start at `folder`."""
        self._spec, self._registry, self._images = spec, registry, ImageReader(folder)
        self._assertions = promptfoo.Assertions(Files(folder, spec.encoding), spec.grader)
        self.left_out = LeftOut(file)
        self._default: Any = spec.grader or "exact"
        self._variables = variables_in(spec)
        self._names = names_in(spec.prompt, spec.system)
        self._truths: list[str] = []
        self._seen: Counter[str] = Counter()
        self.graders: dict[str, Sequence[Grader]] = {}
        self.unused_fields: Counter[str] = Counter()  # cases that have each, by its name

    def build(self, records: Sequence[RawCase]) -> tuple[Case, ...]:
        cases, lines = [], dict[str, int | None]()
        records = self._exchanges_in(records)
        self._truths = truths.truths_in(records)
        multiple_choice = MultipleChoice(self._spec, records)
        for position, record in enumerate(records, 1):
            with self.left_out.reading(record.line):
                case = self._case(record, position, multiple_choice)
                if case.id in lines:
                    raise InputError(
                        f"duplicate id '{case.id}', first used on line {lines[case.id]}"
                    )
                lines[case.id] = record.line
                cases.append(case)
        if not cases:
            raise self.left_out.nothing_is_left()
        self.left_out.warn()
        return _with_merged_categories(cases)

    def _exchanges_in(self, records: Sequence[RawCase]) -> Sequence[RawCase]:
        """A file of traces has other entries than cases. Any other comes back as it is."""
        takes_input = self._spec.prompt is None or "input" in self._names
        with self.left_out.reading(records[0].line):
            is_telemetry = otel.is_telemetry(records[0].values)
        if is_telemetry and takes_input and "input" not in self._spec.fields:
            return otel.exchanges(records, self.left_out)
        if langfuse.is_export(records):
            checks = self._registry.checks(self._default)
            return langfuse.exchanges(records, self.left_out, self._spec, checks)
        return records

    def _case(self, record: RawCase, position: int, multiple_choice: MultipleChoice) -> Case:
        values = record.values
        check_depth(values)
        if promptfoo.is_promptfoo(values):
            values = self._assertions.translate(values)
        values = programs.translate(values, self._spec)
        read = Fields(values, self._spec.fields)
        fields, options = self._translate(read, multiple_choice)
        written, settings = fields.get("grader") or self._default, GraderSettings(fields)
        if has_references(written):
            written = settings.filled(written)
        checks = self._registry.checks(written)
        given_id, category = fields.get("id"), fields.get("category")
        images = self._images.read(self._unless_variable(fields, "images"))
        expected = fields.get("expected")
        # As the file has it, and not translated.
        if any(expected is read.values.get(key) for key in fields.candidates("expected")):
            expected = _expected(fields, record, checks)
        case = Case(
            id=f"case-{position}" if given_id is None else as_text(given_id).strip(),
            messages=attach_images(
                build_messages(fields, self._spec, options), [one.url for one in images]
            ),
            expected=expected,
            category=None if category is None else as_text(category).strip(),
            fields=values,
            graders=tuple(check.spec for check in checks),
            response_schema=_schema(structure_in(fields.get("response_schema"))),
        )
        case = self._with_tools(case, fields)
        _check_gradable(case, fields, checks)
        has_prompt = self._spec.prompt is not None
        self.unused_fields.update(
            unused_fields(fields, checks, self._names | settings.names, has_prompt)
        )
        asking = fields.with_roles(fields.unhashed - self._variables) if fields.unhashed else fields
        question = asked = digest(_question(asking, images, bool(case.tool_results)))
        if options:  # not to be paired with the question asked without them
            asked = digest([asked, "options"])
        if rewrites_parts(fields, self._spec):  # not to be paired with parts sent as JSON text
            asked = digest([asked, "parts"])
        if case.tool_results:  # these may come from the set, whose keys move no case's split
            asked = digest([asked, case.tool_results, case.max_steps])
        content = digest([asked, canonical(case.expected), case.graders])
        self._seen[content] += 1
        copy = self._seen[content]  # a case may be listed twice on purpose
        key = content if copy == 1 else digest([content, copy])
        self.graders[key] = [check.grader for check in checks]
        return replace(case, hash=key, question=asked, blind=is_blind(question, self._spec.blind))

    def _checks(self, fields: Fields) -> list[BuiltGrader]:
        return self._registry.checks(fields.get("grader") or self._default)

    def _translate(
        self, fields: Fields, multiple_choice: MultipleChoice
    ) -> tuple[Fields, str | None]:
        """Other tools' shapes in our own fields, and any options to send after the question."""
        # A template that lays out a record's fields itself is left to do so.
        wraps_input = "input" in self._names and "input" not in fields.values
        has_input = self._spec.prompt is None or wraps_input or fields.candidates("input")
        if has_input and "function" not in self._variables:
            has_grader = self._spec.grader is not None or fields.get("grader") is not None
            fields = bfcl.translate(fields, has_grader, logs.need_expected(self._checks(fields)))
        checks = self._checks(fields)
        # A logged request is answered by its reply, whatever the graders are.
        takes_reply = logs.use_expected(checks) or (
            self._spec.prompt is None and not fields.candidates("input")
        )
        truth = truths.find_truth(
            fields, checks, self._variables, in_file=self._truths, takes_reply=takes_reply
        )
        if truth:
            fields = fields.choosing("expected", truth)
        if truth == "reference_outputs" and not logs.take_structure(checks):  # LangSmith's
            fields = fields.with_roles(
                expected=truths.unwrapped(structure_in(fields.get("expected")))
            )
        fields = image_parts.choose_field(fields, self._variables)
        if has_input:
            fields = logs.unwrap(fields, checks, self._variables, self._spec.prompt is not None)
        fields = logs.with_message_read(fields, checks)
        if truth:
            fields = truths.without_earlier_reply(fields, self._variables)
        fields = blocks.translate(fields, self._variables, self._spec.prompt is not None)
        fields = image_parts.place(fields, self._images, self._unless_variable(fields, "images"))
        return multiple_choice.translate(fields, self._checks(fields))

    def _with_tools(self, case: Case, fields: Fields) -> Case:
        own = read_results(self._unless_variable(fields, "tool_results"))
        results = self._spec.tool_results | own
        if (given := fields.get("tools")) is None:
            tools = tuple(implied_tool(name, result) for name, result in results.items())
        else:
            tools = read_tools(given)
        offered = [tool["name"] for tool in tools]
        check_offered(own, offered, "the case")
        results = {name: result for name, result in results.items() if name in offered}
        steps = self._spec.max_steps or DEFAULT_MAX_STEPS
        if results and (own_steps := fields.get("max_steps")) is not None:
            steps = read_max_steps(own_steps)
        return replace(case, tools=tools, tool_results=results, max_steps=steps)

    def _unless_variable(self, fields: Fields, role: str) -> Any:
        """A field that a template uses is only text, unless `fields` gives it the role."""
        is_variable = role in self._variables and role not in self._spec.fields
        return None if is_variable else fields.get(role)


def _with_merged_categories(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Spellings of one category take the commonest, or the first of those. No hash holds it."""
    spellings = Counter(case.category for case in cases if case.category)
    usual: dict[str, str] = {}
    for name, _ in spellings.most_common():
        usual.setdefault(folded(name), unicodedata.normalize("NFC", name))
    merged = {name: one for name in spellings if (one := usual[folded(name)]) != name}
    return tuple(
        replace(case, category=merged[case.category]) if case.category in merged else case
        for case in cases
    )


def _question(fields: Fields, images: Sequence[CaseImage], is_loop: bool) -> dict[str, Any]:
    """The fields that can shape the prompt, whatever the input's column is called."""
    others = {key for role in NOT_THE_QUESTION for key in fields.candidates(role)} | {"metadata"}
    if is_loop:  # hashed as the number that it is read as, so that 3.0 is 3
        others.update(fields.candidates("max_steps"))
    inputs, values = fields.candidates("input"), fields.values
    if images:  # by content, so that a file may be renamed
        values = values | {fields.candidates("images")[0]: [one.identity for one in images]}
    return {
        "input" if [key] == inputs else key: canonical(value)
        for key, value in values.items()
        if key not in others and not is_empty(value)
    }


def _expected(fields: Fields, record: RawCase, checks: Sequence[BuiltGrader]) -> Any:
    expected, key = fields.get("expected"), fields.candidates("expected")[0]
    # Under a name in the singular, this may well be the text of one answer.
    if key in SEVERAL_ANSWERS and _is_pythons_list(expected) and logs.use_expected(checks):
        raise InputError(f"'{fields.names[key]}' {PYTHON_LIST}")
    if not record.from_cells or not isinstance(parsed := structure_in(expected), list | dict):
        return expected
    # In a cell, ["a", "b"] offers two answers, but [1, 2] may well be the text of one.
    offers_several = isinstance(parsed, list) and (
        key == "answers" or (bool(parsed) and all(isinstance(item, str) for item in parsed))
    )
    return parsed if offers_several or any(check.grader.literal for check in checks) else expected


def _is_pythons_list(value: Any) -> bool:
    text = structure_in(value)
    return isinstance(text, str) and text.startswith(("['", '["')) and text.endswith("]")


def _check_gradable(case: Case, fields: Fields, checks: Sequence[BuiltGrader]) -> None:
    for grader, spec in checks:
        try:
            grader.check(case)
        except ValueError as error:
            if grader.needs_expected and grader.wanted(case) is None:
                raise fields.missing("expected") from None
            raise InputError(f"the grader '{spec['type']}' {error}") from None


def _schema(schema: Any) -> dict[str, Any] | None:
    if schema is None or isinstance(schema, dict):
        return schema
    raise InputError("response_schema should be a JSON Schema object")


def header_names(spec: EvalSetSpec) -> set[str]:
    """The column names by which a table's header row is recognised."""
    usual = {name for names in USUAL_NAMES.values() for name in names}
    chosen = {key for name in spec.fields.values() for key in (name_key(name), steps_of(name)[0])}
    return usual | {*promptfoo.COLUMNS} | chosen | variables_in(spec)
