"""Moving everything that is stored under one monitor's name to another."""

from sqlalchemy import Connection, delete, exists, select, update

from monitor.domain.alert import Alert
from monitor.store import facts, monitors, pauses, queue, tables
from monitor.store.outbox import PENDING
from monitor.store.tables import alerts, blind_cases, incidents, probe_change_monitors, runs

PAGED_AS = "paged as "  # and an incident's id: its monitor's name when it opened
REUSED = "reused "  # and a name: the monitor that took its history before it was used again


def move(connection: Connection, old: str, new: str) -> None:
    """The caller holds both locks, and has left at most one open incident for each metric."""
    queue.revoke(connection, old)
    _keep_pager_keys(connection, old)
    _drop_clashes(connection, old, new)
    for table in monitors.OWNED:
        connection.execute(update(table).where(table.c.monitor == old).values(monitor=new))
    if pauses.remove(connection, old):
        pauses.add(connection, new)
    # Without these, the next run looks through the joined history for blind cases.
    facts.forget(connection, [f"blind {old}", f"blind {new}", monitors.RENAMED + new])
    earlier = update(tables.facts).where(tables.facts.c.name.startswith(monitors.RENAMED))
    connection.execute(earlier.where(tables.facts.c.value == old).values(value=new))
    facts.put(connection, monitors.RENAMED + old, new)
    connection.execute(delete(tables.monitors).where(tables.monitors.c.name == old))


def reuse(connection: Connection, name: str, successor: str) -> None:
    """Free a former name for a new monitor, which a stale `renamed_from` must not take too."""
    facts.forget(connection, [monitors.RENAMED + name])
    facts.put(connection, REUSED + name, successor)


def is_reused(connection: Connection, name: str, successor: str) -> bool:
    return facts.get(connection, REUSED + name) == successor


def forget(connection: Connection, name: str) -> None:
    """Of a monitor that is deleted: its former names are free again."""
    key, value = tables.facts.c.name, tables.facts.c.value
    is_link = key.startswith(monitors.RENAMED) | key.startswith(REUSED)
    connection.execute(delete(tables.facts).where(is_link, value == name))
    facts.forget(connection, [REUSED + name])


def pager_key(connection: Connection, alert: Alert) -> str | None:
    """What a paging service knows the alert's incident by. A rename does not change it."""
    if not alert.incident_id:
        return None
    name = facts.get(connection, PAGED_AS + alert.incident_id) or alert.monitor
    return f"driftbell-{name}-{alert.incident_id}"


def _keep_pager_keys(connection: Connection, name: str) -> None:
    has_mail = incidents.c.id.in_(select(alerts.c.incident_id).where(PENDING))
    live = select(incidents.c.id).where(
        incidents.c.monitor == name, incidents.c.resolved_at.is_(None) | has_mail
    )
    for incident_id in connection.scalars(live).all():
        facts.set_default(connection, PAGED_AS + incident_id, name)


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
