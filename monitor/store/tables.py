"""Every table. A change here needs a new migration in alembic/versions.

The records in monitor.domain say what the columns mean.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    text,
)

from monitor.store.columns import CleanText, Id, Json, Scores, UtcTime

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
    Column("created_at", UtcTime, nullable=False),
    Column("configured", Boolean, nullable=False),
    Column("endpoint", CleanText),
    Column("model", CleanText),
    Column("schedule", CleanText),
    Column("timezone", CleanText),
    Column("last_slot", UtcTime),
    Column("last_run_id", Id),
    Column("last_measured_at", UtcTime),
    Column("silenced_until", UtcTime),
    Column("detector", Json),
    Column("scheduled_at", UtcTime),
    Column("silenced_at", UtcTime),
    Column("regradings", Integer),
    Column("needs_replay", Boolean),
    Column("uncovered", Json),
    Column("paused", Boolean),
    Column("blind_digest", CleanText),  # of the blind cases whose history has been held back
    Column("source", CleanText),
    Column("missing_since", UtcTime),
    Column("silenced_by", CleanText),
    Column("target", CleanText),
    Column("server", CleanText),
)

# Names that `renamed_from` took over. One that is reused has since gone to a new monitor.
former_names = Table(
    "former_names",
    metadata,
    Column("name", CleanText, primary_key=True),
    Column("is_reused", Boolean, primary_key=True),
    Column("successor", CleanText, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("monitor", CleanText, ForeignKey("monitors.name"), nullable=False),
    Column("trigger", CleanText, nullable=False),
    Column("purpose", CleanText, nullable=False),
    Column("slot", UtcTime),
    Column("queued_at", UtcTime, nullable=False),
    Column("started_at", UtcTime),
    Column("finished_at", UtcTime),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
    Column("verdict", CleanText),
    Column("problem", CleanText),
    Column("over_budget", Boolean),
    Column("label", CleanText),
    Column("recorded_trigger", CleanText),
    Column("endpoint", CleanText),
    Column("model", CleanText),
    Column("evalset", CleanText),
    Column("evalset_pin", CleanText),
    Column("setup", CleanText),
    Column("params", Json),
    Column("metadata", Json),
    Column("repeats", Integer),
    Column("product_version", CleanText),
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
    Column("categories", Json),
    Column("splits", Json),
    Column("context_map", Json),
    Column("rules", Json),
    Column("replies_dropped", Boolean),
    Column("watched", Integer),
    Column("judge_model", CleanText),
    Column("refusal_revision", Integer),
    Column("scores", Scores),
    Column("score_only", Integer),
    Column("lax_judges", Json),
    Column("rejudged", Json),
    Column("unchecked_judge", Json),
    Column("content_hash", CleanText),
    Column("has_own_fault", Boolean),
    Column("target", CleanText),
    Index("runs_slot", "monitor", "slot", unique=True),
    Index("runs_by_time", "started_at", "id"),
    Index("runs_by_monitor", "monitor", "started_at", "id"),
    Index("runs_by_version", "model_version", "started_at", "id"),
    Index("runs_by_revision", "revision", "started_at", "id"),
    _partial("runs_unfinished", "monitor", where="finished_at IS NULL"),
    sqlite_autoincrement=True,
)

replies = Table(
    "replies",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    Column("asked_hash", CleanText, primary_key=True),
    Column("repeat", Integer, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("case_id", CleanText, nullable=False),
    Column("category", CleanText),
    Column("blind", Boolean, nullable=False),
    Column("status", CleanText, nullable=False),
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
    # Text comes last, so that SQLite can read the numbers without walking through it.
    Column("error", CleanText),
    Column("refusal", CleanText),
    Column("tool_calls", Json),
    Column("output", CleanText),
    Column("reasoning", CleanText),
    Column("error_summary", CleanText),
    Column("transcript", Json),
    Column("document", Json),
    Column("reply_scan", Integer),  # mostly 0, which SQLite reads from the row's header
    Column("reply_id", CleanText),
    Column("fallbacks", Integer),
)

# Every reply has one grade in force, though that of a failed call says only so.
grades = Table(
    "grades",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True),
    Column("superseded", Integer, primary_key=True),  # 0 while in force, then by which regrading
    Column("asked_hash", CleanText, primary_key=True),
    Column("repeat", Integer, primary_key=True),
    Column("case_hash", CleanText, nullable=False),
    Column("grader_revision", Integer, nullable=False),
    Column("status", CleanText, nullable=False),
    Column("correct", Boolean),
    Column("judge_model", CleanText),
    Column("judge_cost_usd", Double),
    Column("reason", CleanText),
    Column("scores", Scores),
    sqlite_with_rowid=False,  # a run's grades then lie together, and are found in one step
)

# A copy of a finished run's latencies and costs, so that a year of runs is quick to pool.
samples = Table(
    "samples",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id"), primary_key=True, autoincrement=False),
    Column("results", LargeBinary, nullable=False),  # laid out in store/samples.py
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

# What a run's `setup` is the hash of, besides its params.
setups = Table(
    "setups",
    metadata,
    Column("hash", CleanText, primary_key=True),
    Column("settings", Json, nullable=False),
)

# A case's replies up to this run are blind, even if they were not when it was asked.
blind_cases = Table(
    "blind_cases",
    metadata,
    Column("monitor", CleanText, primary_key=True),
    Column("hash", CleanText, primary_key=True),
    Column("through_run", BigInteger, nullable=False),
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
    Column("resolution", CleanText),
    Column("since_run", Id),
    Column("opened_run", Id),
    Column("resolved_run", Id),
    Column("acknowledged_at", UtcTime),
    Column("announced_at", UtcTime),
    Column("evidence", Json, nullable=False),
    Column("worsened_in_silence", Boolean),
    Column("endpoint", CleanText),
    Column("opened_as", CleanText),  # its monitor's name then, by which pagers know it
    Column("topic", CleanText),
    Column("acknowledged_by", CleanText),
    Index("incidents_by_monitor", "monitor", "id"),
    _partial("incidents_open", "monitor", "topic", where="resolved_at IS NULL", unique=True),
    sqlite_autoincrement=True,
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("monitor", CleanText, ForeignKey("monitors.name"), nullable=False),
    Column("decision", Json, nullable=False),
    Column("incidents", Json, nullable=False),
    Column("after_run", Id),
    Column("made_at", UtcTime, nullable=False),
    Column("made_by", CleanText),
    Column("undone_at", UtcTime),
    Column("checkpoint", Json),
    Column("undone_by", CleanText),
    Index("decisions_by_monitor", "monitor", "id"),
    sqlite_autoincrement=True,
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("channel", CleanText, nullable=False),
    Column("monitor", CleanText),
    Column("incident_id", Id, ForeignKey("incidents.id")),
    Column("once", CleanText),
    Column("type", CleanText, nullable=False),
    Column("title", CleanText, nullable=False),
    Column("footer", CleanText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("state", CleanText, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("next_attempt_at", UtcTime, nullable=False),
    Column("delivered_at", UtcTime),
    Column("error", CleanText),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
    Column("missed", Boolean),
    Column("kind", CleanText),
    Column("uid", CleanText),
    Column("parts", Json),
    Column("event", CleanText),
    Column("snapshot", Json),
    Column("pager_key", CleanText),
    Column("severity", CleanText),
    Column("open_incidents", Json),
    Column("next_steps", Json),
    Column("other_incidents", Json),
    Index("alerts_by_incident", "incident_id"),
    Index("alerts_by_event", "channel", "event", "incident_id", "state"),
    _partial("alerts_missed", "channel", "id", where="missed"),
    Index("alerts_once", "channel", "once", unique=True),
    _partial("alerts_pending", "channel", "id", where="state = 'pending'"),
    sqlite_autoincrement=True,
)

probes = Table(
    "probes",
    metadata,
    Column("endpoint", CleanText, primary_key=True),
    Column("rounds", Integer, nullable=False),
    Column("checked_at", UtcTime),
    Column("hurried", Integer, nullable=False),
    Column("is_eager", Boolean, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("outage_runs", Integer, nullable=False),
    Column("setup", CleanText),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
    Column("offer", Json),
    Column("detector", Json),
    Column("reply_ids", Json),
    Column("target", CleanText),
)

probe_checks = Table(
    "probe_checks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("endpoint", CleanText, nullable=False),
    Column("time", UtcTime, nullable=False),
    Column("calls", Integer, nullable=False),
    Column("failed_calls", Integer, nullable=False),
    Column("problem", CleanText),
    Column("tokens", BigInteger),
    Column("cost_usd", Double),
    Column("served_model", CleanText),
    Column("setup", CleanText),
    Column("reading", Json),
    Column("replies", LargeBinary),  # JSON, compressed with zlib
    Index("probe_checks_by_time", "endpoint", "time", "id"),
    sqlite_autoincrement=True,
)

probe_changes = Table(
    "probe_changes",
    metadata,
    Column("id", Id, primary_key=True),
    Column("endpoint", CleanText, nullable=False),
    Column("signal", CleanText, nullable=False),
    Column("since_check", Id, nullable=False),
    Column("opened_check", Id, nullable=False),
    Column("is_return", Boolean, nullable=False),
    Column("since", UtcTime, nullable=False),
    Column("opened_at", UtcTime, nullable=False),
    Column("settled_at", UtcTime),
    Column("incident", Id),
    Column("served_model", CleanText),
    Column("routine", CleanText),
    Index("probe_changes_by_endpoint", "endpoint", "id"),
    sqlite_autoincrement=True,
)

# The monitors that used an endpoint when it changed.
probe_change_monitors = Table(
    "probe_change_monitors",
    metadata,
    Column("change_id", Id, ForeignKey("probe_changes.id"), primary_key=True),
    Column("monitor", CleanText, primary_key=True),
    Column("run", Id),  # that the change started
    Index("probe_changes_by_monitor", "monitor"),
)

notes = Table(
    "notes",
    metadata,
    Column("id", Id, primary_key=True),
    Column("monitor", CleanText),  # null for all monitors
    Column("time", UtcTime, nullable=False),
    Column("text", CleanText, nullable=False),
    Index("notes_by_time", "time", "id"),
    sqlite_autoincrement=True,
)

spend = Table(
    "spend",
    metadata,
    Column("endpoint", CleanText, primary_key=True),
    Column("day", Date, primary_key=True),  # UTC
    Column("usd", Double, nullable=False),
    Column("dearest_usd", Double),  # of one answered call, or one run of a harness
)

holds = Table(
    "holds",
    metadata,
    Column("owner", CleanText, primary_key=True),
    Column("account", CleanText, nullable=False),
    Column("lease_until", UtcTime, nullable=False),
    Column("day", Date, nullable=False),
    Column("likely_usd", Double, nullable=False),
    Column("most_usd", Double, nullable=False),
)

# Who is regrading a monitor.
regrade_turns = Table(
    "regrade_turns",
    metadata,
    Column("name", CleanText, primary_key=True),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
)

# Trouble in driftbell itself that a paging channel has been told of, until it is resolved there.
troubles = Table(
    "troubles",
    metadata,
    Column("channel", CleanText, primary_key=True),
    Column("kind", CleanText, primary_key=True),
    Column("subject", CleanText, primary_key=True),
    Column("paged_at", UtcTime, nullable=False),
)

# A row says that history has gone on elsewhere since then. It stays until the channels are told.
copy_marks = Table("copy_marks", metadata, Column("taken_at", UtcTime, primary_key=True))

# What `driftbell check` measured, for use until the probe has a history.
check_costs = Table(
    "check_costs",
    metadata,
    Column("target", CleanText, primary_key=True),  # a hash of what was asked, and its price
    Column("usd", Double, nullable=False),
)

digests = Table(
    "digests",
    metadata,
    Column("channel", CleanText, primary_key=True),
    Column("schedule", CleanText, nullable=False),
    Column("timezone", CleanText, nullable=False),
    Column("slot", UtcTime, nullable=False),
    Column("covered_until", UtcTime),
)

# Dashboard sessions that were signed out of, until they would have expired.
ended_sessions = Table(
    "ended_sessions",
    metadata,
    Column("session", CleanText, primary_key=True),
    Column("expires_at", UtcTime, nullable=False),
)

# At most one row, which all workers share.
service = Table(
    "service",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("token", CleanText),  # made by `serve`, if the user gave none
)

# The `serve` processes that are running.
workers = Table(
    "workers",
    metadata,
    Column("id", Id, primary_key=True),
    Column("host", CleanText, nullable=False),
    Column("config", CleanText, nullable=False),
    Column("monitors", Json, nullable=False),
    Column("channels", Json, nullable=False),
    Column("owner", CleanText),
    Column("lease_until", UtcTime),
    sqlite_autoincrement=True,
)

# Of expected answers, so that each is paid for once. Vectors are little-endian 32-bit floats.
embeddings = Table(
    "embeddings",
    metadata,
    Column("target", CleanText, primary_key=True),  # a hash of the endpoint's address and model
    Column("key", CleanText, primary_key=True),  # a hash of the text and the grader's params
    Column("vector", LargeBinary, nullable=False),
    Column("sentinel", LargeBinary, nullable=False),  # a fixed text, by the same model
)
