"""Runs that come from result files, and a baseline that is set before any run is judged."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("runs", sa.Column("content_hash", sa.Text()))
    op.add_column("monitors", sa.Column("source", sa.Text()))
    with op.batch_alter_table("decisions", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.alter_column("after_run", nullable=True)
