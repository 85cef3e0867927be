"""Temporary folders and running commands that do not outlive this process.

That holds even if it is killed. This file is also the small programs that see to it, so it
imports nothing of driftbell's.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

THIS_PROGRAM = (sys.executable, "-I", "-S", __file__)
NOT_STARTED = "driftbell could not start it: errno "  # on stderr, before the number


class Scratch(NamedTuple):
    folder: Path
    pipe: int  # to the reaper, which ends the last process group that was named on it

    def bound(self, command: Sequence[str], env: Mapping[str, str]) -> list[str]:
        """The command to start in its place, in a group of its own and with `pipe` left open.

        It names its group itself, since we may be killed before we could. `preexec_fn` would need
        a real fork, which can hang a process that has threads.
        """
        return [*THIS_PROGRAM, "launch", str(self.pipe), env.get("LC_CTYPE", ""), *command]

    def unbind(self) -> None:
        os.write(self.pipe, b"0\n")


@contextmanager
def scratch() -> Iterator[Scratch]:
    folder = mkdtemp(prefix="driftbell-")
    command = [*THIS_PROGRAM, "reap", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        assert reaper.stdin
        try:
            yield Scratch(Path(folder), reaper.stdin.fileno())
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            reaper.kill()


class Reaper:
    """Ends the process groups that it still holds when this process dies.

    For calls that are timed, in which a launcher's start would count as latency.
    """

    def __init__(self) -> None:
        command, nowhere = [*THIS_PROGRAM, "reap-groups"], subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
        )

    def hold(self, group: int) -> None:
        self._tell(group)

    def release(self, group: int) -> None:
        self._tell(-group)

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"%d\n" % number)


@cache
def shared_reaper() -> Reaper:
    return Reaper()


def _launch(pipe: str, lc_ctype: str, *command: str) -> None:
    os.write(int(pipe), b"%d\n" % os.getpid())
    os.close(int(pipe))
    # Undo what Python did as it started, since the command would inherit it.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ["LC_CTYPE"] = lc_ctype
    if not lc_ctype:
        del os.environ["LC_CTYPE"]
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{NOT_STARTED}{error.errno}")


def _reap(folder: str) -> None:
    # The pipe closes only when its writers are gone, however they went. A group of 0 is none.
    if group := int(["0", *sys.stdin][-1]):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


def _reap_groups() -> None:
    running = set()
    for group in map(int, sys.stdin):  # a negative one has ended
        if group > 0:
            running.add(group)
        else:
            running.discard(-group)
    for group in running:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    if job == "launch":
        _launch(*arguments)
    elif job == "reap":
        _reap(*arguments)
    else:
        _reap_groups()
