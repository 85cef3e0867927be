"""A temporary folder that does not outlive this process, even if it is killed.

This file is also the small program that waits for that, so it imports nothing of driftbell's.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple


class Scratch(NamedTuple):
    folder: Path
    bind_group: Callable[[int], object]  # names a process group that must not outlive us either


@contextmanager
def scratch() -> Iterator[Scratch]:
    folder = mkdtemp(prefix="driftbell-")
    command = [sys.executable, "-I", "-S", __file__, folder]
    reaper = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
    with reaper:
        pipe = reaper.stdin
        assert pipe
        try:
            yield Scratch(Path(folder), lambda group: pipe.write(b"%d\n" % group))
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            reaper.kill()


if __name__ == "__main__":
    # The pipe closes only when its writer is gone, however it went. A group of 0 is none.
    if group := int(["0", *sys.stdin][-1]):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
