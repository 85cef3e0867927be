"""Copying a whole database into an empty one: a backup, a restore, or a move to Postgres."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, func, insert, select, text

from monitor.errors import InputError
from monitor.store.database import Database
from monitor.store.migrate import OutdatedDatabaseError, open_database
from monitor.store.tables import check_costs, digests, embeddings, ended_sessions, metadata, service

BATCH = 2000
# A database that has only been checked or served has rows in these, and still counts as empty.
HOLD_NO_HISTORY = (check_costs, digests, embeddings, ended_sessions, service)


def back_up(source: Database, file: Path) -> dict[str, int]:
    if file.exists():
        raise InputError("the file exists; name a new one", file)
    # Under another name until it is whole, so that a broken backup cannot pass for a good one.
    partial = file.with_name(f"{file.name}.partial")
    partial.unlink(missing_ok=True)
    with closing(open_database(f"sqlite:///{partial}", "migrate")) as target:
        rows = copy_database(source, target)
    partial.rename(file)
    return rows


@contextmanager
def open_backup(file: Path) -> Iterator[Database]:
    """A backup from an older release is migrated in a temporary copy, and itself stays as it is."""
    with ExitStack() as stack:
        try:
            backup = open_database(f"sqlite:///{file}", "read")
        except OutdatedDatabaseError:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.name)
            with closing(sqlite3.connect(file)) as old, closing(sqlite3.connect(copy)) as new:
                old.backup(new)
            backup = open_database(f"sqlite:///{copy}", "migrate")
        yield stack.enter_context(closing(backup))


def copy_database(source: Database, target: Database) -> dict[str, int]:
    """One snapshot, written in one transaction. Returns the rows of each table."""
    counts = {}
    with source.read() as reading, target.write() as writing:
        if not source.is_sqlite:
            reading.execution_options(isolation_level="REPEATABLE READ")
        for table in metadata.sorted_tables:
            if table in HOLD_NO_HISTORY:
                writing.execute(table.delete())
            elif writing.execute(select(table).limit(1)).first():
                raise InputError("the database is not empty; nothing was copied", target.place)
        for table in metadata.sorted_tables:
            counts[table.name] = 0
            rows = reading.execute(select(table).execution_options(yield_per=BATCH)).mappings()
            for batch in rows.partitions():
                writing.execute(insert(table), [dict(row) for row in batch])
                counts[table.name] += len(batch)
        if not target.is_sqlite:
            _advance_ids(writing)
    return counts | {"results": counts["replies"]}


def _advance_ids(connection: Connection) -> None:
    for table in metadata.sorted_tables:
        if "id" in table.c and (last := connection.scalar(select(func.max(table.c.id)))):
            statement = text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)")
            connection.execute(statement, {"table": table.name, "last": int(last)})
