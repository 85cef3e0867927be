"""Carrying out a command's run, with a progress bar and a clean stop on Ctrl-C."""

import asyncio
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from monitor.alerts.delivery import deliver_now
from monitor.asking.context import Context
from monitor.asking.plan import Planner
from monitor.config.load import Config
from monitor.domain.run import Purpose, Run
from monitor.logs import set_up_logs
from monitor.running.on_demand import run_now, run_trial
from monitor.running.runner import Progress
from monitor.store.database import Database
from monitor.timing import favour_the_clock

OUTAGE_SECONDS = 120


def run_with_progress(
    database: Database, config: Config, planner: Planner, name: str, purpose: Purpose
) -> Run:
    async def work(bar: Callable[[str], Progress]) -> Run:
        context = Context(config, database, planner, outage_seconds=OUTAGE_SECONDS)
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, context.leaving.set)
        try:
            if purpose != "monitor":
                return await run_trial(context, name, purpose, bar(purpose))
            finished = await run_now(context, name, bar)
            await deliver_now(context.database, context.config)
            return finished
        finally:
            await context.endpoints.close()

    set_up_logs("brief", "info")
    favour_the_clock()
    with _bars(name) as bar:
        return asyncio.run(work(bar))


@contextmanager
def _bars(monitor: str) -> Iterator[Callable[[str], Progress]]:
    if not sys.stderr.isatty():
        yield lambda kind: lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bars:

        def start(kind: str) -> Progress:
            task = bars.add_task(monitor if kind == "manual" else f"{monitor} ({kind})", total=None)
            return lambda done, total: bars.update(task, completed=done, total=total)

        yield start
