"""JSON a part at a time, keeping only what is asked for, in bounded memory."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import IO, Any

from monitor.errors import InputError

# What to keep of a value: True for all of it, or a shape for each key of an object. `*` is any
# key, and a list's items have the shape of the list.
Shape = bool | Mapping[str, "Shape"]
Event = tuple[str, Any]

CHUNK = 2**17
MAX_VALUE = 32 * 2**20  # bytes of one string, and of what is kept of one part
NODE_SIZE = 100  # what a kept value counts for beyond its text
MAX_DEPTH = 200
TOO_LARGE = f"a value in the JSON is larger than {MAX_VALUE // 2**20} MB"
TOO_DEEP = f"the JSON is nested deeper than {MAX_DEPTH} levels"

# ijson crashes on an integer that has more digits than Python will convert.
DIGITS = 500
STRING_OR_WORD = re.compile(rf'"(?:[^"\\]++|\\.)*+"?|NaN|Infinity|[0-9]{{{DIGITS}}}', re.S)
SPELLINGS = {"NaN": "null", "Infinity": "1e999"}
# A whole escape, or half of a surrogate pair, which the parser would take for damage.
ESCAPE = re.compile(r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")
UNFINISHED = re.compile(r"(NaN?|N|I[nfity]{0,7}|(\\u[dD][89abAB]\w\w)?(\\(u\w{0,3})?)?)\Z")


def keys(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, True)


def parts(file: IO[bytes], shapes: Mapping[str, Shape]) -> Iterator[tuple[str, Any]]:
    """The values at these paths, as they come. `a.b.item` is each item of the list `a.b`."""
    import ijson

    source = _Source(file)
    try:
        events = ijson.basic_parse(source, buf_size=CHUNK)
        yield from _Walk(events, source, shapes).within("", next(events))
        next(events, None)  # fails if anything follows
    except ArithmeticError:
        raise InputError("a number in the JSON is too large") from None
    except (ijson.JSONError, ValueError) as error:
        if source.has_ended:
            raise InputError("the JSON is cut short") from None
        words = error.args[0] if error.args else ""
        words = words.decode(errors="replace") if isinstance(words, bytes) else str(words)
        cause = words.partition("\n")[0].rpartition("error: ")[2].rstrip(".")
        raise InputError(f"the JSON is damaged: {cause}") from None


def first_paths(text: str) -> tuple[list[str], bool]:
    """The paths of keys, two levels deep, in the start of a document; and whether it ended."""
    import ijson

    paths, depth, top = [], 0, ""
    try:
        for event, value in ijson.basic_parse(_Source(io.BytesIO(text.encode())), buf_size=2**12):
            depth += event.startswith("start_") - event.startswith("end_")
            if event == "map_key" and depth == 1:
                paths.append(top := value)
            elif event == "map_key" and depth == 2:
                paths.append(f"{top}.{value}")
    except (ijson.JSONError, InputError, ArithmeticError, ValueError):
        return paths, False
    return paths, True


class _Source:
    """The file in UTF-8, and with standard JSON for the NaN and Infinity that Python writes."""

    def __init__(self, file: IO[bytes]) -> None:
        self.unparsed = 0  # bytes since the parser last gave a value
        self.has_ended = False
        self._file = file
        self._decoder: codecs.IncrementalDecoder | None = None
        self._held = ""  # the end of the last chunk, which only the next one can explain
        self._is_in_string = False

    def read(self, size: int) -> bytes:
        text = ""
        while size and not text and not self.has_ended:
            text = self._standard(self._next_text(size))
        return text.encode()

    def _next_text(self, size: int) -> str:
        chunk = self._file.read(size)
        self.has_ended = not chunk
        self.unparsed += len(chunk)
        if self.unparsed > MAX_VALUE:
            raise InputError(TOO_LARGE)
        self._decoder = self._decoder or codecs.getincrementaldecoder(json.detect_encoding(chunk))()
        try:
            text = self._held + self._decoder.decode(chunk)
        except UnicodeError:
            raise InputError("the JSON is not UTF-8 text; save it as UTF-8") from None
        end = len(text)
        if chunk and (unfinished := UNFINISHED.search(text, max(end - 12, 0))):
            end = unfinished.start()
            end -= (end - len(text[:end].rstrip("\\"))) % 2
        self._held = text[end:]
        return text[:end]

    def _standard(self, text: str) -> str:
        if "\\ud" in text or "\\uD" in text:
            text = ESCAPE.sub(lambda one: one[1] or "\ufffd", text)
        opening = '"' if self._is_in_string else ""
        quotes = text.replace("\\\\", "").replace('\\"', "").count('"')
        self._is_in_string ^= quotes % 2 == 1
        has_digits = any(text[at : at + DIGITS].isdigit() for at in range(0, len(text), DIGITS))
        if not has_digits and not any(word in text for word in SPELLINGS):
            return text
        respelt = STRING_OR_WORD.sub(_respelt, opening + text)
        return respelt[len(opening) :]


def _respelt(found: re.Match[str]) -> str:
    if found[0][0].isdigit():
        raise InputError("a number in the JSON has too many digits")
    return SPELLINGS.get(found[0], found[0])


class _Walk:
    def __init__(
        self, events: Iterator[Event], source: _Source, shapes: Mapping[str, Shape]
    ) -> None:
        self._events, self._source, self._shapes = events, source, shapes
        self._size = 0  # of the part in hand

    def within(self, path: str, first: Event) -> Iterator[tuple[str, Any]]:
        prefix = f"{path}." if path else ""
        if path in self._shapes:
            self._size = 0
            yield path, self._build(first, self._shapes[path], 0)
        elif not any(wanted.startswith(prefix) for wanted in self._shapes):
            self._skip(first)
        elif first[0] == "start_map":
            while (key := next(self._events))[0] != "end_map":
                yield from self.within(prefix + (key[1] or "-"), next(self._events))
        elif first[0] == "start_array":
            while (item := next(self._events))[0] != "end_array":
                yield from self.within(prefix + "item", item)

    def _build(self, first: Event, shape: Shape, depth: int) -> Any:
        kind, value = first
        self._source.unparsed = 0
        self._size += NODE_SIZE + (len(value) if kind == "string" else 0)
        if self._size > MAX_VALUE:
            raise InputError(TOO_LARGE)
        if depth > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        if kind == "start_map":
            found = {}
            while (key := next(self._events))[0] != "end_map":
                if own := shape is True or (shape and (shape.get(key[1]) or shape.get("*"))):
                    self._size += len(key[1])
                    found[key[1]] = self._build(next(self._events), own, depth + 1)
                else:
                    self._skip(next(self._events))
            return found
        if kind == "start_array":
            items = []
            while (item := next(self._events))[0] != "end_array":
                items.append(self._build(item, shape, depth + 1))
            return items
        if isinstance(value, Decimal):  # 1.0 and 1 are one number, in a hash too
            return int(number) if (number := float(value)).is_integer() else number
        return value

    def _skip(self, first: Event) -> None:
        source, depth = self._source, 1
        source.unparsed = 0
        if first[0] not in ("start_map", "start_array"):
            return
        for kind, _ in self._events:
            source.unparsed = 0
            if kind == "start_map" or kind == "start_array":
                if (depth := depth + 1) > MAX_DEPTH:
                    raise InputError(TOO_DEEP)
            elif (kind == "end_map" or kind == "end_array") and not (depth := depth - 1):
                return
