"""Named scores on grades and runs, an open incident for each, and a run's checks of its judges."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

IS_OPEN = sa.text("resolved_at IS NULL")


def upgrade() -> None:
    op.add_column("grades", sa.Column("scores", sa.JSON(none_as_null=True)))
    op.add_column("runs", sa.Column("scores", sa.JSON(none_as_null=True)))
    op.add_column("runs", sa.Column("score_only", sa.Integer()))
    op.add_column("runs", sa.Column("lax_judges", sa.JSON(none_as_null=True)))
    op.add_column("runs", sa.Column("rejudged", sa.JSON(none_as_null=True)))
    op.add_column("runs", sa.Column("unchecked_judge", sa.JSON(none_as_null=True)))
    op.add_column("incidents", sa.Column("topic", sa.Text()))
    op.execute("UPDATE incidents SET topic = metric")
    op.drop_index("incidents_open", "incidents")
    op.create_index(
        "incidents_open",
        "incidents",
        ["monitor", "topic"],
        unique=True,
        sqlite_where=IS_OPEN,
        postgresql_where=IS_OPEN,
    )
