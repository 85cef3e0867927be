"""What an alert leads to, and the settings behind each setup's hash."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("next_steps", sa.JSON(none_as_null=True)))
    op.add_column("alerts", sa.Column("other_incidents", sa.JSON(none_as_null=True)))
    op.create_table(
        "setups",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(none_as_null=True), nullable=False),
        sa.PrimaryKeyConstraint("hash", name="pk_setups"),
    )
