"""What detection is given and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from monitor.config.detect import Rules

STATUSES = ("ok", "truncated", "refused", "error", "ungraded", "unsupported")
MEASURES = (
    "latency_ms",
    "ttft_ms",
    "tokens_per_second",
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
)
OK, TRUNCATED, REFUSED, ERROR, UNGRADED, UNSUPPORTED = range(len(STATUSES))
REGRESSIONS = ("accuracy", "refusals", "errors", "latency", "cost", "availability")
RESOLUTIONS = {"resolved": "recovered", "closed": "closed", "noted": "notice"}  # by kind of event

Floats = NDArray[np.floating[Any]]
Counts = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Verdict = Literal["learning", "healthy", "regressed", "unmeasured"]
Severity = Literal["critical", "warning", "info"]


@dataclass(frozen=True)
class BaselineChange:
    """A person's `baseline accept` (of one metric, or all) or `baseline set` (to runs)."""

    action: Literal["accept", "set"]
    metric: str | None = None
    runs: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "BaselineChange":
        return cls(stored["action"], stored["metric"], tuple(stored["runs"]))


@dataclass(frozen=True, eq=False)
class RunData:
    """A finished run as columns, with one entry per result."""

    id: str
    time: datetime
    keys: Sequence[str]  # what cases pair by: the content hash, else the id
    case_ids: Sequence[str]
    categories: Sequence[str | None]
    repeats: NDArray[np.int32]
    status: NDArray[np.int8]  # an index into STATUSES
    correct: NDArray[np.int8]  # 1, 0, or -1 for not graded
    measures: Mapping[str, NDArray[np.float64]]  # by name in MEASURES; NaN or absent if unknown
    trigger: str = "schedule"
    setup: str | None = None
    # Most common first, each {"model", "fingerprint", "weights", "upstream", "share"}.
    served: Sequence[Mapping[str, Any]] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    price: Mapping[str, float] | None = None  # None: costs are compared as given
    details: Mapping[str, Any] = field(default_factory=dict)  # of a file, for `import` to store
    # What a replay needs to repeat the live decisions:
    rules: Rules | None = None
    baseline_changes: Sequence[BaselineChange] = ()  # made since the run before

    @property
    def is_measured(self) -> bool:
        """At least half was graded, of the cases that the endpoint can take."""
        graded = int((self.correct >= 0).sum())
        return graded > 0 and 2 * graded >= (self.status != UNSUPPORTED).sum()


@dataclass(frozen=True)
class Evidence:
    """Why an incident is open. It is stored as JSON, so fields may only be added."""

    headline: str  # "accuracy fell 6.5 points (91.0% -> 84.5%, 95% interval 4.1 to 8.9)"
    measure: str | None = None  # "accuracy", "latency_p95_ms", ...
    before: float | None = None
    after: float | None = None
    low: float | None = None  # the 95% interval of after - before
    high: float | None = None
    confirmations: int = 0
    categories: list[dict[str, Any]] = field(default_factory=list)  # {"name", "before", "after"}
    # Always passed and now fail, worst first, each {"key", "id"}; capped, unlike the count.
    broken_cases: list[dict[str, str]] = field(default_factory=list)
    broken_count: int = 0
    version_before: str | None = None  # set only if the served version changed at since_run
    version_after: str | None = None
    notes: list[str] = field(default_factory=list)  # "Reasoning tokens -38%."


@dataclass(frozen=True)
class Event:
    """A step in an incident's life. A monitor has at most one open incident per metric.

    `noted` is a notice that is over as soon as it opens. `closed` ends an incident without a
    recovery, as when the baseline moves. `told` is news of the monitor itself, and no incident.
    """

    kind: Literal["opened", "worsened", "resolved", "closed", "noted", "told"]
    metric: str
    since_run: str
    evidence: Evidence

    @property
    def severity(self) -> Severity:
        return severity_of(self.metric)


def severity_of(metric: str) -> Severity:
    if metric in ("latency", "cost"):
        return "warning"
    return "critical" if metric in REGRESSIONS else "info"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    events: Sequence[Event] = ()
    next_run: Literal["warmup", "confirm"] | None = None  # a run that should follow at once
    revision: str | None = None  # the label of the revision that served this run
    # Earlier runs that turn out to belong to that revision, now that the change has lasted.
    relabelled_runs: Sequence[str] = ()
