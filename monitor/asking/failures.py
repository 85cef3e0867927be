"""When to stop calling an endpoint that keeps failing."""

from collections.abc import Mapping
from typing import NamedTuple

from monitor.domain.reply import Fault, Reply


class Patience(NamedTuple):
    """How many failed calls in a row end the work."""

    at_first: int  # before the endpoint has answered any call
    later: int
    by_fault: Mapping[Fault, int]  # fewer, if the last one failed like this


UNLIKELY_TO_PASS: dict[Fault, int] = {"auth": 1, "quota": 1, "forbidden": 5, "unreachable": 5}
# Cases go in a mixed order, so one bad category cannot end a run.
OF_A_RUN = Patience(12, 30, UNLIKELY_TO_PASS)
OF_A_REGRADE = Patience(5, 5, UNLIKELY_TO_PASS)
# The client has already waited out a rate limit, and timeouts are slow to come.
OF_A_CHECK = Patience(4, 4, {"auth": 1, "quota": 1, "rate_limit": 1, "timeout": 2})


class FailureStreak:
    """One endpoint's failed calls since its last answer."""

    def __init__(self, patience: Patience) -> None:
        self._patience, self._limit = patience, patience.at_first
        self.forget()

    def forget(self) -> None:
        self._in_a_row, self.are_too_many = 0, False

    def note(self, reply: Reply) -> None:
        if not reply.fault:
            self._limit = self._patience.later
            self.forget()
            return
        self._in_a_row += 1
        if self._in_a_row >= self._patience.by_fault.get(reply.fault, self._limit):
            self.are_too_many = True
