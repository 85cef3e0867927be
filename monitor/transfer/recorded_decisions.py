"""People's decisions as a results CSV records them: on the next run, in `baseline_changes`."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from monitor.detection.run_data import RunData
from monitor.domain.baseline import Decision
from monitor.domain.record import Record


class RecordedChange(Record):
    """One command. Exports of earlier releases record an undo as one."""

    action: Literal["accept", "set", "undo"]
    metric: str | None = None
    runs: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    levels: dict[str, str] = Field(default_factory=dict)


def read_changes(recorded: Any) -> list[RecordedChange]:
    return [RecordedChange.model_validate(one) for one in recorded]


def with_decisions(runs: list[RunData]) -> list[RunData]:
    """Give each of one monitor's runs the decisions before it that no later undo strikes out."""
    standing: list[tuple[str, Decision]] = []
    for run in runs:
        for change in run.details["changes"]:
            if change.action == "undo":
                del standing[-1:]
            else:
                standing.append((run.id, Decision(**dict(change))))
    return [
        replace(run, decisions=[decision for run_id, decision in standing if run_id == run.id])
        for run in runs
    ]
