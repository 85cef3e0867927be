"""The incidents table."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from monitor.errors import NotFoundError
from monitor.store.database import parse_id
from monitor.store.tables import incidents


def get(connection: Connection, incident_id: int | str) -> Row[Any]:
    query = select(incidents).where(incidents.c.id == parse_id(incident_id))
    row = connection.execute(query).first()
    if row is None:
        cause = f"there is no incident '{incident_id}'; `driftbell incidents` lists them"
        raise NotFoundError(cause)
    return row


def page(
    connection: Connection,
    monitor: str | None = None,
    *,
    state: str | None = None,
    limit: int | None = None,
    before: int | None = None,
) -> Sequence[Row[Any]]:
    """Newest first. `state` is open or resolved; `before` is the last id of the page before."""
    query = select(incidents).order_by(incidents.c.id.desc()).limit(limit)
    if monitor is not None:
        query = query.where(incidents.c.monitor == monitor)
    if state:
        is_open = incidents.c.resolved_at.is_(None)
        query = query.where(is_open if state == "open" else ~is_open)
    if before is not None:
        query = query.where(incidents.c.id < before)
    return connection.execute(query).all()


def open_by_metric(connection: Connection, monitor: str) -> dict[str, Row[Any]]:
    return {row.metric: row for row in page(connection, monitor, state="open")}


def add(connection: Connection, **values: Any) -> Row[Any]:
    return connection.execute(insert(incidents).values(values).returning(incidents)).one()


def change(connection: Connection, incident_id: int, **values: Any) -> Row[Any]:
    query = update(incidents).where(incidents.c.id == incident_id).values(values)
    return connection.execute(query.returning(incidents)).one()
