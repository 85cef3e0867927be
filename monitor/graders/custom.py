"""A user's own `module:function`, called as function(case, reply, **options)."""

import asyncio
import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from pydantic import ConfigDict

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.errors import suggest
from monitor.files import note_reading
from monitor.graders.base import Grader


class Custom(Grader):
    model_config = ConfigDict(extra="allow")
    revision: ClassVar[int] = 2
    needs_expected: ClassVar[bool] = False
    slow: ClassVar[bool] = True

    function: Callable[..., Any]
    version: str

    @property
    def gives_score(self) -> None:
        return None

    def grade(self, case: Case, reply: Reply) -> Grade:
        case = replace(case, expected=self.wanted(case))
        outcome = self.function(case, reply, **(self.model_extra or {}))
        if inspect.iscoroutine(outcome):
            outcome = asyncio.run(outcome)
        returned = f"{self.function.__name__} returned {outcome}"
        if isinstance(outcome, bool):
            outcome = Grade(outcome, returned)
        elif isinstance(outcome, Real):
            outcome = Grade(None, returned, score=float(outcome))
        elif isinstance(outcome, tuple):
            outcome = Grade(*outcome)
        if not isinstance(outcome, Grade) or outcome.correct not in (True, False, None):
            cause = "not a Grade, a bool or a number"
            return Grade(None, f"the grader returned {outcome!r:.60}, {cause}")
        correct = None if outcome.correct is None else bool(outcome.correct)
        return replace(outcome, correct=correct, reason=str(outcome.reason))


def find_function(name: str, folder: Path) -> tuple[Callable[..., Any], Path]:
    """The function and its file, which is in `folder` or installed. Raises ValueError."""
    module_name, _, function_name = name.rpartition(":")
    module_name = module_name.removesuffix(".py")
    file = folder / f"{module_name.replace('.', '/')}.py"
    try:
        if file.is_file():
            note_reading(file)
            module = _load_file(file, file.read_bytes())
        else:
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and not file.is_file():
            raise ValueError(f"has no file {file}, and no such module is installed") from None
        raise ValueError(f"cannot be loaded: {type(error).__name__}: {error}") from None
    function = getattr(module, function_name, None)
    if not callable(function):
        hint = suggest(function_name, dict(inspect.getmembers(module, inspect.isfunction)))
        raise ValueError(f"has no function '{function_name}' in its module{hint}")
    if not (path := getattr(module, "__file__", None)):
        raise ValueError("is not in a Python file")
    note_reading(Path(path))
    return function, Path(path)


@lru_cache(maxsize=256)
def _load_file(file: Path, source: bytes) -> ModuleType:
    # Under a name of its own: two eval sets may each have a graders.py.
    module = ModuleType(f"driftbell_grader_{hashlib.sha256(bytes(file) + source).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for the modules beside it
    exec(compile(source, file, "exec"), module.__dict__)
    return module
