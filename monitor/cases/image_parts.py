"""Images that a case names inside its messages or under another name, put where they belong."""

import re
from collections.abc import Collection
from typing import Any

from monitor.cases.fields import Fields
from monitor.cases.images import ImageReader
from monitor.cases.turns import image_part
from monitor.domain.values import is_empty, structure_in, texts_in
from monitor.errors import InputError

NAMES = ("image", "image_path", "image_paths", "image_file", "image_url", "image_urls", "img")
AN_IMAGE = re.compile(r"(?is)data:image/.*|https?://\S+|.+\.(png|jpe?g|gif|webp|bmp|tiff?|heic)")
REMOTE = re.compile(r"(?i)(?!file:)[a-z][a-z0-9+]+:")  # what the provider fetches or decodes
TOKEN = re.compile(r"\n?<image>\n?")  # LLaVA's mark for the place of an image


def choose_field(fields: Fields, variables: Collection[str]) -> Fields:
    """Gives the role `images` to a field such as `image`, unless a template uses it as text."""
    if fields.is_chosen("images") or fields.candidates("images"):
        return fields
    for key in NAMES:
        if key not in fields.values or key in variables or key not in fields.without_role():
            continue
        given = structure_in(fields.values[key])
        names = given if isinstance(given, list) else [given]
        if names and all(isinstance(one, str) and AN_IMAGE.fullmatch(one.strip()) for one in names):
            return fields.choosing("images", key)
        # Where the text has a place for an image, the field is one whatever it looks like.
        if names and not is_empty(given) and any(map(TOKEN.search, texts_in(fields.values))):
            return fields.choosing("images", key)
    return fields


def place(fields: Fields, reader: ImageReader, listed: Any) -> Fields:
    """With each local file in its message, and the `listed` images at the marks for them."""
    if len(fields.candidates("input")) != 1:
        return fields
    given = structure_in(fields.get("input"))
    if listed and isinstance(given, str) and TOKEN.search(given):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list) or not all(
        isinstance(one, dict) and "role" in one for one in given
    ):
        return fields
    _refuse_other_media(fields, given)
    waiting = [image.url for image in reader.read(listed)]
    number = len(waiting)
    turns = [_turn(turn, reader, waiting, has_tokens=number > 0) for turn in given]
    if 0 < len(waiting) < number:
        raise InputError(f"the case has {number} images, and places for {number - len(waiting)}")
    spent = fields.candidates("images") if number and not waiting else []
    return fields if turns == given else fields.with_roles(spent, input=turns)


def _refuse_other_media(fields: Fields, turns: list[dict[str, Any]]) -> None:
    for kind in ("audio", "video"):
        is_given = any(not is_empty(fields.values.get(key)) for key in (kind, f"{kind}s"))
        if is_given and any(f"<{kind}>" in str(turn.get("content")) for turn in turns):
            raise InputError(f"the case's {kind} cannot be sent; only images are read from files")


def _turn(
    turn: dict[str, Any], reader: ImageReader, waiting: list[str], has_tokens: bool
) -> dict[str, Any]:
    content = turn.get("content")
    if has_tokens and turn["role"] == "user" and isinstance(content, str) and TOKEN.search(content):
        first, *others = ({"type": "text", "text": text} for text in TOKEN.split(content))
        parts = [first, *(part for text in others for part in ({"type": "image"}, text))]
        content = [part for part in parts if "text" not in part or part["text"].strip()]
    if not isinstance(content, list):
        return turn
    return turn | {"content": [_part(part, reader, waiting) for part in content]}


def _part(part: Any, reader: ImageReader, waiting: list[str]) -> Any:
    if not isinstance(part, dict):
        return part
    # A table of parts gives each of them every key.
    match {key: value for key, value in part.items() if value is not None}:
        case {"type": "image", **others} if others.keys() <= {"index"}:
            if not waiting:
                raise InputError("a message has a place for an image that `images` does not give")
            return image_part(waiting.pop(0))
        case {"image_url": str(name) | {"url": str(name)}} | {
            "type": "image",
            "source": {"url": str(name)},
        } if REMOTE.match(name):
            return part
        case (
            {"image_url": str(name) | {"url": str(name)}}
            | {"image": str(name)}
            | {"type": "image", "url": str(name)}
            | {"type": "image", "path": str(name)}
            | {"type": "image", "source": str(name) | {"url": str(name)} | {"path": str(name)}}
        ):
            (image,) = reader.read([name.removeprefix("file://")])
            inner = part["image_url"] if isinstance(part.get("image_url"), dict) else part
            detail = {"detail": inner["detail"]} if inner.get("detail") else {}
            return {"type": "image_url", "image_url": {"url": image.url} | detail}
        case {"type": "audio" | "video" | "document" | "file" as kind}:
            path = part.get(kind, part.get("path"))
            if isinstance(path, str) and not REMOTE.match(path):
                cause = f"the {kind} {path!r:.80} cannot be sent; only images are read from files"
                raise InputError(cause)
    return part
