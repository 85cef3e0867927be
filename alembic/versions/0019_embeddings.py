"""The embeddings of expected answers, so that each is paid for once."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.create_table(
        "embeddings",
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.Column("sentinel", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("target", "key", name="pk_embeddings"),
    )
