"""Langfuse's observations, traces and dataset items, as records with an input and its answer."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from monitor.cases import image_parts, logs, truths
from monitor.cases.exchanges import (
    check_recorded,
    check_roles,
    is_reply,
    is_request,
    is_turns,
    read_functions,
)
from monitor.cases.fields import ADDED_ROLES, ROLE_OF, USUAL_NAMES
from monitor.cases.left_out import LeftOut, NoModelCall, Unusable
from monitor.cases.prompts import names_in, variables_in
from monitor.config.evalset import EvalSetSpec
from monitor.config.templates import name_key, steps_of
from monitor.domain.values import JSON, RawCase, as_text, structure_in, texts_in
from monitor.graders.registry import BuiltGrader

# Keys are compared without underscores, since some exports write `trace_id` for `traceId`.
OWN_KEYS = {"parentobservationid", "htmlpath", "sourcetraceid", "sourceobservationid"}
SPAN_TYPES = (
    *("SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EMBEDDING", "EVALUATOR", "GUARDRAIL"),
)
NOTHING = (None, "", "null")
QUESTIONS = (*USUAL_NAMES["input"], "query", "text", "message", "content", "user_input")
MESSAGES = re.compile(r'\s*\[?\s*\{\s*"(role|messages)"\s*:')
CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def is_export(records: Sequence[RawCase]) -> bool:
    return any(_is_langfuses(row) for one in records[:500] for row in _rows(one.values))


def _is_langfuses(values: dict[str, Any]) -> bool:
    """Names such as `user_id`, `start_time` or `dataset_name` are in anyone's files."""
    row = _keyed(values)
    if "input" not in row or not row.keys().isdisjoint(USUAL_NAMES["expected"]):
        return False
    if row.keys() & OWN_KEYS:
        return True
    if row.get("type") == "GENERATION":
        return bool(row.keys() & {"output", "traceid"})
    if row.get("type") in SPAN_TYPES:
        return {"traceid", "starttime"} <= row.keys()
    if "expectedOutput" in values:
        return bool(values.keys() & {"datasetId", "datasetName"})
    is_trace = "bookmarked" in row or isinstance(row.get("observations"), list)
    return is_trace and {"id", "timestamp", "output"} <= row.keys()


def exchanges(
    records: Sequence[RawCase], left_out: LeftOut, spec: EvalSetSpec, checks: Sequence[BuiltGrader]
) -> list[RawCase]:
    rows = [one._replace(values=row) for one in records for row in _rows(one.values)]
    reader = _Reader(spec, checks)
    # Only spans, with named fields, are what an application was asked and answered.
    takes_spans = bool(spec.fields or variables_in(spec)) and all(
        _keyed(one.values).get("type") != "GENERATION" for one in rows
    )
    found, seen = [], set()
    for record in rows:
        with left_out.reading(record.line):
            row = _keyed(record.values)
            has_truth = any(truths.is_truth(key) for key in row if key != "expectedoutput")
            _check_usable(row, takes_spans, logs.need_expected(checks) and not has_truth)
            if (key := as_text(row.get("id"))) and key in seen:
                raise Unusable("the same id stands earlier in the file")
            seen.add(key)
            found.append(record._replace(values=reader.values(record)))
    return found


class _Reader:
    """Unwraps the input and the answer, each unless the set itself says what it is."""

    def __init__(self, spec: EvalSetSpec, checks: Sequence[BuiltGrader]) -> None:
        variables, self._checks = variables_in(spec), checks
        paths = {*spec.fields.values(), *variables, *names_in(*texts_in(spec.grader))}
        self._named = {key for path in paths for key in (name_key(path), steps_of(path)[0])}
        self._names_input = "input" in {*spec.fields, *variables} or spec.prompt is not None
        self._names_answer = "expected" in spec.fields or "output" in variables

    def values(self, record: RawCase) -> dict[str, Any]:
        row = _keyed(record.values)
        if not self._names_input:
            check_roles(_decoded(row["input"], record.from_cells))
        if self._names_input or self._names_answer:
            return self._in_place(record, row)
        kept = {name: value for name, value in record.values.items() if self._is_kept(name)}
        request = _whole_request(row, record.from_cells)
        values = kept | {"id": row.get("id"), "request": request}
        answer = self._answer(row, record.from_cells)
        if "expectedoutput" not in row:
            return values | {"output": answer}
        # A list that is no reply holds accepted answers, as in any set.
        key = "expected" if isinstance(answer, list) and not is_reply(answer) else "response"
        return values | {"metadata": structure_in(row.get("metadata")), key: answer}

    def _is_kept(self, name: str) -> bool:
        key = name_key(name)
        if ROLE_OF.get(key) in ("id", "input") or _bare(name) in ("output", "expectedoutput"):
            return False
        has_role = key in (*ROLE_OF, *ADDED_ROLES, *image_parts.NAMES)
        return has_role or key in self._named or truths.may_be_truth(key)

    def _in_place(self, record: RawCase, row: dict[str, Any]) -> dict[str, Any]:
        """Every field stays, since the set's `fields` and templates may lead into any."""
        values, names = dict(record.values), {_bare(name): name for name in record.values}
        given = structure_in(row["input"])
        if is_turns(given) and any(map(_is_tool, given)):
            request = _request(given)
            values |= {names["input"]: request["messages"]}
            values |= {"tools": read_functions(request["tools"])}
        elif not self._names_input and isinstance(given, dict):
            with suppress(Unusable):  # data is sent as JSON, as in any set
                request = _request(given)
                values[names["input"]] = request["input"] if [*request] == ["input"] else request
        if not self._names_answer:
            if "expectedoutput" in row:
                values[names["expectedoutput"]] = self._answer(row, record.from_cells)
            elif "output" in row and logs.use_expected(self._checks):
                values[names["output"]] = self._answer(row, record.from_cells)
        return values

    def _answer(self, row: dict[str, Any], from_cells: bool) -> Any:
        answer = _decoded(row.get("expectedoutput", row.get("output")), from_cells)
        if "expectedoutput" in row and isinstance(answer, list) and answer:
            return answer
        is_whole = row.get("type") == "GENERATION" or logs.take_structure(self._checks)
        return _reply(answer, is_whole)


