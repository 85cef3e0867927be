"""A finished run, as detection is given it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.detect import Rules
from monitor.domain.baseline import Decision
from monitor.domain.columns import Columns, Counts, Floats, ratio
from monitor.domain.incident import Edit
from monitor.domain.price import Rates
from monitor.domain.run import Identity, Served, WhyUnchecked

REVISION_MARK = "\x1f"


@dataclass(frozen=True, eq=False, kw_only=True)
class RunData(Columns):
    id: str
    time: datetime
    keys: Sequence[str]  # what results pair by; see `key_of`
    case_ids: Sequence[str]
    categories: Sequence[str | None]
    repeats: NDArray[np.int32]
    trigger: str = "schedule"
    setup: str | None = None
    model: str | None = None  # as it was asked for
    judge: str | None = None  # the version that judged the most replies
    # These three are as on the Run:
    lax_judges: Mapping[str, Sequence[str]] = field(default_factory=dict)
    rejudged: Mapping[str, str] = field(default_factory=dict)
    unchecked_judge: Mapping[str, WhyUnchecked] = field(default_factory=dict)
    refusal_revision: int | None = None
    has_own_fault: bool = False  # as on the Run
    served: Sequence[Served] = ()  # the most common first
    served_by: Counts | None = None  # see `places_in`; None stands for the first of `served`
    metadata: Mapping[str, Any] = field(default_factory=dict)
    price: Rates | None = None  # None: costs are compared as given
    details: Mapping[str, Any] = field(default_factory=dict)  # of a file, for `import` to store
    # What a replay needs to repeat the live decisions:
    rules: Rules | None = None
    decisions: Sequence[Decision] = ()  # made since the run before

    @property
    def is_a_copy(self) -> bool:
        """Of an earlier run, with a later judge's grades."""
        return self.trigger == "rejudged"

    def has_lax_judge(self, topic: str) -> bool:
        return any(topic in topics for topics in self.lax_judges.values())

    def is_judge_unasked(self, topic: str) -> bool:
        """Whether it could still be of use to have its judge grade the baseline again."""
        return topic not in self.unchecked_judge and not self.has_lax_judge(topic)

    def values(self, name: str, price: Rates | None = None) -> Floats:
        """At any list, a cost keeps its `markup`, so that a dearer service tier shows."""
        if name == "markup":
            return self._markup()
        found = super().values(name, price)
        if name == "cost_usd" and price:
            return found * np.nan_to_num(self._markup(), nan=1)
        return found

    def _markup(self) -> Floats:
        """What each reply cost, over its tokens at the standard list."""
        if not self.price:
            return np.full(len(self.status), np.nan)
        found = ratio(super().values("cost_usd"), super().values("cost_usd", self.price))
        known = found[~np.isnan(found)]
        if len({entry.model for entry in self.served if entry.model}) < 2 or not len(known):
            return found
        # A run has the list of most of its replies, so only the commonest markup is a true one.
        markups, replies = np.unique(known.round(3), return_counts=True)
        return np.full(len(found), markups[replies.argmax()])

    def is_asked_like(self, other: "RunData") -> bool:
        """Whether the user has changed nothing that could change a prompt's length."""
        return (self.setup, self.model, self.metadata) == (other.setup, other.model, other.metadata)

    def edit_since(self, other: "RunData") -> Edit | None:
        """What differs on our own side, and so is not the model's doing."""
        if self.setup != other.setup:
            return Edit(cause="setup", before_run=other.id, after_run=self.id)
        if self.judge and other.judge and self.judge != other.judge:
            return Edit(cause="judge", before=other.judge, after=self.judge)
        return None


def places_in(served: Sequence[Served], identities: Iterable[Identity]) -> Counts:
    """For each result, the place in `served` of what answered it, or -1."""
    places = {entry.identity: at for at, entry in enumerate(served)}
    return np.array([places.get(identity, -1) for identity in identities], np.int32)


def key_of(case_hash: str, grader_revision: int) -> str:
    """Grades of two revisions never pair, or mending a grader would look like a regression."""
    return case_hash if grader_revision == 1 else f"{case_hash}{REVISION_MARK}{grader_revision}"


def hash_of(key: str) -> str:
    return key.partition(REVISION_MARK)[0]
