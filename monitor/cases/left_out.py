"""Entries of a log that make no case. They are counted, and the rest of the file is read."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.errors import InputError
from monitor.formats import count

log = logging.getLogger(__name__)


class Unusable(InputError):
    """A sound entry that makes no case. Its cause completes "left out because"."""

    noun = "request"


class NoModelCall(Unusable):
    noun = "span"

    def __init__(self) -> None:
        super().__init__("no model was called")


class LeftOut:
    def __init__(self, file: Path | str) -> None:
        self._file = file
        self._first: dict[str, tuple[str, int | None]] = {}  # the noun and the line, by cause
        self.counts: Counter[str] = Counter()

    @contextmanager
    def reading(self, line: int | None) -> Iterator[None]:
        """Counts the entry if it is unusable, and gives any other error its place."""
        try:
            yield
        except Unusable as error:
            self._first.setdefault(error.cause, (error.noun, line))
            self.counts[error.cause] += 1
        except InputError as error:
            raise InputError(error.cause, self._file, line) from None

    def warn(self) -> None:
        for cause, (noun, line) in self._first.items():
            entries = count(self.counts[cause], noun)
            log.warning(
                "%s: left out %s, from line %s, because %s", self._file, entries, line, cause
            )

    def nothing_is_left(self) -> InputError:
        """What is wrong with a request tells more than that other spans are none."""
        for cause, (_, line) in sorted(self._first.items(), key=lambda one: one[1][0] == "span"):
            return InputError(f"no entry makes a case; in this one, {cause}", self._file, line)
        return InputError("the eval set is empty: the file holds no cases", self._file, 1)
