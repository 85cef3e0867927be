"""A monitor's `detect` and `limits` sections."""

from typing import Annotated, Literal

from pydantic import Field

from monitor.config.section import Section

Sensitivity = Literal["low", "normal", "high"]


class Detect(Section):
    warmup: int = Field(3, ge=0, le=50)
    """The runs that a new monitor with a schedule makes straight away, to learn its baseline."""

    confirm: int = Field(2, ge=0, le=10)
    """The most runs that are added at once to settle a doubt."""

    sensitivity: Sensitivity = "normal"
    """How much evidence opens an incident."""

    min_drop: float = Field(0.01, gt=0, lt=1)
    """The smallest drop in accuracy or a score, or rise in refusals, that opens one. 0.01 is a
    point.
    """

    @property
    def learning_runs(self) -> int:
        return self.warmup or 3


class Limits(Section):
    """Limits need no baseline, so they hold from the first run."""

    accuracy: float | None = Field(None, ge=0, le=1)
    """A floor."""

    latency_p50_ms: float | None = Field(None, gt=0)
    """A ceiling for the median latency."""

    latency_p95_ms: float | None = Field(None, gt=0)
    """A ceiling for the 95th percentile."""

    cost_usd: float | None = Field(None, gt=0)
    """A ceiling for the cost of one run."""

    scores: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """A floor from 0 to 1 for each score, by name. A name that no grader gives is an error."""


class Rules(Section):
    """All that the config tells detection about one monitor."""

    detect: Detect = Detect()
    """How a change is told from noise."""

    limits: Limits = Limits()
    """Fixed floors and ceilings."""
