"""From the bytes of a reply to a draft, in any wire format. No network and no clock."""

import json

from monitor.endpoints.draft import Draft
from monitor.endpoints.faults import CallError, from_event
from monitor.endpoints.sse import Event, EventReader, too_large
from monitor.endpoints.wire import WireFormat

# A stream spends some hundred bytes on each token, so this is far above the cap on its text.
MAX_STREAM_BYTES = 256_000_000
WRONG_SHAPE = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
WRONG_ADDRESS = "check base_url and api"

_decode_json = json.JSONDecoder(strict=False).decode  # servers leave control characters raw


class ReplyReader:
    def __init__(self, wire: WireFormat, draft: Draft) -> None:
        self._wire, self._draft = wire, draft
        self._events = EventReader()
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
            raise CallError("server", "the stream ended before the reply was complete", retry=True)
        raise self._unreadable(self._last_document)

    def _read(self, events: list[Event]) -> None:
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
