"""Settings as they may be stored and shown, to tell what an edit changed.

A key can stand under any name, and rotating it is an edit. So a value is shown only if it is
plainly no secret. Any other becomes a mark, which differs if the value does.
"""

import re
from collections.abc import Callable
from typing import Any

from monitor.config.quoting import HIDDEN, SECRET_SHAPE
from monitor.domain.hashes import digest

MARK = re.compile(HIDDEN + "[0-9a-f]{6}")
PROMPT_NAMES = ("prompt", "system", "system_prompt", "instructions", "template")
KEY_IN_A_PROMPT = re.compile(r"\b(?=[\w-]*\d)(?=[\w-]*[a-z])[\w-]{16,}|(?<=bearer )\S{8,}", re.I)
# As a whole word of a name, so that `max_tokens` and `author` are none.
SECRET_WORD = re.compile(
    r"(api)?keys?|token|secrets?|auth|authorization|cookies?|pass(word|wd|phrase)?|pin"
    r"|sig|signature|credentials?|session|headers",
    re.I,
)
PART = r"(?:[A-Z]?[a-z]{1,19}+|[A-Z]{1,8})"
NUMBER = r"(?:\d{1,7}|20\d{6})"  # or a date
# Such as OpenAI, qwen3, 8B and 8x7b.
PLAIN_WORD = re.compile(rf"{PART}{{1,3}}|{PART}?{NUMBER}|{NUMBER}{PART}|[a-z\d]{{1,4}}")


def shown_settings(value: Any, is_secret: Callable[[str], bool], path: tuple[str, ...] = ()) -> Any:
    """`is_secret` knows some texts for secrets, as those that came from a variable."""
    if isinstance(value, dict):
        return {
            _shown_name(str(key)): shown_settings(item, is_secret, (*path, str(key)))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [shown_settings(item, is_secret, path) for item in value]
    if value is None or isinstance(value, bool | float):
        return value
    if _names_a_secret(path) or (isinstance(value, str) and is_secret(value)):
        return _mark(value)
    if isinstance(value, str) and path[-1] in PROMPT_NAMES:
        return KEY_IN_A_PROMPT.sub(lambda key: _mark(key[0]), value)
    return value if _is_plain(str(value)) else _mark(value)


def without_marks(text: str) -> str:
    return MARK.sub(HIDDEN, text)


def _mark(value: Any) -> str:
    return HIDDEN + digest(value, 6)


def _shown_name(name: str) -> str:
    return _mark(name) if SECRET_SHAPE.search(name) else name


def _names_a_secret(path: tuple[str, ...]) -> bool:
    return any(SECRET_WORD.fullmatch(word) for word in re.findall(PART, " ".join(path)))


def _is_plain(text: str) -> bool:
    words = re.findall(r"[A-Za-z0-9]+", text)
    return not SECRET_SHAPE.search(text) and all(map(PLAIN_WORD.fullmatch, words))
