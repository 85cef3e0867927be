"""From an application's output, a response body or stdout, to the draft of a reply."""

import re
from typing import Any

from monitor.config.application import ReplyPaths
from monitor.domain import documents
from monitor.domain.values import as_text
from monitor.endpoints.application import events
from monitor.endpoints.application.events import TERMINAL_CODE, Event
from monitor.endpoints.attempt import Draft, tokens
from monitor.endpoints.errors import MAX_REPLY_BYTES, CallError
from monitor.formats import shorten

MAX_NUMBER = 1e8  # more is a garbled figure
LAST_EVENT = re.compile(rb"[\r\n]data: ?\[DONE\][\r\n]+\Z")
# Its type alone shows nothing, since frameworks send any text as text/html.
WEB_PAGE = re.compile(r"(?is)(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(!doctype html|html|head|body)\b")
JSON_LINES = re.compile(r"event-stream|ndjson|jsonl|json-?lines")
# How JSON usually says that a call failed, if no `reply.error` tells how this application does.
# A model may write the later ones itself, so they count only beside the answer, not as it.
ERROR_FLAGS = "is_error == `true` || isError == `true` || (keys(@) == ['error'] && error)"
ERROR_FLAGS_BESIDE = (
    "error || is_error || isError || success == `false` || ok == `false`"
    " || status == 'error' || type == 'error'"
)


