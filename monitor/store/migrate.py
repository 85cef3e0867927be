"""Opening a database at the schema that this program expects."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, inspect, text

from monitor.errors import InputError
from monitor.packaged import MIGRATIONS
from monitor.store.database import SQLITE_LOCK_WAIT_SECONDS, Database, sqlite_code
from monitor.store.permissions import create_private, make_private, open_lock

# Not Alembic's default name, so that the database can be shared with another application.
VERSION_TABLE = "driftbell_version"
FORMER_TABLES = ("results", "facts")  # which the migrations make, and later drop
MIGRATION_LOCK = 0x64726966_74000001

Access = Literal["read", "write", "migrate"]


class OutdatedDatabaseError(InputError):
    pass


def revisions() -> list[str]:
    """Oldest first. Taken from the file names, since importing Alembic is slow."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def open_database(url: str, access: Access) -> Database:
    """Readers change nothing. Writers migrate SQLite, and a Postgres database that is empty.

    An existing Postgres database may have older workers on it, so it takes `migrate`.
    """
    database = Database(url)
    if database.file and not database.file.exists():
        if access == "read":
            cause = (
                "there is no database here; go to the folder of your driftbell.yaml, "
                "or give --config. In a new install, a first run creates it"
            )
            raise InputError(cause, database.place)
        create_private(database.file)
    with database.read() as connection:
        current = _current_revision(connection, database)
    if current != revisions()[-1]:
        _check_upgrade(database, access, current)
        _upgrade(database)
    if database.file and access != "read":  # by now it is known to be ours
        make_private(database.file)
        _treat_as_restored(database)
    return database


def _treat_as_restored(database: Database) -> None:
    """A backup may be copied into place with no `db restore`, and more than once."""
    from monitor.store import copy_marks, ids

    with database.read() as connection:
        is_a_backup = copy_marks.taken_at(connection) is not None
    if is_a_backup:
        with database.write() as connection:
            ids.advance_ids(connection)


def _check_upgrade(database: Database, access: Access, current: str | None) -> None:
    if access == "read" or (access == "write" and current and not database.is_sqlite):
        state = "is from an older release" if current else "holds no driftbell tables"
        kind = OutdatedDatabaseError if current else InputError
        raise kind(f"the database {state}; run `driftbell db upgrade`", database.place)
    if database.file and current and _is_served(database.file):
        cause = "an older `driftbell serve` is using the database; stop it before upgrading"
        raise InputError(cause, database.place)


@contextmanager
def only_server(file: Path | None) -> Iterator[None]:
    """Held by `serve` for as long as it uses a SQLite file."""
    if file is None:
        yield
        return
    with _lock(file, fcntl.LOCK_EX) as is_ours:
        if not is_ours:
            cause = "another `driftbell serve` is using this SQLite file; several need Postgres"
            raise InputError(cause, file)
        yield


def _is_served(file: Path) -> bool:
    with _lock(file, fcntl.LOCK_SH) as is_free:
        return not is_free


@contextmanager
def _lock(file: Path, kind: int) -> Iterator[bool]:
    with open_lock(file) as lock:
        try:
            fcntl.flock(lock, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


def _current_revision(connection: Connection, database: Database) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    current: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if current and current not in revisions():
        raise InputError(
            f"the database is newer than this program (schema {current}, not "
            f"{revisions()[-1]}); upgrade driftbell. Nothing was changed",
            database.place,
        )
    return current


def _upgrade(database: Database) -> None:
    if database.file:
        _use_write_ahead_log(database.file)
    with database.write() as connection:
        if not database.is_sqlite:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": MIGRATION_LOCK})
        is_new = not _current_revision(connection, database)
        if is_new:
            _refuse_foreign_tables(connection, database)
        if is_new and database.is_sqlite:  # Postgres also needs the job queue's migration
            _create_tables(connection)
        else:
            migrate(connection)


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _create_tables(connection: Connection) -> None:
    """Make what the migrations would, without the time that Alembic takes."""
    from monitor.store.tables import metadata

    metadata.create_all(connection)
    column = "version_num VARCHAR(32) NOT NULL PRIMARY KEY"
    connection.execute(text(f"CREATE TABLE IF NOT EXISTS {VERSION_TABLE} ({column})"))
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES (:at)"), {"at": revisions()[-1]})


def _refuse_foreign_tables(connection: Connection, database: Database) -> None:
    from monitor.store.tables import metadata

    ours = {*metadata.tables, *FORMER_TABLES, "procrastinate_jobs"}
    if taken := sorted(ours & set(inspect(connection).get_table_names())):
        cause = f"another application has tables here ({', '.join(taken)}); use an empty database"
        raise InputError(cause, database.place)


def _use_write_ahead_log(file: Path) -> None:
    """Let readers work beside a writer. SQLite does not wait for a lock to make this change."""
    deadline = time.monotonic() + SQLITE_LOCK_WAIT_SECONDS
    with closing(sqlite3.connect(file)) as connection:
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if sqlite_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise InputError(f"cannot write the database: {error}", file) from None
                time.sleep(0.05)
