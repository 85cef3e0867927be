"""The module that runs inside the sandbox. driftbell itself never imports it.

Its top level runs once, during the build, and every program starts from the memory that it leaves.
Afterwards any call to the operating system stops the program, so those that ordinary code makes
are answered here, and the same way each time.
"""

import ast
import encodings
import io
import os
import pkgutil
import random
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

# These act when they are imported, or need a screen or an installer.
LEFT_OUT = {"antigravity", "this", "idlelib", "tkinter", "turtle", "turtledemo", "ensurepip"}
START = 1_735_689_600  # 2025-01-01 00:00 UTC


class Clock:
    """Moves when a program sleeps, and by a millisecond at each reading."""

    def __init__(self) -> None:
        self.nanoseconds = START * 10**9

    def read_ns(self) -> int:
        self.nanoseconds += 10**6
        return self.nanoseconds

    def read(self) -> float:
        return self.read_ns() / 10**9

    def sleep(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        self.nanoseconds += int(seconds * 10**9)


class Discard(io.BytesIO):
    def write(self, data: Any) -> int:
        return len(data)


def replace_clock() -> None:
    clock, gmtime, strftime = Clock(), time.gmtime, time.strftime

    def calendar_time(seconds: float | None = None) -> time.struct_time:
        return gmtime(clock.read() if seconds is None else seconds)

    for name in ("time", "monotonic", "perf_counter", "process_time"):
        vars(time).update({name: clock.read, f"{name}_ns": clock.read_ns})
    vars(time).update(sleep=clock.sleep, gmtime=calendar_time, localtime=calendar_time)
    vars(time).update(strftime=lambda form, when=None: strftime(form, when or calendar_time()))
    asctime = time.asctime
    vars(time).update(asctime=lambda when=None: asctime(when or calendar_time()))
    vars(time).update(ctime=lambda seconds=None: asctime(calendar_time(seconds)))
    vars(time).update(get_clock_info=lambda name: SimpleNamespace(resolution=1e-3))
    # The C version of datetime reads the real clock. Without it, Python uses its other one.
    for name in ("_datetime", "_zoneinfo"):
        sys.modules[name] = None  # type: ignore[assignment]


def replace_randomness() -> None:
    source, seed = random.Random(0), random.Random.seed

    def seed_from_source(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, source.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed_from_source  # type: ignore[method-assign]
    vars(random).update(seed=vars(random)["_inst"].seed, _urandom=source.randbytes)
    vars(os).update(urandom=source.randbytes)
    random.seed()


def replace_event_loop() -> None:
    """The usual one needs sockets."""
    import asyncio  # after the clock is replaced, since modules keep `from time import ...`

    class Loop(asyncio.BaseEventLoop):
        _selector = SimpleNamespace(select=lambda timeout: time.sleep(timeout or 0))

        def _process_events(self, events: None) -> None:
            pass

        def _write_to_self(self) -> None:
            pass

    for module in (asyncio, asyncio.events):
        vars(module).update(new_event_loop=Loop)


def import_standard_library() -> None:
    """There are no files to import from later."""
    names = sorted(sys.stdlib_module_names - LEFT_OUT)
    names += [f"encodings.{one.name}" for one in pkgutil.iter_modules(encodings.__path__)]
    names += ["concurrent.futures.thread", "html.parser", "unittest.mock", "urllib.parse"]
    names += ["xml.dom.minidom", "xml.etree.ElementTree"]
    for name in names:
        with suppress(ImportError):  # not every module exists on WebAssembly
            import_module(name)


def refuse_files(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        raise FileNotFoundError(2, "The sandbox has no files", arguments[0])


def without_examples(body: list[ast.stmt]) -> list[ast.stmt]:
    """The tests decide, not the examples that a reply adds.

    What follows the last definition may be an example or may be needed, so it runs and may fail.
    """
    kept = [one for one in body if not is_demonstration(one)]
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    if not (places := [at for at, one in enumerate(kept) if isinstance(one, kinds)]):
        return kept
    end = places[-1] + 1
    return [*kept[:end], *map(allowed_to_fail, kept[end:])]


def allowed_to_fail(statement: ast.stmt) -> ast.stmt:
    guarded = ast.Try([statement], [ast.ExceptHandler(None, None, [ast.Pass()])], [], [])
    return ast.fix_missing_locations(ast.copy_location(guarded, statement))


def is_demonstration(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert() | ast.Expr(ast.Call(ast.Name("print"))):
            return True
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()])):
            return True
    return False


def describe(error: BaseException, tests: str) -> str:
    """The error, with the test that failed if it says nothing else."""
    detail, frame = str(error), error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    if not detail and frame and frame.tb_frame.f_code.co_filename == "<tests>":
        detail = tests.split("\n")[frame.tb_lineno - 1].strip()
    return f"{type(error).__name__}: {detail[:1000]}".removesuffix(": ")


class WitWorld:
    """The exports of the WIT world in `build.py`."""

    def run(self, program: bytes, tests: bytes) -> bytes:
        """Return why the tests failed, or nothing if they ran to their end."""
        sys.meta_path.remove(PathFinder)
        sys.addaudithook(refuse_files)
        sys.stdin = io.TextIOWrapper(io.BytesIO(), "utf-8")
        sys.stdout = sys.stderr = io.TextIOWrapper(Discard(), "utf-8", "replace")
        main = sys.modules["__main__"] = ModuleType("__main__")
        execute, explain = exec, describe  # out of reach of a program that replaces them
        try:
            tree = ast.parse(program.decode(), "<reply>")
            tree.body = without_examples(tree.body)
            steps = compile(tree, "<reply>", "exec"), compile(tests.decode(), "<tests>", "exec")
            for step in steps:
                execute(step, main.__dict__)
        except BaseException as error:
            return explain(error, tests.decode()).encode(errors="replace") or b"failed"
        return b""


if sys.platform == "wasi":  # so that a tool which imports every module keeps its own clock
    warnings.simplefilter("ignore")
    sys.argv = ["program"]
    replace_clock()
    replace_randomness()
    replace_event_loop()
    import_standard_library()
    # Programs use it as infinity, which 32 bits are too few for. The library saw the true value.
    sys.maxsize = 2**63 - 1
