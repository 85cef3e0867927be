"""Connections to SQLite or Postgres. Queries elsewhere in this package take a Connection."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic_core import from_json
from sqlalchemy import URL, Engine, Select, Table, create_engine, event, select
from sqlalchemy import Connection as Connection
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from monitor.domain.record import Record
from monitor.errors import DriftbellError, InputError
from monitor.store.addresses import parse_url, place_of
from monitor.store.columns import to_json

SQLITE_LOCK_WAIT_SECONDS = 120
# A transaction pooler gives each transaction another session, which lacks what was prepared.
UNPREPARED = {"prepare_threshold": None}
THREADS = 6
READ_ONLY_TRANSACTION = "25006"  # how hosted Postgres meets a full disk

Given = ParamSpec("Given")
Found = TypeVar("Found")
Kind = TypeVar("Kind", bound=Record)
Query = Callable[Concatenate[Connection, Given], Found]


class DatabaseUnavailableError(DriftbellError):
    """The database is down, full or locked. The same call may work later."""

    exit_code = 3


class Database:
    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        # Threads queue here at once, where SQLite's own wait would poll.
        self._writer: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        # Its own, so that a database that hangs and other slow work cannot starve each other.
        self._threads = ThreadPoolExecutor(THREADS, "database")

    def limit_waits(self, seconds: float) -> None:
        """From now on, a Postgres statement fails if it gets no answer for this long."""
        if self.is_sqlite:
            return
        from monitor.store.postgres import TimedConnection

        @event.listens_for(self.engine, "do_connect")
        def connect(_dialect: object, _record: object, args: Any, options: Any) -> TimedConnection:
            connection = TimedConnection.connect(*args, **options)
            connection.answer_seconds = seconds
            return connection

        self.engine.dispose()

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.is_sqlite else None

    @property
    def place(self) -> str:
        """Where the database is, without its password."""
        return place_of(self.url)

    @property
    def postgres_options(self) -> dict[str, Any]:
        """What psycopg is given, for a library that makes its own connections."""
        _, options = self.engine.dialect.create_connect_args(self.url)
        return {name: one for name, one in options.items() if name != "context"} | UNPREPARED

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explaining_outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction. Keep it short: on SQLite it holds up every other writer."""
        with self._writer, self.read() as connection:
            connection.execution_options(writing=True)
            with connection.begin():
                if not self.is_sqlite:
                    # A frozen worker must not hold its row locks for ever.
                    connection.exec_driver_sql(
                        "SET LOCAL idle_in_transaction_session_timeout = '30s'"
                    )
                yield connection

    async def reading(
        self, query: Query[Given, Found], *args: Given.args, **kwargs: Given.kwargs
    ) -> Found:
        """`query(connection, ...)` in a thread, so that the event loop goes on timing replies."""
        return await asyncio.wrap_future(
            self._threads.submit(_call, self.read, query, args, kwargs)
        )

    async def writing(
        self, query: Query[Given, Found], *args: Given.args, **kwargs: Given.kwargs
    ) -> Found:
        return await asyncio.wrap_future(
            self._threads.submit(_call, self.write, query, args, kwargs)
        )

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _explaining_outages(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, PoolTimeoutError) as error:
            passing = isinstance(error, OperationalError | InterfaceError | PoolTimeoutError)
            original = getattr(error, "orig", error)
            cause = " ".join(str(original).split())
            if sqlite_code(original) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise InputError(cause, self.place) from None
            is_read_only = getattr(original, "sqlstate", None) == READ_ONLY_TRANSACTION
            if not (passing or is_read_only or getattr(error, "connection_invalidated", False)):
                raise
            raise DatabaseUnavailableError(
                f"cannot use the database {self.place}: {cause}"
            ) from None


def _call(opening: Any, query: Callable[..., Found], args: Any, kwargs: Any) -> Found:
    with opening() as connection:
        return query(connection, *args, **kwargs)


def sqlite_code(error: BaseException) -> int:
    """The primary result code, or 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def put(connection: Connection, table: Table, **values: Any) -> None:
    """Add the row, or change these columns of the one that has its key."""
    adding = upsert(connection, table).values(values)
    connection.execute(adding.on_conflict_do_update(index_elements=table.primary_key, set_=values))


@cache
def select_as(kind: type[Record], table: Table) -> Select[Any]:
    return select(*table.c[tuple(kind.model_fields)])


def records(connection: Connection, kind: type[Kind], query: Select[Any]) -> list[Kind]:
    """A null takes its field's default."""
    rows = connection.execute(query)
    names = tuple(rows.keys())
    return [
        kind.model_validate({k: v for k, v in zip(names, row, strict=True) if v is not None})
        for row in rows.all()
    ]


def row_of(record: Record) -> dict[str, Any]:
    """All of its fields but the id, which the database gives."""
    return {name: value for name, value in record if name != "id"}


def _postgres_engine(url: URL) -> Engine:
    return create_engine(
        url,
        json_serializer=to_json,
        json_deserializer=from_json,
        hide_parameters=True,
        pool_pre_ping=True,
        max_overflow=10,
        connect_args=UNPREPARED,
    )


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        json_serializer=to_json,
        json_deserializer=from_json,
        hide_parameters=True,
        max_overflow=-1,
        connect_args={"timeout": SQLITE_LOCK_WAIT_SECONDS, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")  # not the default of every build

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns to writing can fail at once, so writers take the lock up front.
        writing = connection.get_execution_options().get("writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    return engine
