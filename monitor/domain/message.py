"""The turns of a conversation, as typed parts.

Cases write them in the notation of OpenAI Chat. Whatever has no field here is kept in `extra`,
so that `as_chat` gives back what the case wrote. Images and texts may also be in the notation of
Responses, Anthropic or Gemini, and those it gives back in Chat's.
"""

import mimetypes
from base64 import b64encode
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

Extra = Mapping[str, Any]
CallId = str | int | None  # YAML reads `id: 1` as a number


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    extra: Extra = field(default_factory=lambda: {"type": "text"})
    bare: bool = False  # written as the text alone, not as an object

    def as_chat(self) -> dict[str, Any]:
        return {**self.extra, "text": self.extra.get("text", self.text)}

    def as_block(self) -> dict[str, Any]:
        """With the type that Chat and Anthropic know, if it has that of Responses, or none."""
        foreign = self.extra.get("type") in (None, "input_text", "output_text")
        return self.as_chat() | {"type": "text"} if foreign else self.as_chat()


@dataclass(frozen=True, slots=True)
class Image:
    url: str  # https or data
    options: Extra = field(default_factory=dict)  # beside the address, like `detail`
    extra: Extra = field(default_factory=dict)
    # The part as written, if in one of these notations. Its options mean nothing to other APIs.
    anthropic: Extra | None = None
    gemini: Extra | None = None

    @property
    def media_type(self) -> str | None:
        """As a data URL states it, or as the file's name suggests."""
        if not self.url.startswith("data:"):
            return mimetypes.guess_type(urlsplit(self.url).path)[0]
        stated = self.url[5 : self.url.find(",")].partition(";")[0].lower()
        return "image/jpeg" if stated == "image/jpg" else stated or None

    @property
    def base64(self) -> str | None:
        """The content of a data URL, or None for a link. Raises ValueError if it is malformed."""
        if not self.url.startswith("data:"):
            return None
        header, _, data = self.url.partition(",")
        if not data or not self.media_type:
            raise ValueError("an image's data URL should be like data:image/png;base64,DATA")
        if header.endswith(";base64"):
            return "".join(data.split())  # the base64 command wraps its lines
        return b64encode(unquote_to_bytes(data)).decode()

    def as_chat(self) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": self.url, **self.options}, **self.extra}


@dataclass(frozen=True, slots=True)
class Opaque:
    """A part that is passed on untranslated, like audio or a provider's own kind of block."""

    value: Extra

    def as_chat(self) -> dict[str, Any]:
        return dict(self.value)


