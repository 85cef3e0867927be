"""OpenTelemetry's spans, from OTLP JSON or as the SDK prints them, each with its events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from monitor.cases import genai
from monitor.cases.fields import USUAL_NAMES
from monitor.cases.left_out import LeftOut, Unusable
from monitor.domain.values import RawCase, as_text, structure_in
from monitor.errors import InputError

ENVELOPES = {"resourceSpans", "resourceLogs", "resourceMetrics"}
ENVELOPES |= {"resource_spans", "resource_logs", "resource_metrics"}
ERROR_CODES = (2, "STATUS_CODE_ERROR", "ERROR")


class Span(NamedTuple):
    line: int | None
    id: str
    fields: dict[str, Any]


def is_telemetry(values: dict[str, Any]) -> bool:
    if not ENVELOPES.isdisjoint(values):
        return True
    if "attributes" not in values or not values.keys().isdisjoint(USUAL_NAMES["input"]):
        return False
    attributes = structure_in(values["attributes"])
    names = attributes if isinstance(attributes, dict) else ()
    return bool(_span_id(values)) or any(name.startswith("gen_ai.") for name in names)


def exchanges(records: Sequence[RawCase], left_out: LeftOut) -> list[RawCase]:
    spans: list[Span] = []
    # The older conventions send each message as a log record, which names its span.
    logged: dict[str, list[genai.Event]] = defaultdict(list)
    for line, values, _ in records:
        with left_out.reading(line):
            for one in _unpacked(values):
                if _is_log_record(one):
                    logged[_span_id(one)].append(_event(one))
                else:
                    spans.append(Span(line, _span_id(one), one))
    # A file of log records alone still holds whole calls.
    lone = logged.keys() - {span.id for span in spans}
    spans += [Span(records[0].line, key, {}) for key in logged if key in lone and key]
    found, seen = [], set()
    for span in spans:
        with left_out.reading(span.line):
            events = [*map(_event, _objects(span.fields, "events")), *logged.get(span.id, ())]
            exchange = genai.exchange(_attributes(span.fields), events, _has_failed(span.fields))
            if span.id and span.id in seen:
                raise Unusable("the same id stands earlier in the file")
            seen.add(span.id)
            found.append(RawCase(span.line, {"id": span.id or None} | exchange))
    return found


def _unpacked(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if ENVELOPES.isdisjoint(values):
        yield values
    for resource in _objects(values, "resourceSpans", "resource_spans"):
        for scope in _objects(resource, "scopeSpans", "scope_spans"):
            yield from _objects(scope, "spans")
    for resource in _objects(values, "resourceLogs", "resource_logs"):
        for scope in _objects(resource, "scopeLogs", "scope_logs"):
            yield from _objects(scope, "logRecords", "log_records")


def _objects(values: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    key = next((key for key in keys if values.get(key)), None)
    items = structure_in(values[key]) if key else []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"'{key}' should be a list of objects, as OpenTelemetry writes it")
    return items


def _is_log_record(values: dict[str, Any]) -> bool:
    return "name" not in values and bool(values.keys() & {"body", "eventName", "event_name"})


def _span_id(values: dict[str, Any]) -> str:
    context = structure_in(values.get("context"))
    holder = context if isinstance(context, dict) else values
    return as_text(holder.get("spanId") or holder.get("span_id")).removeprefix("0x")


def _has_failed(span: dict[str, Any]) -> bool:
    status = structure_in(span.get("status"))
    return isinstance(status, dict) and status.get("code", status.get("status_code")) in ERROR_CODES


def _event(values: dict[str, Any]) -> genai.Event:
    attributes = _attributes(values)
    name = values.get("name") or values.get("eventName") or values.get("event_name")
    body = structure_in(_value(values.get("body")) or attributes.get("gen_ai.event.content"))
    fields = attributes | body if isinstance(body, dict) else attributes
    return genai.Event(as_text(name or attributes.get("event.name")), fields)


def _attributes(values: dict[str, Any], key: str = "attributes") -> dict[str, Any]:
    if isinstance(plain := structure_in(values.get(key)), dict):
        return plain
    return {as_text(one.get("key")): _value(one.get("value")) for one in _objects(values, key)}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"stringValue": plain} | {"boolValue": plain} | {"doubleValue": plain}:
            return plain
        case {"intValue": number} if as_text(number).removeprefix("-").isdecimal():
            return int(number)
        case {"bytesValue": encoded}:
            return encoded
        case {"arrayValue": dict(array)}:
            return list(map(_value, _objects(array, "values")))
        case {"kvlistValue": dict(pairs)}:
            return _attributes(pairs, "values")
    return None if value == {} else value
