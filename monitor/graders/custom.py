"""A user's own `module:function`, called as function(case, reply, **options)."""

import asyncio
import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, lru_cache
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, model_validator

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.errors import suggest
from monitor.files import note_reading
from monitor.graders.base import NO_SCORE, Grader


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

    @property
    def pass_mark(self) -> float | None:
        threshold = (self.model_extra or {}).get("threshold")
        if isinstance(threshold, bool) or not isinstance(threshold, int | float):
            return None
        return threshold if 0 <= threshold <= 1 else None

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The options, with `threshold` only for a function that takes it."""
        options = dict(self.model_extra or {})
        if "threshold" in options and not _takes(self.function, "threshold"):
            del options["threshold"]
        return options

    @property
    def _needs_score(self) -> bool:
        """Whether there is a threshold that only a score can give a meaning."""
        given = (self.model_extra or {}).get("threshold")
        return given is not None and "threshold" not in self.arguments

    @model_validator(mode="after")
    def _has_a_usable_threshold(self) -> Self:
        if self._needs_score and self.pass_mark is None:
            raise ValueError("option 'threshold' should be a number from 0 to 1")
        return self

    def grade(self, case: Case, reply: Reply) -> Grade:
        case = replace(case, expected=self.wanted(case))
        outcome = self.function(case, reply, **self.arguments)
        if inspect.iscoroutine(outcome):
            outcome = asyncio.run(outcome)
        grade = _as_grade(outcome, getattr(self.function, "__name__", "the grader"))
        if self._needs_score and grade.correct is not None and grade.score is None:
            return replace(grade, correct=None, reason=f"the function {NO_SCORE}")
        return grade


def _takes(function: Callable[..., Any], option: str) -> bool:
    """A decorator may take the option itself, or hand it on to the function that it wraps."""
    if option in inspect.signature(function, follow_wrapped=False).parameters:
        return True
    parameters = inspect.signature(function).parameters.values()
    return any(one.name == option or one.kind is one.VAR_KEYWORD for one in parameters)


def _as_grade(outcome: Any, name: str) -> Grade:
    outcome = _plain(outcome)
    if isinstance(outcome, bool):
        outcome = Grade(outcome, f"{name} returned {outcome}")
    elif isinstance(outcome, int | float):
        outcome = Grade(None, f"{name} returned {outcome}", score=float(outcome))
    elif isinstance(outcome, tuple):
        outcome = Grade(*outcome)
    if isinstance(outcome, Grade) and outcome.correct not in (True, False, None):
        cause = "is no bool; give a score as Grade(None, reason, score=...)"
        return Grade(None, f"the grader's verdict {outcome.correct!r:.60} {cause}")
    if not isinstance(outcome, Grade):
        return Grade(None, f"the grader returned {outcome!r:.60}, not a Grade, a bool or a number")
    correct = None if outcome.correct is None else bool(outcome.correct)
    return replace(
        outcome, correct=correct, reason=str(outcome.reason), score=_plain(outcome.score)
    )


def _plain(value: Any) -> Any:
    """Python's own bool, int or float for a number of numpy, torch, decimal or fractions."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, Real | Decimal) and not isinstance(value, int):
        return float(value)
    return value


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