Content = Text | Image | Opaque


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A tool call that the model made in an earlier turn."""

    id: CallId  # empty if the case gave none
    name: str
    arguments: str | Extra | None  # JSON text, which may be invalid, or the object itself
    extra: Extra = field(default_factory=lambda: {"type": "function"})
    flat: bool = False  # written without the `function` object around the name and arguments
    function_extra: Extra = field(default_factory=dict)

    def as_chat(self) -> dict[str, Any]:
        function = {"name": self.name, **_given(arguments=self.arguments), **self.function_extra}
        call = {**self.extra} if self.id == "" else {"id": self.id, **self.extra}
        return call | (function if self.flat else {"function": function})


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: CallId
    content: tuple[Content, ...]
    name: str | None = None


Part = Content | ToolUse | ToolResult


@dataclass(frozen=True, slots=True)
class Message:
    role: str  # system, developer, user, assistant or tool
    parts: tuple[Part, ...]  # a tool's turn starts with its one ToolResult
    extra: Extra = field(default_factory=dict)
    listed: bool = False  # the content was written as a list, which one text does not need
    native: Any = None  # a model's turn as its API gave it, with reasoning and signatures

    @classmethod
    def of(cls, role: str, text: str) -> "Message":
        return cls(role, (Text(text),))

    @classmethod
    def from_chat(cls, turn: Mapping[str, Any]) -> "Message":
        """Never fails: tool calls that cannot be read stay in `extra`."""
        extra = dict(turn)
        role, written = extra.pop("role", ""), extra.pop("content", None)
        if isinstance(written, str) and not extra and role != "tool":  # nearly every turn
            return cls.of(role, written)
        listed = isinstance(written, list | tuple)
        if listed:
            content = tuple(map(_content, written))
        else:
            content = () if written is None else (_content(written),)
        if calls := _tool_uses(extra.get("tool_calls")):
            del extra["tool_calls"]
        if role == "tool":
            result = ToolResult(_take(extra, "tool_call_id"), content, _take(extra, "name"))
            return cls(role, (result, *calls), extra, listed)
        return cls(role, (*content, *calls), extra, listed)

    @property
    def result(self) -> ToolResult | None:
        return self.parts[0] if self.parts and isinstance(self.parts[0], ToolResult) else None

    @property
    def content(self) -> list[Content]:
        """What the speaker or the tool says, without the tool calls."""
        parts = self.result.content if self.result else self.parts
        return [part for part in parts if isinstance(part, Content)]

    @property
    def calls(self) -> list[ToolUse]:
        return [part for part in self.parts if isinstance(part, ToolUse)]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content if isinstance(part, Text))

    def chat_content(self) -> Any:
        match content := self.content:
            case [] if not self.listed:
                return None
            case [Text(text)] if not self.listed:
                return text
        return [_chat_part(part) for part in content]

    def as_chat(self) -> dict[str, Any]:
        if len(self.parts) == 1 and isinstance(only := self.parts[0], Text) and not self.listed:
            return {"role": self.role, "content": only.text, **self.extra}  # nearly every turn
        turn = {"role": self.role, "content": self.chat_content(), **self.extra}
        if result := self.result:
            turn |= _given(tool_call_id=result.call_id, name=result.name)
        if calls := self.calls:
            turn["tool_calls"] = [call.as_chat() for call in calls]
        return turn


def _chat_part(part: Content) -> Any:
    if not isinstance(part, Text):
        return part.as_chat()
    return part.as_chat()["text"] if part.bare else part.as_block()


def _content(item: Any) -> Content:
    bare = not isinstance(item, dict)
    extra: dict[str, Any] = {"type": "text", "text": item} if bare else dict(item)
    if "text" in extra:
        # Anything but a string, like a number, also stays in `extra` as it was written.
        text = extra.pop("text") if isinstance(extra["text"], str) else str(extra["text"])
        return Text(text, extra, bare)
    return _image(extra) or Opaque(extra)


def _image(part: Extra) -> Image | None:
    """None also for a provider's file id, which only that provider can resolve."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}, **extra}:
            options = {name: value for name, value in part["image_url"].items() if name != "url"}
            return Image(url, options, extra)
        case {"type": "image_url" | "input_image", "image_url": str(url), **extra}:
            return Image(url, _given(detail=extra.pop("detail", None)), extra)
        case {"type": "image", "source": {"url": str(url)}}:
            return Image(url, anthropic=part)
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return Image(f"data:{kind};base64,{data}", anthropic=part)
    return _gemini_image(part)


def _gemini_image(part: Extra) -> Image | None:
    """Gemini takes its keys in either case, and has the same parts for audio and documents."""
    for key in ("inlineData", "inline_data", "fileData", "file_data"):
        if isinstance(media := part.get(key), Mapping):
            kind = media.get("mimeType") or media.get("mime_type")
            link = media.get("fileUri") or media.get("file_uri")
            url = f"data:{kind};base64,{media['data']}" if "data" in media else link
            if isinstance(url, str) and str(kind).startswith("image/"):
                return Image(url, gemini=part)
    return None


def _tool_uses(written: Any) -> list[ToolUse]:
    """All of them, or none if one lacks a name."""
    calls = []
    for call in written if isinstance(written, list | tuple) else ():
        extra = dict(call) if isinstance(call, dict) else {}
        flat = "function" not in extra
        function = extra if flat else copy(extra.pop("function"))
        if not isinstance(function, dict) or "name" not in function:
            return []
        name, arguments = function.pop("name"), _take(function, "arguments")
        call_id = _take(extra, "id", absent="")
        calls.append(ToolUse(call_id, name, arguments, extra, flat, {} if flat else function))
    return calls


def _take(fields: dict[str, Any], key: str, absent: Any = None) -> Any:
    """Remove a field. One that holds the value for `absent` stays, to be written back."""
    return absent if fields.get(key, absent) == absent else fields.pop(key)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
