"""The one place where a user's file becomes text."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from monitor.errors import InputError

MAX_BYTES = 256_000_000  # of a file that is held in memory whole
UTF_8 = "utf-8-sig"  # with or without a byte-order mark
GZIP = b"\x1f\x8b"
# What a failed checkout or download, or a word processor, leaves in a data file's place.
NOT_DATA = {
    rb"version https://git-lfs\.": "this is a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)": "this is a web page, not the data; download the raw file",
    rb"\{\\rtf": "this is rich text; save it as plain text",
}
OPENING_FENCE = re.compile(r"(\s*)```[\w-]*[ \t]*(?=\n)")
# UTF-16 with no byte-order mark is often valid UTF-8 too, with a NUL beside each letter.
WIDE_TEXT = re.compile(r"(?s)\0.\0")
# Where a user names a file's encoding.
ENCODING_KEY = "the eval set's `encoding`"
ENCODING_FLAG = "--encoding"

_stamps: ContextVar[dict[Path, object] | None] = ContextVar("stamps", default=None)


def read_text(
    path: Path, encoding: str | None = None, *, named_by: str | None = None, limit: int = MAX_BYTES
) -> str:
    """A file's text, with `\\n` for every line end. See `open_text`."""
    with open_text(path, encoding, named_by=named_by, limit=limit) as file:
        text = file.read().lstrip("\ufeff")
    # Python's csv module writes \r\r\n on Windows unless it is told not to.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def without_fence(text: str) -> str:
    """For data that was copied from a chat. The fence's line stays, so that line numbers hold."""
    opening = OPENING_FENCE.match(text)
    if opening and text.rstrip().endswith("\n```"):
        return opening[1] + text[opening.end() :].rstrip().removesuffix("```")
    return text


@contextmanager
def open_text(
    path: Path, encoding: str | None, *, named_by: str | None, limit: int | None = None
) -> Iterator[io.TextIOWrapper]:
    """A file in UTF-8 or in `encoding`, with its line ends as they were saved.

    `named_by` is the setting that gives the encoding, if there is one, for the error's advice.
    """
    codec = codec_name(encoding or UTF_8)
    with open_bytes(path, limit) as raw:
        start = raw.read(1000)
        if codec != UTF_8 and start.startswith(codecs.BOM_UTF8):
            raise InputError(
                f"the file is marked as UTF-8, not {codec}; remove {named_by}", path, 1
            )
        if WIDE_TEXT.search(start.decode(codec, "replace")):
            raise _not_text(raw, path, codec, named_by)
        raw.seek(0)
        with io.TextIOWrapper(raw, codec, newline="") as file:
            try:
                yield file
            except UnicodeError:
                raise _not_text(raw, path, codec, named_by) from None


def _not_text(raw: BinaryIO, path: Path, codec: str, named_by: str | None) -> InputError:
    raw.seek(0)
    data, line = raw.read(), 1
    cause, example = f"the file is not {codec.removesuffix('-sig')} text", "cp1252"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and codec != "utf-16":
        cause, example = f"{cause}, and seems to be UTF-16", "utf-16"
    elif WIDE_TEXT.search(data[:1000].decode("latin-1")):
        cause, example = f"{cause}; it may be binary, packed or UTF-16", "utf-16-le"
    else:
        try:
            data.decode(codec)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(codec, "replace")
            line += len(re.findall(r"\r*\n|\r", before))
            cause += f" at the byte 0x{error.object[error.start]:02X} on this line"
    cause += "; save it as UTF-8"
    if named_by:
        cause += f", or if all of it has another encoding, set {named_by}, such as {example}"
    return InputError(cause, path, line)


@contextmanager
def open_bytes(path: Path, limit: int | None = MAX_BYTES) -> Iterator[BinaryIO]:
    """A gzipped file is unpacked, whatever its name."""
    try:
        note_reading(path)
        if limit and path.stat().st_size > limit:
            raise InputError(f"the file is larger than the limit of {limit // 10**6} MB", path)
        with path.open("rb") as file:
            raw = file if file.seekable() else io.BytesIO(file.read())  # a pipe
            if raw.read(len(GZIP)) == GZIP:
                raw = _unpacked(raw, path, limit or MAX_BYTES)
            raw.seek(0)
            start = raw.read(1000)
            for pattern, cause in NOT_DATA.items():
                if re.match(pattern, start):
                    raise InputError(cause, path, 1)
            raw.seek(0)
            yield raw
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", path) from None


def _unpacked(packed: BinaryIO, path: Path, limit: int) -> io.BytesIO:
    packed.seek(0)
    unpacked = io.BytesIO()
    try:
        with gzip.open(packed) as file:
            while unpacked.write(file.read(1 << 20)):
                if unpacked.tell() > limit:
                    cause = f"unpacked, the file is larger than the limit of {limit // 10**6} MB"
                    raise InputError(cause, path)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("the gzip file is damaged or cut short", path) from None
    return unpacked


def owner_only(path: str | Path, flags: int) -> int:
    """An `opener` for `open`. A file that it creates is for its owner alone from the start."""
    return os.open(path, flags, 0o600)


def format_of(path: Path) -> str:
    """The suffix that says what a file holds: `.jsonl` for `Cases.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # also refuses codecs such as base64, which make no text
    except (LookupError, ValueError):
        cause = f"there is no encoding '{encoding}'; name one such as utf-8, cp1252 or shift_jis"
        raise InputError(cause) from None
    name = codecs.lookup(encoding).name
    return UTF_8 if name == "utf-8" else name


@contextmanager
def files_read() -> Iterator[dict[Path, object]]:
    """Collects the files that are read within the block, each with its stamp.

    The stamp is from before the first reading, so that any later edit shows as a change.
    """
    stamps: dict[Path, object] = {}
    token = _stamps.set(stamps)
    try:
        yield stamps
    finally:
        _stamps.reset(token)


def note_reading(path: Path) -> None:
    """`open_bytes` does this. Call it before a file is read in any other way."""
    stamps = _stamps.get()
    if stamps is not None and path not in stamps:
        stamps[path] = stamp_of(path)


def file_stamps(files: Iterable[Path]) -> list[object]:
    """For each file, a value that changes when it does."""
    return [stamp_of(file) for file in files]


def stamp_of(file: Path) -> object:
    if not file.is_file():
        return None
    status = file.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino
