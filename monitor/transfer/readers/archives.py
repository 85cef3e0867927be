"""Unpacking gzip and zip files within limits."""

import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from monitor.errors import InputError

MAX_UNPACKED = 2**30  # bytes, of all that is unpacked for one run
MAX_DIRECTORY = 16 * 2**20  # bytes of a zip's list of members, which is held in memory
MAX_RATIO = 1040  # by which gzip can shrink anything
CHUNK = 2**20
TOO_LARGE = "unpacked, the results are larger than 1 GiB"


class Allowance:
    """What may still be unpacked."""

    def __init__(self) -> None:
        self._left = MAX_UNPACKED

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise InputError(TOO_LARGE)

    def check_gzip(self, path: Path) -> None:
        """A gzip ends with its size, unless it was cut off."""
        with path.open("rb") as file:
            packed = file.seek(-4, io.SEEK_END)
            declared = int.from_bytes(file.read(), "little")
        if self._left < declared <= packed * MAX_RATIO:
            raise InputError(f"{TOO_LARGE}, or the gzip file is cut short")

    def copy(self, source: IO[bytes], target: IO[bytes]) -> None:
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
def open_gzip(path: Path) -> Iterator[IO[bytes]]:
    import gzip

    try:
        with gzip.open(path) as file:
            yield cast(IO[bytes], file)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("the gzip file is damaged or cut short") from None
