"""What a run from result files held, so that the same results are never stored twice."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("runs", sa.Column("content_hash", sa.Text()))
