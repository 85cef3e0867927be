"""Each run says which refusal detector gave its results their status. Older runs say none."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("runs", sa.Column("refusal_revision", sa.Integer()))
