"""A probe's change belongs to its endpoint, and has a row for each monitor that it concerns."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

changes = sa.table("probe_changes", sa.column("id"), sa.column("runs", sa.JSON()))
runs = sa.table("runs", sa.column("id", ID), sa.column("monitor"))
probes = sa.table(
    "probes", sa.column("endpoint"), sa.column("target"), sa.column("offer", sa.JSON())
)


def upgrade() -> None:
    op.add_column("incidents", sa.Column("endpoint", sa.Text()))
    op.execute(
        "UPDATE incidents SET endpoint = "
        "(SELECT min(endpoint) FROM probe_changes WHERE incident = incidents.id) "
        "WHERE metric = 'probe'"
    )
    op.add_column("probes", sa.Column("target", sa.Text()))
    op.execute(probes.update().values(target=probes.c.offer["target"].as_string()))
    op.add_column("probe_changes", sa.Column("served_model", sa.Text()))
    op.add_column("probe_changes", sa.Column("routine", sa.Text()))
    _link_monitors()
    op.drop_column("probe_changes", "runs")


def _link_monitors() -> None:
    links = op.create_table(
        "probe_change_monitors",
        sa.Column("change_id", ID, nullable=False),
        sa.Column("monitor", sa.Text(), nullable=False),
        sa.Column("run", ID),
        sa.PrimaryKeyConstraint("change_id", "monitor", name="pk_probe_change_monitors"),
        sa.ForeignKeyConstraint(
            ["change_id"], ["probe_changes.id"], name="fk_probe_change_monitors_change_id"
        ),
    )
    op.create_index("probe_changes_by_monitor", "probe_change_monitors", ["monitor"])
    connection = op.get_bind()
    concerned = sa.text(
        "SELECT c.id, m.name FROM probe_changes c JOIN monitors m ON m.endpoint = c.endpoint "
        "WHERE c.settled_at IS NULL OR m.created_at <= c.settled_at "
        "UNION SELECT c.id, i.monitor FROM probe_changes c JOIN incidents i ON i.id = c.incident"
    )
    started = dict.fromkeys(map(tuple, connection.execute(concerned)))
    for change, by_name in connection.execute(sa.select(changes)).all():
        # The stored names may be from before a rename, so each run says whose it is.
        own = sa.select(runs).where(runs.c.id.in_([int(run) for run in by_name.values()]))
        for run, monitor in connection.execute(own):
            started[change, monitor] = run
    rows = [
        {"change_id": change, "monitor": monitor, "run": run}
        for (change, monitor), run in started.items()
    ]
    op.bulk_insert(links, rows)
