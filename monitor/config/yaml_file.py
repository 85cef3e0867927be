"""A settings file, checked so that every mistake is given its line."""

import re
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.quoting import HIDDEN, SECRET_SHAPE, replace_value, shown_key
from monitor.config.yaml_reader import Unquoted, YamlList, YamlMapping, read_documents
from monitor.domain.values import SpeltNumber, texts_in
from monitor.errors import InputError, suggest
from monitor.files import read_text, without_fence

KeyPath = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

NO_SPACE = "has no value; put a space after the colon"
MAX_BYTES = 10_000_000
MAX_VALUES = 2_000_000  # keys included, with aliases expanded
# YAML 1.1 also reads `no`, `12:30`, `007` and dates as other types, to users' surprise.
TYPED_SCALAR = re.compile(r"true|false|null|~|[-+]?(0|[1-9]\d*)?(\.\d+)?(e[-+]?\d+)?", re.I)


class _Spelt:
    """A number such as `3.10` or `+47`, which is unchanged where a setting takes text."""

    text: str

    def __str__(self) -> str:  # which is how pydantic makes text of a number
        return self.text


class _Decimal(_Spelt, SpeltNumber):
    pass


class _Integer(_Spelt, int):
    pass


@dataclass
class YamlFile:
    """A file's plain data, and the line of each key."""

    path: Path | str
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    stand_ins: dict[str, str] = field(default_factory=dict, repr=False)  # for values never quoted
    origins: dict[KeyPath, KeyPath] = field(default_factory=dict)  # of sections made from another

    def as_written(self, keys: Sequence[str | int]) -> KeyPath:
        section = tuple(keys[:2])
        return (*self.origins.get(section, section), *keys[2:])

    def line(self, keys: Sequence[str | int]) -> int | None:
        """The line of the deepest of `keys` that the file holds."""
        found: KeyPath = ()
        for key in keys:
            if (*found, key) in self.lines:
                found = (*found, key)
        return self.lines.get(found)

    def error(self, keys: Sequence[str | int], cause: str) -> InputError:
        """The cause may quote the value at `keys`. What could be a secret is taken out here."""
        keys = self.as_written(keys)
        for text in texts_in(self._value(keys)):
            if text in self.stand_ins or SECRET_SHAPE.search(text):
                cause = replace_value(cause, text, self.stand_ins.get(text, HIDDEN))
        return InputError(self._placed(keys, cause), self.path, self.line(keys), keys=tuple(keys))

    def _value(self, keys: Sequence[str | int]) -> Any:
        value = self.data
        for key in keys:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return ""  # a default, or a short form such as a channel's bare URL
        return value

    def _shown(self, keys: Sequence[str | int]) -> str:
        """The last of `keys`, or as much of it as cannot be a secret."""
        key, value = str(keys[-1]), self._value(keys)
        is_section = isinstance(value, dict | list) and re.fullmatch(r"[\w.@:+-]+", key)
        if is_section or isinstance(keys[-1], int):
            return key
        return shown_key(key, has_value=value is not None)

    def _placed(self, keys: Sequence[str | int], cause: str) -> str:
        where = ".".join(self._shown(keys[: at + 1]) for at in range(len(keys)))
        return f"{where}: {cause}" if where else cause

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate({} if self.data is None else self.data)
        except ValidationError as failure:
            # A misspelt key also shows up as a missing one; the misspelling is the cause.
            first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
            raise self._explain(model, first) from None

    def _explain(self, model: type[BaseModel], error: ErrorDetails) -> InputError:
        keys = [key for key in error["loc"] if not str(key).startswith("[")]  # union branch tags
        if keys and ":" in str(keys[-1]) and self._value(keys) is None:
            return self.error(keys, NO_SPACE)
        if error["type"] == "extra_forbidden":
            *parent, name = keys
            hint = suggest(str(name), set(_valid_keys(model, parent)) - {str(name)})
            cause = f"unknown key '{self._shown(keys)}'{hint}"
            return InputError(self._placed(parent, cause), self.path, self.line(keys))
        if error["type"] == "missing":
            return self.error(keys[:-1], f"the key '{keys[-1]}' is missing")
        if error["type"] == "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            if not isinstance(error["input"], str | int | float):
                return self.error(keys, f"should be one of {', '.join(choices)}")
            given = str(error["input"])
            return self.error(keys, f"'{given}' is not valid{suggest(given, choices)}")
        if error["type"] in ("model_type", "dict_type"):
            return self.error(keys, "should be a mapping of keys to values")
        if error["type"] == "value_error" and isinstance(error["input"], dict | list):
            error["msg"] = error["msg"].replace(str(error["input"]), HIDDEN)
        return self.error(keys, error["msg"].removeprefix("Value error, ").removeprefix("Input "))


def read_yaml(path: Path) -> YamlFile:
    text = without_fence(read_text(path, limit=MAX_BYTES))
    file = YamlFile(path)
    for line, document in read_documents(text, path, MAX_VALUES):
        if file.lines:
            raise InputError("a second document starts here; remove the --- above it", path, line)
        file.lines[()] = line
        file.data = _typed(document, (), file.lines)
    return file


def _typed(value: Any, keys: KeyPath, lines: dict[KeyPath, int]) -> Any:
    """Also notes in `lines` where each key and item stands."""
    if isinstance(value, YamlMapping):
        lines |= {(*keys, key): line for key, line in value.lines.items()}
        return {key: _typed(item, (*keys, key), lines) for key, item in value.items()}
    if isinstance(value, YamlList):
        lines |= {(*keys, at): line for at, line in enumerate(value.lines)}
        return [_typed(item, (*keys, at), lines) for at, item in enumerate(value)]
    return _scalar(str(value)) if isinstance(value, Unquoted) else value


def _scalar(text: str) -> Any:
    if not TYPED_SCALAR.fullmatch(text):
        return text
    words = {"true": True, "false": False, "null": None, "~": None, "": None}
    if text.lower() in words:
        return words[text.lower()]
    for plain, spelt in ((int, _Integer), (float, _Decimal)):
        try:
            number = plain(text)
        except ValueError:
            continue
        if repr(number) == text:
            return number
        kept = spelt(text)
        kept.text = text
        return kept
    return text


def _valid_keys(annotation: Any, keys: Sequence[str | int]) -> Iterator[str]:
    """The keys that the section at `keys` accepts."""
    origin = get_origin(annotation)
    if origin in (Union, types.UnionType, Annotated):
        for branch in get_args(annotation):
            yield from _valid_keys(branch, keys)
    elif origin in (dict, list) and keys:
        yield from _valid_keys(get_args(annotation)[-1], keys[1:])
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not keys:
            yield from annotation.model_fields
        elif known := annotation.model_fields.get(str(keys[0])):
            yield from _valid_keys(known.annotation, keys[1:])
