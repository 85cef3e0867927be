"""An eval set, ready to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monitor.domain.case import Case
from monitor.files import stamp_of
from monitor.graders.base import Grader


@dataclass(frozen=True, slots=True)
class EvalSet:
    name: str
    cases: tuple[Case, ...]
    pin: str  # "sha256:..." over the case hashes, whatever their order
    template: Mapping[str, Any]  # what shapes prompts beyond the cases; part of a run's setup
    graders: Mapping[str, Sequence[Grader]]  # by case hash
    description: str = ""
    encoding: str | None = None  # of its cases file, if the set names one
    # Fields that no prompt or grader uses, with the number of cases that have each.
    unused_fields: Mapping[str, int] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)  # entries of a log, by cause
    # Those that it was read from, each with its stamp from before it was read.
    files: Mapping[Path, object] = field(default_factory=dict)

    def is_stale(self) -> bool:
        return any(stamp_of(file) != stamp for file, stamp in self.files.items())

    @property
    def every_grader(self) -> list[Grader]:
        """Once for each case that has it."""
        return [grader for own in self.graders.values() for grader in own]

    def lacking_references(self) -> dict[str, str]:
        """Return the ids of cases that await a recorded answer, with the grader that needs it."""
        return {
            case.id: spec["type"]
            for case in self.cases
            for grader, spec in zip(self.graders[case.hash], case.graders, strict=False)
            if grader.needs_reference and not grader.references(case)
        }

    @property
    def one_of_each_grader(self) -> list[Grader]:
        return list({type(one): one for one in self.every_grader}.values())
