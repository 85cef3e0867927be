"""A run that the team's own command makes: starting it, and taking the files that it leaves."""

import asyncio
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from monitor.alerts.routing import tell_of_files
from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.harness import Harness
from monitor.config.load import Config
from monitor.domain.run import Run
from monitor.endpoints import program
from monitor.endpoints.redaction import Redactor, secrets_among
from monitor.errors import CannotMeasureError, InputError
from monitor.formats import span
from monitor.running.finish import abandon
from monitor.running.harness_budget import HarnessMoney
from monitor.running.runner import LeavingError
from monitor.scratch import NOT_STARTED, Scratch, scratch
from monitor.store import leases, monitors, queue, runs
from monitor.store.database import Connection, DatabaseUnavailableError
from monitor.transfer.readers.file_kinds import result_files_in
from monitor.transfer.reported_run import ReportedRun
from monitor.transfer.result_files import ResultFiles
from monitor.waiting import wait_for_event

GRACE_SECONDS = 3  # after Ctrl-C, in which a tool can write down what it has spent
# Within this time, a tool with a coarse clock may truly write the same file again.
SAME_FILE_WITHIN = timedelta(minutes=10)
QUOTED = 600  # characters of its output


async def run_harness(context: Context, run: Run) -> bool:
    """Store the run's results, and return False if it was left for later instead.

    Raises OverBudgetError, CannotMeasureError or LeaseLostError.
    """
    database, config = context.database, context.config
    config.require("monitors", run.monitor)
    money = HarnessMoney(config, run.monitor)
    if not await context.retrying(lambda: database.writing(_begin, context, run, money)):
        return False
    try:
        await _measure(context, run, Command(config, run.monitor), money)
    except LeavingError:
        await database.writing(leases.release, run)
        return False
    return True


class Command:
    """One start of a monitor's harness."""

    def __init__(self, config: Config, name: str) -> None:
        monitor = config.monitors[name]
        assert monitor.harness
        self.harness, self.only, self._folder = monitor.harness, monitor.only, config.folder
        secrets = secrets_among(program.environment_with(self.harness.env), self.harness.command)
        # In its own output, what came from a variable or a file is masked whatever its name.
        self.redactor = Redactor(secrets, labels=config.source.stand_ins)
        self._stdout = b""  # its end
        self.outcome = ""  # how it ended, with its last words
        self.could_start, self.ran_to_its_end = True, False

    async def run(self, output: Scratch) -> None:
        """Raises CannotMeasureError unless it ran to its end. Failed tests may give any code."""
        harness = self.harness.writing_to(output.folder)
        env = program.environment_with(harness.env)
        try:
            code, _, stderr = await program.run_program(
                output.bound(harness.command, env),
                self._keep_output,
                cwd=self._folder / harness.cwd,
                env=env,
                deadline=harness.timeout.total_seconds(),
                grace=GRACE_SECONDS,
                pass_fds=[output.pipe],
            )
            if NOT_STARTED in stderr:
                number = int(stderr.rpartition(NOT_STARTED)[2])
                raise OSError(number, os.strerror(number), harness.command[0])
        except (OSError, ValueError) as error:
            self.could_start = False
            cause = self.redactor.message(program.why_not_started(error))
            raise CannotMeasureError(f"{cause}; check the harness's command and cwd") from None
        finally:
            output.unbind()  # it has ended, and another may be given its number
        ending = f"was stopped at its `timeout` of {span(harness.timeout)}"
        if code is not None:
            ending = program.how_it_ended(code)
        stdout = self._stdout.decode(errors="replace")
        self.outcome = f"{ending}: {program.last_words(stdout, stderr, self.redactor, QUOTED)}"
        if code is None or code < 0:
            raise CannotMeasureError(f"the harness {self.outcome}")
        self.ran_to_its_end = True

    def _keep_output(self, data: bytes, seconds: float) -> None:
        self._stdout = (self._stdout + data)[-program.KEPT_OUTPUT :]


