"""Storing the runs of result files. They are history only: no alert, no live baseline."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from itertools import groupby
from pathlib import Path

from monitor.detection.findings import Assessment
from monitor.detection.replay import Replay
from monitor.detection.run_data import RunData, hash_of
from monitor.domain.baseline import DecisionRow
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.domain.totals import totals_of
from monitor.errors import InputError
from monitor.formats import shorten
from monitor.store import decisions, monitors, results, runs, samples
from monitor.store.database import Connection, Database
from monitor.transfer.histories import History, ToolRun, models_of
from monitor.transfer.reported_run import ReportedRun, masking_what_is_known
from monitor.transfer.results_csv import results_of


class Imported(Record):
    runs: int = 0
    results: int = 0
    skipped_runs: int = 0  # that were stored already


def read_for_import(
    paths: Sequence[Path], only: Sequence[str], encoding: str | None, monitor: str | None
) -> History:
    """A mistake anywhere in the files shows before anything is stored."""
    history = History(paths, only, encoding)
    if len(models := models_of(history.tool_runs)) > 1:  # a trial must not pass for the baseline
        names = shorten(", ".join(f"'{model}'" for model in models), 400)
        raise InputError(
            f"the runs are of several models: {names}; choose with --only NAME, and if the "
            "monitor has had several, import each in turn"
        )
    for _ in history.runs(monitor):
        pass
    return history


def import_results(database: Database, history: History, monitor: str | None) -> Imported:
    """`monitor` is that of the tools' runs, and the only one to take from a results CSV."""
    imported = Imported()
    if monitor:
        history.join_rounds(partial(_runs_holding, database, monitor))
    of_tools = {run.data.id: run for run in history.tool_runs}
    for name, own in groupby(history.runs(monitor), key=lambda pair: pair[0]):
        replay, ids = Replay(), dict[str, str]()  # by label
        previous = None  # the id of the last run that is no copy
        for _, data in own:
            _, outcome = replay.observe(data)
            of_tool = of_tools.get(data.id)
            with database.read() as connection:
                stored = _find(connection, name, data, of_tool)
            # Read before the transaction, which would keep other writers waiting.
            opening = history.opened(of_tool.paths) if of_tool and not stored else nullcontext()
            with opening as reported, database.write() as connection:
                monitors.ensure(connection, name)
                if stored := stored or _find(connection, name, data, of_tool):
                    ids[data.id] = stored
                    imported.skipped_runs += 1
                else:
                    if previous:
                        _store_decisions(connection, name, data, previous, ids)
                    ids[data.id] = _store(connection, name, data, outcome, ids, reported)
                    imported.runs += 1
                    imported.results += len(data.keys)
            if not data.is_a_copy:
                previous = ids[data.id]
    return imported


def _runs_holding(database: Database, monitor: str, parts: Sequence[ToolRun]) -> list[str | None]:
    """For each part of a round, the stored run that it is or that it was joined into.

    A joined run has the time of its last part, and the cases of them all.
    """
    times = [part.data.time for part in parts]
    which = runs.RunFilter(monitor, since=times[0], until=times[-1] + timedelta(microseconds=1))
    candidates = [run for run in runs.oldest_first(database, which) if run.time in times]
    with database.read() as connection:
        held = {
            run.id: set(results.columns(connection, run.id, ("case_hash",))["case_hash"])
            for run in candidates
        }
        found = []
        for part in parts:
            cases = set(map(hash_of, part.data.keys))
            later = (run.id for run in candidates if run.time >= part.data.time)
            within = (run_id for run_id in later if cases < held[run_id])
            same = runs.find_by_content(connection, monitor, part.content_hash)
            found.append(same or next(within, None))
    return found


def _find(
    connection: Connection, monitor: str, data: RunData, of_tool: ToolRun | None
) -> str | None:
    if of_tool:
        return of_tool.stored_as or runs.find_by_content(connection, monitor, of_tool.content_hash)
    return runs.find_stored(connection, monitor, data.id, data.time)


def _store_decisions(
    connection: Connection, monitor: str, data: RunData, after_run: str, ids: dict[str, str]
) -> None:
    for decision in data.decisions:
        row = DecisionRow(
            monitor=monitor,
            decision=decision.with_runs(ids),
            after_run=after_run,
            made_at=data.time,
        )
        decisions.add(connection, row, None)


def _store(
    connection: Connection,
    monitor: str,
    data: RunData,
    outcome: Assessment,
    ids: dict[str, str],
    reported: ReportedRun | None,
) -> str:
    pairs = (pair for pair in data.rejudged.items() if ids.keys() >= set(pair))
    named = {name: data.details.get(name) for name in ("model", "evalset", "evalset_pin")}
    own = reported.without_text() if reported else results_of(data)
    run = Run(
        monitor=monitor,
        trigger="import",
        purpose="rejudged" if data.is_a_copy else "import",
        label=data.id,
        recorded_trigger=data.trigger,
        started_at=data.time,
        finished_at=data.time,
        verdict=outcome.verdict,
        revision=outcome.revision,
        watched=outcome.watched,
        lax_judges={name: list(topics) for name, topics in data.lax_judges.items()} or None,
        rejudged={ids[run]: ids[copy] for run, copy in pairs} or None,
        unchecked_judge=dict(data.unchecked_judge) or None,
        setup=data.setup,
        refusal_revision=data.refusal_revision,
        metadata=dict(data.metadata),
        repeats=round(len(data.keys) / len(set(data.keys))) if data.keys else None,
        rules=data.rules.model_dump(exclude_defaults=True) if data.rules else None,
        **{name: value and str(value) for name, value in named.items()},
        **dict(totals_of(own), price=data.price, judge_model=data.judge),
    )
    if reported:
        run = run.model_copy(
            update={**dict(reported.config), "content_hash": reported.content_hash}
        )
        reported.store(connection, runs.add(connection, run).id, masking_what_is_known())
    else:
        results.add(connection, runs.add(connection, run).id, own)
    samples.refresh(connection, run.id)
    if relabelled := [ids[label] for label in outcome.relabelled_runs]:
        runs.relabel(connection, relabelled, outcome.revision)
    return run.id
