"""Moving everything that is stored under one monitor's name to another."""

from sqlalchemy import Connection, delete, exists, select, update

from monitor.config.harness import account_of
from monitor.store import monitors, queue, spend, tables
from monitor.store.database import put
from monitor.store.tables import blind_cases, former_names, probe_change_monitors, runs

IS_IN_FORCE = ~former_names.c.is_reused


def move(connection: Connection, old: str, new: str) -> None:
    """The caller holds both locks, and has left at most one open incident on each topic."""
    queue.revoke(connection, old)
    _drop_clashes(connection, old, new)
    for table in monitors.OWNED:
        connection.execute(update(table).where(table.c.monitor == old).values(monitor=new))
    connection.execute(delete(tables.monitors).where(tables.monitors.c.name == old))
    spend.move(connection, account_of(old), account_of(new))
    # So that the next run looks through the joined history for blind cases.
    heir = update(tables.monitors).where(tables.monitors.c.name == new)
    connection.execute(heir.values(blind_digest=None))
    connection.execute(delete(former_names).where(IS_IN_FORCE, former_names.c.name == new))
    earlier = update(former_names).where(IS_IN_FORCE, former_names.c.successor == old)
    connection.execute(earlier.values(successor=new))
    put(connection, former_names, name=old, is_reused=False, successor=new)


def reuse(connection: Connection, name: str, successor: str) -> None:
    """Free a former name for a new monitor, which a stale `renamed_from` must not take too."""
    connection.execute(delete(former_names).where(former_names.c.name == name))
    put(connection, former_names, name=name, is_reused=True, successor=successor)


def is_reused(connection: Connection, name: str, successor: str) -> bool:
    query = select(former_names).filter_by(name=name, is_reused=True, successor=successor)
    return connection.execute(query).first() is not None


def forget(connection: Connection, name: str) -> None:
    """Of a monitor that is deleted: its former names are free again."""
    connection.execute(delete(former_names).filter_by(successor=name))
    connection.execute(delete(former_names).filter_by(name=name, is_reused=True))


def _drop_clashes(connection: Connection, old: str, new: str) -> None:
    """If both names have run, they may share a slot, a blind case or a probe's change."""
    slots = select(runs.c.slot).where(runs.c.monitor == old).correlate(None)
    clashing = update(runs).where(runs.c.monitor == new, runs.c.slot.in_(slots))
    connection.execute(clashing.values(slot=None))
    other = blind_cases.alias()
    for loser, keeper in ((old, new), (new, old)):
        is_covered = exists().where(
            other.c.monitor == keeper,
            other.c.hash == blind_cases.c.hash,
            other.c.through_run >= blind_cases.c.through_run,
        )
        connection.execute(delete(blind_cases).where(blind_cases.c.monitor == loser, is_covered))
    links, twin = probe_change_monitors, probe_change_monitors.alias()
    for loser, keeper in ((old, new), (new, old)):
        is_covered = exists().where(
            twin.c.monitor == keeper,
            twin.c.change_id == links.c.change_id,
            twin.c.run.is_not(None) | links.c.run.is_(None),
        )
        connection.execute(delete(links).where(links.c.monitor == loser, is_covered))
