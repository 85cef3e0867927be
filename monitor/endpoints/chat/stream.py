"""From the bytes of a reply to a draft, however the network has split them. No I/O."""

import json
import struct
from typing import Any

from monitor.endpoints.attempt import Draft
from monitor.endpoints.chat.wire_format import WireFormat
from monitor.endpoints.errors import MAX_REPLY_BYTES, WRONG_SHAPE, CallError, from_event, too_large

# A stream spends some hundred bytes on each token, so this is far above the cap on its text.
MAX_STREAM_BYTES = 256_000_000
WRONG_ADDRESS = "check base_url and api"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
IGNORED_LINES = (b":", b"id:", b"retry:")

RawEvent = tuple[bytes, bytes]  # its name, which is often empty, and its data

_decode_json = json.JSONDecoder(strict=False).decode  # servers leave control characters raw


class ReplyReader:
    def __init__(self, wire: WireFormat, draft: Draft) -> None:
        self._wire, self._draft = wire, draft
        self._events = FrameReader() if wire.binary_stream else EventReader()
        self._received = 0
        self._last_document = b""

    def feed(self, chunk: bytes, now: float) -> None:
        """Take bytes that arrived `now` seconds after the request was sent."""
        if self._draft.closed:
            return
        self._draft.now = now
        self._received += len(chunk)
        if self._received > MAX_STREAM_BYTES:
            raise too_large()
        self._read(self._events.feed(chunk))

    def end(self) -> None:
        """Raises CallError unless a whole reply has come."""
        draft = self._draft
        self._read(self._events.end())
        if draft.finished or (draft.closed and draft.has_answer):
            return
        if not self._last_document:
            raise CallError("server", "the reply was empty", retry=True)
        if draft.streamed:
            message = "the stream ended before the reply was complete"
            raise CallError("server", message, retry=True, is_broken_off=True)
        raise self._unreadable(self._last_document)

    def _read(self, events: list[RawEvent]) -> None:
        draft = self._draft
        draft.streamed = bool(self._events.is_stream)
        for name, data in events:
            if draft.closed:
                return
            if data == b"[DONE]":
                draft.closed = True
            elif name not in (b"ping", b"keep-alive", b"keepalive"):
                self._last_document = data
                self._read_document(name, data)

    def _read_document(self, name: bytes, data: bytes) -> None:
        text = data.decode(errors="replace")
        try:
            document = _decode_json(text)
            if name == b"error":
                raise from_event(document)
            # Gemini sends its events as one array if a gateway drops `alt=sse`.
            for part in document if isinstance(document, list) else (document,):
                self._wire.read(part, self._draft)
        except WRONG_SHAPE:
            raise (from_event(text) if name == b"error" else self._unreadable(data)) from None

    def _unreadable(self, data: bytes) -> CallError:
        message = f"not a reply of the {self._wire.config.api} API: {data.decode(errors='replace')}"
        return CallError("server", message, "" if self._draft.size else WRONG_ADDRESS, retry=True)


class EventReader:
    """Reads server-sent events, or one plain body as a single event.

    The first bytes decide which: servers ignore `stream`, and gateways mislabel content types.
    Lines are split as bytes, because splitting text would also break them at U+2028.
    """

    def __init__(self) -> None:
        self.is_stream: bool | None = None
        self._unread = bytearray()
        self._ended_in_cr = False
        self._name = b""
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[RawEvent]:
        self._unread += chunk
        if self.is_stream is None:
            chunk = self._sniff()
        events = self._read_lines() if self.is_stream and (b"\n" in chunk or b"\r" in chunk) else []
        if len(self._unread) + len(self._data) > MAX_REPLY_BYTES:
            raise too_large()
        return events

    def end(self) -> list[RawEvent]:
        """What is left when the reply ends: a body, or an event with no blank line after it."""
        if self.is_stream:
            return self.feed(b"\n\n")
        return [(b"", bytes(self._unread))] if self._unread else []

    def _sniff(self) -> bytes:
        start = bytes(self._unread).removeprefix(BYTE_ORDER_MARK).lstrip()
        self._unread[:] = start
        if not BYTE_ORDER_MARK.startswith(start):
            self.is_stream = start[0] not in b"{[<"
        return start

    def _read_lines(self) -> list[RawEvent]:
        text = bytes(self._unread)
        if self._ended_in_cr:
            text = text.removeprefix(b"\n")
        self._ended_in_cr = text.endswith(b"\r")
        *lines, self._unread[:] = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data += line[5:] + b"\n"
            elif not line:
                if data := bytes(self._data).strip():
                    events.append((self._name, data))
                self._name = b""
                self._data.clear()
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
            elif line.startswith(b"error:"):  # older llama.cpp
                self._name = b"error"
                self._data += line[6:] + b"\n"
            elif not line.startswith(IGNORED_LINES) and not _is_unknown_field(line):
                self._data += line + b"\n"  # Gemini reports an error as bare JSON
        return events


class FrameReader(EventReader):
    """Reads AWS's binary event stream. A body that is text is left to the plain reader."""

    def __init__(self) -> None:
        super().__init__()
        self._frames: Any = None
        self._pending = 0  # bytes of a frame that is not yet whole

    def feed(self, chunk: bytes) -> list[RawEvent]:
        # A frame starts with its length in four bytes, and the first is zero below 16 MB.
        if self._frames is None and (self.is_stream is not None or not chunk.startswith(b"\0")):
            return super().feed(chunk)
        try:
            from botocore.eventstream import EventStreamBuffer, ParserError
        except ImportError:  # the extra is demanded only of an endpoint that asks for streams
            raise CallError("server", "a stream came though `stream` is false") from None
        if self._frames is None:
            self._frames, self.is_stream = EventStreamBuffer(), True
        self._frames.add_data(chunk)
        self._pending += len(chunk)
        events = []
        try:
            for frame in self._frames:
                self._pending -= frame.prelude.total_length
                events.append((b"", _frame_document(frame.headers, frame.payload)))
        except (ParserError, struct.error, *WRONG_SHAPE) as error:
            raise CallError("server", f"the stream was garbled: {error}", retry=True) from None
        if self._pending > MAX_REPLY_BYTES:
            raise too_large()
        return events

    def end(self) -> list[RawEvent]:
        return super().end() if self._frames is None else []


def _frame_document(headers: dict[str, Any], payload: bytes) -> bytes:
    """JSON that holds the payload under the event's type, or under `exception`."""
    if headers.get(":message-type", "event") == "event":
        return b"{%b:%b}" % (json.dumps(headers[":event-type"]).encode(), payload or b"{}")
    kind = headers.get(":exception-type") or headers.get(":error-code")
    text = payload.decode(errors="replace")
    error = _decode_json(text) if text.startswith("{") else {"message": text}
    message = error.get("message") or headers.get(":error-message") or kind
    return json.dumps({"exception": {"type": kind, "message": message}}).encode()


def _is_unknown_field(line: bytes) -> bool:
    return line.partition(b":")[0].replace(b"-", b"").isalnum()
