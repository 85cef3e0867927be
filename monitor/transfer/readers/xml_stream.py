"""XML an element at a time, in bounded memory and with no entities."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monitor.domain.values import MAX_DEPTH, TOO_DEEP
from monitor.errors import InputError

CHUNK = 2**18
MAX_TAG = 8 * 2**20  # bytes of one tag with its attributes, or of one comment
MAX_TEXT = 2**20  # characters that are kept of an element's text
MAX_KEPT = 32 * 2**20  # characters that the open elements hold
MAX_NAMES = 2000  # of tags and attributes, each of which the parser remembers
ELEMENT_SIZE = 700  # what an element counts for beyond its text


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    above: "Element | None"
    text: str = ""
    kept: list["Element"] = field(default_factory=list)  # see `elements`
    held: Counter[str] = field(default_factory=Counter)  # how many of each tag, at any depth
    size: int = 0

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def all(self, *tags: str) -> list["Element"]:
        return [one for one in self.kept if one.tag in tags]

    @property
    def parent(self) -> "Element":
        return self.above or self

    @property
    def root(self) -> "Element":
        return self.above.root if self.above else self


def elements(path: Path, whole: str) -> Iterator[Element]:
    """Each element as it ends. One named `whole` keeps its children, and any its properties."""
    from xml.parsers.expat import ErrorString

    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import DefusedXMLParser, ParseError

    builder = _Builder(whole)
    parser = DefusedXMLParser(target=builder)
    builder.expat = parser.parser
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK):
                builder.unparsed += len(chunk)
                parser.feed(chunk)
                if builder.unparsed > MAX_TAG:
                    cause = f"a tag is larger than {MAX_TAG // 2**20} MB"
                    raise InputError(cause, line=builder.expat.CurrentLineNumber)
                yield from builder.take()
        try:
            parser.close()
        except ParseError as error:
            raise InputError("the XML is cut short", line=error.position[0]) from None
        yield from builder.take()
    except ParseError as error:
        cause = f"the XML is damaged: {ErrorString(error.code)}"
        raise InputError(cause, line=error.position[0]) from None
    except DefusedXmlException:
        raise InputError("the XML declares an entity, which no report needs") from None
    except (LookupError, ValueError):
        raise InputError("the XML's encoding cannot be read; save it as UTF-8", line=1) from None


class _Builder:
    """The parser's target."""

    def __init__(self, whole: str) -> None:
        self.expat: Any = None
        self.unparsed = 0  # bytes since the parser last had something to tell
        self._whole = whole
        self._open: list[Element] = []
        self._ended: list[Element] = []
        self._names: set[str] = set()

    def take(self) -> list[Element]:
        ended, self._ended = self._ended, []
        return ended

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.unparsed, line = 0, self.expat.CurrentLineNumber
        self._names.update((tag, *attributes))
        if len(self._names) > MAX_NAMES or max(map(len, (tag, *attributes))) > MAX_NAMES:
            raise InputError("the XML has too many names, or too long a one", line=line)
        if len(self._open) >= MAX_DEPTH:
            raise InputError(f"the XML is {TOO_DEEP}", line=line)
        above = self._open[-1] if self._open else None
        element = Element(tag.rpartition("}")[2], attributes, line, above)
        element.size = ELEMENT_SIZE + sum(map(len, attributes.values()))
        self._open.append(element)
        if sum(one.size for one in self._open) > MAX_KEPT:
            raise InputError(f"an element is larger than {MAX_KEPT // 2**20} MB", line=line)

    def data(self, text: str) -> None:
        self.unparsed, element = 0, self._open[-1]
        is_wanted = not element.tag.startswith("system-") and (element.text or not text.isspace())
        if is_wanted and len(element.text) < MAX_TEXT:
            element.text += text
            element.size += len(text)

    def end(self, _: str) -> None:
        element = self._open.pop()
        self._ended.append(element)
        if not (above := element.above):
            return
        if element.held:
            above.held.update(element.held)
        above.held[element.tag] += 1
        if element.tag == "properties":
            above.kept += element.kept
            above.size += element.size
        elif above.tag in (self._whole, "properties"):
            element.above = None  # a cycle would keep the memory until it is collected
            above.kept.append(element)
            above.size += element.size
