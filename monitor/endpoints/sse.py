"""Cutting a reply's bytes into JSON documents, however the network has split them."""

from monitor.endpoints.faults import CallError

MAX_REPLY_BYTES = 8_000_000  # of one body or event, and of all the text in a stream
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
IGNORED_LINES = (b":", b"id:", b"retry:")

Event = tuple[bytes, bytes]  # its name, which is often empty, and its data


def too_large() -> CallError:
    return CallError(
        "server",
        f"the reply passed the size cap of {MAX_REPLY_BYTES // 1_000_000} MB",
        advice="set max_tokens in the monitor's params",
    )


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

    def feed(self, chunk: bytes) -> list[Event]:
        self._unread += chunk
        if self.is_stream is None:
            chunk = self._sniff()
        events = self._read_lines() if self.is_stream and (b"\n" in chunk or b"\r" in chunk) else []
        if len(self._unread) + len(self._data) > MAX_REPLY_BYTES:
            raise too_large()
        return events

    def end(self) -> list[Event]:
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

    def _read_lines(self) -> list[Event]:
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


def _is_unknown_field(line: bytes) -> bool:
    return line.partition(b":")[0].replace(b"-", b"").isalnum()
