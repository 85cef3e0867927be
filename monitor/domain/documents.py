"""Finding a part of an application's reply with JMESPath."""

import json
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from pydantic import AfterValidator

from monitor.formats import shorten

SHAPE_DEPTH = 4
SHAPE_LENGTH = 260
KINDS = {str: "text", bool: "boolean", int: "number", float: "number", type(None): "null"}


def _compiles(path: str) -> str:
    try:
        jmespath.compile(path)
    except (JMESPathError, RecursionError):
        raise ValueError(
            'should be a JMESPath like data.answer, choices[0].text or "a-key"'
        ) from None
    return path


JmesPath = Annotated[str, AfterValidator(_compiles)]


def parse(text: str) -> Any:
    """The value that a text spells in JSON, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def search(path: str, document: Any) -> Any:
    """None if nothing matches, for which a filter or a projection gives an empty list."""
    found = _evaluate(path, document)
    return None if found == [] else found


def find(path: str, document: Any) -> Any:
    """Raises ValueError, with the document's shape and none of its values, if nothing matches."""
    if (found := _evaluate(path, document)) is None:
        raise no_match(path, document)
    return found


def _evaluate(path: str, document: Any) -> Any:
    try:
        return jmespath.search(path, document)
    except (JMESPathTypeError, TypeError):  # as from a function that is given a missing part
        return None


def no_match(path: str, document: Any) -> ValueError:
    if isinstance(document, str):
        return ValueError(f"'{path}' matches nothing, since the reply is plain text and not JSON")
    shapes = (_shape(document, depth) for depth in range(SHAPE_DEPTH, 1, -1))
    shape = next((one for one in shapes if len(one) <= SHAPE_LENGTH), _shape(document, 1))
    return ValueError(f"'{path}' matches nothing in a reply like {shorten(shape, SHAPE_LENGTH)}")


def _shape(value: Any, depth: int) -> str:
    if isinstance(value, dict):
        parts = (f"{key}: {_shape(item, depth - 1)}" for key, item in value.items())
        return "{" + (", ".join(parts) if depth else "…") + "}"
    if isinstance(value, list):
        return "[" + ((_shape(value[0], depth - 1) if depth else "…") if value else "") + "]"
    return KINDS[type(value)]
