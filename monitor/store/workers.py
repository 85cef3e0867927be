"""The workers that are serving. Each holds a lease on its own row."""

from datetime import timedelta

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select, update

from monitor.clock import now
from monitor.domain.worker import Worker
from monitor.store import leases, service
from monitor.store.database import records, row_of, select_as
from monitor.store.tables import workers


def live(connection: Connection) -> list[Worker]:
    """The longest-serving first."""
    return [one for one in _every(connection) if leases.is_held(one)]


def has_monitor(connection: Connection, name: str) -> bool:
    return any(name in one.monitors for one in live(connection))


def check_in(connection: Connection, worker: Worker, lease: timedelta) -> None:
    """Add the worker or renew its lease. One whose lease has lapsed joins as the newest."""
    if not live(connection) and connection.scalar(select(exists().where(_own_row(worker)))):
        # All were cut off from the database. The first one back must not take over by chance.
        service.lock(connection)
        connection.execute(update(workers).values(lease_until=now() + lease))
    _strike_out_the_dead(connection, worker)
    try:
        leases.renew(connection, worker, lease)
    except leases.LeaseLostError:
        service.lock(connection)  # or two that join at once could each take itself for the first
        adding = insert(workers).values(row_of(worker)).returning(workers.c.id)
        worker.id = connection.execute(adding).scalar_one()
        leases.take(connection, worker, lease)


def _strike_out_the_dead(connection: Connection, worker: Worker) -> None:
    is_alone = connection.dialect.name == "sqlite"  # a file has one server, so any other was killed
    for one in _every(connection):
        if not leases.is_held(one) or (is_alone and one.id != worker.id):
            # A frozen worker may hold its row, and must not hold up the rest.
            unchanged = select(workers.c.id).filter_by(id=one.id, lease_until=one.lease_until)
            free = unchanged.with_for_update(skip_locked=True).correlate(None)
            connection.execute(delete(workers).where(workers.c.id.in_(free)))


def save_config(connection: Connection, worker: Worker) -> None:
    values = worker.model_dump(include={"config", "monitors", "channels"})
    connection.execute(update(workers).where(_own_row(worker)).values(values))


def leave(connection: Connection, worker: Worker) -> None:
    connection.execute(delete(workers).where(_own_row(worker)))


def _own_row(worker: Worker) -> ColumnElement[bool]:
    return (workers.c.id == worker.id) & (workers.c.owner == worker.owner)


def _every(connection: Connection) -> list[Worker]:
    return records(connection, Worker, select_as(Worker, workers).order_by(workers.c.id))
