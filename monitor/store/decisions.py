"""People's decisions about baselines. Whoever changes one holds its monitor's lock."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, FromClause, func, insert, literal, select, update

from monitor.domain.baseline import Checkpoint, DecisionRow
from monitor.store.database import records, row_of, select_as
from monitor.store.tables import decisions, runs

STANDS = decisions.c.undone_at.is_(None)
BEFORE_ANY_RUN = datetime(1900, 1, 1, tzinfo=UTC)


def standing(connection: Connection, monitor: str) -> list[DecisionRow]:
    """Return those that people made here and have not taken back, oldest first."""
    query = select_as(DecisionRow, decisions).outerjoin(runs, runs.c.id == decisions.c.after_run)
    query = query.where(decisions.c.monitor == monitor, STANDS, _purpose(runs) == "monitor")
    return records(connection, DecisionRow, query.order_by(decisions.c.id))


def undone(connection: Connection, monitor: str) -> list[DecisionRow]:
    """Return those that were taken back, in the order in which they were."""
    query = select_as(DecisionRow, decisions).where(decisions.c.monitor == monitor, ~STANDS)
    return records(connection, DecisionRow, query.order_by(decisions.c.undone_at, decisions.c.id))


def before_run(connection: Connection, monitor: str, run_id: str) -> list[DecisionRow]:
    """Return those that stand and that this run was the first to follow, imported ones too."""
    earlier, later = runs.alias(), runs.alias()
    began = func.coalesce(earlier.c.started_at, literal(BEFORE_ANY_RUN, runs.c.started_at.type))
    following = select(later.c.id).where(
        later.c.monitor == monitor,
        later.c.purpose == _purpose(earlier),
        later.c.started_at >= began,
        (later.c.started_at > began) | (later.c.id > earlier.c.id),
    )
    first = following.order_by(later.c.started_at, later.c.id).limit(1).scalar_subquery()
    query = select_as(DecisionRow, decisions)
    query = query.outerjoin(earlier, earlier.c.id == decisions.c.after_run)
    query = query.where(decisions.c.monitor == monitor, STANDS, first == run_id)
    return records(connection, DecisionRow, query.order_by(decisions.c.id))


def _purpose(after_run: FromClause) -> ColumnElement[str]:
    """A decision that follows no run was made here, before the monitor's first."""
    return func.coalesce(after_run.c.purpose, "monitor")


def add(connection: Connection, row: DecisionRow, checkpoint: Checkpoint | None) -> None:
    connection.execute(insert(decisions), row_of(row) | {"checkpoint": checkpoint})


def save(connection: Connection, row: DecisionRow) -> None:
    connection.execute(update(decisions).where(decisions.c.id == row.id), row_of(row))


def checkpoint_of(connection: Connection, decision_id: str) -> Checkpoint | None:
    stored = connection.scalar(select(decisions.c.checkpoint).where(decisions.c.id == decision_id))
    return Checkpoint.model_validate(stored) if stored else None


def save_checkpoint(connection: Connection, decision_id: str, checkpoint: Checkpoint) -> None:
    chosen = update(decisions).where(decisions.c.id == decision_id)
    connection.execute(chosen.values(checkpoint=checkpoint))
