"""Putting shell variables in place of an endpoint's secrets.

A secret is replaced by a marker before the request is encoded. Markers are letters and digits, so
every encoding leaves them as they are, and they are random, so no case's text can hold one.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import starmap
from secrets import token_hex
from typing import Any
from urllib.parse import unquote_plus

from monitor.config.application import OPTION, SECRET_KEY
from monitor.config.path_secrets import secrets_in_path
from monitor.config.quoting import SECRET_NAME, SECRET_SHAPE
from monitor.config.templates import PLACEHOLDER
from monitor.config.variables import VARIABLE, Filling
from monitor.domain.secret_params import SECRET_PARAM
from monitor.endpoints.http import PUBLIC_NAMES, SCHEME
from monitor.endpoints.redaction import EVERYDAY_TEXT, is_label

AS_CONFIGURED = "as in the config"
# Within an argument or a value: `postgres://me:SECRET@host` and `Authorization: Bearer SECRET`.
EMBEDDED = re.compile(r"(?<=://)[^/?@\s]+(?=@)|(?<=\bBearer )[\w.~+/=-]{8,}")


class Variables:
    def __init__(self, fillings: Mapping[str, Sequence[Filling]], mounted: Iterable[str]) -> None:
        """`fillings` are the config's, and `mounted` is what files gave to this endpoint."""
        self.purposes: dict[str, str] = {}  # by name
        self._nonce = token_hex(8)
        self._names: dict[str, str] = {}  # by value
        self._references: list[str] = []  # what follows the `$`, for each marker
        self._fillings = dict(fillings) | dict(starmap(_stripped, fillings.items()))
        self._own = {
            text[one.start : one.end].strip(): one.name
            for text, some in fillings.items()
            for one in some
            if one.name
        }
        self._mounted = set(mounted)

    def marker(self, name: str, purpose: str, value: str = "", trim: str = "") -> str:
        """The config's own name for the value comes before `name`. `trim` is for the shell."""
        if value in self._names:
            name = self._names[value]
        else:
            if unset := VARIABLE.fullmatch(value):
                name = unset[2] or name
            name = (value and self._own.get(value)) or re.sub(r"\W", "_", name, flags=re.ASCII)
            while name in self.purposes:
                name += "_2"
            self.purposes[name] = purpose
            if value:
                self._names[value] = name
        self._references.append(f"{{{name}{trim}}}" if trim else name)
        return f"v{self._nonce}n{len(self._references) - 1}v"

    def split(self, text: str) -> list[str]:
        """Literal text and references to variables in turn."""
        pieces = re.split(rf"v{self._nonce}n(\d+)v", text)
        pieces[1::2] = [self._references[int(number)] for number in pieces[1::2]]
        return pieces

    def fillings_of(self, setting: str) -> Sequence[Filling]:
        return self._fillings.get(setting, ())

    def in_variable(
        self, name: str | None, value: str, *, trim: str = "", is_whole: bool = True
    ) -> str:
        """For what a variable or a file gave, or a part of that."""
        if PLACEHOLDER.search(value) or not is_whole:
            return self._hide("PART", name or "SECRET", value, "that part of")
        return self.marker(name or "SECRET", AS_CONFIGURED, value, trim)

    def in_text(self, text: str) -> str:
        """For any text, even a case's: the variables' values, unless they could be any words."""
        return self._replace(text, {*self._own, *self._names})

    def in_plain(self, setting: str) -> str:
        """For a setting that is no secret by its name. Whatever a variable gave may be one."""
        for one in reversed(self.fillings_of(setting)):
            marker = self.in_variable(one.name, setting[one.start : one.end])
            setting = setting[: one.start] + marker + setting[one.end :]
        return self.in_text(self._unset(setting))

    def in_query(self, query: str) -> str:
        pairs = (pair.partition("=") for pair in query.split("&"))
        return "&".join(name + sign + self._in_query(name, value) for name, sign, value in pairs)

    def in_header(self, name: str, value: str) -> str:
        if self._is_public(name, value):
            return self.in_plain(value)
        found = SCHEME.match(value)
        scheme = found[0] if found else ""
        if any(one.start < len(scheme) for one in self.fillings_of(value)):
            scheme = ""  # the variable holds it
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
        # A whole body from one variable has been parsed, so its texts are found one by one.
        for whole, variable in self._own.items():
            if PLACEHOLDER.search(whole) and body in whole:
                return self.in_variable(variable, body, is_whole=False)
        return self.in_setting("BODY", name, body) if name else self._in_form("BODY", body)

    def in_params(self, params: Any, name: str = "", *, is_application: bool) -> Any:
        """A wire format may read a param, so one that is no secret by name waits for `in_json`."""
        hide = partial(self.in_params, is_application=is_application)
        if isinstance(params, dict):
            return {key: hide(item, key) for key, item in params.items()}
        if isinstance(params, list):
            return [hide(item, name) for item in params]
        if not isinstance(params, str):
            return params
        if SECRET_PARAM.search(name):
            return self._hide("PARAM", name, params)
        return self.in_plain(params) if is_application else params

    def in_json(self, body: str, settings: Iterable[str]) -> str:
        """For a body that is encoded already, and may hold these settings as strings."""
        for setting in settings:
            if self.fillings_of(setting) and (encoded := json.dumps(setting)) in body:
                body = body.replace(encoded, json.dumps(self.in_plain(setting)))
        return self.in_text(body)

    def trace(self, stored: Any, configured: Any, name: str = "") -> None:
        """Note each of a run's params that came from a variable which has changed or is unset."""
        if isinstance(stored, dict) and isinstance(configured, dict):
            for key in stored.keys() & configured.keys():
                self.trace(stored[key], configured[key], key)
        elif isinstance(stored, list) and isinstance(configured, list):
            for item, today in zip(stored, configured, strict=False):
                self.trace(item, today, name)
        elif isinstance(stored, str) and isinstance(configured, str) and stored != configured:
            unset = VARIABLE.fullmatch(configured)
            if self.fillings_of(configured) or VARIABLE.search(configured):
                variable = (unset and unset[2]) or f"PARAM_{name}".upper()
                self._fillings[stored] = [Filling(variable, 0, len(stored))]

    def in_command(self, command: Iterable[str]) -> list[str]:
        kept, name = [], ""
        for argument in map(self.in_plain, command):
            if not (option := OPTION.fullmatch(argument)):
                argument, name = self.in_setting("ARG", name, argument), ""
            elif option[2] is None:
                argument, name = argument, option[1]
            else:
                argument, name = f"{option[1]}={self.in_setting('ARG', option[1], option[2])}", ""
            kept.append(argument)
        return kept

    def in_setting(self, place: str, name: str, value: str) -> str:
        """Of an application. Whatever came from a variable may be a secret, under any name."""
        if SECRET_KEY.search(name):
            return self._hide(place, name, value)
        value = self.in_plain(value)
        value = EMBEDDED.sub(lambda found: self._hide(place, "credentials", found[0]), value)
        address, mark, query = value.partition("?")
        for secret in secrets_in_path(address) if re.fullmatch(r"https?://\S+", address) else ():
            address = address.replace(f"/{secret}", f"/{self._hide(place, 'path', secret)}")
        return (
            address + mark + self._in_form(place, query)
            if mark and "://" in address
            else address + mark + query
        )

    def _in_form(self, place: str, form: str) -> str:
        form = self.in_plain(form)
        pairs = (pair.partition("=") for pair in form.split("&"))
        return "&".join(
            self.in_setting(place, "", name) + sign + self.in_setting(place, name, value)
            for name, sign, value in pairs
        )

    def _in_query(self, name: str, value: str) -> str:
        if self._is_public(name, unquote_plus(value)):
            return self.in_plain(value)
        return self._hide("QUERY", name, value)

    def _is_public(self, name: str, value: str) -> bool:
        if PLACEHOLDER.search(value):
            fixed = PLACEHOLDER.sub("", value)
            return not (SECRET_NAME.search(name) or SECRET_SHAPE.search(fixed))
        return name.lower() in PUBLIC_NAMES or is_label(name, value)

    def _hide(self, place: str, name: str, value: str, what: str = "the value of") -> str:
        """All of the value, except what a case fills in."""
        name = name.lstrip("-")
        variable, purpose = f"{place}_{name}".upper(), f"{what} {name}"
        pieces = re.split(rf"(\{{\{{.*?\}}\}}|v{self._nonce}n\d+v)", value)
        if not (PLACEHOLDER.search(value) or self._nonce in value):
            pieces = [value]
        pieces[::2] = [piece and self.marker(variable, purpose, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def _unset(self, text: str) -> str:
        """The config keeps `${NAME}` as it is written if it has no value."""
        return VARIABLE.sub(lambda found: self.marker("SECRET", AS_CONFIGURED, found[0]), text)

    def _replace(self, text: str, values: set[str]) -> str:
        distinct = {
            one for one in values | self._mounted if one and not EVERYDAY_TEXT.fullmatch(one)
        }
        for value in sorted(distinct | ({text} & self._mounted), key=len, reverse=True):
            if value in text:
                text = text.replace(value, self.marker("SECRET", AS_CONFIGURED, value))
        return text


def _stripped(text: str, fillings: Sequence[Filling]) -> tuple[str, list[Filling]]:
    """As the config keeps an address or a header."""
    kept, lead = text.strip(), len(text) - len(text.lstrip())
    return kept, [
        Filling(one.name, max(one.start - lead, 0), min(one.end - lead, len(kept)))
        for one in fillings
    ]
