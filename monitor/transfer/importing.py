"""Storing the runs of a results CSV. They are history only: no alert, no live baseline."""

from itertools import groupby
from pathlib import Path

from monitor.detection.findings import Assessment
from monitor.detection.replay import Replay
from monitor.detection.run_data import RunData
from monitor.domain.baseline import DecisionRow
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.domain.totals import totals_of
from monitor.store import decisions, monitors, results, runs
from monitor.store.database import Connection, Database
from monitor.transfer.results_csv import ResultsFile, results_of


class Imported(Record):
    runs: int = 0
    results: int = 0
    skipped_runs: int = 0  # that were stored already


def read_for_import(path: Path, encoding: str | None) -> ResultsFile:
    """A mistake anywhere in the file shows before anything is stored."""
    file = ResultsFile(path, encoding)
    for _ in file.runs():
        pass
    return file


def import_results(database: Database, file: ResultsFile) -> Imported:
    imported = Imported()
    for monitor, own in groupby(file.runs(), key=lambda pair: pair[0]):
        replay, ids = Replay(), dict[str, str]()  # by label
        previous = None  # the id of the last run that is no copy
        for _, data in own:
            _, outcome = replay.observe(data)
            with database.write() as connection:
                monitors.ensure(connection, monitor)
                if stored := runs.find_stored(connection, monitor, data.id, data.time):
                    ids[data.id] = stored
                    imported.skipped_runs += 1
                else:
                    if previous:
                        _store_decisions(connection, monitor, data, previous, ids)
                    ids[data.id] = _store(connection, monitor, data, outcome, ids)
                    imported.runs += 1
                    imported.results += len(data.keys)
            if not data.is_a_copy:
                previous = ids[data.id]
    return imported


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
    connection: Connection, monitor: str, data: RunData, outcome: Assessment, ids: dict[str, str]
) -> str:
    pairs = (pair for pair in data.rejudged.items() if ids.keys() >= set(pair))
    named = {name: data.details.get(name) for name in ("model", "evalset", "evalset_pin")}
    own = results_of(data)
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
    results.add(connection, runs.add(connection, run).id, own)
    if relabelled := [ids[label] for label in outcome.relabelled_runs]:
        runs.relabel(connection, relabelled, outcome.revision)
    return run.id
