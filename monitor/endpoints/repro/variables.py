"""Putting shell variables in place of an endpoint's secrets.

A secret is replaced by a marker before the request is encoded. Markers are letters and digits, so
every encoding leaves them as they are, and they are random, so no case's text can hold one.
"""

import re
from collections.abc import Iterable, Mapping
from secrets import token_hex
from typing import Any
from urllib.parse import unquote, unquote_plus

from monitor.config.application import OPTION, SECRET_KEY
from monitor.config.quoting import SECRET_NAME, SECRET_SHAPE
from monitor.config.templates import PLACEHOLDER
from monitor.config.variables import VARIABLE
from monitor.endpoints.http import PUBLIC_NAMES, SCHEME
from monitor.endpoints.redaction import EVERYDAY_TEXT, is_label

ADDRESS = re.compile(r"(\w+://)(?:([^/?]*)@)?([^/?]*)([^?]*)(\??)(.*)", re.S)
AROUND_PLACEHOLDERS = re.compile(r"(\{\{.*?\}\})")
# A gateway may take a provider's key as a param. `prompt_cache_key` and `eos_token` are no secrets.
SECRET_PARAM = re.compile(
    r"((api|access|session|auth)[-_]?(key|token)|secret|password|authorization)$", re.I
)
# Within an argument or a value: `postgres://me:SECRET@host` and `Authorization: Bearer SECRET`.
EMBEDDED = re.compile(r"(?<=://)[^/?@\s]+(?=@)|(?<=\bBearer )[\w.~+/=-]{8,}")


