"""Short placeholders for the images and other files that a prompt carries as base64."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

DATA_URL = re.compile(r"data:([\w.+/-]*)[^,]{0,100};base64,")
# Keys that hold a file in the APIs' own parts: as a data URL, or as bare base64.
URL_KEYS, BASE64_KEYS = ("url", "image_url", "file_data"), ("data", "bytes")
BASE64 = re.compile(r"[A-Za-z0-9+/_=\s-]{64,}")
PLACEHOLDER = re.compile(r"\[[\w.+/-]+, [\d,]+ bytes, ([0-9a-f]{8})\]")


def without_attachments(messages: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The same turns, with a placeholder for each file. Text stays as it is."""
    return [
        {**turn, "content": _replaced(turn["content"])}
        if isinstance(turn.get("content"), list | tuple | dict)
        else dict(turn)
        for turn in messages
    ]


def readable(content: Any) -> Any:
    """A turn's content with a line for each part, if it has only text and images."""
    lines = []
    for part in content if isinstance(content, list) else ():
        match part:
            case str(line) | {"text": str(line)} | {"image_url": {"url": str(line)} | str(line)}:
                lines.append(line)
            case _:
                return content
    return "\n".join(lines) or content


def digest_of(url: str) -> str | None:
    """Of the file in a data URL, or of the one that a placeholder stands for. None for a link."""
    start = DATA_URL.match(url)
    content = url[start.end() :] if start else url
    if placeholder := PLACEHOLDER.fullmatch(content):
        return placeholder[1]
    return _digest(content) if start else None


def _replaced(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _replaced(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replaced(item) for item in value]
    if isinstance(value, str):
        if key in URL_KEYS and (start := DATA_URL.match(value)):
            return _placeholder(start[1], value[start.end() :])
        if key in BASE64_KEYS and BASE64.fullmatch(value):
            return _placeholder("", value)
    return value


def _placeholder(media_type: str, encoded: str) -> str:
    size = len(encoded.rstrip("=")) * 3 // 4
    return f"[{media_type or 'file'}, {size:,} bytes, {_digest(encoded)}]"


def _digest(encoded: str) -> str:
    """It tells two files of one size apart."""
    return hashlib.sha256(encoded.encode(errors="replace")).hexdigest()[:8]
