"""Keeping a copy of a database from giving out ids that the original may have given."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, func, select, text

from monitor.clock import now
from monitor.store.tables import metadata

ID_EPOCH, ID_TICK = datetime(2026, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def advance_ids(connection: Connection) -> None:
    """The original may have gone on, and so may other copies of it. None can outrun the clock."""
    by_the_clock = (now() - ID_EPOCH) // ID_TICK
    for table in (one for one in metadata.sorted_tables if "id" in one.c):
        last = int(connection.scalar(select(func.max(table.c.id))) or 1)
        values = {"table": table.name, "last": max(last, by_the_clock)}
        if connection.dialect.name == "sqlite":
            connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
            connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
        else:
            statement = text("SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)")
            connection.execute(statement, values)
