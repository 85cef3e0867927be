"""One regrade of a monitor at a time, so that no judge is paid twice for a reply."""

from datetime import timedelta

from sqlalchemy import Connection, delete, select

from monitor.clock import now
from monitor.domain.lease import Leased
from monitor.store import leases, monitors
from monitor.store.database import put, records
from monitor.store.tables import regrade_turns


def take(connection: Connection, name: str, owner: str, length: timedelta) -> bool:
    """False if another has the turn."""
    monitors.get(connection, name, lock=True)
    query = select(*regrade_turns.c["owner", "lease_until"]).where(regrade_turns.c.name == name)
    if any(map(leases.is_held, records(connection, Leased, query))):
        return False
    put(connection, regrade_turns, name=name, owner=owner, lease_until=now() + length)
    return True


def extend(connection: Connection, owner: str, length: timedelta) -> bool:
    """False if the turn has gone to another."""
    own = regrade_turns.update().where(regrade_turns.c.owner == owner)
    return bool(connection.execute(own.values(lease_until=now() + length)).rowcount)


def give_up(connection: Connection, owner: str) -> None:
    connection.execute(delete(regrade_turns).where(regrade_turns.c.owner == owner))
