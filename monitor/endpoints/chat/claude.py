"""How Claude is told to think, on Anthropic's API and on Bedrock."""

import re
from collections.abc import Mapping
from typing import Any

from monitor.endpoints.errors import CallError

EFFORTS = {"none": None, "minimal": "low"}  # OpenAI's levels that Claude lacks
LOWEST_TOP_P = 0.95
THINKS_BY_DEFAULT = re.compile(r"claude-([a-z]+-)?[5-9]\b|fable|mythos")


class Thinking:
    """Models differ in the types that they take, and say so only when they reject one."""

    def __init__(self) -> None:
        self._off = "disabled"
        self._on: str | None = "adaptive"

    def asked_in(self, params: Mapping[str, Any]) -> dict[str, str] | None:
        """An effort alone does not make a model think that does not do so by default."""
        effort = params.get("reasoning_effort")
        if effort == "none":
            return {"type": self._off}
        return {"type": self._on} if effort and self._on and _allows_thinking(params) else None

    def learn(self, failure: CallError) -> None:
        if "disabled" in failure.message and "between_tools" in failure.message:
            self._off = "between_tools"
        elif "adaptive thinking is not supported" in failure.message:
            self._on = None


def _allows_thinking(params: Mapping[str, Any]) -> bool:
    """The API rejects it beside sampling of one's own, or a forced tool call."""
    return (
        params.get("temperature") in (None, 1)
        and params.get("top_k") is None
        and (params.get("top_p") is None or params["top_p"] >= LOWEST_TOP_P)
        and params.get("tool_choice") in (None, "auto", "none", {"type": "auto"})
    )
