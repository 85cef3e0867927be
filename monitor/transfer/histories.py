"""The files and folders that `import` and `backtest` are given, as runs in time order."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from heapq import merge
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from sys import intern

import numpy as np

from monitor.detection.run_data import RunData, key_of, places_in
from monitor.domain.columns import DETECTED_FROM, Columns
from monitor.domain.totals import totals_of
from monitor.errors import InputError
from monitor.transfer.choosing import NoSuchNameError
from monitor.transfer.readers.file_kinds import (
    files_named,
    invocation_of,
    is_of_a_tool,
)
from monitor.transfer.readers.report import NoRunError
from monitor.transfer.reported_run import ReportedRun
from monitor.transfer.result_files import ResultFiles
from monitor.transfer.results_csv import ResultsFile

# By judgement: longer than the tasks of a night take, and shorter than the time to the next night.
LONGEST_ROUND = timedelta(hours=6)
PAUSE = 3  # times the usual gap between two files


@dataclass(frozen=True)
class ToolRun:
    """A run that has been checked. Its files are read again to store their text."""

    paths: Sequence[Path]
    name: str  # of the eval
    content_hash: str
    data: RunData
    stored_as: str | None = None  # the id of a run that holds these results already


FindStored = Callable[[Sequence[ToolRun]], Sequence[str | None]]


class History:
    """Checks every file when it is made."""

    def __init__(
        self, paths: Sequence[Path], only: Sequence[str] = (), encoding: str | None = None
    ) -> None:
        self._only, self._encoding = only, encoding
        self._named = set(paths)  # as against found in a folder
        self._unfinished: list[NoRunError] = []
        self.warnings: list[str] = []
        files = files_named(paths)
        of_tools = dict.fromkeys(one for one in files if is_of_a_tool(one) or self._is_empty(one))
        self.csvs = [ResultsFile(file, encoding) for file in files if file not in of_tools]
        found = {run.content_hash: run for run in self._tool_runs(list(of_tools))}
        self.tool_runs = sorted(found.values(), key=lambda run: (run.data.time, run.content_hash))
        if self._unfinished and not (self.tool_runs or self.csvs):
            raise self._unfinished[0]
        passed_over = (f"passed over the run of {error}" for error in self._unfinished)
        self.warnings = list(dict.fromkeys([*passed_over, *self.warnings]))

    def join_rounds(self, find_stored: FindStored = lambda parts: [None] * len(parts)) -> None:
        """Make one run of the files of each round, apart from those that a stored run holds."""
        joined = []
        for parts in _in_rounds(self.tool_runs):
            groups: defaultdict[str | None, list[ToolRun]] = defaultdict(list)
            for part, stored_as in zip(parts, find_stored(parts), strict=True):
                groups[stored_as].append(part)
            joined += [replace(self._joined(own), stored_as=key) for key, own in groups.items()]
        self.tool_runs = joined

    def runs(self, monitor: str | None) -> Iterator[tuple[str, RunData]]:
        """One monitor after another, each in time order.

        A tool's runs belong to `monitor`, or else to one that is named after their eval.
        """
        named = [(monitor or _as_name(run.name), run.data) for run in self.tool_runs]
        is_alone = len(self.csvs) == 1 and not named  # and then says that it lacks the monitor
        sources = [
            file.runs(monitor)
            for file in self.csvs
            if is_alone or monitor is None or monitor in file.monitors
        ]
        if not (sources or named):
            raise InputError(f"the files have no monitor '{monitor}'")
        times: dict[tuple[str, str], datetime] = {}
        for name, run in merge(*sources, sorted(named, key=_in_order), key=_in_order):
            if (name, run.id) not in times:  # two exports may overlap
                times[name, run.id] = run.time
                yield name, run
            elif times[name, run.id] != run.time:
                raise InputError(
                    f"two files have a run '{run.id}' of '{name}' at different times; "
                    "give the runs their own labels, or name one file at a time"
                )

    @contextmanager
    def opened(self, paths: Sequence[Path]) -> Iterator[ReportedRun]:
        with ResultFiles(self._only, encoding=self._encoding) as files:
            for path in paths:
                files.add(path)
            yield files.finish()

    def _joined(self, parts: Sequence[ToolRun]) -> ToolRun:
        if len(parts) == 1:
            return parts[0]
        paths = [path for part in parts for path in part.paths]
        with self.opened(paths) as run:
            return _tool_run(paths, run)

    def _is_empty(self, path: Path) -> bool:
        return path not in self._named and not path.stat().st_size

    def _checked(self, paths: list[Path]) -> ToolRun | None:
        """None if the run has a file that was found in a folder, and is unfinished or empty."""
        before = len(self._unfinished)
        with ResultFiles(self._only, encoding=self._encoding) as files:
            for path in paths:
                with self._passing_over(path):
                    files.add(path)
            if len(self._unfinished) == before:
                with self._passing_over(paths[0]):
                    run = files.finish()
                    self.warnings += run.warnings
                    return _tool_run(paths, run)
        return None

    @contextmanager
    def _passing_over(self, path: Path) -> Iterator[None]:
        try:
            yield
        except NoRunError as error:
            if path in self._named:
                raise
            self._unfinished.append(NoRunError(error.cause, error.file or path, error.line))

    def _tool_runs(self, paths: list[Path]) -> Iterator[ToolRun]:
        passed_over, has_any = None, False
        for own in _by_invocation(paths):
            try:
                if run := self._checked(own):
                    yield run
                    has_any = True
            except NoSuchNameError as error:  # a folder may hold the runs of other models too
                passed_over = error
            except InputError as error:
                raise InputError(error.cause, error.file or own[0], error.line) from None
        if passed_over and not has_any:
            raise passed_over


def _by_invocation(paths: list[Path]) -> list[list[Path]]:
    groups: defaultdict[object, list[Path]] = defaultdict(list)
    for path in paths:
        groups[invocation_of(path) or path].append(path)
    return list(groups.values())


def _in_rounds(runs: Sequence[ToolRun]) -> list[Sequence[ToolRun]]:
    """A script may start its tool once for each task.

    Neighbours are joined in order, and last of all across a pause, which is likely a round's end.
    """
    gaps = {at: runs[at].data.time - runs[at - 1].data.time for at in range(1, len(runs))}
    pause = PAUSE * median_low(gaps.values() or [timedelta()])
    starts = list(range(len(runs) + 1))
    for at in sorted(gaps, key=lambda at: max(gaps[at], pause)):
        place = starts.index(at)
        if _is_one_round(runs[starts[place - 1] : starts[place + 1]]):
            del starts[place]
    return [runs[start:end] for start, end in pairwise(starts)]


def _is_one_round(parts: Sequence[ToolRun]) -> bool:
    if parts[-1].data.time - parts[0].data.time > LONGEST_ROUND or len(models_of(parts)) > 1:
        return False
    cases = [set(part.data.keys) for part in parts]
    return len(set().union(*cases)) == sum(map(len, cases))


def models_of(runs: Sequence[ToolRun]) -> list[str]:
    return sorted({run.data.model for run in runs if run.data.model})


def _in_order(pair: tuple[str, RunData]) -> tuple[str, datetime]:
    return pair[0], pair[1].time


def _as_name(evalset: str) -> str:
    return re.sub(r"[^\w.@:+-]+", "-", evalset).strip("-") or "results"


def _tool_run(paths: list[Path], run: ReportedRun) -> ToolRun:
    changed = datetime.fromtimestamp(max(path.stat().st_mtime for path in paths), UTC)
    # Nightly files often share a name, and a run's label must be its own.
    label = f"{paths[0].name}#{run.content_hash[:6]}"
    data = _run_data(run, label, run.time or changed)
    return ToolRun(paths, run.config.evalset or "", run.content_hash, data)


def _run_data(run: ReportedRun, label: str, time: datetime) -> RunData:
    results = run.without_text()
    totals = totals_of(results)
    names = ("status", "correct", "scores", *DETECTED_FROM)
    fields = {name: [getattr(one, name) for one in results] for name in names}
    identities = [(one.served_model, one.fingerprint, one.weights, one.upstream) for one in results]
    return RunData(
        id=label,
        time=time,
        keys=[intern(key_of(one.case_hash, one.grader_revision)) for one in results],
        case_ids=[intern(one.case) for one in results],
        categories=[one.category and intern(one.category) for one in results],
        repeats=np.array([one.repeat for one in results], np.int32),
        **vars(Columns.of_fields(fields, DETECTED_FROM)),
        setup=run.config.setup,
        model=run.config.model,
        judge=totals.judge_model,
        refusal_revision=run.config.refusal_revision,
        served=totals.served,
        served_by=places_in(totals.served, identities) if len(totals.served) > 1 else None,
    )
