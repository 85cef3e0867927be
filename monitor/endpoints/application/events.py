"""The events in an application's output: server-sent ones, or JSON Lines."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from monitor.domain import documents

LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
FIELD = re.compile(r"\s*(data|event|id|retry|):")
# Prose can begin with "data:" too, but is not then followed by an empty line or by more data.
WHOLE_EVENT = re.compile(
    r"\s*(?:(?::|event:|id:|retry:)[^\r\n]*[\r\n]+)*data:[^\r\n]*(?:\r?\n\r?\n|\r\r|[\r\n]+data:)"
)
TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([A-Z])")
END_MARKS = ("[DONE]", "[END]")
# The names of events that hold no part of an answer in a stream of plain text.
NOT_TEXT = re.compile(
    r"ping|keep-?alive|heartbeat|open|start|status|progress|meta(data)?|sources|usage|thinking"
    r"|reasoning|done|end|close|complete|finish"
)


class Event(NamedTuple):
    name: str
    data: str
    value: Any  # what the data spells in JSON, or else the data
    end: int  # its place in the output

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, dict)


def is_server_sent(output: str, *, is_labelled: bool) -> bool:
    """Servers put the label on other streams, and leave it off these. A program has none."""
    return bool((FIELD if is_labelled else WHOLE_EVENT).match(output))


def server_sent(output: str) -> list[Event]:
    events, name, data = [], "", list[str]()
    for line, end in _lines(output + "\n\n"):
        field, _, text = line.partition(":")
        if field == "data":
            data.append(text.removeprefix(" "))  # only one: a token may begin with a space
        elif field == "event":
            name = text.strip().lower()
        elif not line:
            if data and (whole := "\n".join(data)).strip() not in END_MARKS:
                events.append(Event(name, whole, documents.parse(whole), end))
            name, data = "", []
    return events


def json_lines(output: str) -> list[Event]:
    """Other lines are a program's log."""
    lines = ((TERMINAL_CODE.sub("", line).strip(), end) for line, end in _lines(output))
    return [Event("", one, documents.parse(one), end) for one, end in lines if one.startswith("{")]


def plain_text(events: list[Event]) -> list[tuple[str, Event]]:
    """The pieces of an answer that is sent as plain text. There are none in a stream of JSON."""
    events = [one for one in events if not NOT_TEXT.fullmatch(one.name)]
    texts = [one for one in events if not one.is_object]
    objects = len(events) - len(texts)
    if not texts or len(texts) < objects + events[0].is_object:
        return []
    # Objects among them are figures about the reply, but `{}` is a token.
    texts = [
        one for one in events if one.name == texts[0].name and not (one.is_object and one.value)
    ]
    is_quoted = all(isinstance(one.value, str) and one.value != one.data for one in texts)
    return [(one.value if is_quoted else one.data, one) for one in texts]


def _lines(output: str) -> Iterator[tuple[str, int]]:
    return ((found[1], found.end(1)) for found in LINE.finditer(output))
