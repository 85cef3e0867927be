"""Waiting for a monitor's turn to be regraded, and keeping it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from monitor.regrading.new_grades import Regrader
from monitor.store import leases, regrade_turns
from monitor.store.database import DatabaseUnavailableError
from monitor.waiting import wait_for_event

POLL_SECONDS = 0.5


@asynccontextmanager
async def taking_turn(regrader: Regrader, on_wait: Callable[[], None]) -> AsyncIterator[bool]:
    """Yields False if the regrade was stopped while it waited."""
    context, name, owner = regrader.context, regrader.plan.name, leases.new_owner()
    database, has_waited = context.database, False
    while not await database.writing(regrade_turns.take, name, owner, context.lease):
        if not has_waited:
            on_wait()
        has_waited = True
        await wait_for_event(context.leaving, POLL_SECONDS)
        if not regrader.is_going_on():
            yield False
            return

    async def keep() -> None:
        while True:
            await asyncio.sleep(context.lease.total_seconds() / 4)
            with suppress(DatabaseUnavailableError):
                if not await database.writing(regrade_turns.extend, owner, context.lease):
                    regrader.report.problem = "another regrade has taken over"
                    return

    keeping = asyncio.create_task(keep())
    try:
        yield True
    finally:
        keeping.cancel()
        with suppress(DatabaseUnavailableError):  # it ends with this process anyway
            await database.writing(regrade_turns.give_up, owner)
