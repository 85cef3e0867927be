"""Unpacking gzip and zip files within limits."""

import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from monitor.errors import InputError

MAX_UNPACKED = 2**30  # bytes, of all that is unpacked for one run
MAX_DIRECTORY = 16 * 2**20  # bytes of a zip's list of members, which is held in memory
CHUNK = 2**20


class Allowance:
    """What may still be unpacked."""

    def __init__(self) -> None:
        self._left = MAX_UNPACKED

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise InputError(f"unpacked, the results are larger than {MAX_UNPACKED / 2**30:g} GiB")

    def copy(self, source: IO[bytes] | io.BufferedIOBase, target: IO[bytes]) -> None:
        while chunk := source.read(CHUNK):
            self.take(len(chunk))
            target.write(chunk)


class _ShortReads(io.BufferedReader):
    """zipfile reads its directory in one call, before anyone can count the members."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_DIRECTORY:
            raise InputError("the zip file has too many members")
        return super().read(size)


@contextmanager
def open_zip(path: Path) -> Iterator[Any]:
    """A member never gives more bytes than it declares."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile
    from lzma import LZMAError

    try:
        with _ShortReads(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise InputError("the zip file is encrypted")
            yield archive
    except (zipfile.BadZipFile, ZstdError, LZMAError, zlib.error, EOFError, NotImplementedError):
        raise InputError("the zip file is damaged or cut short") from None


@contextmanager
def open_gzip(path: Path) -> Iterator[io.BufferedIOBase]:
    import gzip

    try:
        with gzip.open(path) as file:
            yield file
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("the gzip file is damaged or cut short") from None
