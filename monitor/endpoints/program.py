"""Running a program with no shell, so that neither it nor its children outlive the call."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from time import perf_counter
from typing import NamedTuple

from monitor.endpoints.errors import CallError
from monitor.endpoints.redaction import TERMINAL_CODE, Redactor
from monitor.scratch import shared_reaper

OnOutput = Callable[[bytes, float], object]  # with the seconds since the start; may raise CallError

STDERR = 2
KEPT_OUTPUT = 16_000  # bytes; far more than is quoted, so that no secret is cut before masking
LINGER_SECONDS = 1.0  # for output to end after the exit; a child may hold the pipes open for ever


class Exit(NamedTuple):
    code: int | None  # None if the deadline came first
    seconds: float
    stderr: str  # its end


def environment_with(own: Mapping[str, str]) -> dict[str, str]:
    """Without driftbell's settings, which hold its token and its database's password."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("DRIFTBELL_")}
    return {**inherited, **own}


def why_not_started(error: OSError | ValueError) -> str:
    cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
    return f"cannot start the command ({cause})"


def how_it_ended(code: int) -> str:
    return f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"


def last_words(stdout: str, stderr: str, redactor: Redactor, length: int) -> str:
    """Programs write the cause to either."""
    quoted = []
    for output in (stderr, stdout):
        if text := " ".join(redactor.message(TERMINAL_CODE.sub("", output)).split()):
            quoted.append(text)
    room = length // max(len(quoted), 1)
    ends = (text if len(text) <= room else "…" + text[-room:] for text in quoted)
    return "; stdout: ".join(ends) or "it wrote nothing"


async def run_program(
    command: Sequence[str],
    on_output: OnOutput,
    *,
    stdin: bytes = b"",
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    deadline: float | None = None,
    grace: float = 0,
    pass_fds: Sequence[int] = (),
) -> Exit:
    """Raises OSError or ValueError if the program cannot start.

    `deadline` is in seconds. With `grace`, a program that must end gets Ctrl-C that much earlier.
    """
    reaper = shared_reaper()
    process = _Process(on_output)
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: process,
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=cwd,
            env=env,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    )
    try:
        # Cancelling a start would end the program alone, and leave its children.
        transport, _ = await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(OSError, ValueError):
            await process.kill((await starting)[0])
        raise
    reaper.hold(transport.get_pid())  # before it gets its request, which is what could cost money
    try:
        pipe = transport.get_pipe_transport(0)
        if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing():
            pipe.write(stdin)
            pipe.write_eof()
        ends = (process.exited, process.failed)
        await asyncio.wait(ends, timeout=deadline, return_when=asyncio.FIRST_COMPLETED)
        if process.exited.done():
            await asyncio.wait([process.closed], timeout=LINGER_SECONDS)
        code = transport.get_returncode()
    finally:
        try:
            await process.kill(transport, grace)
        finally:
            reaper.release(transport.get_pid())
    if process.failed.done():
        raise process.failed.result()
    seconds = process.exited.result() if process.exited.done() else 0
    return Exit(code, seconds, process.stderr.decode(errors="replace"))


class _Process(asyncio.SubprocessProtocol):
    """One run of the program, which leads a process group of its own."""

    def __init__(self, on_output: OnOutput) -> None:
        self._on_output, self._started = on_output, perf_counter()
        self.stderr = b""  # its end
        self.exited = asyncio.Future[float]()  # with the seconds that it ran
        self.failed = asyncio.Future[CallError]()  # its output was refused
        self.closed = asyncio.Future[None]()  # it has exited, and all its output is read

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == STDERR:
            self.stderr = (self.stderr + data)[-KEPT_OUTPUT:]
        elif not self.failed.done():
            try:
                self._on_output(data, perf_counter() - self._started)
            except CallError as failure:
                self.failed.set_result(failure)

    def process_exited(self) -> None:
        self.exited.set_result(perf_counter() - self._started)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    async def kill(self, transport: asyncio.SubprocessTransport, grace: float = 0) -> None:
        """End the whole group, with any children that outlived the program."""
        try:
            if grace and not self.exited.done():
                _signal_group(transport, signal.SIGINT)
                await asyncio.wait([self.exited], timeout=grace)
        finally:
            _signal_group(transport, signal.SIGKILL)
        try:
            await asyncio.wait([self.exited], timeout=LINGER_SECONDS)
        finally:
            transport.close()


def _signal_group(transport: asyncio.SubprocessTransport, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(transport.get_pid(), number)
