"""The kinds of request that a set makes. An endpoint can take one and reject another."""

from typing import Literal

from monitor.domain.case import Case
from monitor.domain.message import Image
from monitor.domain.request import Request

Kind = Literal["plain", "tools", "schema", "image", "multi-turn", "tool loop"]


def kinds_of(case: Case) -> tuple[Kind, ...]:
    turns = [
        one for one in Request.of(case, {}).messages if one.role not in ("system", "developer")
    ]
    has: dict[Kind, object] = {
        "tools": case.tools and not case.tool_results,
        "schema": case.response_schema is not None,
        "image": any(isinstance(part, Image) for turn in turns for part in turn.content),
        "multi-turn": len(turns) > 1,
        "tool loop": case.tool_results,
    }
    return tuple(kind for kind, is_used in has.items() if is_used) or ("plain",)
