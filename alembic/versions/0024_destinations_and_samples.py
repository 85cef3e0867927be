"""Where each run and monitor sends its requests, and each run's latencies and costs in one row."""

import math
import struct

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"

STATUSES = ("ok", "truncated", "refused", "error", "ungraded", "unsupported")
RESULT = struct.Struct("<bbddd")
RESULTS = sa.text(
    """
    SELECT grades.status, grades.correct, latency_ms, ttft_ms, cost_usd
    FROM replies JOIN grades USING (run_id, asked_hash, repeat)
    WHERE run_id = :run AND superseded = 0 ORDER BY position, repeat
    """
)


def upgrade() -> None:
    op.add_column("monitors", sa.Column("target", sa.Text()))
    op.add_column("monitors", sa.Column("server", sa.Text()))
    op.add_column("runs", sa.Column("target", sa.Text()))
    samples = op.create_table(
        "samples",
        sa.Column("run_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("results", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_samples"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_samples_run_id"),
    )
    connection = op.get_bind()
    finished = connection.scalars(sa.text("SELECT id FROM runs WHERE finished_at IS NOT NULL"))
    for run in finished.all():
        packed = b"".join(
            RESULT.pack(
                STATUSES.index(status),
                -1 if correct is None else correct,
                *(math.nan if value is None else value for value in measured),
            )
            for status, correct, *measured in connection.execute(RESULTS, {"run": run})
        )
        connection.execute(samples.insert(), {"run_id": run, "results": packed})
