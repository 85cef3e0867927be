"""Making a private file that appears under its name only when it is whole and on the disk."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from monitor.errors import InputError

PREFIX = ".driftbell-partial-"
PRIVATE = 0o600
NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)
EXISTS = "the file exists; name a new one"


@contextmanager
def new_file(file: Path) -> Iterator[Path]:
    """Yield an empty file to fill, in a folder of its own. Nobody's file is ever replaced."""
    if os.path.lexists(file):
        raise InputError(EXISTS, file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(file.parent)
        with (
            tempfile.TemporaryDirectory(prefix=PREFIX, dir=file.parent) as folder,
            _opened(Path(folder)) as descriptor,
        ):
            with suppress(OSError):  # where there are no locks, nothing counts as abandoned either
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            partial = Path(folder, "partial")
            partial.touch(PRIVATE)
            yield partial
            with _opened(partial) as written:
                os.fsync(written)
            _publish(partial, file)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", file) from None


def _publish(partial: Path, file: Path) -> None:
    try:
        try:
            os.link(partial, file)
        except OSError as error:
            if error.errno not in NO_HARD_LINKS:
                raise
            file.touch(PRIVATE, exist_ok=False)  # claims the name
            partial.replace(file)
    except FileExistsError:
        raise InputError(EXISTS, file) from None
    try:
        with _opened(file.parent) as folder:
            os.fsync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EACCES):  # some folders cannot be synced
            file.unlink()
            raise


def _remove_abandoned(parent: Path) -> None:
    """What a process that was killed has left. An empty folder may be about to be locked."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError), _opened(folder) as descriptor:
            if any(folder.iterdir()):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
