"""Runs that a command asks for, whether or not a service is running."""

import asyncio
import logging
from collections.abc import Callable

from monitor.asking.context import Context
from monitor.domain.run import Purpose, Run
from monitor.errors import CannotMeasureError
from monitor.monitors import roster
from monitor.running.runner import Progress
from monitor.running.sources import carry_out
from monitor.store import leases, monitors, queue, runs
from monitor.store.database import Connection

log = logging.getLogger(__name__)

INTERRUPTED = "interrupted; the results so far are stored"


async def run_now(context: Context, name: str, progress: Callable[[str], Progress]) -> Run:
    """One run, then any that confirm it. Returns the last."""
    database = context.database
    await context.mend_future_times()
    await database.writing(roster.enrol, context.config, name)
    last, wanted, warned = None, None, False
    while not context.leaving.is_set():
        run, wanted = await database.writing(_take_turn, context, name, wanted, last)
        if run and run.finished_at:  # the service did it
            last, wanted = run, None
        elif run:
            try:
                async with context.keeping_lease(run):
                    done = await carry_out(
                        context, run, follow_ups=["confirm"], progress=progress(run.trigger)
                    )
            except leases.LeaseLostError:
                continue
            if run.id == wanted:
                last, wanted = done, None
        elif wanted is None and last:
            return last
        else:
            if not warned:
                log.warning("%s is being run by another process; waiting for it", name)
                warned = True
            await asyncio.sleep(0.2)
    raise CannotMeasureError(f"{INTERRUPTED}, and the next run resumes from them")


def _take_turn(
    connection: Connection, context: Context, name: str, wanted: str | None, last: Run | None
) -> tuple[Run | None, str | None]:
    """A run to do, or the wanted one if it has finished; and the id of the wanted one."""
    if not monitors.lock_if_current(connection, name):
        raise CannotMeasureError(f"{name} was renamed or deleted while it ran")
    if wanted is None and last is None:
        wanted = queue.request(connection, name)
    elif wanted is None:
        confirming = (run.id for run in queue.line(connection, name) if run.trigger == "confirm")
        if (wanted := next(confirming, None)) is None:
            return None, None
    if (run := runs.get(connection, wanted)).finished_at:
        return run, wanted
    if leases.is_held(run):
        return None, wanted
    return queue.claim(connection, name, context.lease), wanted


async def run_trial(context: Context, name: str, purpose: Purpose, progress: Progress) -> Run:
    """A `gate` or `dev` run, which detection never sees."""

    def add(connection: Connection) -> Run:
        monitors.ensure(connection, name)
        run = runs.add(connection, Run(monitor=name, trigger="manual", purpose=purpose))
        leases.take(connection, run, context.lease)
        return run

    run = await context.database.writing(add)
    try:
        async with context.keeping_lease(run):
            if finished := await carry_out(context, run, progress=progress):
                return finished
    except leases.LeaseLostError:
        raise CannotMeasureError(f"{name} was renamed or deleted while it ran") from None
    raise CannotMeasureError(INTERRUPTED)
