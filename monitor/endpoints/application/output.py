"""From an application's output, a response body or stdout, to the draft of a reply."""

import re
from typing import Any

from monitor.config.application import ReplyPaths
from monitor.domain import documents
from monitor.domain.values import as_text
from monitor.endpoints.application import failures
from monitor.endpoints.application.events import StreamEvent, events_in, plain_text
from monitor.endpoints.attempt import Draft, tokens
from monitor.endpoints.errors import MAX_REPLY_BYTES, CallError
from monitor.endpoints.redaction import TERMINAL_CODE

MAX_NUMBER = 1e8  # more is a garbled figure
LAST_EVENT = re.compile(rb"[\r\n]data: ?\[(DONE|END)\][\r\n]+\Z")
OVERWRITTEN = re.compile(r"(?m)^.*\r(?![\r\n])")  # as a terminal does with a spinner
SET_DELTA = "set reply.delta to the answer's piece in each"

Pieces = list[tuple[str, StreamEvent]]


class OutputReader:
    """A BodyReader. Both methods raise CallError, whose message the client masks and shortens."""

    def __init__(
        self, paths: ReplyPaths, draft: Draft, media_type: str | None = None, charset: str = "utf-8"
    ) -> None:
        """A program's output has no `media_type`."""
        self._paths, self._draft, self._media_type = paths, draft, media_type
        self._charset = charset
        self.output = bytearray()
        self._arrivals: list[tuple[int, float]] = []  # the output's size by then, and the time
        self._parts: list[Any] = []  # the whole reply, or its events that are JSON

    def feed(self, chunk: bytes, now: float) -> None:
        self._draft.now = now
        if len(self.output) + len(chunk) > MAX_REPLY_BYTES:
            cap = f"{MAX_REPLY_BYTES // 1_000_000} MB"
            raise CallError("server", f"the reply passed the size cap of {cap}")
        self.output += chunk
        self._arrivals.append((len(self.output), now))
        if self._media_type is not None and LAST_EVENT.search(self.output[-32:]):
            self.end()  # the server may keep the stream open
            self._draft.closed = True

    def end(self) -> None:
        draft, paths = self._draft, self._paths
        if draft.finished:
            return
        output = self._decoded()
        text = TERMINAL_CODE.sub("", output).strip()
        if self._media_type is None:
            text = OVERWRITTEN.sub("", text)
        elif page := failures.web_page(text, self._media_type):
            raise page
        draft.document, stream = documents.parse(text), []
        if isinstance(draft.document, str):
            has_path = bool(paths.text or paths.delta)
            stream = events_in(output, self._media_type or "", has_path=has_path)
        self._parts = [one.value for one in stream if one.is_structure] or [draft.document]
        plain = [] if paths.delta else plain_text(stream)
        self._refuse_failure(stream, plain)
        draft.document = _merged(stream) if stream else draft.document
        self._read_figures(is_required=True)
        if stream:
            self._read_stream(stream, plain, output)
        else:
            self._read_whole(text)
        draft.finished = True

    def _decoded(self) -> str:
        try:
            return self.output.decode(self._charset).removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            advice = "the application should send UTF-8, or name its charset in Content-Type"
            raise CallError("server", f"the reply is not valid {self._charset}", advice) from None

    def _refuse_failure(self, stream: list[StreamEvent], plain: Pieces) -> None:
        parts, whole = self._parts, self._draft.document
        if plain and not self._paths.error:  # a step may have failed before the answer came
            parts = [one.value for one in stream if one.end > plain[-1][1].end]
        elif isinstance(whole, str) and not stream:  # lines of JSON that are all the answer
            lines = [documents.parse(line) for line in whole.splitlines()]
            parts = lines if all(isinstance(line, dict) for line in lines) else []
        if failure := failures.reported(self._paths, stream, parts):
            self._read_figures(is_required=False)  # it was paid for all the same
            raise failure

    def _read_figures(self, *, is_required: bool) -> None:
        draft = self._draft
        draft.billed_usd = self._number("cost_usd", is_required)
        draft.usage.input = tokens(self._number("input_tokens", is_required))
        draft.usage.output = tokens(self._number("output_tokens", is_required))
        draft.ttft_ms = self._number("ttft_ms", is_required)
        if self._paths.model and (is_required or self._matches(self._paths.model)):
            draft.served_model = as_text(self._find("model"))

    def _read_whole(self, text: str) -> None:
        draft, paths = self._draft, self._paths
        if paths.text or paths.delta:
            self._add_text(self._find("text" if paths.text else "delta"))
        elif text.startswith('"') and isinstance(draft.document, str):
            self._add_text(draft.document)  # as frameworks send a bare string
        else:
            self._add_text(text)

    def _read_stream(self, stream: list[StreamEvent], plain: Pieces, output: str) -> None:
        draft, paths = self._draft, self._paths
        if not plain and any(one.data.startswith("{") and not one.is_object for one in stream):
            raise CallError("server", "the stream broke in the middle of an event", retry=True)
        pieces = plain or self._deltas(stream)
        answer = "".join(piece for piece, _ in pieces)
        if paths.text and (texts := self._matches(paths.text)):
            if not pieces and _are_pieces(texts):
                raise CallError("server", "reply.text matches pieces in many events", SET_DELTA)
            answer = as_text(texts[-1])
        elif paths.text and not (paths.delta and pieces):
            raise self._no_match("text")
        elif paths.delta and not pieces:
            raise self._no_match("delta")
        elif not pieces:
            shown = stream[(len(stream) - 1) // 2]  # the first and the last are often no piece
            raise CallError(
                "server", f"the reply is a stream of events like {shown.data}", SET_DELTA
            )
        self._add_text(answer)
        first = next((event for piece, event in pieces if piece), None)
        if first and draft.ttft_ms is None:
            size = len(output[: first.end].encode(self._charset))
            draft.ttft_ms = 1000 * next((at for n, at in self._arrivals if n >= size), draft.now)

    def _deltas(self, stream: list[StreamEvent]) -> Pieces:
        if not (path := self._paths.delta):
            return []
        pieces = []
        for event in stream:
            is_read = event.is_structure and not event.is_reasoning
            found = documents.search(path, event.value) if is_read else None
            # A filter gives false for the events that it leaves out, and a projection a list.
            if found is not None and found is not False:
                each = found if isinstance(found, list) else [found]
                pieces.append(("".join(map(as_text, each)), event))
        return pieces

    def _add_text(self, piece: Any) -> None:
        self._draft.add_text(TERMINAL_CODE.sub("", as_text(piece)))

    def _matches(self, path: str) -> list[Any]:
        """A default in the path counts only if no event has a value of its own."""
        found = [one for part in self._parts if (one := documents.search(path, part)) is not None]
        default = documents.search(path, {})
        return [one for one in found if one != default] or found

    def _find(self, key: str) -> Any:
        if not (found := self._matches(getattr(self._paths, key))):
            raise self._no_match(key)
        return found[-1]

    def _no_match(self, key: str) -> CallError:
        cause = documents.no_match(
            getattr(self._paths, key), self._draft.document or self._parts[-1]
        )
        return CallError("server", f"reply.{key}: {cause}")

    def _number(self, key: str, is_required: bool) -> float | None:
        path = getattr(self._paths, key)
        if path is None or not (is_required or self._matches(path)):
            return None
        number = documents.parse(as_text(self._find(key)))
        if type(number) not in (int, float) or not 0 <= number < MAX_NUMBER:
            raise CallError("server", f"reply.{key}: what it matches is not a number from 0 up")
        return float(number)


def _are_pieces(found: list[Any]) -> bool:
    """Unlike drafts, tokens begin with spaces. The last of them does not hold the rest."""
    if len(found) < 2:
        return False
    *earlier, last = map(as_text, found)
    has_spaces = any(one.startswith(" ") for one in (*earlier, last))
    return (has_spaces or not last) and max(earlier, key=len).strip() not in last


def _merged(stream: list[StreamEvent]) -> dict[str, Any] | None:
    """A stream as one document for graders, with each key from the last event that has it."""
    objects = (one.value for one in stream if one.is_object and not one.is_reasoning)
    return {
        key: value for one in objects for key, value in one.items() if value is not None
    } or None
