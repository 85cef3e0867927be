"""Asking an endpoint the cases of a run from wherever it had got to, and recording the results."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Coroutine
from dataclasses import replace

from monitor.asking.context import Context, Found
from monitor.asking.evaluation import Evaluation, Question
from monitor.asking.metered import MeteredEndpoint
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.domain.reply_ids import REMEMBERED
from monitor.domain.result import Result
from monitor.domain.run import Run, RunSummary, WhyUnchecked
from monitor.regrading.regrade import refresh_baseline
from monitor.regrading.rejudging import rejudge
from monitor.running.finish import Ending, JudgeInDoubt, abandon, finish_patiently
from monitor.running.lax_judges import find_lax_judges
from monitor.running.setup_settings import settings_of
from monitor.store import blind, leases, monitors, queue, results, runs, setups
from monitor.store.database import Connection
from monitor.waiting import in_own_thread, wait_for_event

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]  # results so far, and in all

LEAVING_SECONDS = 5  # for replies in flight, within the ten that Docker allows
GATHER_SECONDS = 0.05  # after a result arrives, for others to join its batch
MAX_UNSAVED = 2000  # beyond this the run waits, so as not to pay for what it cannot keep


class LeavingError(Exception):
    """The process is leaving, so the rest of the run is left for later."""


async def perform(
    context: Context,
    plan: Plan,
    run: Run,
    *,
    follow_ups: Collection[str] = queue.FOLLOW_UPS,
    progress: Progress = lambda done, total: None,
) -> Run | None:
    """The finished run, or None if it was left for later. Raises LeaseLostError.

    The caller keeps the lease meanwhile, with `context.keeping_lease`.
    """
    async with context.endpoints.using(plan.config, plan.endpoints) as endpoints:
        try:
            return await _perform(context, plan, run, endpoints, follow_ups, progress)
        except leases.LeaseLostError:
            await context.retrying(context.endpoints.save_spending)  # of the calls that it cut off
            raise


async def _perform(
    context: Context,
    plan: Plan,
    run: Run,
    endpoints: dict[str, MeteredEndpoint],
    follow_ups: Collection[str],
    progress: Progress,
) -> Run | None:
    database = context.database
    done = await context.retrying(lambda: database.writing(begin, context, plan, run))
    if done is None:
        return None
    questions = [
        Question(position, case, repeat)
        for position, case in enumerate(plan.evalset.cases)
        for repeat in range(plan.monitor.repeats)
        if (case.hash, repeat) not in done
        if not (case.blind and run.purpose == "dev")
    ]
    kept, total = len(done), len(done) + len(questions)
    ids = await context.retrying(lambda: database.reading(earlier_ids, plan.name))
    evaluation = Evaluation(plan, endpoints, context.leaving, ids, database=database)
    recorder = Recorder(context, run)

    async def keep(result: Result) -> None:
        nonlocal kept
        kept += 1
        progress(kept, total)
        await recorder.keep(result)

    async def work() -> None:
        for grader in plan.evalset.one_of_each_grader:  # before anything is paid for
            await in_own_thread(grader.prepare)
        if run.purpose == "monitor":
            await context.retrying(lambda: refresh_baseline(context, plan, run))
        await evaluation.ask_all(questions, keep)

    progress(kept, total)
    try:
        await recorder.record_during(work())
        if kept < total:
            raise LeavingError
        problem, is_replayed = evaluation.problem, evaluation.replay is not None
        ending = Ending(run, plan, problem, evaluation.over_budget, follow_ups, is_replayed)
        if plan.judges and run.purpose == "monitor":
            lax = await recorder.record_during(find_lax_judges(context, plan, run, evaluation))
            ending = replace(ending, lax_judges=lax)
        has_asked = False
        while isinstance(outcome := await finish_patiently(context, ending), JudgeInDoubt):
            why: WhyUnchecked | None = "no_replies"  # for a topic that the copies have left out
            if not has_asked:
                check = rejudge(context, plan, run, evaluation, [*outcome.baselines.values()])
                why, has_asked = await recorder.record_during(check), True
            if why:
                ending.unchecked_judge.update(dict.fromkeys(outcome.baselines, why))
    except LeavingError:
        await database.writing(leases.release, run)
        return None
    return outcome


def begin(
    connection: Connection, context: Context, plan: Plan, run: Run
) -> set[tuple[str, int]] | None:
    """The results that the run has already. None if it was replaced by a fresh run."""
    # A monitor's lock comes before its run's. It also keeps a repair of the clock from missing
    # the time at which this run starts.
    monitors.find(connection, plan.name, lock=True)
    blind.hold_back(connection, plan.name, plan.evalset.cases)
    leases.renew(connection, run, context.lease)
    if not run.started_at:
        runs.save(connection, run.model_copy(update=dict(plan.run_config, started_at=now())))
        results.add_cases(connection, plan.setup, plan.evalset.cases)
        setups.add(connection, plan.setup, settings_of(plan))
        return set()
    if plan.can_resume(run):
        log.info("%s: resuming run %s", plan.name, run.id)
        return results.done(connection, run.id)
    abandon(connection, run.id, "interrupted, and the monitor changed before it could resume")
    queue.add(connection, plan.name, run.trigger)
    return None


def earlier_ids(connection: Connection, monitor: str) -> dict[str, list[str]]:
    """By case, the oldest first. A run that stopped early must not push out the measured ones."""
    every = runs.RunFilter(monitor)
    measured = runs.page(connection, RunSummary, every.measured(), REMEMBERED)
    latest = runs.page(connection, RunSummary, every, 2)  # one of them is the run that now begins
    ids: dict[str, list[str]] = {}
    for run_id in dict.fromkeys(run.id for run in (*reversed(measured), *reversed(latest))):
        for case, reply_id in results.reply_ids(connection, run_id).items():
            ids.setdefault(case, []).append(reply_id)
    return ids


class Recorder:
    """Writes results in small batches, and notices if the run's lease is lost."""

    def __init__(self, context: Context, run: Run) -> None:
        self._context, self._run = context, run
        self._unsaved: list[Result] = []
        self._arrived, self._has_room, self._closed = (asyncio.Event() for _ in range(3))

    async def keep(self, result: Result) -> None:
        self._unsaved.append(result)
        self._arrived.set()
        while len(self._unsaved) > MAX_UNSAVED:
            self._has_room.clear()
            await self._has_room.wait()

    async def record_during(self, work: Coroutine[None, None, Found]) -> Found:
        """Raises LeavingError if it is cut off as the process leaves, or LeaseLostError."""
        self._closed.clear()
        working = asyncio.create_task(work)
        writing = asyncio.create_task(self._write_until_closed())
        leaving = asyncio.create_task(self._context.leaving.wait())
        try:
            await asyncio.wait((working, writing, leaving), return_when=asyncio.FIRST_COMPLETED)
            if not working.done() and not writing.done():
                await asyncio.wait([working], timeout=LEAVING_SECONDS)
            working.cancel()
            await asyncio.wait([working])
            self._closed.set()
            self._arrived.set()
            await writing
            if working.cancelled():
                raise LeavingError
            return working.result()
        finally:
            for task in (working, writing, leaving):
                task.cancel()

    async def _write_until_closed(self) -> None:
        renew_seconds = self._context.lease.total_seconds() / 4
        took = 0.0
        while True:
            await wait_for_event(self._arrived, renew_seconds)
            await wait_for_event(self._closed, max(GATHER_SECONDS, min(4 * took, 0.25)))
            is_last = self._closed.is_set()
            self._arrived.clear()
            began = time.monotonic()
            await self._context.retrying(self._save)
            took = time.monotonic() - began
            if is_last:
                return

    async def _save(self) -> None:
        database, batch = self._context.database, list(self._unsaved)
        await self._context.endpoints.save_spending()
        await database.writing(self._write, batch)
        del self._unsaved[: len(batch)]
        self._has_room.set()

    def _write(self, connection: Connection, batch: list[Result]) -> None:
        leases.renew(connection, self._run, self._context.lease)
        results.add(connection, self._run.id, batch)
