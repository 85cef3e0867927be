"""Keeping a SQLite database for its owner alone."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from monitor.errors import InputError
from monitor.files import owner_only

SUFFIXES = ("", "-wal", "-shm", "-journal", ".lock")


def create_private(file: Path) -> None:
    """SQLite gives the files that it makes beside this one the same mode."""
    try:
        file.parent.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot create the database's folder: {error.strerror}"
        raise InputError(cause, file.parent) from None
    # Never an existing file: closing it would drop the locks that SQLite holds in this process.
    with suppress(OSError):  # another process was first, or SQLite will say what is wrong
        os.close(owner_only(file.resolve(), os.O_CREAT | os.O_EXCL))


def open_lock(file: Path) -> TextIO:
    """Open the database's lock file, which is made if it is missing."""
    path = Path(f"{file.resolve()}.lock")
    with suppress(OSError), open(path, "x", opener=owner_only) as made:
        # One that root makes must not lock the database's owner out.
        os.fchown(made.fileno(), file.stat().st_uid, -1)
    return open(path, "a", opener=owner_only)


def make_private(file: Path) -> None:
    """Files of another owner stay as they are, since we may reach them only through their group."""
    for suffix in SUFFIXES:
        path = Path(f"{file.resolve()}{suffix}")
        with suppress(OSError):  # it is absent, or its file system has no modes
            status = path.stat()
            if status.st_uid == os.geteuid() and status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                path.chmod(status.st_mode & stat.S_IRWXU)
