"""The live workers, who made each decision, and which runs failed through our own fault."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "workers",
        sa.Column("id", ID, nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("config", sa.Text(), nullable=False),
        sa.Column("monitors", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("channels", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("owner", sa.Text()),
        sa.Column("lease_until", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
        sqlite_autoincrement=True,
    )
    op.drop_column("service", "seen_at")
    op.add_column("monitors", sa.Column("missing_since", sa.DateTime(timezone=True)))
    op.add_column("monitors", sa.Column("silenced_by", sa.Text()))
    op.add_column("incidents", sa.Column("acknowledged_by", sa.Text()))
    op.add_column("decisions", sa.Column("undone_by", sa.Text()))
    op.add_column("runs", sa.Column("has_own_fault", sa.Boolean()))
    op.execute(
        "UPDATE runs SET has_own_fault = true "
        "WHERE over_budget OR ungraded > errors OR (finished_at IS NOT NULL AND cases = 0)"
    )
