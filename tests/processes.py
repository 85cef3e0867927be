"""Real `driftbell` processes that start quickly.

Importing the service takes two seconds, and the tests start about a hundred. So each is forked
from one process that has only done the imports.
"""

import multiprocessing
import os
import subprocess
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["monitor.cli.main", "monitor.web.serving"])
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does; no threads before a fork


def _loading():
    """The settings that only a new program heeds."""
    return os.environ.get("LD_PRELOAD"), os.environ.get("PYTHONPATH")


_USUAL_LOADING = _loading()


def start(arguments, folder, log):
    if _loading() == _USUAL_LOADING:
        return Forked(arguments, folder, log)
    with log.open("w") as out:
        command = [sys.executable, "-m", "monitor", *arguments]
        return subprocess.Popen(command, cwd=folder, stdout=out, stderr=out)


class Forked:
    """With as much of Popen's interface as the tests use."""

    def __init__(self, arguments, folder, log):
        log.touch()
        given = arguments, folder, log, dict(os.environ)
        self._process = _context.Process(target=_run, args=given)
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, seconds=None):
        self._process.join(seconds)
        assert self.returncode is not None, f"still running after {seconds} s"
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)


def _run(arguments, folder, log, environment):
    from monitor.cli.main import main

    with log.open("w") as out:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(out.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv = ["driftbell", *arguments]
    main()
