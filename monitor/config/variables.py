"""`${NAME}` and `${file:PATH}` in the config, and secrets that follow their files."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, SecretStr

from monitor.config.quoting import HIDDEN, SECRET_SHAPE
from monitor.config.yaml_file import KeyPath
from monitor.errors import InputError
from monitor.files import read_text, stamp_of

log = logging.getLogger(__name__)

VARIABLE = re.compile(r"\$(\$?)\{(?:([A-Za-z_]\w*)(?::-([^}]*))?|file:([^}]*))\}")
TYPED_AS_IS = ("prompt", "system", "grader")  # of an inline eval set
MAX_FILE_BYTES = 1_000_000


class Unset(NamedTuple):
    name: str  # what stands between the braces
    cause: str


class Filling(NamedTuple):
    """The stretch of a setting's text that a variable or a file gave."""

    name: str | None  # None for a file
    start: int
    end: int


class FileSecret(SecretStr):
    """Read at each use. While its file is unusable, as in mid-rotation, the last value stands."""

    def __init__(self, value: str, read: Callable[[], str]) -> None:
        super().__init__(value)
        self._read, self._warned = read, False

    def get_secret_value(self) -> str:
        try:
            value = self._read()
            if _is_one_line(self._secret_value) and not _is_one_line(value):
                raise InputError("a rotated secret holds a line break or a character outside ASCII")
        except InputError as error:
            if not self._warned:
                log.warning("%s; the value from before stays in use", error)
            self._warned = True
        else:
            self._secret_value, self._warned = value, False
        return self._secret_value


class Expander:
    """Fills in a config's values, and remembers where each came from.

    Without `variables`, it fills in only files.
    """

    def __init__(self, variables: Mapping[str, str] | None, folder: Path) -> None:
        self._variables, self._folder = variables, folder
        self._from_files: dict[KeyPath, str] = {}  # as written
        self._mounted: list[tuple[KeyPath, str]] = []
        self.unset: dict[KeyPath, Unset] = {}
        self.written: dict[str, str] = {}  # how each expanded value stands in the file
        self.fillings: dict[str, list[Filling]] = {}  # by the text that holds them
        self.files: dict[Path, object] = {}  # each with its stamp from before it was read

    def expand(self, value: Any, keys: KeyPath = ()) -> Any:
        if len(keys) == 4 and keys[2] == "evalset" and keys[3] in TYPED_AS_IS:
            return value
        if isinstance(value, dict):
            return {
                key: self.expand(item, (*keys, key))
                for key, item in value.items()
                # An empty section is an absent one, but `null` in params is for the endpoint.
                if item is not None or len(keys) > 2
            }
        if isinstance(value, list):
            return [self.expand(item, (*keys, at)) for at, item in enumerate(value)]
        if not isinstance(value, str):
            return value

        fillings: list[Filling] = []
        growth = 0

        def substitute(match: re.Match[str]) -> str:
            nonlocal growth
            is_file = match[4] is not None and not match[1]
            if is_file:
                self._from_files[keys] = value
                path = self._path(match[4])
                self.files.setdefault(path, stamp_of(path))
            try:
                found = self._value(match)
            except InputError as error:
                self.unset[keys] = Unset(match[0][2:-1], error.cause)
                return match[0]
            if is_file and "model" not in keys[2:3]:
                self._mounted.append((keys, found))
            if is_file or (not match[1] and match[2] in (self._variables or {})):
                start = match.start() + growth
                fillings.append(Filling(match[2], start, start + len(found)))
            growth += len(found) - len(match[0])
            return found

        if (expanded := VARIABLE.sub(substitute, value)) != value and expanded:
            self.written[expanded] = HIDDEN if SECRET_SHAPE.search(value) else value
        if fillings:
            self.fillings[expanded] = fillings
        return expanded

    def follow_files(self, value: Any, keys: KeyPath = ()) -> Any:
        """The validated config, with a FileSecret for each secret that came from a file."""
        if isinstance(value, SecretStr):
            # In a short form, such as a channel's bare URL, the text stands one level up.
            written = self._from_files.get(keys) or self._from_files.get(keys[:-1])
            if written:
                return FileSecret(value.get_secret_value(), partial(self._read_again, written))
        elif any(path[: len(keys)] == keys for path in self._from_files):
            if isinstance(value, BaseModel):
                given = {key: item for key, item in value if key in value.model_fields_set}
                return value.model_copy(update=self.follow_files(given, keys))
            if isinstance(value, dict):
                return {key: self.follow_files(item, (*keys, key)) for key, item in value.items()}
            if isinstance(value, list):
                return [self.follow_files(item, (*keys, at)) for at, item in enumerate(value)]
        return value

    def mounted_under(self, *keys: str) -> list[str]:
        """What files gave to the settings below these keys."""
        return [value for path, value in self._mounted if path[: len(keys)] == keys]

    def _read_again(self, written: str) -> str:
        return VARIABLE.sub(self._value, written).strip()

    def _value(self, match: re.Match[str]) -> str:
        escaped, name, default, file = match.groups()
        if file is None and self._variables is None:
            return match[0]
        if escaped:
            return match[0][1:]
        if file is not None:
            try:
                return _read(self._path(file))
            except InputError as error:
                raise InputError(f"{match[0]}: {error.cause}") from None
        if (value := (self._variables or {}).get(name, default)) is None:
            raise InputError(f"{match[0]} is not set; export it or put it in .env")
        return str(value)

    def _path(self, written: str) -> Path:
        # Path.expanduser raises for an unknown user.
        return self._folder / os.path.expanduser(written.strip())  # noqa: PTH111


def _read(path: Path) -> str:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise InputError("this is a folder, pipe or device, not a file")
    if not (text := read_text(path, limit=MAX_FILE_BYTES).strip()):
        raise InputError("the file is empty")
    return text


def _is_one_line(text: str) -> bool:
    return text.isascii() and text.isprintable()
