"""Copying a whole database into an empty one: a backup, a restore, or a move to Postgres."""

from sqlalchemy import Connection, func, insert, select, text

from monitor.errors import InputError
from monitor.store.database import Database
from monitor.store.tables import metadata

BATCH = 2000


def copy_database(source: Database, target: Database) -> dict[str, int]:
    """One snapshot, written in one transaction. Returns the rows of each table."""
    counts = {}
    with source.read() as reading, target.write() as writing:
        if not source.is_sqlite:
            reading.execution_options(isolation_level="REPEATABLE READ")
        for table in metadata.sorted_tables:
            if table.name != "facts" and writing.execute(select(table).limit(1)).first():
                raise InputError("the database is not empty; nothing was copied", target.place)
        writing.execute(metadata.tables["facts"].delete())
        for table in metadata.sorted_tables:
            counts[table.name] = 0
            rows = reading.execute(select(table).execution_options(yield_per=BATCH)).mappings()
            for batch in rows.partitions():
                writing.execute(insert(table), [dict(row) for row in batch])
                counts[table.name] += len(batch)
        if not target.is_sqlite:
            _advance_ids(writing)
    return counts


def _advance_ids(connection: Connection) -> None:
    for table in metadata.sorted_tables:
        if "id" in table.c and (last := connection.scalar(select(func.max(table.c.id)))):
            statement = text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)")
            connection.execute(statement, {"table": table.name, "last": last})
