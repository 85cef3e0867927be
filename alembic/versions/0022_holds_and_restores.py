"""Money that is held, troubles that were paged, restores, and what an alert needs to be sent."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("spend", sa.Column("dearest_usd", sa.Double()))
    op.create_table(
        "holds",
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("lease_until", TIME, nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("likely_usd", sa.Double(), nullable=False),
        sa.Column("most_usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("owner", name="pk_holds"),
    )
    op.create_table(
        "regrade_turns",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text()),
        sa.Column("lease_until", TIME),
        sa.PrimaryKeyConstraint("name", name="pk_regrade_turns"),
    )
    op.create_table(
        "troubles",
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("paged_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("channel", "kind", "subject", name="pk_troubles"),
    )
    op.create_table(
        "copy_marks",
        sa.Column("taken_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("taken_at", name="pk_copy_marks"),
    )
    op.add_column("alerts", sa.Column("pager_key", sa.Text()))
    op.add_column("alerts", sa.Column("severity", sa.Text()))
    op.add_column("alerts", sa.Column("open_incidents", sa.JSON(none_as_null=True)))
    op.create_index("alerts_by_event", "alerts", ["channel", "event", "incident_id", "state"])
    op.execute(
        """
        UPDATE alerts SET pager_key = (
            SELECT 'driftbell-' || opened_as || '-' || CAST(incidents.id AS TEXT)
            FROM incidents WHERE incidents.id = alerts.incident_id
        )
        WHERE state = 'pending' AND event IS NULL
        """
    )
