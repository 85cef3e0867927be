"""Finding the built sandbox, or building it once.

The file is native code, so it is read only where no other user could have written it.
"""

import gzip
import logging
import os
import platform
import stat
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from monitor.domain.hashes import digest
from monitor.errors import CannotMeasureError
from monitor.formats import shorten
from monitor.graders.sandbox import build

log = logging.getLogger(__name__)

SHARED_FOLDER = Path(sys.prefix, "share", "driftbell")


def compiled_sandbox() -> bytes:
    if compiled := read_built(SHARED_FOLDER):
        return compiled
    try:
        return load_or_build(user_folder())
    except (OSError, RuntimeError) as error:  # the latter if the user has no home
        log.warning("the Python sandbox cannot be kept; set XDG_CACHE_HOME: %s", error)
    with tempfile.TemporaryDirectory() as folder:
        return load_or_build(Path(folder))


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "driftbell")


def file_name() -> str:
    """Changes with anything that the build depends on."""
    sources = [file.read_text("utf-8") for file in (build.GUEST, Path(build.__file__))]
    tools = [version("componentize-py"), version("wasmtime")]
    return f"sandbox-{digest([sources, tools, sys.platform, platform.machine()])[:16]}.gz"


def read_built(folder: Path) -> bytes | None:
    """None if the file is missing, damaged or open to other users."""
    try:
        with (folder / file_name()).open("rb") as file:
            if _is_protected(folder.stat()) and _is_protected(os.fstat(file.fileno())):
                return gzip.decompress(file.read()) or None
    except (OSError, EOFError, zlib.error):
        pass
    return None


def load_or_build(folder: Path) -> bytes:
    """Raises OSError if the folder cannot be used."""
    folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    if not _is_protected(folder.stat()):
        raise PermissionError(f"another user can write to {folder}")
    with _locked(folder):
        if compiled := read_built(folder):
            return compiled
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "draft")
            _run_build(draft)
            draft.chmod(0o644)
            compiled = gzip.decompress(draft.read_bytes())
            draft.replace(folder / file_name())
    return compiled


def _run_build(output: Path) -> None:
    log.warning("building the Python sandbox for the code grader, which takes about half a minute")
    # -P keeps the script's own folder out of its imports.
    command = [sys.executable, "-P", build.__file__, str(output)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        lines = done.stderr.partition("Stack backtrace:")[0].strip().splitlines()
        cause = shorten(lines[-1], 200) if lines else f"exit code {done.returncode}"
        raise CannotMeasureError(f"the Python sandbox could not be built: {cause}")


def _is_protected(status: os.stat_result) -> bool:
    if sys.platform == "win32":  # which has no such modes, and private home folders
        return True
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and not is_shared


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Processes that start together share one build. On Windows, each makes its own."""
    with (folder / "lock").open("a") as file:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield
