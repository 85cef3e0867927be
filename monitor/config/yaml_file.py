"""Reading a YAML settings file so that every mistake can be given its line."""

import re
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.errors import InputError, suggest

KeyPath = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 10_000_000
MAX_VALUES = 1_000_000  # counted after aliases are expanded, which is how a small file explodes
MAX_DEPTH = 64
# YAML 1.1 also reads `no`, `12:30`, `007` and dates as other types, to users' surprise.
TYPED_SCALAR = re.compile(r"true|false|null|~|[-+]?(0|[1-9]\d*)?(\.\d+)?(e[-+]?\d+)?", re.I)
MERGE_TAG = "tag:yaml.org,2002:merge"


@dataclass
class YamlFile:
    """A file's plain data, and the line of each key."""

    path: Path | str
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def line(self, keys: Sequence[str | int]) -> int | None:
        """The line of the deepest of `keys` that the file holds."""
        found: KeyPath = ()
        for key in keys:
            if (*found, key) in self.lines:
                found = (*found, key)
        return self.lines.get(found)

    def error(self, keys: Sequence[str | int], cause: str) -> InputError:
        where = ".".join(map(str, keys))
        return InputError(f"{where}: {cause}" if where else cause, self.path, self.line(keys))

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate({} if self.data is None else self.data)
        except ValidationError as failure:
            # A misspelt key also shows up as a missing one; the misspelling is the cause.
            first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
            raise self._explain(model, first) from None

    def _explain(self, model: type[BaseModel], error: ErrorDetails) -> InputError:
        keys = [key for key in error["loc"] if not str(key).startswith("[")]  # union branch tags
        if error["type"] == "extra_forbidden":
            *parent, name = keys
            cause = f"unknown key '{name}'{suggest(str(name), _valid_keys(model, parent))}"
            where = ".".join(map(str, parent))
            return InputError(f"{where}: {cause}" if where else cause, self.path, self.line(keys))
        if error["type"] == "missing":
            return self.error(keys[:-1], f"the key '{keys[-1]}' is missing")
        if error["type"] == "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            given = str(error["input"])
            return self.error(keys, f"'{given}' is not valid{suggest(given, choices)}")
        if error["type"] in ("model_type", "dict_type"):
            return self.error(keys, "should be a mapping of keys to values")
        return self.error(keys, error["msg"].removeprefix("Value error, ").removeprefix("Input "))


def read_yaml(path: Path) -> YamlFile:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is larger than {MAX_BYTES // 1_000_000} MB", path)
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", path) from None
    file = YamlFile(path)
    try:
        node = yaml.compose(_decode(raw), Loader=yaml.SafeLoader)
        file.data = None if node is None else _plain(node, (), file)
    except yaml.MarkedYAMLError as error:
        # The parser's own text quotes the line, which may hold a key.
        mark = error.problem_mark
        cause = f"invalid YAML: {error.problem}"
        if "'\\t'" in cause:
            cause += " (indent with spaces, not tabs)"
        elif error.context_mark and error.context:
            cause += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(cause, path, mark.line + 1 if mark else None) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"not a YAML text file: {str(error).splitlines()[0]}", path) from None
    except RecursionError:
        raise InputError(f"nested deeper than {MAX_DEPTH} levels", path) from None
    return file


def _decode(raw: bytes) -> str:
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
        return raw.decode("utf-16")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252")


def _plain(node: yaml.Node, keys: KeyPath, file: YamlFile) -> Any:
    file.lines.setdefault(keys, node.start_mark.line + 1)
    if len(keys) > MAX_DEPTH or len(file.lines) > MAX_VALUES:
        raise InputError("nested too deeply, or too many values", file.path, file.lines[keys])
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*keys, index), file) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, value in _entries(node, file).values():
            file.lines[(*keys, key.value)] = key.start_mark.line + 1
            mapping[key.value] = _plain(value, (*keys, key.value), file)
        return mapping
    assert isinstance(node, yaml.ScalarNode)
    return _scalar(node.value) if node.style is None else node.value


def _entries(node: yaml.Node, file: YamlFile) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's keys and values, with `<<` merges applied and duplicates refused."""
    if not isinstance(node, yaml.MappingNode):
        raise InputError("only a mapping can be merged", file.path, node.start_mark.line + 1)
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if key.tag == MERGE_TAG:
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = _entries(source, file) | merged
        elif not isinstance(key, yaml.ScalarNode):
            raise InputError("a value that starts with {{ needs quotes", file.path, line)
        elif key.value in own:
            first = own[key.value][0].start_mark.line + 1
            raise InputError(f"the key '{key.value}' is already on line {first}", file.path, line)
        else:
            own[key.value] = (key, value)
    return merged | own


def _scalar(text: str) -> Any:
    if not TYPED_SCALAR.fullmatch(text):
        return text
    words = {"true": True, "false": False, "null": None, "~": None, "": None}
    if text.lower() in words:
        return words[text.lower()]
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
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
