"""Getting a claimed run its results: from an endpoint, from a harness, or as they were pushed.

Each way ends in `finish`, which knows nothing of it.
"""

import asyncio
from collections.abc import Collection

from monitor.asking.budget import OverBudgetError
from monitor.asking.context import Context
from monitor.domain.run import Run
from monitor.errors import CannotMeasureError
from monitor.running.finish import abandon, finish_without_plan
from monitor.running.harness import run_harness
from monitor.running.missing_cases import add_missing_cases
from monitor.running.runner import Progress, perform
from monitor.store import leases, queue
from monitor.store.database import Connection


async def carry_out(
    context: Context,
    run: Run,
    *,
    follow_ups: Collection[str] = queue.FOLLOW_UPS,
    progress: Progress = lambda done, total: None,
) -> Run | None:
    """The finished run, or None if it was left for later or dropped. Raises LeaseLostError.

    The caller keeps the lease meanwhile, with `context.keeping_lease`.
    """
    config = context.config
    monitor = config.monitor(run.monitor)
    if run.content_hash:
        return await _finish_from_files(context, run, () if monitor.push else follow_ups)
    if monitor.push:  # it was queued under an earlier config
        await context.database.writing(abandon, run.id, "the monitor now takes only pushes")
        return None
    if monitor.harness:
        try:
            if not await run_harness(context, run):
                return None
        except OverBudgetError as spent:
            return await finish_without_plan(context, run, str(spent), spent)
        except CannotMeasureError as problem:
            return await finish_without_plan(context, run, str(problem))
        return await _finish_from_files(context, run, follow_ups)
    plan = await asyncio.to_thread(context.planner.plan, config, run.monitor)
    return await perform(context, plan, run, follow_ups=follow_ups, progress=progress)


async def _finish_from_files(context: Context, run: Run, follow_ups: Collection[str]) -> Run:
    def complete(connection: Connection) -> None:
        leases.renew(connection, run, context.lease)
        add_missing_cases(connection, run.monitor, run.id)

    await context.retrying(lambda: context.database.writing(complete))
    return await finish_without_plan(context, run, follow_ups=follow_ups)
