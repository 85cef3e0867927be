"""A case and an eval set, ready to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.graders.base import Grader


@dataclass(frozen=True, slots=True)
class Case:
    """One question and how to judge its answer. Custom graders receive this."""

    id: str
    messages: tuple[dict[str, Any], ...] = ()  # rendered, as {"role": ..., "content": ...}
    expected: Any = None
    category: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # the record as read
    graders: tuple[dict[str, Any], ...] = ()  # each {"type": name, **options}; all must pass
    tools: tuple[dict[str, Any], ...] = ()  # each {"name", "description", "parameters"}
    response_schema: dict[str, Any] | None = None  # asked of the endpoint as structured output
    blind: bool = False
    hash: str = ""  # pairs the case across runs; unique within its set


@dataclass(frozen=True, slots=True)
class EvalSet:
    name: str
    cases: tuple[Case, ...]
    pin: str  # "sha256:..." over the case hashes, whatever their order
    template: Mapping[str, Any]  # what shapes prompts beyond the cases; part of a run's setup
    graders: Mapping[str, Sequence["Grader"]]  # by case hash
    files: tuple[Path, ...] = ()  # that it was read from
    description: str = ""
