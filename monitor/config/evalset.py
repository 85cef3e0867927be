"""The keys of an `evalset.yaml`, which a monitor may also hold inline."""

from typing import Any

from pydantic import Field

from monitor.config.section import Section


class EvalSetSpec(Section):
    cases: str
    prompt: str | None = None
    system: str | None = None
    fields: dict[str, str] = Field(default_factory=dict)
    grader: Any = None
    blind: float = Field(0, ge=0, le=1)
