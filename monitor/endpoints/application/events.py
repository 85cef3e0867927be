"""The events in an application's output: server-sent ones, JSON Lines, or Vercel's data stream."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from monitor.domain import documents
from monitor.endpoints.errors import CallError
from monitor.endpoints.redaction import TERMINAL_CODE

LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
FIELD = re.compile(r"\s*(data|event|id|retry|):")
DATA_LINE = re.compile(r"[\r\n]data:")
# Prose can begin with "data:" too, but is not then followed by an empty line or by more data.
WHOLE_EVENT = re.compile(r"(?<![^\r\n])data:[^\r\n]*+(?:\r?\n\r?\n|\r\r|[\r\n]+data:)")
VERCEL_PART = re.compile(r'[0-9a-k]:["\[{]')
VERCEL_NAMES = {"0": "message", "3": "error"}
END_MARKS = ("[DONE]", "[END]")
# The names of events that hold a model's reasoning, an answer, and neither.
REASONING = re.compile(r"thinking|reasoning")
TEXT = re.compile(r"message|token|data|delta|text|chunk|content|answer|output")
NOT_TEXT = re.compile(
    r"ping|keep-?alive|heartbeat|open|start|status|progress|meta(data)?|sources|usage"
    r"|done|end|close|complete|finish"
)


class StreamEvent(NamedTuple):
    name: str
    data: str
    value: Any  # what the data spells in JSON, or else the data
    end: int  # its place in the output

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_structure(self) -> bool:
        return isinstance(self.value, dict | list)

    @property
    def is_reasoning(self) -> bool:
        kind = self.value.get("type") if self.is_object else ""
        return bool(REASONING.match(self.name) or REASONING.match(str(kind)))


def events_in(output: str, media_type: str, *, has_path: bool) -> list[StreamEvent]:
    """There are none in plain text. Raises CallError."""
    if _is_server_sent(output, is_labelled="event-stream" in media_type):
        if not (found := _server_sent(output)):
            raise CallError("server", f"the stream had no event: {output or 'it was empty'}")
        return found
    lines = [(line, end) for line, end in _lines(output) if line.strip()]
    if media_type and _is_vercels([line for line, _ in lines]):
        return [_event(VERCEL_NAMES.get(line[0], "meta"), line[2:], end) for line, end in lines]
    # Without a path or a label, lines of JSON may be the very answer.
    if has_path or "json" in media_type or "event-stream" in media_type:
        return _json_lines(lines)
    return []


def plain_text(events: list[StreamEvent]) -> list[tuple[str, StreamEvent]]:
    """The pieces of an answer that is sent as plain text. There are none if that is in doubt."""
    events = [one for one in events if not (NOT_TEXT.fullmatch(one.name) or one.is_reasoning)]
    if not _is_plain(events):
        return []
    # Objects among them are figures about the reply, but `{}` is a token.
    events = [one for one in events if not (one.is_object and one.value)]
    names = Counter(one.name for one in events)
    # Of several such names, one has the pieces, and the others close the stream.
    known = [name for name, _ in names.most_common() if TEXT.fullmatch(name)]
    if not known and len(names) != 1:
        return []
    events = [one for one in events if not known or one.name == known[0]]
    is_quoted = all(isinstance(one.value, str) and one.value != one.data for one in events)
    return [(one.value if is_quoted else one.data, one) for one in events]


def _is_plain(events: list[StreamEvent]) -> bool:
    """Text may have some JSON around it, and JSON some text. In a tie, the first event decides."""
    objects = sum(one.is_object for one in events)
    is_all_json = len(events) > 1 and all(one.is_structure for one in events)
    if not events or is_all_json or 2 * objects > len(events):
        return False
    return 2 * objects < len(events) or not events[0].is_object


def _is_server_sent(output: str, *, is_labelled: bool) -> bool:
    """Servers put the label on other streams, and leave it off these. A program has none."""
    if is_labelled:
        return bool(FIELD.match(output) or DATA_LINE.search(output) or not output)
    if not FIELD.match(output):
        return False
    has_only_fields = all(FIELD.match(line) for line, _ in _lines(output) if line.strip())
    return len(WHOLE_EVENT.findall(output)) >= (1 if has_only_fields else 2)


def _is_vercels(lines: list[str]) -> bool:
    """A numbered list has neither the parts that open and close a message, nor only texts."""
    codes = {line[0] for line in lines}
    is_message = bool(codes & set("fde")) or codes <= VERCEL_NAMES.keys()
    return is_message and all(map(VERCEL_PART.match, lines))


def _server_sent(output: str) -> list[StreamEvent]:
    events, name, data = [], "", list[str]()
    for line, end in _lines(output + "\n\n"):
        field, _, text = line.partition(":")
        if field == "data":
            data.append(text.removeprefix(" "))  # only one: a token may begin with a space
        elif field == "event":
            name = text.strip().lower()
        elif not line:
            whole = "\n".join(data)
            if (data or name == "error") and whole.strip() not in END_MARKS:
                events.append(_event(name or "message", whole, end))
            name, data = "", []
    return events


def _json_lines(lines: list[tuple[str, int]]) -> list[StreamEvent]:
    """Other lines are a program's log, or parts of one indented document."""
    plain = [(TERMINAL_CODE.sub("", line), end) for line, end in lines]
    has_indented = any(line.strip() in ("{", "[") for line, _ in plain)
    start = re.compile(r'{\s*"' if has_indented else r'\s*{\s*"')
    return [_event("message", line.strip(), end) for line, end in plain if start.match(line)]


def _event(name: str, data: str, end: int) -> StreamEvent:
    return StreamEvent(name, data, documents.parse(data), end)


def _lines(output: str) -> Iterator[tuple[str, int]]:
    return ((found[1], found.end(1)) for found in LINE.finditer(output))