class OutputReader:
    """A BodyReader. Both methods raise CallError."""

    def __init__(
        self, paths: ReplyPaths, draft: Draft, media_type: str | None = None, charset: str = "utf-8"
    ) -> None:
        """A program's output has no `media_type`."""
        self._paths, self._draft, self._media_type = paths, draft, media_type
        self._charset = charset
        self.output = bytearray()
        self._arrivals: list[tuple[int, float]] = []  # the output's size by then, and the time
        self._documents: list[Any] = []  # the whole reply, or its events that are JSON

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
        self._refuse_web_page(text)
        draft.document = documents.parse(text)
        stream = self._events(output, is_json=not isinstance(draft.document, str))
        self._documents = [one.value for one in stream if one.is_object] or [draft.document]
        if stream:
            draft.document = _merged(stream)
        self._refuse_failure(stream)
        self._read_figures(is_required=True)
        if stream:
            self._read_stream(stream, output)
        elif paths.text or paths.delta:
            self._add_text(self._find("text" if paths.text else "delta"))
        elif text.startswith('"') and isinstance(draft.document, str):
            self._add_text(draft.document)  # as frameworks send a bare string
        else:
            self._add_text(text)
        draft.finished = True

    def _decoded(self) -> str:
        try:
            return self.output.decode(self._charset).removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            advice = "the application should send UTF-8, or name its charset in Content-Type"
            raise CallError("server", f"the reply is not valid {self._charset}", advice) from None

    def _events(self, output: str, *, is_json: bool) -> list[Event]:
        """There are none in a reply that is one piece of JSON or text."""
        media_type = self._media_type or ""
        if is_json:
            return []
        if events.is_server_sent(output, is_labelled="event-stream" in media_type):
            if not (found := events.server_sent(output)):
                raise CallError("server", f"the stream had no event: {shorten(output, 200)}")
            return found
        # Without a path, lines of JSON may be the very answer.
        if self._paths != ReplyPaths() or JSON_LINES.search(media_type):
            return events.json_lines(output)
        return []

    def _refuse_web_page(self, text: str) -> None:
        is_html = self._media_type == "" or "html" in (self._media_type or "")
        if is_html and WEB_PAGE.match(text):
            words = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", text)
            advice = "check the endpoint's url and credentials"
            raise CallError("server", f"the reply is a web page: {shorten(words, 200)}", advice)

    def _refuse_failure(self, stream: list[Event]) -> None:
        paths, last = self._paths, self._documents[-1]
        failure, advice = next((one.data for one in stream if one.name == "error"), None), ""
        if paths.error:
            flag = self._last_match(paths.error)
            failure = failure or (self._with_words(flag, last) if flag else None)
        elif failure is None:
            flags = ERROR_FLAGS_BESIDE if paths.text or paths.delta else ERROR_FLAGS
            for document in reversed(self._documents):
                if flag := documents.search(flags, document):
                    failure = self._with_words(flag, document)
                    advice = "if that is no failure, set reply.error to what marks one"
                # An agent may go on to its answer after a step has failed.
                if flag or documents.search(paths.text or paths.delta or "@", document):
                    break
        if failure is not None:
            self._read_figures(is_required=False)  # it was paid for all the same
            raise CallError("server", f"the reply carried an error: {failure}", advice)

    def _with_words(self, flag: Any, document: Any) -> str:
        """A bare flag says nothing, and the cause is then often in the place of the answer."""
        if flag is not True:
            return as_text(flag)
        return as_text(documents.search(self._paths.text or "@", document) or document)

    def _read_figures(self, *, is_required: bool) -> None:
        draft = self._draft
        draft.billed_usd = self._number("cost_usd", is_required)
        draft.usage.input = tokens(self._number("input_tokens", is_required))
        draft.usage.output = tokens(self._number("output_tokens", is_required))
        draft.ttft_ms = self._number("ttft_ms", is_required)
        if self._paths.model and (is_required or self._last_match(self._paths.model)):
            draft.served_model = as_text(self._find("model"))

    def _read_stream(self, stream: list[Event], output: str) -> None:
        draft, paths = self._draft, self._paths
        if stream[-1].data.startswith('{"') and not stream[-1].is_object:
            raise CallError("server", "the stream ended in the middle of an event", retry=True)
        pieces = self._deltas(stream) or events.plain_text(stream)
        if paths.text and (not pieces or self._last_match(paths.text) is not None):
            self._add_text(self._find("text"))
        elif pieces:
            self._add_text("".join(as_text(piece) for piece, _ in pieces))
        elif paths.delta:
            self._find("delta")  # which says what the events have instead
        else:
            shown = stream[(len(stream) - 1) // 2]  # the first and the last are often no piece
            message = f"the reply is a stream of events like {shorten(shown.data, 200)}"
            raise CallError("server", message, "set reply.delta to the answer's piece in each")
        first = next((event for piece, event in pieces if piece != ""), None)
        if first and draft.ttft_ms is None:
            size = len(output[: first.end].encode(self._charset))
            draft.ttft_ms = 1000 * next((at for n, at in self._arrivals if n >= size), draft.now)

    def _deltas(self, stream: list[Event]) -> list[tuple[Any, Event]]:
        if not (path := self._paths.delta):
            return []
        found = ((documents.search(path, one.value), one) for one in stream if one.is_object)
        return [(piece, event) for piece, event in found if piece is not None]

    def _add_text(self, piece: Any) -> None:
        self._draft.add_text(TERMINAL_CODE.sub("", as_text(piece)))

    def _last_match(self, path: str) -> Any:
        found = (documents.search(path, document) for document in reversed(self._documents))
        return next((one for one in found if one is not None), None)

    def _find(self, key: str) -> Any:
        path = getattr(self._paths, key)
        if (found := self._last_match(path)) is None:
            cause = documents.no_match(path, self._draft.document)
            raise CallError("server", f"reply.{key}: {cause}")
        return found

    def _number(self, key: str, is_required: bool) -> float | None:
        path = getattr(self._paths, key)
        if path is None or not (is_required or self._last_match(path)):
            return None
        number = documents.parse(as_text(self._find(key)))
        if type(number) not in (int, float) or not 0 <= number < MAX_NUMBER:
            raise CallError("server", f"reply.{key}: what it matches is not a number from 0 up")
        return float(number)


def _merged(stream: list[Event]) -> dict[str, Any] | None:
    """A stream as one document for graders, with each key from the last event that has it."""
    fields = (pair for one in stream if one.is_object for pair in one.value.items())
    return {key: value for key, value in fields if value is not None} or None
