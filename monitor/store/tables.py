"""Every table. A change here needs a new revision in alembic/versions."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    text,
)

from monitor.store.columns import CleanText, Id, Json, UtcTime

metadata = MetaData(
    naming_convention={"pk": "pk_%(table_name)s", "fk": "fk_%(table_name)s_%(column_0_name)s"}
)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


monitors = Table(
    "monitors",
    metadata,
    Column("name", CleanText, primary_key=True),
    Column("created_at", UtcTime, nullable=False),  # anchors interval schedules
    Column("configured", Boolean, nullable=False),  # false if removed, or known only by import
    # Copied from the config, so that readers need none:
    Column("endpoint", CleanText),
    Column("model", CleanText),
    Column("schedule", CleanText),
    Column("timezone", CleanText),
    Column("last_slot", UtcTime),  # every slot up to this one has been dealt with
    Column("last_run_id", Id),  # the last run that detection saw
    Column("last_measured_at", UtcTime),
    Column("silenced_until", UtcTime),
    Column("baseline_changes", Json),  # made since the last run, which the next run records
    Column("detector", Json),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("monitor", CleanText, ForeignKey("monitors.name"), nullable=False),
    Column("trigger", CleanText, nullable=False),
    # Only `monitor` runs feed detection. The others are `gate`, `dev`, `import` and `abandoned`.
    Column("purpose", CleanText, nullable=False),
    Column("slot", UtcTime),
    Column("queued_at", UtcTime, nullable=False),
    Column("started_at", UtcTime),
    Column("finished_at", UtcTime),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
    Column("verdict", CleanText),
    Column("problem", CleanText),  # why it stopped early or measured nothing
    Column("over_budget", Boolean),
    Column("label", CleanText),  # an imported run's name in its file
    Column("recorded_trigger", CleanText),  # and its trigger there
    # What was asked for:
    Column("endpoint", CleanText),
    Column("model", CleanText),
    Column("evalset", CleanText),
    Column("evalset_pin", CleanText),
    Column("setup", CleanText),
    Column("params", Json),
    Column("metadata", Json),
    Column("repeats", Integer),
    Column("product_version", CleanText),
    # What was observed:
    Column("model_version", CleanText),
    Column("served", Json),
    Column("revision", CleanText),
    Column("price", Json),
    Column("cases", Integer),
    Column("graded", Integer),
    Column("correct", Integer),
    Column("errors", Integer),
    Column("ungraded", Integer),
    Column("unsupported", Integer),
    Column("refused", Integer),
    Column("truncated", Integer),
    Column("accuracy", Double),
    Column("latency_p50_ms", Double),
    Column("latency_p95_ms", Double),
    Column("ttft_p50_ms", Double),
    Column("tokens_per_second", Double),
    Column("input_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("reasoning_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("cost_per_correct_usd", Double),
    Column("judge_cost_usd", Double),
    Column("categories", Json),  # name -> {"graded", "correct"}
    Column("splits", Json),  # "dev" and "blind" -> {"graded", "correct"}
    Column("context_map", Json),  # each {"tokens", "depth", "graded", "correct", "unsupported"}
    # What detection was told, for an exact replay:
    Column("rules", Json),
    Column("baseline_changes", Json),
    Column("replies_dropped", Boolean),
    Index("runs_slot", "monitor", "slot", unique=True),
    Index("runs_by_time", "started_at", "id"),
    Index("runs_by_monitor", "monitor", "started_at", "id"),
    Index("runs_by_version", "model_version", "started_at", "id"),
    Index("runs_by_revision", "revision", "started_at", "id"),
    _partial("runs_unfinished", "monitor", where="finished_at IS NULL"),
    sqlite_autoincrement=True,
)

results = Table(
    "results",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    Column("case_hash", CleanText, primary_key=True),  # the case's id if an import gave no hash
    Column("repeat", Integer, primary_key=True),
    Column("position", Integer, nullable=False),  # of the case in its set
    Column("case_id", CleanText, nullable=False),
    Column("category", CleanText),
    Column("blind", Boolean, nullable=False),
    Column("status", CleanText, nullable=False),
    Column("correct", Boolean),
    Column("latency_ms", Double),
    Column("ttft_ms", Double),
    Column("first_answer_ms", Double),
    Column("tokens_per_second", Double),
    Column("input_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("reasoning_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("price", Json),
    Column("attempts", Integer),
    Column("finish_reason", CleanText),
    Column("request_id", CleanText),
    Column("served_model", CleanText),
    Column("fingerprint", CleanText),
    Column("weights", CleanText),
    Column("upstream", CleanText),
    Column("judge_model", CleanText),
    Column("judge_cost_usd", Double),
    # Text comes last, so that SQLite can read the numbers without walking through it.
    Column("reason", CleanText),
    Column("refusal", CleanText),
    Column("tool_calls", Json),
    Column("output", CleanText),
    Column("reasoning", CleanText),
)

cases = Table(
    "cases",
    metadata,
    Column("setup", CleanText, primary_key=True),  # the prompt as sent depends on the template
    Column("hash", CleanText, primary_key=True),
    Column("expected", Json),
    Column("graders", Json),
    Column("tools", Json),
    Column("response_schema", Json),
    Column("messages", Json),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Id, primary_key=True),
    Column("monitor", CleanText, ForeignKey("monitors.name"), nullable=False),
    Column("metric", CleanText, nullable=False),
    Column("severity", CleanText, nullable=False),
    Column("opened_at", UtcTime, nullable=False),
    Column("resolved_at", UtcTime),
    Column("resolution", CleanText),  # recovered, closed, removed or notice
    Column("since_run", Id),
    Column("opened_run", Id),
    Column("resolved_run", Id),
    Column("acknowledged_at", UtcTime),
    Column("announced_at", UtcTime),  # null while a silence holds the first alert back
    Column("evidence", Json, nullable=False),
    Index("incidents_by_monitor", "monitor", "id"),
    _partial("incidents_open", "monitor", "metric", where="resolved_at IS NULL", unique=True),
    sqlite_autoincrement=True,
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("channel", CleanText, nullable=False),  # its name: URLs hold secrets
    Column("monitor", CleanText),
    Column("incident_id", Id, ForeignKey("incidents.id")),  # set for paging channels
    Column("once", CleanText),  # a key under which a channel gets only one alert
    Column("type", CleanText, nullable=False),
    Column("title", CleanText, nullable=False),
    Column("body", CleanText, nullable=False),
    Column("footer", CleanText, nullable=False),  # the link and next step, kept if the body is cut
    Column("created_at", UtcTime, nullable=False),
    Column("state", CleanText, nullable=False),  # pending, delivered or dropped
    Column("attempts", Integer, nullable=False),
    Column("next_attempt_at", UtcTime, nullable=False),
    Column("delivered_at", UtcTime),
    Column("error", CleanText),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
    Index("alerts_once", "channel", "once", unique=True),
    _partial("alerts_pending", "channel", "id", where="state = 'pending'"),
    sqlite_autoincrement=True,
)

spend = Table(
    "spend",
    metadata,
    Column("endpoint", CleanText, primary_key=True),
    Column("day", Date, primary_key=True),  # UTC
    Column("usd", Double, nullable=False),
)

facts = Table(
    "facts",
    metadata,
    Column("name", CleanText, primary_key=True),
    Column("value", CleanText, nullable=False),
)