class Variables:
    def __init__(self, expanded: Mapping[str, str], mounted: Iterable[str]) -> None:
        """`expanded` has the config's own variables by name, and `mounted` what its files gave."""
        self.purposes: dict[str, str] = {}  # by name
        self._nonce = token_hex(8)
        self._names: dict[str, str] = {}  # by value
        self._own = {value.strip(): name for name, value in expanded.items()}
        self._known = {value for value, name in self._own.items() if SECRET_NAME.search(name)}
        self._mounted = set(mounted)

    def marker(self, name: str, purpose: str, value: str = "") -> str:
        """The config's own name for the value comes before `name`."""
        if value not in self._names:
            if unset := VARIABLE.fullmatch(value):
                name = unset[2] or name
            name = (value and self._own.get(value)) or re.sub(r"\W", "_", name, flags=re.ASCII)
            while name in self.purposes:
                name += "_2"
            self.purposes[name] = purpose
            if value:
                self._names[value] = name
        return f"v{self._nonce}n{list(self.purposes).index(self._names.get(value, name))}v"

    def split(self, text: str) -> list[str]:
        """Literal text and variables' names in turn."""
        pieces, names = re.split(rf"v{self._nonce}n(\d+)v", text), list(self.purposes)
        pieces[1::2] = [names[int(number)] for number in pieces[1::2]]
        return pieces

    def in_text(self, text: str) -> str:
        """For any text, even a case's: only values that are known to be secrets."""
        return self._replace(text, {*self._known, *self._names})

    def in_url(self, url: str, *, is_application: bool) -> tuple[str, str | None]:
        """The address without its credentials, and those as `user:password`."""
        found = ADDRESS.fullmatch(url)
        assert found  # the config has checked it
        scheme, credentials, host, path, mark, query = found.groups()
        if credentials:
            user, _, password = map(unquote, credentials.partition(":"))
            user = user and self.marker("URL_USER", "the user in the address", user)
            password = password and self.marker("URL_PASSWORD", "its password", password)
            credentials = f"{user}:{password}"
        pairs = (pair.partition("=") for pair in query.split("&"))
        query = "&".join(name + sign + self._in_query(name, value) for name, sign, value in pairs)
        path = self.in_setting("URL", "", path) if is_application else self._unset(path)
        return scheme + host + self.in_text(path) + mark + query, credentials or None

    def in_header(self, name: str, value: str) -> str:
        if self._is_public(name, value):
            return self.in_text(self._unset(value))
        found = SCHEME.match(value)
        scheme = found[0] if found else ""
        return scheme + self._hide("HEADER", name, value.removeprefix(scheme))

    def in_body(self, body: Any, name: str = "") -> Any:
        if isinstance(body, dict):
            return {key: self.in_body(item, str(key)) for key, item in body.items()}
        if isinstance(body, list):
            return [self.in_body(item, name) for item in body]
        if type(body) is int and SECRET_KEY.search(name) and not EVERYDAY_TEXT.fullmatch(str(body)):
            body = str(body)
        if not isinstance(body, str):
            return body
        return self.in_setting("BODY", name, body) if name else self._in_form("BODY", body)

    def in_params(self, params: Any, name: str = "") -> Any:
        if isinstance(params, dict):
            return {key: self.in_params(item, key) for key, item in params.items()}
        is_secret = isinstance(params, str) and SECRET_PARAM.search(name)
        return self._hide("PARAM", name, params) if is_secret else params

    def in_command(self, command: Iterable[str]) -> list[str]:
        kept, name = [], ""
        for argument in command:
            if not (option := OPTION.fullmatch(argument)):
                argument, name = self.in_setting("ARG", name, argument), ""
            elif option[2] is None:
                argument, name = self.in_text(argument), option[1]
            else:
                argument, name = f"{option[1]}={self.in_setting('ARG', option[1], option[2])}", ""
            kept.append(argument)
        return kept

    def in_setting(self, place: str, name: str, value: str) -> str:
        """Of an application. Whatever came from a variable may be a secret, under any name."""
        if SECRET_KEY.search(name):
            return self._hide(place, name, value)
        value = self._replace(self._unset(value), {*self._own, *self._names})
        value = EMBEDDED.sub(lambda found: self._hide(place, "credentials", found[0]), value)
        address, mark, query = value.partition("?")
        return address + mark + self._in_form(place, query) if mark and "://" in address else value

    def _in_form(self, place: str, form: str) -> str:
        form = self._replace(form, {value for value in self._own if re.search("[&=]", value)})
        pairs = (pair.partition("=") for pair in form.split("&"))
        return "&".join(
            self.in_setting(place, "", name) + sign + self.in_setting(place, name, value)
            for name, sign, value in pairs
        )

    def _in_query(self, name: str, value: str) -> str:
        if self._is_public(name, unquote_plus(value)):
            return self.in_text(self._unset(value))
        return self._hide("QUERY", name, value)

    def _is_public(self, name: str, value: str) -> bool:
        if PLACEHOLDER.search(value):
            fixed = PLACEHOLDER.sub("", value)
            return not (SECRET_NAME.search(name) or SECRET_SHAPE.search(fixed))
        return name.lower() in PUBLIC_NAMES or is_label(name, value)

    def _hide(self, place: str, name: str, value: str) -> str:
        """All of the value, except what a case fills in."""
        name = name.lstrip("-")
        variable, purpose = f"{place}_{name}".upper(), f"the value of {name}"
        pieces = AROUND_PLACEHOLDERS.split(value) if PLACEHOLDER.search(value) else [value]
        pieces[::2] = [
            self.marker(variable, purpose, piece) if piece and self._nonce not in piece else piece
            for piece in pieces[::2]
        ]
        return "".join(pieces)

    def _unset(self, text: str) -> str:
        """The config keeps `${NAME}` as it is written if it has no value."""
        return VARIABLE.sub(lambda found: self.marker("SECRET", "as in the config", found[0]), text)

    def _replace(self, text: str, values: set[str]) -> str:
        distinct = {
            one for one in values | self._mounted if one and not EVERYDAY_TEXT.fullmatch(one)
        }
        for value in sorted(distinct | ({text} & self._mounted), key=len, reverse=True):
            if value in text:
                text = text.replace(value, self.marker("SECRET", "as in the config", value))
        return text
