"""A case's system prompt and input where they are blocks, which must not be sent as JSON text."""

import re
from collections.abc import Collection
from typing import Any

from monitor.cases.exchanges import has_turns, is_turns
from monitor.cases.fields import Fields
from monitor.cases.prompts import MEDIA_KEYS, MEDIA_TYPES, ROLES, is_text
from monitor.cases.turns import REASONING, SPEAKERS, read_turns, text_of
from monitor.domain.values import PYTHON_LIST, structure_in
from monitor.errors import InputError

TYPED_BLOCKS = re.compile(r'\s*\[\s*\{.*"type"', re.S)
PYTHON_BLOCKS = re.compile(r"\s*\[\s*\{'(role|content|from|type|text)': .*\}\]\s*", re.S)
# The types of other blocks than text and media, and the keys of those that have no type.
OTHER_TYPES = (
    *("output_text", "refusal", *REASONING),
    *("tool_use", "tool_result", "tool_call", "tool_call_response", "blob", "uri"),
)
OTHER_KEYS = {"toolUse", "toolResult", "thought", "thought_signature", "thoughtSignature"}


def translate(fields: Fields, variables: Collection[str], has_prompt: bool) -> Fields:
    """Any other list or object is data, and comes back as it is."""
    if "system" not in variables:
        system = structure_in(fields.get("system"))
        _check_notation(system, "the system prompt")
        if isinstance(system, list | dict) and (text := _system_text(system)) is not None:
            fields = fields.with_roles(system=text)
    keys = fields.candidates("input")
    if len(keys) != 1 or any(name.startswith(f"{keys[0]}.") for name in variables):
        return fields
    given = structure_in(fields.get("input"))
    if has_prompt and isinstance(given, dict) and not _is_media(given):
        return fields  # the prompt shows it
    if not has_prompt:
        _check_notation(given, f"'{fields.names[keys[0]]}'")
        if _are_pairs(given):
            pairs = [{"role": role, "content": text} for role, text in given]
            return fields.with_roles(input=read_turns(pairs))
    if has_turns(given):
        name = fields.names[keys[0]]
        inner = next(key for key, value in given.items() if is_turns(value))
        raise InputError(
            f"'{name}' holds messages beside other data; send them alone with "
            f"`fields: {{input: {name}.{inner}}}`, or lay out its parts in a `prompt`"
        )
    turns = _turns(given)
    return fields if turns is None or turns == given else fields.with_roles(input=turns)


def are_blocks(value: Any) -> bool:
    """Whether a list is a message's content, and not data that has a `text` or a `type` too."""
    return isinstance(value, list) and any(
        _is_text_block(one)
        or _is_media(one)
        or (isinstance(one, dict) and (one.get("type") in OTHER_TYPES or one.keys() & OTHER_KEYS))
        for one in value
    )


def _check_notation(value: Any, name: str) -> None:
    if isinstance(value, str) and PYTHON_BLOCKS.fullmatch(value):
        raise InputError(f"{name} {PYTHON_LIST}; to send it as this text, name it in a template")


def _system_text(system: Any) -> str | None:
    match system:
        case {"parts": inner} | {"role": _, "content": inner} | [{"role": _, "content": inner}]:
            return inner if isinstance(inner, str) else _system_text(inner)
        case dict():
            return text_of([system]) if is_text(system) else None
    if not isinstance(system, list):
        raise InputError("the parts of the system prompt should be a list of texts")
    for number, block in enumerate(system, 1):
        is_marker = isinstance(block, dict) and "cachePoint" in block
        if not (isinstance(block, str) or is_marker or _is_text_block(block)):
            if not any(_is_text_block(one) or _is_media(one) for one in system):
                return None
            raise InputError(f"block {number} of the system prompt is not text")
    return text_of(system)


def _turns(given: Any) -> list[Any] | None:
    match given:
        case {"role": role, "content": _} | {"role": role, "parts": _} if role in ROLES:
            return _turns([given])
        case list() if is_turns(given):
            if all(map(_is_in_chats_notation, given)):
                return list(map(_with_blocks_read, given))
            return read_turns(given) if isinstance(given[0], dict) else None
        case dict() if "type" not in given:
            return None  # {"text": ...} alone is as likely a record to work on
    content = _content_in(given)
    return None if content is None else [{"role": "user", "content": content}]


def _is_in_chats_notation(turn: Any) -> bool:
    return isinstance(turn, dict) and "role" in turn and not ("parts" in turn or turn.get("images"))


def _are_pairs(given: Any) -> bool:
    """LangChain's short way to write messages, as `[role, text]`."""
    match given:
        case [*_, ["user" | "human", str()]]:
            return all(
                isinstance(one, list) and len(one) == 2 and one[0] in (*ROLES, *SPEAKERS)
                for one in given
            )
    return False


def _with_blocks_read(turn: dict[str, Any]) -> dict[str, Any]:
    """A message's content may be one block, or a list of them that a logger wrote as JSON."""
    content = None
    match turn.get("content"):
        case {"parts": blocks} | (dict() as blocks):
            content = _content_in(blocks)
        case str(text) if TYPED_BLOCKS.match(text):  # any other JSON is what the speaker said
            content = _content_in(structure_in(text))
        case list(blocks) if any(isinstance(one, str) for one in blocks):
            content = _content_in(blocks)
    return turn if content is None or turn["role"] == "tool" else turn | {"content": content}


def _content_in(value: Any) -> Any:
    """None unless the value is one block or a list of them."""
    blocks = value if isinstance(value, list) else [value]
    if any(map(_is_media, blocks)):  # beside an image, a bare text is a block too
        blocks = [{"type": "text", "text": one} if isinstance(one, str) else one for one in blocks]
    if not blocks or not all(_is_text_block(one) or _is_media(one) for one in blocks):
        return None
    return read_turns([{"role": "user", "content": blocks}])[0]["content"]


def _is_text_block(block: Any) -> bool:
    is_opentelemetrys = isinstance(block, dict) and block.keys() == {"type", "content"}
    return is_text(block) or (is_opentelemetrys and block["type"] == "text")


def _is_media(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    if "type" not in block:
        return len(block) == 1 and block.keys() <= MEDIA_KEYS
    return block["type"] in MEDIA_TYPES and (
        len(block) == 1
        or bool(block.keys() & {block["type"], "image_url", "source", "url", "path"})
    )
