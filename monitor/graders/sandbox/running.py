"""Running one program and its tests, each time in a new instance of the sandbox."""

import threading
from concurrent.futures import Future
from functools import cache

from wasmtime import Engine, Store, WasmtimeError
from wasmtime.component import Component, Linker

from monitor.graders.sandbox.build import STACK_BYTES, new_engine
from monitor.graders.sandbox.cache import compiled_sandbox

# Fuel counts WebAssembly instructions. A second is somewhat more work than native Python does in
# one. Changing it changes grades, so raise the grader's revision too.
FUEL_PER_SECOND = 40_000_000_000
INTERPRETER_MB = 32  # taken before the program starts

_loading = threading.Lock()


def load() -> tuple[Engine, Component]:
    """The first call may have to build the sandbox."""
    with _loading:
        return _load_once()


@cache
def _load_once() -> tuple[Engine, Component]:
    engine = new_engine()
    return engine, Component.deserialize(engine, compiled_sandbox())


def failure_of(program: str, tests: str, seconds: float, memory_mb: int) -> str | None:
    """Return why the program fails the tests, or None if it passes."""
    outcome: Future[str | None] = Future()

    def call() -> None:
        try:
            outcome.set_result(_run(program, tests, seconds, memory_mb))
        except Exception as error:
            outcome.set_exception(error)

    # A program recurses on its thread's stack. A small one would crash the whole process.
    with _loading:
        usual = threading.stack_size(4 * STACK_BYTES)
        try:
            threading.Thread(target=call, daemon=True).start()
        finally:
            threading.stack_size(usual)
    return outcome.result()


def _run(program: str, tests: str, seconds: float, memory_mb: int) -> str | None:
    engine, component = load()
    with Store(engine) as store:
        store.set_fuel(int(seconds * FUEL_PER_SECOND))
        store.set_limits(memory_size=(INTERPRETER_MB + memory_mb) * 1_000_000)
        run = Linker(engine).instantiate(store, component).get_func(store, "run")
        assert run
        try:
            failure = run(store, program.encode(errors="replace"), tests.encode(errors="replace"))
        except WasmtimeError as trap:
            if store.get_fuel() == 0:
                return f"did not finish within the work allowed by `seconds: {seconds:g}`"
            if "call stack exhausted" in str(trap):
                return "RecursionError: the stack is full"
            return "stopped: it ended its process, or asked for files, a network or the like"
    return bytes(failure).decode(errors="replace") or None
