"""The one grammar of templates, in eval sets and applications: `{{path}}` or `{{path | json}}`."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from monitor.domain.values import as_text, structure_in

PLACEHOLDER = re.compile(r'\{\{\s*(?P<name>\w[^{}"]*?)\s*(?P<json>\|\s*json\s*)?\}\}')
INDEX = re.compile(r"-?[0-9]{1,9}")
BRACKETED_INDEX = re.compile(r"\[(-?[0-9]+)\]")
WORD_BREAK = re.compile(r"(?<=[^\s_])[\s_-]+")
INVISIBLE = re.compile("[\ufeff\u200b]")


def paths_in(template: str) -> list[str]:
    return [found["name"] for found in PLACEHOLDER.finditer(template)]


def fill(template: str, value_of: Callable[[str], Any], escape: Callable[[str], str] = str) -> str:
    """In one pass, so that braces in a case's own text stay as they are."""
    return PLACEHOLDER.sub(lambda found: escape(as_text(value_of(found["name"]))), template)


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What two spellings of a name share: `Best Answer ` and `best_answer`."""
    text = INVISIBLE.sub("", unicodedata.normalize("NFKC", name))
    return WORD_BREAK.sub("_", text.strip().casefold())


def steps_of(path: str) -> list[str]:
    """`a.b[0]` and `a.b.0` are one path."""
    return [name_key(step) for step in _dotted(path).split(".")]


def value_at(value: Any, path: str) -> Any:
    """Raises LookupError. A text that holds JSON can be entered too."""
    value = structure_in(value)
    first, dot, rest = _dotted(path).partition(".")
    if isinstance(value, list) and INDEX.fullmatch(first.strip()):
        found = value[int(first)]
    elif isinstance(value, Mapping):
        if (key := _key_for(path, value)) is not None:  # a name may hold a dot itself
            return value[key]
        if (key := _key_for(first, value)) is None:
            raise LookupError(path)
        found = value[key]
    else:
        raise LookupError(path)
    return value_at(found, rest) if dot else found


def _dotted(path: str) -> str:
    return BRACKETED_INDEX.sub(r".\1", path)


def _key_for(name: str, mapping: Mapping[str, Any]) -> str | None:
    if name in mapping:
        return name
    return {name_key(key): key for key in mapping}.get(name_key(name))
