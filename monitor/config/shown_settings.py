"""Settings as they may be stored and shown, to tell what an edit changed.

A key can stand under any name, and rotating it is an edit. So a value is shown only if it is
plainly no secret. Any other becomes a mark, which differs if the value does.
"""

import re
from collections.abc import Callable
from typing import Any

from monitor.config.quoting import HIDDEN, SECRET_NAME, SECRET_SHAPE
from monitor.domain.hashes import digest

MARK = re.compile(HIDDEN + "[0-9a-f]{6}")
PROMPT_NAME = re.compile(r"(prompt|system|template|instructions)$", re.I)
WORD = re.compile(r"[A-Za-z0-9]+")
PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,19}|[A-Z]{1,8}|\d{1,7}|[a-z\d]{1,4}")


def shown_settings(
    value: Any, is_secret: Callable[[str], bool] = lambda _: False, path: str = ""
) -> Any:
    """`is_secret` knows some texts for secrets, as those that came from a variable."""
    if isinstance(value, dict):
        return {
            key: shown_settings(item, is_secret, f"{path}.{key}") for key, item in value.items()
        }
    if isinstance(value, list):
        return [shown_settings(item, is_secret, path) for item in value]
    if isinstance(value, str):
        is_shown = not is_secret(value) and _is_plain(value, path)
    else:
        is_shown = not isinstance(value, int) or _has_plain_words(str(value))
    return value if is_shown else HIDDEN + digest(value, 6)


def without_marks(text: str) -> str:
    return MARK.sub(HIDDEN, text)


def _is_plain(text: str, path: str) -> bool:
    if SECRET_NAME.search(path):
        return False
    if PROMPT_NAME.search(path):
        return True
    return not SECRET_SHAPE.search(text) and _has_plain_words(text)


def _has_plain_words(text: str) -> bool:
    return all(PLAIN_WORD.fullmatch(word) for word in WORD.findall(text))
