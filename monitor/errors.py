"""Errors that a user can act on. The CLI prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path


class DriftbellError(Exception):
    exit_code = 2


class InputError(DriftbellError):
    """Bad usage, config or input, with its place where there is one."""

    def __init__(
        self,
        cause: str,
        file: Path | str | None = None,
        line: int | None = None,
        *,
        keys: tuple[str | int, ...] = (),  # the path to the setting at fault
    ) -> None:
        self.cause, self.file, self.line, self.keys = cause, file, line, keys
        place = f"{file}:{line}" if file and line else file
        super().__init__(f"{place}: {cause}" if place else cause)


class NotFoundError(InputError):
    """A monitor, run, incident or version that does not exist."""


class ConflictError(InputError):
    """A sound request that the present state does not allow."""


class CannotMeasureError(DriftbellError):
    exit_code = 3


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Heavy dependencies are optional. This looks for one without importing it."""
    try:
        found = find_spec(module)
    except ModuleNotFoundError:  # its parent package
        found = None
    if not found:
        raise InputError(f"{purpose} needs an extra; run: pip install 'driftbell[{extra}]'")


def was_renamed(former: str, present: str) -> str:
    return f"the monitor '{former}' was renamed to '{present}'"


def suggest(name: str, known: Iterable[str]) -> str:
    """A clause to append to a message: the nearest valid name, else the valid names."""
    names = sorted(set(known))
    if len(parts := [f"'{one}'" for one in names if one.startswith(f"{name}.")]) > 1:
        return f"; did you mean {', '.join(parts[:-1])} or {parts[-1]}?"
    if nearest := get_close_matches(name, names, n=1, cutoff=0.55):
        return f"; did you mean '{nearest[0]}'?"
    more = ", ..." if len(names) > 15 else ""
    return f"; choose from {', '.join(names[:15])}{more}" if names else ""
