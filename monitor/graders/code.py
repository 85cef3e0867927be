"""Running model-written Python against tests, in a sandbox with no files or network."""

import ast
import warnings
from typing import ClassVar

from pydantic import Field

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.errors import require_extra
from monitor.formats import shorten
from monitor.graders.base import Grader
from monitor.graders.code_reply import FILENAME, program_in

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

MAX_SOURCE = 100_000

warnings.filterwarnings("ignore", module=FILENAME)  # a model's "\\d" is no news to the operator


class Code(Grader):
    """Passes Python that passes the `assert` statements in the expected answer. It needs the `code`
    extra.
    """

    revision: ClassVar[int] = 3
    literal: ClassVar[bool] = True
    slow: ClassVar[bool] = True
    limits_itself: ClassVar[bool] = True

    seconds: float = Field(3, gt=0, le=30)
    """The work allowed. It is counted in instructions, 40 billion a second, so a busy machine
    changes no grade. An endless loop takes about four times as long on the clock.
    """

    memory_mb: int = Field(128, ge=8, le=2048)
    """The memory allowed beyond the interpreter's own. More raises `MemoryError`."""

    starter: str = ""
    """Code that the reply continues, or whose last function it writes again."""

    def check_installed(self) -> None:
        for module in ("componentize_py", "wasmtime"):
            require_extra(module, "code", "the grader 'code'")

    def prepare(self) -> None:
        from monitor.graders.sandbox.running import load

        load()

    def check(self, case: Case) -> None:
        super().check(case)
        try:
            tests = ast.parse(self._tests(case), FILENAME).body
        except (SyntaxError, ValueError) as error:
            raise ValueError(f"cannot read the expected tests as Python: {error}") from None
        if not _can_fail(tests):
            raise ValueError("needs tests with an `assert` as the expected answer")
        if not _can_fail(_reached(tests)):
            raise ValueError(
                "has tests that never run, so every reply would pass; call the function that "
                "holds them, or for `check(candidate)` give the case an `entry_point`"
            )

    def grade(self, case: Case, reply: Reply) -> Grade:
        from monitor.graders.sandbox.running import failure_of

        if len(reply.text) > MAX_SOURCE or not reply.text.strip():
            return Grade(False, "the reply holds no code, or far too much")
        program = program_in(reply.text, self.starter)
        if failure := failure_of(program, self._tests(case), self.seconds, self.memory_mb):
            return Grade(False, shorten(failure, 200))
        return Grade(True, "passes the tests")

    def _tests(self, case: Case) -> str:
        return "\n".join(self.alternatives(case))


def _can_fail(tests: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Assert | ast.Raise) for one in tests for node in ast.walk(one))


def _reached(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Without the functions and classes that nothing names."""
    unused = {one for one in statements if isinstance(one, Definition)}
    new = [one for one in statements if one not in unused]
    while new:
        names = {node.id for one in new for node in ast.walk(one) if isinstance(node, ast.Name)}
        new = [one for one in unused if one.name in names]
        unused.difference_update(new)
    return [one for one in statements if one not in unused]
