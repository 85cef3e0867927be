"""Langfuse's observations, traces and dataset items, as records with an input and its answer."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from monitor.cases.exchanges import check_recorded, is_reply, is_request, is_turns
from monitor.cases.fields import USUAL_NAMES
from monitor.cases.left_out import LeftOut, NoModelCall, Unusable
from monitor.config.templates import name_key
from monitor.domain.values import JSON, RawCase, as_text, structure_in

# Keys are compared without underscores, since some exports write `trace_id` for `traceId`.
OBSERVATION_KEYS = {"traceid", "starttime", "parentobservationid"}
TRACE_KEYS = {"htmlpath", "bookmarked", "sessionid", "userid", "observations", "projectid"}
ITEM_KEYS = {"datasetid", "datasetname", "sourcetraceid"}
SPAN_TYPES = (
    *("SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EMBEDDING", "EVALUATOR", "GUARDRAIL"),
)
NOTHING = (None, "", "null")
QUESTIONS = (*USUAL_NAMES["input"], "query", "text", "message", "content", "user_input")
ANSWERS = ("answer", "output", "response", "result", "text", "content", "completion")
MESSAGES = re.compile(r'\s*\[?\s*\{\s*"(role|messages)"\s*:')
CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def is_export(records: Sequence[RawCase]) -> bool:
    return any(_is_langfuses(_keyed(row)) for one in records[:500] for row in _rows(one.values))


def _is_langfuses(row: dict[str, Any]) -> bool:
    if not row.keys().isdisjoint(USUAL_NAMES["expected"]):
        return False
    if "expectedoutput" in row:
        return not row.keys().isdisjoint(ITEM_KEYS)
    if row.get("type") == "GENERATION":
        return "output" in row or not row.keys().isdisjoint(OBSERVATION_KEYS)
    if row.get("type") in SPAN_TYPES:
        return not row.keys().isdisjoint(OBSERVATION_KEYS)
    return {"id", "timestamp", "input", "output"} <= row.keys() and bool(row.keys() & TRACE_KEYS)


def exchanges(
    records: Sequence[RawCase], left_out: LeftOut, *, is_laid_out: bool, needs_answer: bool
) -> list[RawCase]:
    """A set that `is_laid_out` by its own `fields` or templates keeps every field as it is."""
    rows = [one._replace(values=row) for one in records for row in _rows(one.values)]
    # Only spans, with named fields, are what an application was asked and answered.
    takes_spans = is_laid_out and all(
        _keyed(one.values).get("type") != "GENERATION" for one in rows
    )
    found, seen = [], set()
    for record in rows:
        with left_out.reading(record.line):
            row = _keyed(record.values)
            _check_usable(row, takes_spans, needs_answer)
            if (key := as_text(row.get("id"))) and key in seen:
                raise Unusable("the same id stands earlier in the file")
            seen.add(key)
            values = _laid_out(record.values) if is_laid_out else _exchange(row, record.from_cells)
            found.append(record._replace(values=values))
    return found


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
    return {name_key(name).replace("_", ""): value for name, value in values.items()}


def _check_usable(row: dict[str, Any], takes_spans: bool, needs_answer: bool) -> None:
    has_input = row.get("input") not in NOTHING
    if row.get("type") in SPAN_TYPES and not (takes_spans and has_input):
        raise NoModelCall
    if not has_input:
        raise Unusable("the export has no input for it")
    if row.get("status") == "ARCHIVED":
        raise Unusable("the item is archived")
    if row.get("type") == "GENERATION" and row.get("level") == "ERROR":
        raise Unusable("the request failed or its reply is empty")
    if needs_answer and row.get("expectedoutput", row.get("output")) in NOTHING:
        raise Unusable("the export has no output or expected output for it")
    if _used_up_its_cap(row):
        raise Unusable("the logged reply was cut short")
    check_recorded(row.get("input"))


def _used_up_its_cap(row: dict[str, Any]) -> bool:
    """Langfuse keeps no finish reason."""
    match structure_in(row.get("modelparameters")), structure_in(row.get("usagedetails")):
        case dict(settings), {"output": int(tokens)}:
            return any(as_text(settings.get(cap)) == str(tokens) for cap in CAPS)
    return False


def _laid_out(values: dict[str, Any]) -> dict[str, Any]:
    given = structure_in(values.get("input"))
    has_tools = is_turns(given) and any(map(_is_tool, given))
    return values | {"input": _request(given)} if has_tools else values


def _exchange(row: dict[str, Any], from_cells: bool) -> dict[str, Any]:
    given, metadata = _decoded(row["input"], from_cells), structure_in(row.get("metadata"))
    request = _request(given)
    if row.get("type") == "GENERATION":
        for settings in (metadata, structure_in(row.get("modelparameters"))):
            if isinstance(settings, dict):
                kept = {
                    key: structure_in(settings.get(key)) for key in ("tools", "response_format")
                }
                request = kept | {key: value for key, value in request.items() if value}
    answer = _decoded(row.get("expectedoutput", row.get("output")), from_cells)
    values = {"id": row.get("id"), "request": request}
    if "expectedoutput" in row:
        values["metadata"] = metadata
        if isinstance(answer, list) and answer and not is_reply(answer):
            return values | {"expected": answer}  # accepted answers, as in any set
    return values | {"response": _reply(answer, row.get("type") == "GENERATION")}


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


def _reply(answer: Any, is_of_a_model: bool) -> Any:
    match answer:
        case [{"role": "assistant", **first}, {"role": "assistant"}, *_] if "type" not in first:
            return answer[0]  # of several choices
        case {"messages": [*_, last]} if is_reply(last):
            return last  # of a whole conversation
        case dict() | list() if is_reply(answer):
            return answer
        case [*_, {"type": "text" | "tool_use"}] | {"tool_calls": [_, *_]}:
            return answer
        case dict() if len(answer) == 1 and not is_of_a_model:
            ((name, inner),) = answer.items()
            if name_key(name) in ANSWERS and isinstance(inner, str):
                return _said(inner)
    return _said(answer)


def _said(answer: Any) -> dict[str, Any]:
    return {"role": "assistant", "content": as_text(answer)}
