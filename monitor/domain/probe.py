"""A probe check: a few tiny prompts, whose replies tell whether an endpoint has changed."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from monitor.domain.lease import Leased
from monitor.domain.record import Record

Signal = Literal["logprobs", "answers", "input_tokens", "steady_cases", "served_model"]
SIGNAL_NAMES: dict[Signal, str] = {
    "logprobs": "token probabilities",
    "answers": "answers",
    "input_tokens": "input tokens",
    "steady_cases": "steady cases",
    "served_model": "model name",
}
# Why a change is no news: the endpoint goes back and forth, or changes so at this time every day.
Routine = Literal["alternating", "daily"]


class ProbeReply(Record):
    """None is unknown. A call that failed has only its prompt."""

    prompt: str  # of a steady case, its id and hash and never its text
    answer: str | None = None
    logprobs: dict[str, float] | None = None  # of the first token
    input_tokens: int | None = None
    passed: bool | None = None  # of a steady case
    served_model: str | None = None


class Change(Record):
    """Checks are named by their ids, or in a log by their labels."""

    signal: Signal
    since_check: str
    opened_check: str
    is_return: bool = False  # to a state that the endpoint has been in before
    served_model: str | None = None  # the new name, if that is the signal
    routine: Routine | None = None


class Reading(Record):
    """What detection makes of one check."""

    state: Literal["learning", "steady", "doubt", "changed"]
    signals: list[Signal] = Field(default_factory=list)  # in use, besides the served name
    distance: float | None = None  # from the baseline, by the first of those signals
    usual_distance: float | None = None  # of the baseline's own checks
    change: Change | None = None


class Check(Record):
    id: str = ""
    endpoint: str
    time: datetime
    replies: list[ProbeReply] = Field(default_factory=list)
    calls: int = 0
    failed_calls: int = 0
    problem: str | None = None  # why most calls failed, or none was made
    tokens: int | None = None
    cost_usd: float | None = None
    served_model: str | None = None
    setup: str | None = None  # a hash of how it was asked; checks of other setups do not compare
    reading: Reading | None = None

    @property
    def has_failed(self) -> bool:
        """The endpoint was asked, and most calls failed."""
        return 2 * self.failed_calls > self.calls

    @property
    def served_names(self) -> set[str]:
        return {one.served_model for one in self.replies if one.served_model}

    @property
    def offered_signals(self) -> list[Signal]:
        """Those of the signals with a distance for which its replies hold something."""
        free = [one for one in self.replies if one.passed is None]
        offered: dict[Signal, bool] = {
            "logprobs": any(one.logprobs for one in free),
            "answers": any(one.answer is not None for one in free),
            "steady_cases": len(free) < len(self.replies),
            "input_tokens": any(one.input_tokens for one in self.replies),
        }
        return [signal for signal, is_offered in offered.items() if is_offered]


class EndpointChange(Change):
    """A change that the service saw, and what came of it."""

    id: str = ""
    endpoint: str
    since: datetime  # of the first check that differed
    opened_at: datetime  # of the check that confirmed it
    monitors: list[str] = Field(default_factory=list)  # that used the endpoint then
    runs: dict[str, str] = Field(default_factory=dict)  # that were started, by monitor
    settled_at: datetime | None = None  # None while its notice waits for those runs
    incident: str | None = None


class ProbeState(Leased):
    """Where an endpoint's probe has got to."""

    endpoint: str
    rounds: int = 0  # checks so far
    checked_at: datetime | None = None  # when the last one ended, or the present one began
    hurried: int = 0  # checks that came early and have not been made up for
    is_eager: bool = False  # the last check left a question that another would answer
    failures: int = 0  # checks in a row
    outage_runs: int = 0  # failed checks that called for runs, until the end is known
    setup: str | None = None
    target: str | None = None  # a hash of what was last asked, which outlasts the endpoint's name


class ProbeMemory(Record):
    """The large part of a probe's state, which only a check reads."""

    offer: dict[str, Any] | None = None
    detector: dict[str, Any] | None = None
    reply_ids: dict[str, list[str]] | None = None  # of the last checks, by prompt
