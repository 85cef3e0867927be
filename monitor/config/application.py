"""The notation of an application's settings: its body, reply paths and secrets."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote_plus

from monitor.config.quoting import HIDDEN
from monitor.config.section import Section
from monitor.config.templates import PLACEHOLDER
from monitor.domain.documents import JmesPath

# Narrower than for headers, since a body has keys like `max_tokens`, `author` and `passage`.
SECRET_KEY = re.compile(
    r"(key|token|secret|password|signature|sig|auth|authorization|credentials?)$", re.I
)
OPTION = re.compile(r"(--?[\w-]+|\w+(?==))(?:=(.*))?", re.S)


class ReplyPaths(Section):
    """Each key is a [JMESPath](https://jmespath.org) into the JSON that comes back."""

    text: JmesPath | None = None
    """The answer. Without it, the whole reply is the answer, which suits plain text."""

    delta: JmesPath | None = None
    """The piece of the answer in each event of a stream."""

    error: JmesPath | None = None
    """If this is there and is not false or empty, the call is an error."""

    model: JmesPath | None = None
    """The version that served the reply: a model's name, or your own release number."""

    ttft_ms: JmesPath | None = None
    """The time to the first token, for an application that measures it."""

    input_tokens: JmesPath | None = None
    """The prompt's tokens. With both counts, the endpoint's `price` gives the cost."""

    output_tokens: JmesPath | None = None
    """The reply's tokens."""

    cost_usd: JmesPath | None = None
    """The cost of the call. It is not used if the endpoint has a `price`."""


def read_body(body: Any, content_type: str) -> Any:
    """JSON that is written as one text becomes a structure, so that it is filled in as one."""
    if not isinstance(body, str) or PLACEHOLDER.fullmatch(body):
        return body
    looks_like_json = re.match(r'\s*(\{\s*"|\[\s*["{])', body)
    if "json" not in content_type and (content_type or not looks_like_json):
        return body
    try:
        return json.loads(body)
    except ValueError:
        raise ValueError(
            'the body is not valid JSON; write it like {question: "{{input}}"}, '
            "with each placeholder in quotes"
        ) from None


class Secrets:
    """Takes the values with a secret's name out of settings, and keeps them in `found`."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def from_url(self, url: str) -> str:
        address, mark, query = re.sub(r"^(\w+://)[^/?]*@", r"\1", url).partition("?")
        return address + mark + self._from_form(query)

    def from_body(self, body: Any, name: str = "") -> Any:
        if isinstance(body, dict):
            return {key: self.from_body(item, key) for key, item in body.items()}
        if isinstance(body, list):
            return [self.from_body(item, name) for item in body]
        if isinstance(body, str):
            return self._hide(name, body) if name else self._from_form(body)
        return body

    def from_command(self, command: Iterable[str]) -> list[str]:
        kept, name = [], ""
        for argument in command:
            if not (option := OPTION.fullmatch(argument)):
                argument, name = self._hide(name, argument), ""
            elif option[2] is None:
                name = option[1]
            else:
                argument, name = f"{option[1]}={self._hide(option[1], option[2])}", ""
            kept.append(argument)
        return kept

    def known(self, setting: Any, values: Sequence[str]) -> Any:
        """Takes out these values, whatever their names."""
        self.found += [value for value in values if value not in self.found]
        if isinstance(setting, dict):
            return {key: self.known(item, values) for key, item in setting.items()}
        if isinstance(setting, list):
            return [self.known(item, values) for item in setting]
        for value in values if isinstance(setting, str) else ():
            setting = setting.replace(value, HIDDEN)
        return setting

    def _from_form(self, form: str) -> str:
        pairs = (pair.partition("=") for pair in form.split("&"))
        return "&".join(
            name + sign + self._hide(name, unquote_plus(value)) for name, sign, value in pairs
        )

    def _hide(self, name: str, value: str) -> str:
        if not (value and SECRET_KEY.search(name)) or PLACEHOLDER.search(value):
            return value
        self.found.append(value)
        return HIDDEN
