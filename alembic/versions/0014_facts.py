"""Each kind of value in `facts` gets columns of its own."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

TIME = sa.DateTime(timezone=True)

monitors = sa.table(
    "monitors", *map(sa.column, ("name", "blind_digest")), sa.column("paused", sa.Boolean())
)
incidents = sa.table("incidents", *map(sa.column, ("id", "monitor", "opened_as")))


def upgrade() -> None:
    facts: dict[str, str] = dict(
        op.get_bind().execute(sa.text("SELECT name, value FROM facts")).all()
    )
    _add_columns(facts)
    _add_tables(facts)
    op.drop_table("facts")


def _add_columns(facts: dict[str, str]) -> None:
    op.add_column("monitors", sa.Column("paused", sa.Boolean()))
    op.add_column("monitors", sa.Column("blind_digest", sa.Text()))
    op.add_column("incidents", sa.Column("opened_as", sa.Text()))
    for name in _under(facts, "paused "):
        op.execute(monitors.update().where(monitors.c.name == name).values(paused=True))
    for name, digest in _under(facts, "blind ").items():
        op.execute(monitors.update().where(monitors.c.name == name).values(blind_digest=digest))
    op.execute(incidents.update().values(opened_as=incidents.c.monitor))
    for number, name in _under(facts, "paged as ").items():
        op.execute(incidents.update().where(incidents.c.id == int(number)).values(opened_as=name))


def _add_tables(facts: dict[str, str]) -> None:
    _add_table(
        "former_names",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("is_reused", sa.Boolean(), primary_key=True),
        sa.Column("successor", sa.Text(), nullable=False),
        rows=[
            (name, prefix == "reused ", successor)
            for prefix in ("renamed ", "reused ")
            for name, successor in _under(facts, prefix).items()
        ],
    )
    _add_table(
        "check_costs",
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("usd", sa.Double(), nullable=False),
        rows=[(target, float(usd)) for target, usd in _under(facts, "check cost ").items()],
    )
    digests = {channel: json.loads(text) for channel, text in _under(facts, "digest ").items()}
    _add_table(
        "digests",
        sa.Column("channel", sa.Text(), primary_key=True),
        sa.Column("schedule", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("slot", TIME, nullable=False),
        sa.Column("covered_until", TIME),
        rows=[
            (
                channel,
                one["schedule"],
                one["timezone"],
                _time(one["slot"]),
                _time(one["covered_until"]),
            )
            for channel, one in digests.items()
        ],
    )
    _add_table(
        "ended_sessions",
        sa.Column("session", sa.Text(), primary_key=True),
        sa.Column("expires_at", TIME, nullable=False),
        rows=[(session, _time(end)) for session, end in _under(facts, "ended session ").items()],
    )
    _add_table(
        "service",
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("token", sa.Text()),
        sa.Column("seen_at", TIME),
        rows=[(1, facts.get("token"), _time(facts.get("last_seen")))],
    )


def _add_table(name: str, *columns: sa.Column[Any], rows: Sequence[tuple[object, ...]]) -> None:
    keys = [column.name for column in columns if column.primary_key]
    table = op.create_table(name, *columns, sa.PrimaryKeyConstraint(*keys, name=f"pk_{name}"))
    op.bulk_insert(table, [dict(zip(table.c.keys(), row, strict=True)) for row in rows])


def _under(facts: dict[str, str], prefix: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix): value for name, value in facts.items() if name.startswith(prefix)
    }


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).astimezone(UTC) if text else None
