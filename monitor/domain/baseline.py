"""A person's decision about a monitor's baseline, and what a baseline can show."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from monitor.domain.incident import Incident
from monitor.domain.metrics import ACCEPTABLE, metric_of
from monitor.domain.record import Record


@dataclass(frozen=True)
class Decision:
    """`baseline accept` of one metric or of all but some, or `baseline set` to some runs."""

    action: Literal["accept", "set"]
    metric: str | None = None
    runs: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    # By topic, the first run of the level that was accepted. A replay may find its alarm later.
    levels: dict[str, str] = field(default_factory=dict)

    def accepts(self, topic: str) -> bool:
        if self.action != "accept" or topic in self.spared:
            return False
        if (
            metric_of(topic) == "score"
        ):  # they have no fixed names by which the rest could be spared
            return topic in self.levels
        return self.metric in (None, topic) and topic in ACCEPTABLE

    def with_runs(self, ids: Mapping[str, str]) -> "Decision":
        """Return it with other ids for its runs, and without those that have none."""
        runs = tuple(ids[run] for run in self.runs if run in ids)
        levels = {metric: ids[run] for metric, run in self.levels.items() if run in ids}
        return replace(self, runs=runs, levels=levels)


class DecisionRow(Record):
    """A decision as it is stored: what, which incidents, who and when."""

    id: str = ""
    monitor: str
    decision: Decision
    incidents: list[str] = Field(default_factory=list)  # that an accept closed
    after_run: str | None = None  # the last that detection had seen, if any
    made_at: datetime
    made_by: str | None = None
    undone_at: datetime | None = None
    undone_by: str | None = None


class Checkpoint(Record):
    """How a decision found things. It spares an undo the replay of all that came before."""

    detector: dict[str, Any]
    incidents: list[Incident] = Field(default_factory=list)  # that were open


class SmallestDrop(Record):
    """The drop that would be caught four times in five within `runs`. None if none would be."""

    runs: int
    drop: float | None  # that strikes replies at random
    drop_in_hard_cases: float | None  # that spares the cases which always pass
