"""A monitor's `detect` and `limits` sections."""

from typing import Literal

from pydantic import Field

from monitor.config.section import Section


class Detect(Section):
    warmup: int = Field(3, ge=0, le=50)
    confirm: int = Field(2, ge=0, le=10)
    sensitivity: Literal["low", "normal", "high"] = "normal"


class Limits(Section):
    accuracy: float | None = Field(None, ge=0, le=1)
    latency_p95_ms: float | None = Field(None, gt=0)


class Rules(Section):
    """All that the config tells detection about one monitor."""

    detect: Detect = Detect()
    limits: Limits = Limits()