def _begin(connection: Connection, context: Context, run: Run, money: HarnessMoney) -> bool:
    """False if the run was replaced by a fresh one. Raises OverBudgetError."""
    monitors.find(connection, run.monitor, lock=True)  # a monitor's lock comes before its run's
    leases.renew(connection, run, context.lease)
    if run.started_at:
        abandon(connection, run.id, "interrupted, so the harness was started again")
        queue.add(connection, run.monitor, run.trigger)
        return False
    money.hold(connection, context.lease)
    runs.save(connection, run.model_copy(update={"started_at": now()}))
    return True


async def _measure(context: Context, run: Run, command: Command, money: HarnessMoney) -> None:
    """Store the run's results. Raises CannotMeasureError, LeavingError or LeaseLostError."""
    database = context.database
    with scratch() as output, ResultFiles(command.only) as files:
        try:
            await _run_while_wanted(context, run, command, output, money)
        finally:  # what it has spent is gone, however it ended
            faults = await asyncio.to_thread(_read, output.folder, files, command.harness)
            usd, is_whole = files.spent_usd, command.ran_to_its_end and not faults
            if command.could_start:
                await context.retrying(
                    lambda: database.writing(money.settle, usd, is_whole=is_whole)
                )
            else:
                await context.retrying(lambda: database.writing(money.release))
        try:
            if faults:
                raise faults[0]
            reported = await asyncio.to_thread(files.finish)
            await context.retrying(lambda: database.reading(_refuse_if_old, run.monitor, reported))
        except InputError as fault:
            cause = command.redactor.message(str(fault))
            raise CannotMeasureError(f"{cause}. The harness {command.outcome}") from None
        await context.retrying(lambda: database.writing(_store, context, run, reported, command))


async def _run_while_wanted(
    context: Context, run: Run, command: Command, output: Scratch, money: HarnessMoney
) -> None:
    """A harness is stopped when the process leaves, or when the run is no longer ours."""

    def renew(connection: Connection) -> None:
        leases.renew(connection, run, context.lease)
        money.renew(connection, context.lease)

    async def watch() -> None:
        while not context.leaving.is_set():
            with suppress(DatabaseUnavailableError):
                await context.database.writing(renew)
            await wait_for_event(context.leaving, context.lease.total_seconds() / 4)
        raise LeavingError

    tasks = [asyncio.create_task(command.run(output)), asyncio.create_task(watch())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()


def _read(output: Path, files: ResultFiles, harness: Harness) -> list[InputError]:
    """Return the faults. Every file is read all the same, since each tells what it cost."""
    paths = result_files_in(output)
    faults = []
    for path in paths:
        try:
            files.add(path, str(path.relative_to(output)))
        except InputError as fault:
            faults.append(fault)
    if not paths:
        hint = "" if harness.names_output else ", which the command does not name"
        faults.append(InputError(f"no result file was left in {{{{output}}}}{hint}"))
    return faults


def _refuse_if_old(connection: Connection, monitor: str, reported: ReportedRun) -> None:
    """A script that copies a report from a fixed path goes on doing so when its tool is broken."""
    first = runs.find_by_content(connection, monitor, reported.content_hash)
    if first and reported.time and now() - runs.get(connection, first).time > SAME_FILE_WITHIN:
        raise InputError(f"these are the results of run {first} again, with the same times")


def _store(
    connection: Connection, context: Context, run: Run, reported: ReportedRun, command: Command
) -> None:
    tell_of_files(connection, context.config, run.monitor, reported.warnings)
    leases.renew(connection, run, context.lease)
    masked, about = command.redactor.answer, dict(reported.config)
    about |= {name: about[name] and masked(about[name]) for name in ("model", "evalset")}
    about["content_hash"] = reported.content_hash
    runs.save(connection, runs.get(connection, run.id).model_copy(update=about))
    reported.store(connection, run.id, masked)
