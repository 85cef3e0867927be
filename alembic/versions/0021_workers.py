"""The live workers and their configs, and who made each decision."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "workers",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("config", sa.Text(), nullable=False),
        sa.Column("monitors", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("channels", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
        sqlite_autoincrement=True,
    )
    op.add_column("monitors", sa.Column("removed_at", sa.DateTime(timezone=True)))
    op.add_column("monitors", sa.Column("silenced_by", sa.Text()))
    op.add_column("incidents", sa.Column("acknowledged_by", sa.Text()))
    op.add_column("decisions", sa.Column("undone_by", sa.Text()))
