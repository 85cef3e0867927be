"""What each endpoint and harness has cost by UTC day, and what is held for work under way."""

from collections.abc import Mapping
from datetime import date, datetime

from sqlalchemy import Connection, case, delete, func, select, text, update

from monitor.clock import now
from monitor.domain.lease import Leased
from monitor.store import leases
from monitor.store.database import put, records, upsert
from monitor.store.tables import check_costs, holds, spend

BUDGET_LOCK = 0x64726966_74000002


class Hold(Leased):
    """Money that one process has set aside for an endpoint or a harness, before spending it."""

    account: str
    day: date
    likely_usd: float  # counts as spent if the process dies
    most_usd: float  # nobody else may spend it while the process lives


def lock(connection: Connection) -> None:
    """Until the commit, nobody else adds to what is held. SQLite has one writer anyway."""
    if connection.dialect.name != "sqlite":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": BUDGET_LOCK})


def add(
    connection: Connection,
    account: str,
    amounts: Mapping[date, float],
    dearest: float | None = None,
) -> None:
    """`dearest` is the highest known cost of one call, or one harness run, among these."""
    for day, usd in amounts.items():
        row = upsert(connection, spend).values(
            endpoint=account, day=day, usd=usd, dearest_usd=dearest
        )
        old, new = spend.c.dearest_usd, row.excluded.dearest_usd
        total = {
            "usd": spend.c.usd + usd,
            "dearest_usd": case((old.is_(None) | (new > old), new), else_=old),
        }
        connection.execute(
            row.on_conflict_do_update(index_elements=["endpoint", "day"], set_=total)
        )


def dearest(connection: Connection, account: str) -> float | None:
    """Of the last day on which the cost of a call, or of a harness run, was known."""
    query = select(spend.c.dearest_usd).where(
        spend.c.endpoint == account, spend.c.dearest_usd.is_not(None)
    )
    usd: float | None = connection.scalar(query.order_by(spend.c.day.desc()).limit(1))
    return usd


def move(connection: Connection, old: str, new: str) -> None:
    moved = delete(spend).where(spend.c.endpoint == old)
    columns = spend.c["day", "usd", "dearest_usd"]
    for day, usd, highest in connection.execute(moved.returning(*columns)).all():
        add(connection, new, {day: usd}, highest)
    connection.execute(update(holds).where(holds.c.account == old).values(account=new))


def save_hold(connection: Connection, hold: Hold) -> None:
    put(connection, holds, **dict(hold))


def renew(connection: Connection, owner: str, until: datetime) -> None:
    connection.execute(update(holds).where(holds.c.owner == owner).values(lease_until=until))


def release(connection: Connection, owner: str) -> None:
    connection.execute(delete(holds).where(holds.c.owner == owner))


def every_hold(connection: Connection, today: date) -> list[Hold]:
    """Those of this month, and any whose lease has not run out."""
    is_current = (holds.c.day >= today.replace(day=1)) | (holds.c.lease_until > now())
    return records(connection, Hold, select(holds).where(is_current))


def settled(connection: Connection, account: str | None, today: date) -> dict[date, float]:
    """The month so far, without holds. None stands for all, those that left the config too."""
    query = select(spend.c.day, func.sum(spend.c.usd)).where(spend.c.day >= today.replace(day=1))
    if account is not None:
        query = query.where(spend.c.endpoint == account)
    return {row[0]: row[1] for row in connection.execute(query.group_by(spend.c.day))}


def month_so_far(connection: Connection, account: str | None, today: date) -> dict[date, float]:
    """With what processes held when they died, as budgets count it."""
    days = settled(connection, account, today)
    for hold in every_hold(connection, today):
        if account in (None, hold.account) and not leases.is_held(hold):
            days[hold.day] = days.get(hold.day, 0) + hold.likely_usd
    return days


def check_cost(connection: Connection, target: str) -> float | None:
    usd: float | None = connection.scalar(
        select(check_costs.c.usd).where(check_costs.c.target == target)
    )
    return usd


def save_check_cost(connection: Connection, target: str, usd: float) -> None:
    put(connection, check_costs, target=target, usd=usd)
