"""Walking through stored history without holding it all, or a transaction, at once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from monitor.config.settings import load_settings
from monitor.detection.model import RunData
from monitor.store import monitors, run_data, runs
from monitor.store.database import Database
from monitor.store.migrate import open_database

PAGE_SIZE = 200


def oldest_first(database: Database, which: runs.RunFilter) -> Iterator[Row[Any]]:
    last = None
    while True:
        with database.read() as connection:
            found = runs.page(connection, which, PAGE_SIZE, after=last, oldest_first=True)
        yield from found
        if len(found) < PAGE_SIZE:
            return
        last = found[-1]


def stored_runs(config_path: Path | None, monitor: str | None) -> Iterator[tuple[str, RunData]]:
    """One monitor after another, each in time order."""
    database = open_database(load_settings(config_path).database, "read")
    with database.read() as connection:
        chosen = [monitors.get(connection, monitor)] if monitor else monitors.every(connection)
    for row in chosen:
        which = runs.RunFilter(row.name, purposes=runs.OF_RECORD, finished=True)
        for run in oldest_first(database, which):
            with database.read() as connection:
                data = run_data.load(connection, run)
            yield row.name, data
