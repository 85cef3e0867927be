"""The part of a tool's settings that can change an answer."""

import json
import re
from typing import Any

# The model is what we measure. The rest say only how it is reached, and may hold secrets.
LEFT_OUT = re.compile(
    r"(?i)model|provider|api_?(key|host|base).*|.*(url|headers|timeout|retries|secret|password)"
    r"|(access|auth|bearer|session)_?token|auth|organization|base_?path|(input|output)?cost"
    r"|(max|adaptive)_connections|batch|cache|cache_prompt"
)
ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # in how Python shows an object
URL = re.compile(r"(?i)((?:http|ws)s?://)(?:[^\s/?#]*@)?([^\s?#]*)\S*")
# Not a prompt that starts with a switch, as in "/no_think Say yes/no".
ABSOLUTE_PATH = re.compile(
    r"(?:file://)?(?:[A-Za-z]:)?[/\\][^\s/\\]+[/\\](?:.*[/\\])?([^\s/\\]+)/?"
)
MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
PASSING = re.compile(
    r"\b[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\b"  # a uuid
    r"|\b\d{4}[-/]\d\d?[-/]\d\d?T?|\b\d\d?[./]\d\d?[./]\d{4}\b"
    rf"|\b(?:\d\d? {MONTH}|{MONTH}(?: \d\d?(?:st|nd|rd|th)?)?),? \d{{4}}\b"
    r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
    r"|(?:(?<=file://)|(?<![\w:/.@+~-]))/(?:[\w.@+~-]+/)+"  # the folders of an absolute path
)


def steady(text: str) -> str:
    """Text to hash, without the dates, times, uuids and folders that may be new in each run."""
    return PASSING.sub("", text)


def without_keys(text: str) -> str:
    """A URL's userinfo and query may hold a key."""
    return URL.sub(r"\1\2", text)


def settings_of(value: Any) -> str:
    """As text to hash, which is the same for two identical runs."""
    return ADDRESS.sub("", json.dumps(_kept(value), sort_keys=True))


def kept_settings(value: dict[str, Any]) -> dict[str, Any]:
    """The same as a structure. It may still hold secrets."""
    kept: dict[str, Any] = json.loads(settings_of(value))
    return kept


def _kept(value: Any) -> Any:
    """A setting with no value is left out, so a tool's new release can add some."""
    if isinstance(value, list):
        return [_kept(item) for item in value]
    if isinstance(value, dict):
        kept = {key: _kept(item) for key, item in value.items() if not LEFT_OUT.fullmatch(key)}
        return {key: item for key, item in kept.items() if item not in (None, {}, [])}
    if isinstance(value, str):
        if path := ABSOLUTE_PATH.fullmatch(value):  # which differs between checkouts
            return path[1]
        if URL.fullmatch(value):
            return without_keys(value)
    return value
