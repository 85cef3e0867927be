"""A monitor's `detect` and `limits` sections."""

from typing import Annotated, Literal

from pydantic import Field

from monitor.config.section import Section

Sensitivity = Literal["low", "normal", "high"]


class Detect(Section):
    warmup: int = Field(3, ge=0, le=50)
    confirm: int = Field(2, ge=0, le=10)
    sensitivity: Sensitivity = "normal"
    min_drop: float = Field(0.01, gt=0, lt=1)  # of accuracy or a score, or rise in refusals

    @property
    def learning_runs(self) -> int:
        return self.warmup or 3


class Limits(Section):
    accuracy: float | None = Field(None, ge=0, le=1)
    latency_p50_ms: float | None = Field(None, gt=0)
    latency_p95_ms: float | None = Field(None, gt=0)
    cost_usd: float | None = Field(None, gt=0)  # of one run
    scores: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)  # floors


class Rules(Section):
    """All that the config tells detection about one monitor."""

    detect: Detect = Detect()
    limits: Limits = Limits()
