"""Counting refusals in stored replies again, after a release has changed the detector.

Grades stay as they are, so no judge is paid. Runs that cannot be counted again are left out of
the rate of refusals, and of nothing else.
"""

from collections.abc import Mapping

from monitor.domain.run import Run
from monitor.graders.refusal import Refusal, is_refusal
from monitor.store import monitors, results, run_data, runs
from monitor.store.database import Connection, Database

Refusals = Mapping[tuple[str, int], bool]  # by asked hash and repeat


async def recount_refusals(database: Database, run: Run) -> None:
    """Of the runs that this one will be compared with, and of what it has stored so far."""
    for run_id in await database.reading(_outdated_runs, run):
        found = await database.reading(_refusals_in, run_id)
        await database.writing(_store, run.monitor, run_id, found)


def _outdated_runs(connection: Connection, run: Run) -> list[str]:
    state = run_data.detector_of(connection, run.monitor).state
    in_use = [one for watch in state.rates for one in watch.runs_in_use()]
    return runs.to_recount(connection, [run.id, *in_use], Refusal.revision)


def _refusals_in(connection: Connection, run_id: str) -> Refusals:
    """Only a whole reply that was graded poorly gets its status from its words."""
    listed = results.without_text(connection, run_id)
    failed = [one for one in listed if one.is_poor and one.reply_status == "ok"]
    return {
        (one.asked_hash, one.repeat): is_refusal(one.reply)
        for batch in results.batches(failed)
        for one in results.with_text(connection, run_id, batch)
    }


def _store(connection: Connection, name: str, run_id: str, found: Refusals) -> None:
    monitor = monitors.get(connection, name, lock=True)
    monitor.regradings += 1
    monitors.save(connection, monitor)
    results.set_refused(connection, run_id, found)
    run = runs.get(connection, run_id)
    run.refusal_revision = Refusal.revision
    if run.finished_at:
        run.refused = results.count_statuses(connection, run_id)["refused"]
    runs.save(connection, run)
