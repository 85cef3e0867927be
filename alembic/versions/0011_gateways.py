"""What tells a cache's replay and a gateway's fallback from the model's own answer."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("replies", sa.Column("reply_id", sa.Text()))
    op.add_column("replies", sa.Column("fallbacks", sa.Integer()))
    op.add_column("probes", sa.Column("reply_ids", sa.JSON()))
