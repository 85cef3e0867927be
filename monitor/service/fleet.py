"""Sharing work among the workers on one Postgres database, through procrastinate.

A job means "do the waiting work on these endpoints", and carries their name as its lock. So one
process at a time calls an endpoint, and its concurrency, rate and budget hold across the fleet.
Runs and probe checks are guarded by their leases, whatever becomes of a job.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any

import procrastinate
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Status

from monitor.store.database import Database, DatabaseUnavailableError

log = logging.getLogger(__name__)

TASK = "driftbell.work"
MAX_JOBS = 64
ANSWER_SECONDS = 60
ORPHAN_SECONDS = 3  # that a job may be in progress with no live run before it is swept away


class Fleet:
    def __init__(self, database: Database, on_job: Callable[[], None]) -> None:
        connector = procrastinate.PsycopgConnector(
            kwargs=database.postgres_options, min_size=1, max_size=3, timeout=5
        )
        self._app = procrastinate.App(connector=connector)
        self._task = self._app.task(name=TASK, pass_context=True)(self._hold)
        self._on_job = on_job
        self._held: dict[int | None, tuple[str, asyncio.Event]] = {}  # by job
        self._settled: set[int | None] = set()  # jobs that were held when the runs were last read
        self._orphaned_since: dict[int | None, float] = {}
        self._is_open = False
        self._problem: str | None = None  # why the queue last stopped

    async def work(self) -> None:
        """Until cancelled. procrastinate's worker exits if the database is away for long."""
        asyncio.get_running_loop().set_exception_handler(_pass_over_unfinished_jobs)
        while True:
            try:
                async with self._app.open_async():
                    self._is_open = True
                    await self._app.run_worker_async(
                        concurrency=MAX_JOBS,
                        delete_jobs="always",
                        install_signal_handlers=False,
                        listen_notify=False,  # which needs a session, and a pooler gives none
                        fetch_job_polling_interval=0.25,
                        shutdown_graceful_timeout=0.5,
                    )
            except Exception as error:
                self._problem = _cause(error)
                log.warning("the job queue stopped (%s); starting it again", self._problem)
            finally:
                self._is_open = False
            await asyncio.sleep(1)

    async def share_out(self, wanted: Set[str], busy: Set[str], alive: Set[str]) -> set[str]:
        """The groups that are this process's to work on.

        `wanted` have work waiting, `busy` have work in this process, `alive` in any process.
        """
        if not self._is_open:
            if self._problem:
                raise DatabaseUnavailableError(f"cannot use the job queue: {self._problem}")
            return set()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                jobs = list(await self._app.job_manager.list_jobs_async(task=TASK))
                await self._sweep([job for job in jobs if job.status == "doing"], alive)
                for group in sorted(wanted - {job.lock for job in jobs}):
                    with suppress(AlreadyEnqueued):
                        deferrer = self._task.configure(lock=group, queueing_lock=group)
                        await deferrer.defer_async(group=group)
        except TimeoutError:
            raise DatabaseUnavailableError("cannot use the job queue: no answer") from None
        except ConnectorException as error:
            raise DatabaseUnavailableError(f"cannot use the job queue: {_cause(error)}") from None
        listed = {job.id for job in jobs}
        for job_id, (group, release) in self._held.items():
            is_over = group not in wanted | busy or job_id not in listed
            if is_over and job_id in self._settled:
                release.set()
        self._settled = set(self._held)
        return {group for group, release in self._held.values() if not release.is_set()}

    def release_all(self) -> None:
        for _, release in self._held.values():
            release.set()

    async def _hold(self, context: procrastinate.JobContext, group: str) -> None:
        _, release = self._held[context.job.id] = group, asyncio.Event()
        try:
            self._on_job()
            await release.wait()
        finally:
            del self._held[context.job.id]

    async def _sweep(self, doing: list[procrastinate.jobs.Job], alive: Set[str]) -> None:
        """A killed or frozen worker's job keeps its lock. Its runs' leases tell that it is gone."""
        orphans = [job.id for job in doing if job.lock not in alive and job.id not in self._held]
        clock = time.monotonic()
        self._orphaned_since = {one: self._orphaned_since.get(one, clock) for one in orphans}
        for job_id, since in self._orphaned_since.items():
            if job_id is not None and clock - since > ORPHAN_SECONDS:
                with suppress(ConnectorException):  # another worker swept it first
                    await self._app.job_manager.finish_job_by_id_async(job_id, Status.FAILED, True)


def _cause(error: BaseException) -> str:
    return " ".join(str(error.__cause__ or error).split()) or type(error).__name__


def _pass_over_unfinished_jobs(loop: asyncio.AbstractEventLoop, report: dict[str, Any]) -> None:
    """A job cannot be marked done if it was swept, or the database is away. No harm comes of it."""
    if not isinstance(report.get("exception"), ConnectorException):
        loop.default_exception_handler(report)
