"""Graders that call an endpoint, and so cost money and may drift."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.graders.base import Scorer

Ask = Callable[[Request], Awaitable[Reply]]


class Remote(Scorer):
    needs_expected: ClassVar[bool] = False
    calls: ClassVar[int] = 1  # to the endpoint, for a usual reply

    endpoint: str
    """The name of the endpoint that grades."""

    params: dict[str, Any] = Field(default_factory=dict)
    """Parameters to send to it."""

    def question(self, case: Case, reply: Reply) -> Request:
        """Return what a call about this reply sends, from which its cost is estimated."""
        raise NotImplementedError

    def asked_once(self, case: Case) -> list[Request]:
        """Return the calls that serve all replies to the case."""
        return []


def with_cost_of(answers: Sequence[Reply], grade: Grade) -> Grade:
    """Return the grade with the model that gave these answers, and what they cost."""
    costs = [one.cost_usd for one in answers if one.cost_usd is not None]
    model = next((one.served_model for one in answers if one.served_model), None)
    return replace(grade, judge_model=model, judge_cost_usd=sum(costs) if costs else None)
