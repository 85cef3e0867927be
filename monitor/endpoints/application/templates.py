"""Filling an application's URL, headers and body from a case, whose text must stay data."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any
from urllib.parse import quote, urlencode

from monitor.config.application import read_body
from monitor.config.endpoint import EndpointConfig
from monitor.config.templates import PLACEHOLDER, fill, name_key, value_at
from monitor.domain import documents
from monitor.domain.message import Text
from monitor.domain.request import Request
from monitor.domain.values import as_text, structure_in, texts_in
from monitor.errors import suggest

PROMPT_NAMES = ("input", "messages", "conversation")
PRINTABLE = "".join(map(chr, range(32, 127)))
MAX_URL = 65_000  # httpx takes little more
DOT_SEGMENT = re.compile(r"/\.\.?(?=/|$)")

in_url = partial(quote, safe="")
in_header = partial(quote, safe=PRINTABLE)


@dataclass(frozen=True, slots=True)
class Filled:
    url: str
    headers: Mapping[str, str]  # only those that hold a placeholder
    body: bytes | None


class Templates:
    def __init__(self, config: EndpointConfig) -> None:
        self._url, self._names = config.url, config.placeholders
        self._body = read_body(config.body, config.content_type)
        if config.api == "command" and self._body is None:
            self._body, self._names = "{{conversation}}", ["conversation"]
        self.headers = {
            name: text
            for name, value in config.headers.items()
            if PLACEHOLDER.search(text := value.get_secret_value())
        }
        usual = "text/plain; charset=utf-8" if isinstance(self._body, str) else "application/json"
        self.content_type = config.content_type or usual

    @property
    def sends_prompt(self) -> bool:
        return any(name_key(name) in PROMPT_NAMES for name in self._names)

    @property
    def case_fields(self) -> list[str]:
        return [name for name in self._names if not name.startswith("params.")]

    @property
    def has_session(self) -> bool:
        return any(name_key(name) == "session" for name in self._names)

    def fill(self, request: Request) -> Filled:
        """Raises ValueError for a case that does not fit. The message quotes none of its text."""
        values = {name: _value(name, request) for name in self._names}
        parts = (part for message in request.messages for part in message.content)
        if "messages" not in values and not all(isinstance(part, Text) for part in parts):
            raise ValueError("it holds more than text, and only {{messages}} can send that")
        self._check_turns(request, values)
        url = fill(self._url, values.get, in_url)
        if len(url) > MAX_URL:
            raise ValueError("it is too long for a URL; send it in the body")
        if _dot_segments(url) > _dot_segments(self._url):
            raise ValueError("a value of . or .. would lead to another path")
        headers = {name: fill(text, values.get, in_header) for name, text in self.headers.items()}
        return Filled(url, headers, None if self._body is None else self._encode(values))

    def _check_turns(self, request: Request, values: Mapping[str, Any]) -> None:
        """An answer to the last turn alone would be graded as if it had seen the others."""
        turns = [one for one in request.messages if one.role not in ("system", "developer")]
        others = [value for name, value in values.items() if name_key(name) != "input"]
        has_input = len(others) < len(values)
        if has_input:
            last = next((one for one in reversed(turns) if one.role == "user"), None)
            turns = [one for one in turns if one is not last]
        if has_input and self.has_session:
            turns = [one for one in turns if one.role not in ("user", "assistant")]
        elif not has_input and len(turns) < 2:
            return
        sent = "\n".join(texts_in([structure_in(value) for value in others]))
        if "messages" not in values and any(one.text not in sent for one in turns):
            raise ValueError(
                "it has earlier turns that would never be sent; send {{messages}} or "
                "{{conversation}}, or add {{session}} to send the user's turns one by one"
            )

    def _encode(self, values: Mapping[str, Any]) -> bytes:
        body, is_form = self._body, "urlencoded" in self.content_type
        if is_form and isinstance(body, dict):
            form = _structure(body, values).items()
            pairs = [(name, one) for name, value in form for one in _form_values(value)]
            return urlencode(pairs).encode()
        if "json" in self.content_type or not isinstance(body, str):
            return json.dumps(_structure(body, values), allow_nan=False, default=dict).encode()
        escaped: Callable[[str], str] = str
        if is_form or "xml" in self.content_type:
            escaped = in_url if is_form else escape
        return fill(body, values.get, escaped).encode()


def _structure(template: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(template, dict):
        return {key: _structure(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_structure(item, values) for item in template]
    if not isinstance(template, str):
        return template
    alone = PLACEHOLDER.fullmatch(template)
    if alone and (alone["json"] or alone["name"] == "messages"):
        value = values[alone["name"]]
        return documents.parse(value) if isinstance(value, str) else value
    return fill(template, values.get)


def _form_values(value: Any) -> list[str]:
    """A list of plain values repeats its name, and any other structure is sent as JSON."""
    is_plain = isinstance(value, list) and not any(isinstance(one, dict | list) for one in value)
    return [as_text(one) for one in (value if is_plain else [value])]


def _dot_segments(url: str) -> int:
    return len(DOT_SEGMENT.findall(url.partition("?")[0]))


def _value(name: str, request: Request) -> Any:
    if name_key(name) == "input":
        return next((one.text for one in reversed(request.messages) if one.role == "user"), "")
    if name == "messages":
        return [message.as_chat() for message in request.messages]
    try:
        found = value_at({"params": request.params, **request.fields}, name)
        # Cases with an empty cell for it must not share one.
        return request.session if name_key(name) == "session" and found in (None, "") else found
    except LookupError:
        if name == "conversation":
            return _conversation(request)
        if name_key(name) == "session":
            return request.session
        hint = suggest(name, ["input", "messages", "session", *request.fields])
        raise ValueError(f"it has no field for {{{{{name}}}}}{hint}") from None


def _conversation(request: Request) -> str:
    """As one text. The speakers are named only if the model has had a turn."""
    if all(message.role in ("system", "developer", "user") for message in request.messages):
        return "\n\n".join(message.text for message in request.messages)
    return "\n\n".join(f"{message.role}: {message.text}" for message in request.messages)