def _rows(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A page of the API, a session or a trace may hold the rows."""
    for key in ("data", "traces", "observations"):
        inner = values.get(key)
        if not isinstance(inner, list) or not all(isinstance(one, dict) for one in inner):
            continue
        if key != "observations" and "input" not in values:
            yield from (row for one in inner for row in _rows(one))
            return
        if any(one.get("type") == "GENERATION" and "input" in one for one in inner):
            yield from inner
            return
    yield values["trace"] if isinstance(values.get("trace"), dict) else values


def _keyed(values: dict[str, Any]) -> dict[str, Any]:
    return {_bare(name): value for name, value in values.items()}


def _bare(name: str) -> str:
    return name_key(name).replace("_", "")


def _check_usable(row: dict[str, Any], takes_spans: bool, needs_answer: bool) -> None:
    has_input = row.get("input") not in NOTHING
    if row.get("type") in SPAN_TYPES and not (takes_spans and has_input):
        raise NoModelCall
    if not has_input:
        raise Unusable("the export has no input for it")
    if row.get("type") == "GENERATION" and _is_embedding(row):
        raise Unusable("it asks for an embedding")
    if row.get("status") == "ARCHIVED":
        raise Unusable("the item is archived")
    if row.get("type") == "GENERATION" and row.get("level") == "ERROR":
        raise Unusable("the request failed or its reply is empty")
    if needs_answer and row.get("expectedoutput", row.get("output")) in NOTHING:
        raise Unusable("the export has no output or expected output for it")
    if _used_up_its_cap(row):
        raise Unusable("the logged reply was cut short")
    check_recorded(row.get("input"))


def _is_embedding(row: dict[str, Any]) -> bool:
    """Older clients record one as a generation."""
    model = as_text(row.get("model") or row.get("providedmodelname")).lower()
    is_named_so = as_text(row.get("name")).lower().endswith(("embedding", "embeddings"))
    return "embed" in model or (is_named_so and not is_turns(structure_in(row["input"])))


def _used_up_its_cap(row: dict[str, Any]) -> bool:
    """Langfuse keeps no finish reason."""
    match structure_in(row.get("modelparameters")), structure_in(row.get("usagedetails")):
        case dict(settings), {"output": int(tokens)}:
            return any(as_text(settings.get(cap)) == str(tokens) for cap in CAPS)
    return False


def _whole_request(row: dict[str, Any], from_cells: bool) -> dict[str, Any]:
    given = _decoded(row["input"], from_cells)
    if row.get("type") != "GENERATION":
        return _request(given)
    request = given if isinstance(given, dict) and "model" in given else _request(given)
    for settings in map(structure_in, (row.get("metadata"), row.get("modelparameters"))):
        if isinstance(settings, dict):
            kept = {key: structure_in(settings.get(key)) for key in ("tools", "response_format")}
            request = kept | {key: value for key, value in request.items() if value}
    return request


def _decoded(value: Any, from_cells: bool) -> Any:
    """Exports write a value as JSON text, and some write that text as JSON once more."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            text = JSON.decode(value)
            value = text if from_cells or structure_in(text) is not text else value
    value = structure_in(value)
    if isinstance(value, str) and MESSAGES.match(value):
        raise Unusable("its messages are not whole JSON, as when a spreadsheet has cut the cell")
    return None if from_cells and value == "null" else value


def _request(given: Any) -> dict[str, Any]:
    match given:
        case {"args": list(args), "kwargs": dict(named)} if len(args) + len(named) == 1:
            return _request(next(iter([*args, *named.values()])))  # of a function that is observed
        case dict() if is_request(given):
            return given
        case dict() if len(given) == 1 and name_key(next(iter(given))) in QUESTIONS:
            return _request(next(iter(given.values())))
        case {"role": _}:
            return _request([given])
        case list() if is_turns(given):
            # The handler for LangChain lists the tools as messages after the others.
            tools = [turn["content"] for turn in given if _is_tool(turn)]
            return {"messages": [turn for turn in given if not _is_tool(turn)], "tools": tools}
        case dict() | list():
            raise Unusable(
                "the input is data and not a request; in an evalset.yaml, name its text with "
                "`fields: {input: input.NAME}`, or lay it out in a `prompt`"
            )
    return {"input": as_text(given)}


def _is_tool(turn: Any) -> bool:
    match turn:
        case {
            "role": "tool",
            "content": {"function": {"name": _}} | {"name": _, "input_schema": _},
        }:
            return "tool_call_id" not in turn
    return False


def _reply(answer: Any, is_whole: bool) -> Any:
    match answer:
        case [{"role": "assistant", **first}, {"role": "assistant"}, *_] if "type" not in first:
            return answer[0]  # of several choices
        case {"messages": [*_, last]} if is_reply(last):
            return last  # of a whole conversation
        case dict() | list() if is_reply(answer):
            return answer
        case [*_, {"type": "text" | "tool_use"}] | {"tool_calls": [_, *_]}:
            return answer
    return _said(answer if is_whole else truths.unwrapped(answer))


def _said(answer: Any) -> dict[str, Any]:
    return {"role": "assistant", "content": as_text(answer)}
