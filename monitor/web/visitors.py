"""Who is asking, and what they may do."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from fastapi import Depends, Request

Right = Literal["read", "reveal", "act", "push", "note"]
ALL_RIGHTS: frozenset[Right] = frozenset(get_args(Right))


@dataclass(frozen=True)
class Visitor:
    rights: frozenset[Right]
    name: str | None = None  # as a sign-in proxy gave it
    has_session: bool = False
    limits: str | None = None  # why more is refused. Without it, signing in would give more

    def may(self, right: Right) -> bool:
        return right in self.rights


STRANGER = Visitor(frozenset())
READER = Visitor(frozenset({"read"}), limits="the read token cannot act or reveal blind cases")
PIPELINE = Visitor(
    frozenset({"push", "note"}), limits="the push token can only push results and add notes"
)


def visitor_of(request: Request) -> Visitor:
    """As found when the request was admitted."""
    return getattr(request.state, "visitor", STRANGER)


TheVisitor = Annotated[Visitor, Depends(visitor_of)]
