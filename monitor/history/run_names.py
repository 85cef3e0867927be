"""The runs that a person names, for a comparison, the gate or a baseline."""

import re
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain, takewhile
from typing import NamedTuple

from monitor.domain.run import Run, RunSummary
from monitor.errors import InputError, NotFoundError, suggest
from monitor.history.filters import run_filter
from monitor.store import monitors, probes, runs
from monitor.store.database import Connection

VERSION_RUNS = 30
MONITOR_RUNS = 10
LISTED_RUNS = 100
ID_OR_RANGE = re.compile(r"\s*#?([1-9][0-9]*)(?:-([1-9][0-9]*))?\s*")


class NamedRuns(NamedTuple):
    label: str
    runs: list[Run]  # finished, of one monitor, and newest first

    @property
    def address(self) -> str:
        """A name for just these runs, which no later run, version or monitor can change."""
        return f"runs:{','.join(run.id for run in self.runs)}"


class AmbiguousVersionError(InputError):
    def __init__(self, version: str, monitors: Sequence[str]) -> None:
        self.ambiguity = f"'{version}' served {' and '.join(monitors)}"
        super().__init__(f"{self.ambiguity}; choose with --monitor")


def runs_named(
    connection: Connection,
    name: str,
    monitor: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> NamedRuns:
    """Read `17`, `12-20`, `3,12-20`, `runs:` with any of those, `version:NAME` or `monitor:NAME`.

    A bare name is a version, or else a monitor. `monitor` says whose runs are meant where the name
    leaves that open. The dates narrow the runs of a version or a monitor.
    """
    name = name.strip()
    kind, _, rest = name.partition(":")
    if kind not in ("runs", "version", "monitor") or not rest:
        kind, rest = _kind_of(connection, name), name
    if kind == "version":
        which = run_filter(connection, monitor, rest, since, until)
        return NamedRuns(f"version:{rest}", _version_runs(connection, rest, which))
    if kind == "monitor":
        which = run_filter(connection, rest, None, since, until)
        return NamedRuns(f"monitor:{rest}", current_runs(connection, which))
    listed = _listed_runs(connection, rest.split(","), monitor)
    return NamedRuns(f"run {listed[0].id}" if len(listed) == 1 else "chosen runs", listed)


def _kind_of(connection: Connection, name: str) -> str:
    """Refuses a number that is both a run's id and a name, since a guess gives a false verdict."""
    known = {"version": runs.version_names(connection), "monitor": runs.monitor_names(connection)}
    kind = next((kind for kind, names in known.items() if name in names), None)
    if kind and runs.get_many(connection, RunSummary, [name]):
        raise InputError(f"'{name}' is both a run and a {kind}; write runs:{name} or {kind}:{name}")
    # Names come before ranges, since a version may be called 2026-10.
    if kind:
        return kind
    if ID_OR_RANGE.fullmatch(name.partition(",")[0]):
        return "runs"
    monitors.refuse_former_name(connection, name)
    hint = suggest(name, chain(*known.values()))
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


def _version_runs(connection: Connection, version: str, which: runs.RunFilter) -> list[Run]:
    """The latest runs of a version, under the latest setup that it had."""
    spans = [] if which.monitor else runs.versions(connection, which.measured())
    if len(served_for := sorted({span.monitor for span in spans})) > 1:
        raise AmbiguousVersionError(version, served_for)
    if not (found := runs.page(connection, Run, which.measured(), VERSION_RUNS)):
        whose = f" of {which.monitor}" if which.monitor else ""
        raise NotFoundError(f"'{version}' has no measured run{whose}{_within(which)}")
    return [run for run in found if run.setup == found[0].setup]


def current_runs(connection: Connection, which: runs.RunFilter) -> list[Run]:
    """A monitor's latest runs, back to the last change of endpoint, setup, version or health."""
    if not (found := runs.page(connection, Run, which.measured(), MONITOR_RUNS)):
        raise NotFoundError(f"{which.monitor} has no measured run{_within(which)}")
    latest = found[0]
    changes = probes.changes(connection, latest.endpoint, found[-1].time) if latest.endpoint else []
    swaps = [one.since for one in changes if not one.routine and one.since <= latest.time]

    def is_current(run: Run) -> bool:
        return (
            run.asked(latest.target, latest.endpoint, latest.model)
            and (run.setup, run.revision) == (latest.setup, latest.revision)
            and (run.verdict == "regressed") == (latest.verdict == "regressed")
            and all(run.time >= swap for swap in swaps)
        )

    return list(takewhile(is_current, found))


def _within(which: runs.RunFilter) -> str:
    return " in this range" if which.since or which.until else ""
