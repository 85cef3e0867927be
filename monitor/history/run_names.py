"""The runs that a person names, for a comparison, the gate or a baseline."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from monitor.domain.run import Run
from monitor.errors import InputError, NotFoundError, suggest
from monitor.history.filters import run_filter
from monitor.store import runs
from monitor.store.columns import parse_id
from monitor.store.database import Connection

VERSION_RUNS = 30
MONITOR_RUNS = 10
LISTED_RUNS = 100
ID_OR_RANGE = re.compile(r"\s*#?(\d+)(?:-(\d+))?\s*")


class NamedRuns(NamedTuple):
    label: str
    runs: list[Run]  # finished, of one monitor, and newest first


class AmbiguousVersionError(InputError):
    def __init__(self, version: str, monitors: Sequence[str]) -> None:
        self.ambiguity = f"'{version}' served {' and '.join(monitors)}"
        super().__init__(f"{self.ambiguity}; choose with --monitor")


def runs_named(connection: Connection, name: str, monitor: str | None = None) -> NamedRuns:
    """Read `17`, `12-20`, `3,12-20`, `runs:` with any of those, `version:NAME` or `monitor:NAME`.

    A bare name is a version, or else a monitor. `monitor` says whose runs are meant where the name
    leaves that open.
    """
    name = name.strip()
    kind, _, rest = name.partition(":")
    if kind not in ("runs", "version", "monitor") or not rest:
        kind, rest = _kind_of(connection, name), name
    if kind == "version":
        return NamedRuns(f"version:{rest}", version_runs(connection, rest, monitor))
    if kind == "monitor":
        return NamedRuns(f"monitor:{rest}", current_runs(connection, rest))
    label = f"run {name}" if parse_id(name) is not None else "chosen runs"
    return NamedRuns(label, _listed_runs(connection, rest.split(","), monitor))


def _kind_of(connection: Connection, name: str) -> str:
    if parse_id(name) is not None:
        return "runs"
    # Names come before ranges, since a version may be called 2026-01.
    versions, monitors = runs.version_names(connection), runs.monitor_names(connection)
    if name in versions:
        return "version"
    if name in monitors:
        return "monitor"
    if ID_OR_RANGE.fullmatch(name.partition(",")[0]):
        return "runs"
    hint = suggest(name, {*versions, *monitors})
    raise NotFoundError(f"'{name}' is not a run id, version or monitor{hint}")


def _listed_runs(connection: Connection, parts: Sequence[str], monitor: str | None) -> list[Run]:
    found: dict[str, Run] = {}
    for part in parts:
        if not (ids := ID_OR_RANGE.fullmatch(part)):
            raise InputError(f"'{part}' is not a run id, or a range such as 12-20")
        first = runs.get(connection, ids[1])
        if ids[2]:
            within = _range(connection, first, runs.get(connection, ids[2]), monitor)
            found |= {run.id: run for run in within}
        elif first.finished_at:
            found[first.id] = first
        else:
            raise InputError(f"run {first.id} has not finished")
        if len(found) > LISTED_RUNS:
            raise InputError(f"a list can name at most {LISTED_RUNS} runs")
    if len(names := sorted({run.monitor for run in found.values()})) > 1:
        raise InputError(f"the runs must be of one monitor, not of {' and '.join(names)}")
    return sorted(found.values(), key=lambda run: (run.time, int(run.id)), reverse=True)


def _range(connection: Connection, first: Run, last: Run, monitor: str | None) -> list[Run]:
    """Return one monitor's latest measured runs from the first to the last."""
    name = f"{first.id}-{last.id}"
    if not monitor and first.monitor != last.monitor:
        raise InputError(
            f"{name} begins with a run of {first.monitor} and ends with {last.monitor}"
        )
    monitor = monitor or first.monitor
    until = last.started_at and last.started_at + timedelta(microseconds=1)
    which = runs.RunFilter(monitor, since=first.started_at, until=until).measured()
    if not (found := runs.page(connection, Run, which, LISTED_RUNS)):
        raise InputError(f"{monitor} has no measured run in {name}")
    return found


def version_runs(connection: Connection, version: str, monitor: str | None) -> list[Run]:
    """The latest runs of a version, under the latest setup that it had."""
    which = run_filter(connection, monitor, version).measured()
    spans = [] if monitor else runs.versions(connection, which)
    if len(served_for := sorted({span.monitor for span in spans})) > 1:
        raise AmbiguousVersionError(version, served_for)
    if not (found := runs.page(connection, Run, which, VERSION_RUNS)):
        raise NotFoundError(f"'{version}' has no measured run{f' of {monitor}' if monitor else ''}")
    return [run for run in found if run.setup == found[0].setup]


def current_runs(connection: Connection, monitor: str) -> list[Run]:
    """The latest runs, back to the last change of setup, version or health."""
    found = runs.page(connection, Run, run_filter(connection, monitor).measured(), MONITOR_RUNS)
    if not found:
        raise NotFoundError(f"{monitor} has no measured run")
    states = [(run.setup, run.revision, run.verdict == "regressed") for run in found]
    return found[: next((at for at, one in enumerate(states) if one != states[0]), None)]
