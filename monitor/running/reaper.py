"""Ending a harness whose worker has died, since nothing else would hold it to its deadline.

This file is also the program that does it, so it imports nothing of driftbell's.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def reaping(folder: Path) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the harness's process group."""
    command = [sys.executable, "-I", "-S", __file__, str(folder)]
    reaper = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
    with reaper:
        pipe = reaper.stdin
        assert pipe
        try:
            yield lambda group: pipe.write(b"%d" % group)
        finally:
            reaper.kill()


if __name__ == "__main__":
    # The pipe closes only when the worker is gone, however it went.
    if group := sys.stdin.read():
        with suppress(ProcessLookupError):
            os.killpg(int(group), signal.SIGKILL)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
