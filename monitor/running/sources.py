"""Getting a claimed run its results: from an endpoint, from a harness, or as they were pushed.

Each way ends in `finish`, which knows nothing of it.
"""

import asyncio
from collections.abc import Collection

from monitor.asking.context import Context
from monitor.domain.run import Run
from monitor.running.finish import Ending, abandon, finish_unjudged
from monitor.running.harness import run_harness
from monitor.running.runner import Progress, perform
from monitor.store import queue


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
        ending = Ending(run, None, follow_ups=() if monitor.push else follow_ups)
        return await finish_unjudged(context, ending)
    if monitor.push:  # it was queued under an earlier config
        await context.database.writing(abandon, run.id, "the monitor now takes only pushes")
        return None
    if monitor.harness:
        return await run_harness(context, run, follow_ups)
    plan = await asyncio.to_thread(context.planner.plan, config, run.monitor)
    return await perform(context, plan, run, follow_ups=follow_ups, progress=progress)
