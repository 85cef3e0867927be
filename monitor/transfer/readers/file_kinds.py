"""What can be told of a file without reading its results."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.transfer.readers.archives import open_gzip, open_zip
from monitor.transfer.readers.inspect_log import invocation, is_inspect_archive, open_header
from monitor.transfer.readers.recognising import HEAD, Format, format_of

MAX_MEMBERS = 10_000  # of all the bundles of one run
# What Python raises on content of an unexpected shape.
MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
FAULTS = (InputError, OSError, *MISSHAPEN)


def file_format(path: Path, name: str | None = None) -> Format | None:
    with path.open("rb") as file:
        return format_of(file.read(HEAD), name or path.name)


def is_result_file(path: Path) -> bool:
    """True also for one that is empty or cut off, so that its fault is told."""
    try:
        if not path.is_file():
            return False
        if (kind := unzipped_format(path, path.name)) != "zip" or file_format(path) == "gzip":
            return kind is not None
        with open_zip(path) as archive:
            return is_inspect_archive(archive) or any(result_members(archive))
    except FAULTS:
        return format_of(b"", path.name) is not None


def result_files_in(folder: Path) -> list[Path]:
    return sorted(filter(is_result_file, folder.rglob("*")))


def files_named(paths: Iterable[Path]) -> list[Path]:
    """As a person names them: files of any kind, and folders for the result files in them."""
    found = []
    for path in paths:
        if not (own := result_files_in(path) if path.is_dir() else [path]):
            raise InputError("the folder holds no result file", path)
        found += own
    return list(dict.fromkeys(found))


def is_of_a_tool(path: Path) -> bool:
    """Anything else is left to the reader of results CSVs, which says what is wrong with it."""
    is_named_csv = ".csv" in map(str.lower, path.suffixes)
    try:
        if not path.is_file():
            return False
        kind = unzipped_format(path, path.name)
    except FAULTS:
        kind = "stub"
    if kind in (None, "stub"):
        return not is_named_csv and format_of(b"", path.name) is not None
    return kind != "csv"


def invocation_of(path: Path) -> str | None:
    """An id that the Inspect logs of one command share."""
    with suppress(*FAULTS):  # a fault is told when the file is read
        if (kind := file_format(path)) == "zip":
            with open_zip(path) as archive:
                if is_inspect_archive(archive):
                    with open_header(archive) as header:
                        return invocation(header)
        elif unzipped_format(path, path.name) == "inspect":
            with open_gzip(path) if kind == "gzip" else path.open("rb") as file:
                return invocation(file)
    return None


def result_members(archive: Any) -> Iterator[Any]:
    for member in archive.infolist()[:MAX_MEMBERS]:
        if not member.is_dir():
            with archive.open(member) as file:
                if format_of(file.read(HEAD), member.filename):
                    yield member


def unzipped_format(path: Path, name: str) -> Format | None:
    """That of what a gzip holds."""
    if (kind := file_format(path, name)) != "gzip":
        return kind
    with open_gzip(path) as file:
        return format_of(file.read(HEAD), name.removesuffix(".gz"))
