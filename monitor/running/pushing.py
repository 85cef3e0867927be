"""Results that are pushed: stored once, and judged in the order of their own times."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from monitor.alerts.routing import tell_of_files
from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.load import Config
from monitor.config.model import Monitor
from monitor.domain.pushed import Pushed
from monitor.domain.run import Run
from monitor.errors import CannotMeasureError, ConflictError, InputError
from monitor.monitors import roster
from monitor.running.sources import carry_out
from monitor.store import incidents, leases, monitors, queue, runs
from monitor.store.database import Connection
from monitor.transfer.reported_run import ReportedRun, masking_what_is_known
from monitor.transfer.result_files import ResultFiles

# Results that have no time may well come out the same again, as when every case passes.
RETRY_WITHIN = timedelta(hours=1)


def push_monitor(config: Config, name: str) -> Monitor:
    if not (monitor := config.monitor(name)).push:
        raise ConflictError(
            f"{name} makes its own runs, and takes no pushed results; "
            "add a monitor with `push: true`, or use `driftbell import` for history"
        )
    return monitor


async def push(
    context: Context,
    name: str,
    paths: Mapping[Path, str],
    model_version: str | None,
    site: str | None,
) -> Pushed:
    """`paths` has what errors call each file. `site` is the address for the link, if known."""
    database = context.database
    with ResultFiles(push_monitor(context.config, name).only, model_version) as files:
        for path, shown in paths.items():
            await asyncio.to_thread(files.add, path, shown)
        reported = await asyncio.to_thread(files.finish)
        if reported.has_several_runs():  # old logs would water down a drop
            raise InputError(
                "these files are of several runs, since they repeat each other's cases; "
                "push each run by itself, and add old ones with `driftbell import`"
            )
        run_id, is_new, turn = await database.writing(_add, context, name, reported)
    while not (turn and turn.finished_at):
        if turn:
            with suppress(leases.LeaseLostError):
                async with context.keeping_lease(turn):
                    await carry_out(context, turn)
        else:
            await asyncio.sleep(0.1)
        turn = await database.writing(_take_turn, context, name, run_id)
    unresolved = await database.reading(incidents.page, name, state="open")
    link = site and f"{site}/runs/{run_id}"
    return Pushed(
        **dict(turn), incidents=unresolved, is_new=is_new, warnings=reported.warnings, url=link
    )


def _add(
    connection: Connection, context: Context, name: str, reported: ReportedRun
) -> tuple[str, bool, Run | None]:
    """Return the run's id, whether it is new, and the first turn."""
    former = context.config.monitors[name].renamed_from
    if former and former in context.others_monitors and monitors.find(connection, former):
        raise ConflictError(f"{name} is still {former} until the deploy ends; push again then")
    roster.enrol(connection, context.config, name)  # which takes the monitor's lock
    tell_of_files(connection, context.config, name, reported.warnings)
    since = None if reported.time else now() - RETRY_WITHIN
    known = runs.find_by_content(connection, name, reported.content_hash, since)
    run_id = known or _store(connection, name, reported)
    return run_id, not known, _take_turn(connection, context, name, run_id)


def _store(connection: Connection, name: str, reported: ReportedRun) -> str:
    time = min(reported.time or now(), now())  # a clock that is ahead must not make others late
    # Detection goes forward in time. An old failure must open nothing, and an old pass end nothing.
    is_late = runs.has_later_measured(connection, name, time)
    run = Run(
        monitor=name,
        trigger="push",
        purpose="import" if is_late else "monitor",
        started_at=time,
        content_hash=reported.content_hash,
        **dict(reported.config),
    )
    reported.store(connection, runs.add(connection, run).id, masking_what_is_known())
    return run.id


def _take_turn(connection: Connection, context: Context, name: str, run_id: str) -> Run | None:
    """The pushed run if it has finished, or else the next to finish, unless somebody is on it."""
    if not monitors.lock_if_current(connection, name):
        raise CannotMeasureError(f"{name} was renamed or deleted during the push; push again")
    if (run := runs.get(connection, run_id)).finished_at:
        return run
    if run.purpose == "monitor":
        # It must be judged by the governing config's rules, and told to its channels.
        is_ours = name not in context.others_monitors
        return queue.claim(connection, name, context.lease) if is_ours else None
    if leases.is_held(run):
        return None
    leases.take(connection, run, context.lease)
    return run
