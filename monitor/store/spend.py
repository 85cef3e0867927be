"""What each endpoint and harness has cost by UTC day, and what a sampled probe check cost."""

from collections.abc import Mapping
from datetime import date

from sqlalchemy import Connection, delete, func, select

from monitor.store.database import put, upsert
from monitor.store.tables import check_costs, spend


def add(
    connection: Connection, endpoint: str, amounts: Mapping[date, float], today: date
) -> dict[date, float]:
    """Returns the month so far."""
    for day, usd in amounts.items():
        insertion = upsert(connection, spend).values(endpoint=endpoint, day=day, usd=usd)
        total = {"usd": spend.c.usd + usd}
        connection.execute(
            insertion.on_conflict_do_update(index_elements=["endpoint", "day"], set_=total)
        )
    return month_so_far(connection, endpoint, today)


def move(connection: Connection, old: str, new: str) -> None:
    moved = delete(spend).where(spend.c.endpoint == old).returning(spend.c.day, spend.c.usd)
    for day, usd in connection.execute(moved).all():
        add(connection, new, {day: usd}, day)


def month_so_far(connection: Connection, endpoint: str | None, today: date) -> dict[date, float]:
    """None stands for all endpoints, those that have left the config too."""
    query = select(spend.c.day, func.sum(spend.c.usd)).where(spend.c.day >= today.replace(day=1))
    if endpoint is not None:
        query = query.where(spend.c.endpoint == endpoint)
    return {row[0]: row[1] for row in connection.execute(query.group_by(spend.c.day))}


def check_cost(connection: Connection, target: str) -> float | None:
    usd: float | None = connection.scalar(
        select(check_costs.c.usd).where(check_costs.c.target == target)
    )
    return usd


def save_check_cost(connection: Connection, target: str, usd: float) -> None:
    put(connection, check_costs, target=target, usd=usd)
