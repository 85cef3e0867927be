"""Reading and changing rows of the runs table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, insert, or_, select, tuple_, update

from monitor.errors import NotFoundError
from monitor.store.database import now, parse_id
from monitor.store.tables import monitors, runs

# Runs that say how a model behaves, unlike trials of a prompt or runs that were given up.
OF_RECORD = ("monitor", "import")


@dataclass(frozen=True)
class RunFilter:
    monitor: str | None = None
    model_version: str | None = None  # a served name or a revision
    since: datetime | None = None
    until: datetime | None = None
    purposes: Sequence[str] | None = None
    finished: bool = False

    def conditions(self) -> list[ColumnElement[bool]]:
        found: list[ColumnElement[bool]] = [runs.c.started_at.is_not(None)]
        if self.monitor is not None:
            found.append(runs.c.monitor == self.monitor)
        if (version := self.model_version) is not None:
            found.append(or_(runs.c.model_version == version, runs.c.revision == version))
        if self.since:
            found.append(runs.c.started_at >= self.since)
        if self.until:
            found.append(runs.c.started_at < self.until)
        if self.purposes:
            found.append(runs.c.purpose.in_(self.purposes))
        if self.finished:
            found.append(runs.c.finished_at.is_not(None))
        return found


def get(connection: Connection, run_id: int | str) -> Row[Any]:
    row = connection.execute(select(runs).where(runs.c.id == parse_id(run_id))).first()
    if row is None:
        raise NotFoundError(f"there is no run '{run_id}'; `driftbell history` lists them")
    return row


def page(
    connection: Connection,
    which: RunFilter,
    limit: int,
    *,
    after: Row[Any] | None = None,
    oldest_first: bool = False,
) -> Sequence[Row[Any]]:
    """Started runs, newest first by default. `after` is the last run of the page before."""
    order = (runs.c.started_at, runs.c.id)
    query = select(runs).where(*which.conditions()).limit(limit)
    if after:
        place, last = tuple_(*order), (after.started_at, after.id)
        query = query.where(place > last if oldest_first else place < last)
    ordered = order if oldest_first else [column.desc() for column in order]
    return connection.execute(query.order_by(*ordered)).all()


def add(connection: Connection, monitor: str, trigger: str, **values: Any) -> int:
    row = {"monitor": monitor, "trigger": trigger, "purpose": "monitor", "queued_at": now()}
    return int(connection.execute(insert(runs).values(row | values).returning(runs.c.id)).one().id)


def change(connection: Connection, run_id: int, **values: Any) -> None:
    connection.execute(update(runs).where(runs.c.id == run_id).values(values))


def relabel(connection: Connection, run_ids: Sequence[int], revision: str | None) -> None:
    connection.execute(update(runs).where(runs.c.id.in_(run_ids)).values(revision=revision))


def is_stored(connection: Connection, monitor: str, label: str, started_at: datetime) -> bool:
    """Whether a run of a results CSV is here already, by import or because it was run here."""
    same = or_(runs.c.label == label, runs.c.id == parse_id(label))
    query = select(runs.c.id).where(
        runs.c.monitor == monitor, runs.c.started_at == started_at, same
    )
    return connection.execute(query).first() is not None


def healthy_alternative(connection: Connection, run: Row[Any], since: datetime) -> Row[Any] | None:
    """The most accurate other endpoint whose latest run, on the same eval set, was healthy."""
    query = (
        select(runs)
        .join(monitors, monitors.c.last_run_id == runs.c.id)
        .where(
            monitors.c.configured,
            runs.c.endpoint != run.endpoint,
            runs.c.evalset_pin == run.evalset_pin,
            runs.c.verdict == "healthy",
            runs.c.finished_at >= since,
        )
    )
    return connection.execute(query.order_by(runs.c.accuracy.desc()).limit(1)).first()
