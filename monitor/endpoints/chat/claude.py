"""How Claude is told to think, on Anthropic's API and on Bedrock."""

import re
from typing import Any

from monitor.endpoints.errors import CallError

EFFORTS = {"none": None, "minimal": "low"}  # OpenAI's levels that Claude lacks
THINKS_BY_DEFAULT = re.compile(r"claude-([a-z]+-)?[5-9]\b|fable|mythos")


class Thinking:
    """Models differ in the types that they take, and say so only when they reject one."""

    def __init__(self) -> None:
        self._off = "disabled"
        self._on: str | None = "adaptive"

    def at(self, effort: Any) -> dict[str, str] | None:
        """An effort alone does not make a model think that does not do so by default."""
        kind = self._off if effort == "none" else effort and self._on
        return {"type": kind} if kind else None

    def learn(self, failure: CallError) -> None:
        if "disabled" in failure.message and "between_tools" in failure.message:
            self._off = "between_tools"
        elif "adaptive thinking is not supported" in failure.message:
            self._on = None
