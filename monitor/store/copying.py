"""Copying a whole database into an empty one: a backup, a restore, or a move to Postgres."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, func, insert, select, text

from monitor.clock import now
from monitor.errors import InputError
from monitor.store import copy_marks, tables
from monitor.store.database import Database
from monitor.store.ids import advance_ids
from monitor.store.migrate import OutdatedDatabaseError, open_database
from monitor.store.new_file import new_file

BATCH = 2000
# These describe the processes that are using a database, and stay with it.
OF_PROCESSES = (tables.workers, tables.regrade_turns)
COPIED = [table for table in tables.metadata.sorted_tables if table not in OF_PROCESSES]
# A database that has only been checked or served has rows in these, and still counts as empty.
HOLD_NO_HISTORY = (
    tables.check_costs,
    tables.digests,
    tables.embeddings,
    tables.ended_sessions,
    tables.holds,
    tables.service,
    tables.troubles,
    tables.copy_marks,
)


@dataclass(frozen=True)
class Backup:
    database: Database
    may_be_original: bool  # the file that driftbell has been using, unless it bears a mark


def back_up(source: Database, file: Path) -> dict[str, int]:
    with new_file(file) as partial:
        with closing(open_database(f"sqlite:///{partial}", "migrate")) as target:
            rows = _copy(source, target, now())
        _empty_the_log(partial, file)
    return rows


@contextmanager
def open_backup(file: Path) -> Iterator[Backup]:
    """A backup from an older release is migrated in a temporary copy, and itself stays as it is."""
    with ExitStack() as stack:
        try:
            backup, may_be_original = open_database(f"sqlite:///{file}", "read"), True
        except OutdatedDatabaseError:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.name)
            with closing(sqlite3.connect(file)) as old, closing(sqlite3.connect(copy)) as new:
                old.backup(new)
            backup = open_database(f"sqlite:///{copy}", "migrate")
            # Older releases did not mark their backups, but `serve` left this beside its own file.
            may_be_original = Path(f"{file.resolve()}.lock").exists()
        yield Backup(stack.enter_context(closing(backup)), may_be_original)


def restore(backup: Backup, target: Database) -> dict[str, int]:
    """A move to Postgres loses nothing, so it leaves no mark that the channels would hear of."""
    is_move = backup.may_be_original and not target.is_sqlite
    with backup.database.read() as connection:
        taken_at = None if is_move else _last_sign_of_life(connection)
    return _copy(backup.database, target, taken_at)


def _copy(source: Database, target: Database, taken_at: datetime | None) -> dict[str, int]:
    """One snapshot, written in one transaction. Returns the rows of each table."""
    counts = {}
    with source.read() as reading, target.write() as writing:
        if not source.is_sqlite:
            reading.execution_options(isolation_level="REPEATABLE READ")
        _take_if_empty(writing, target)
        for table in COPIED:
            counts[table.name] = 0
            rows = reading.execute(select(table).execution_options(yield_per=BATCH)).mappings()
            for batch in rows.partitions():
                writing.execute(insert(table), [dict(row) for row in batch])
                counts[table.name] += len(batch)
        if taken_at:
            copy_marks.add(writing, taken_at)
        advance_ids(writing)
    return counts | {"results": counts["replies"]}


def _take_if_empty(connection: Connection, target: Database) -> None:
    """Until the commit, no other restore and no service can write to it."""
    _require_empty(connection, target)  # first without the lock, which would stall a service
    if not target.is_sqlite:
        names = ", ".join(table.name for table in COPIED)
        connection.execute(text(f"LOCK TABLE {names} IN EXCLUSIVE MODE"))
        _require_empty(connection, target)
    for table in HOLD_NO_HISTORY:
        connection.execute(table.delete())


def _require_empty(connection: Connection, target: Database) -> None:
    for table in COPIED:
        if table not in HOLD_NO_HISTORY and connection.execute(select(table).limit(1)).first():
            cause = (
                "the database is not empty; nothing was copied. "
                "Restore into a new database, before `serve` is started on it"
            )
            raise InputError(cause, target.place)


def _last_sign_of_life(connection: Connection) -> datetime:
    return connection.scalar(select(func.max(tables.runs.c.queued_at))) or now()


def _empty_the_log(partial: Path, file: Path) -> None:
    """Closing has tried to move the log into the file, but keeps quiet about a full disk."""
    try:
        with closing(sqlite3.connect(partial)) as connection:
            (is_blocked, *_) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error as error:
        raise InputError(f"cannot write the file: {error}", file) from None
    if is_blocked:
        raise InputError("cannot finish the file, since another program is using it", file)
