"""What the first release stored takes today's shapes, so that nothing has to read two."""

import hashlib
import re
from datetime import UTC
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

JSON = sa.JSON(none_as_null=True)

runs = sa.table("runs", sa.column("id"), sa.column("categories", JSON))
cases = sa.table("cases", sa.column("setup"), sa.column("hash"), sa.column("messages", JSON))
alerts = sa.table("alerts", sa.column("id"), sa.column("snapshot", JSON))
incidents = sa.table(
    "incidents",
    *map(sa.column, ("id", "metric", "opened_run")),
    sa.column("opened_at", sa.DateTime(timezone=True)),
    sa.column("evidence", JSON),
)

DATA_URL = re.compile(r"data:([\w.+/-]*)[^,]{0,100};base64,")
BASE64 = re.compile(r"[A-Za-z0-9+/_=\s-]{64,}")


def upgrade() -> None:
    _list_categories()
    _drop_attachments()
    _add_opening_steps()


def _list_categories() -> None:
    connection = op.get_bind()
    by_name = sa.select(runs).where(sa.cast(runs.c.categories, sa.Text()).startswith("{"))
    for run, tallies in connection.execute(by_name).all():
        listed = [{"name": name, **tally} for name, tally in tallies.items()]
        connection.execute(runs.update().where(runs.c.id == run).values(categories=listed))


def _drop_attachments() -> None:
    """A prompt's files were stored whole, though only their placeholders were ever shown."""
    connection, changed = op.get_bind(), []
    for setup, key, messages in connection.execute(
        sa.select(cases).execution_options(yield_per=50)
    ):
        small = [
            turn | {"content": _replaced(turn["content"])} if "content" in turn else turn
            for turn in messages or ()
        ]
        if messages and small != messages:
            changed.append((setup, key, small))
    for setup, key, small in changed:
        connection.execute(cases.update().filter_by(setup=setup, hash=key).values(messages=small))


def _replaced(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _replaced(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item) for item in value]
    if isinstance(value, str):
        if key in ("url", "image_url", "file_data") and (start := DATA_URL.match(value)):
            return _placeholder(start[1], value[start.end() :])
        if key in ("data", "bytes") and BASE64.fullmatch(value):
            return _placeholder("", value)
    return value


def _placeholder(media_type: str, encoded: str) -> str:
    digest = hashlib.sha256(encoded.encode(errors="replace")).hexdigest()[:8]
    return f"[{media_type or 'file'}, {len(encoded.rstrip('=')) * 3 // 4:,} bytes, {digest}]"


def _add_opening_steps() -> None:
    """Also to what webhooks were told, or the new step would pass for a worsening."""
    connection, openings = op.get_bind(), {}
    for row in connection.execute(sa.select(incidents).where(incidents.c.metric != "probe")).all():
        time = row.opened_at.replace(tzinfo=row.opened_at.tzinfo or UTC).isoformat()
        run = None if row.opened_run is None else str(row.opened_run)
        openings[str(row.id)] = {"run": run, "time": time}
        if not row.evidence.get("steps"):
            evidence = _with_step(row.evidence, openings[str(row.id)])
            connection.execute(incidents.update().filter_by(id=row.id).values(evidence=evidence))
    for alert, told in connection.execute(
        sa.select(alerts).where(alerts.c.snapshot.is_not(None))
    ).all():
        if told["id"] in openings and not told["evidence"].get("steps"):
            told["evidence"] = _with_step(told["evidence"], openings[told["id"]])
            connection.execute(alerts.update().filter_by(id=alert).values(snapshot=told))


def _with_step(evidence: dict[str, Any], opening: dict[str, Any]) -> dict[str, Any]:
    return evidence | {"steps": [opening | {"headline": evidence["headline"]}]}
