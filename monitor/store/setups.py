"""The settings behind each setup's hash, so that an edit can be shown. They hold no secret."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from monitor.store.database import upsert
from monitor.store.tables import setups


def add(connection: Connection, setup: str, settings: Mapping[str, Any]) -> None:
    row = {"hash": setup, "settings": dict(settings)}
    connection.execute(upsert(connection, setups).on_conflict_do_nothing(), row)


def settings_of(connection: Connection, setup: str | None) -> dict[str, Any] | None:
    """None if only an older release, or an import, has had this setup."""
    found: dict[str, Any] | None = connection.scalar(
        select(setups.c.settings).where(setups.c.hash == setup)
    )
    return found
