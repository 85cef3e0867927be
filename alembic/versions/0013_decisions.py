"""People's decisions become rows, and the detector's state becomes one typed part for each watch.

The state is converted and not replayed, so that an upgrade neither opens nor closes an incident.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON, TIME = sa.JSON(none_as_null=True), sa.DateTime(timezone=True)
Json = dict[str, Any]

monitors = sa.table(
    "monitors",
    sa.column("name"),
    sa.column("last_run_id"),
    sa.column("detector", JSON),
    sa.column("baseline_changes", JSON),
)
runs = sa.table(
    "runs",
    *map(sa.column, ("id", "monitor", "purpose")),
    sa.column("started_at", TIME),
    sa.column("finished_at", TIME),
    sa.column("baseline_changes", JSON),
)
incidents = sa.table(
    "incidents",
    sa.column("id", ID),
    *map(sa.column, ("monitor", "metric", "resolution", "since_run", "opened_run", "resolved_run")),
    sa.column("opened_at", TIME),
    sa.column("resolved_at", TIME),
)
CASE_IDS = sa.text(
    "SELECT g.case_hash, r.case_id FROM grades g JOIN replies r ON r.run_id = g.run_id "
    "AND r.asked_hash = g.asked_hash WHERE g.superseded = 0 AND g.run_id = :run"
)
METRICS = ("accuracy", "behaviour", "refusals", "errors", "latency", "cost", "tokens", "defects")


def upgrade() -> None:
    decisions = op.create_table(
        "decisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("monitor", sa.Text(), nullable=False),
        sa.Column("decision", sa.JSON(), nullable=False),
        sa.Column("incidents", sa.JSON(), nullable=False),
        sa.Column("after_run", ID, nullable=False),
        sa.Column("made_at", TIME, nullable=False),
        sa.Column("made_by", sa.Text()),
        sa.Column("undone_at", TIME),
        sa.Column("checkpoint", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name="pk_decisions"),
        sa.ForeignKeyConstraint(["monitor"], ["monitors.name"], name="fk_decisions_monitor"),
        sqlite_autoincrement=True,
    )
    op.create_index("decisions_by_monitor", "decisions", ["monitor", "id"])
    op.add_column("monitors", sa.Column("regradings", sa.Integer()))
    op.add_column("monitors", sa.Column("needs_replay", sa.Boolean()))
    op.add_column("monitors", sa.Column("uncovered", sa.JSON()))
    connection = op.get_bind()
    for monitor in connection.execute(sa.select(monitors)).all():
        for purpose in ("import", "monitor"):
            for row in _decisions(connection, monitor, purpose):
                connection.execute(decisions.insert().values(row))
        if monitor.detector:
            own = monitors.update().where(monitors.c.name == monitor.name)
            connection.execute(own.values(detector=_state(connection, monitor.detector)))
    op.drop_column("monitors", "baseline_changes")
    op.drop_column("runs", "baseline_changes")


def _decisions(connection: sa.Connection, monitor: Any, purpose: str) -> list[Json]:
    """They were kept on the next run, or on the monitor until there was one."""
    query = sa.select(runs).where(
        runs.c.monitor == monitor.name, runs.c.purpose == purpose, runs.c.finished_at.is_not(None)
    )
    history = connection.execute(query.order_by(runs.c.started_at, runs.c.id)).all()
    rows: list[Json] = []
    for before, after in zip(history, [*history[1:], None], strict=False):
        pending = monitor.baseline_changes if purpose == "monitor" else None
        for change in (after.baseline_changes if after else pending) or ():
            standing = [row for row in rows if not row["undone_at"]]
            if change["action"] != "undo":
                taken = [int(one) for row in standing for one in row["incidents"]]
                rows.append(_row(connection, change, before, after, taken))
                continue
            # An accept that closed nothing could use up the undo, which then reopened nothing.
            reopened = _between(incidents.c.opened_at, before, after).where(
                incidents.c.opened_run.is_(None), incidents.c.metric.in_(METRICS)
            )
            if connection.execute(reopened).first():
                standing = [row for row in standing if not _is_idle(row)]
            for row in standing[-1:]:
                row["undone_at"] = row["made_at"]
    for row in rows:
        if purpose == "monitor" and _is_idle(row):
            row["undone_at"] = row["made_at"]  # it closed nothing, so there is nothing to undo
    return rows


def _is_idle(row: Json) -> bool:
    return row["decision"]["action"] == "accept" and not row["incidents"]


def _between(time: Any, before: Any, after: Any) -> sa.Select[Any]:
    """The monitor's incidents with that time between the ends of two of its runs."""
    query = sa.select(incidents).where(incidents.c.monitor == before.monitor)
    query = query.where(time >= before.finished_at)
    return query.where(time <= after.finished_at) if after else query


def _row(
    connection: sa.Connection, change: Json, before: Any, after: Any, taken: list[int]
) -> Json:
    metrics = [change["metric"]] if change["metric"] else METRICS
    query = _between(incidents.c.resolved_at, before, after).where(
        incidents.c.metric.in_([one for one in metrics if one not in change.get("spared", ())]),
        incidents.c.resolution == "closed",
        incidents.c.resolved_run.is_(None),
        incidents.c.id.not_in(taken),
    )
    closed = {one.metric: one for one in connection.execute(query.order_by(incidents.c.id))}
    is_accept = change["action"] == "accept"
    made_at = max((one.resolved_at for one in closed.values()), default=before.finished_at)
    closed = closed if is_accept else {}
    levels = {one.metric: str(one.since_run) for one in closed.values()}
    return {
        "monitor": before.monitor,
        "decision": change | {"levels": levels},
        "incidents": [str(one.id) for one in closed.values()],
        "after_run": before.id,
        "made_at": made_at,
        "undone_at": None,
    }


def _state(connection: sa.Connection, old: Json) -> Json:
    watches = {name: _watch(old, name) for name in (*METRICS, "input", "availability")}
    accuracy, errors = watches["accuracy"], watches["errors"]
    last_run = next(reversed(errors["recent"] or accuracy["recent"] or accuracy["whole"]), None)
    found = connection.execute(CASE_IDS, {"run": int(last_run or 0)})
    case_ids = {row.case_hash: row.case_id for row in found}
    state = {
        "accuracy": _rate("accuracy", "wrong", accuracy),
        "refusals": _rate("refusals", "refused", watches["refusals"]),
        "availability": _availability(watches["availability"]),
        "errors": _errors(errors, case_ids),
        "defects": _defects(watches["defects"]),
        "input": {"recent": watches["input"]["recent"]},
        "limits": [_limit(_watch(old, "limits"), one) for one in ("accuracy", "latency", "cost")],
        "last_run": last_run,
        "baseline": accuracy["whole"],
    }
    state |= {name: _magnitude(name, watches[name]) for name in ("latency", "cost", "tokens")}
    if (alarm := accuracy["alarms"].get("behaviour")) and accuracy["whole"]:
        levels = state["accuracy"]["levels"]
        first = (levels["baseline"] or levels["current"])[0]
        notice = {"since": alarm["since"], "baseline_since": first, "cases": _ids(alarm, case_ids)}
        state["behaviour"] = {"alarm": notice}
    if alarm := _watch(old, "fallback")["alarms"].get("fallback"):
        state["fallback"] = {"alarm": {"since": alarm["since"]}}
    kept = ("versions", "known_change", "prices", "judge", "setup", "coverage")
    return state | {name: old[name] for name in kept if name in old}


def _watch(old: Json, name: str) -> Json:
    empty: Json = {"baseline": [], "recent": [], "partial": [], "waiting": [], "alarms": {}}
    watch: Json = empty | old.get("memories", {}).get(name, {})
    whole = [run for run in watch["baseline"] if run not in watch["partial"]]
    return watch | {"whole": whole, "is_fixed": watch.get("fixed", False)}


def _untold_runs(alarm: Json) -> int:
    age: int = alarm["age"] - alarm.get("reported_at", alarm.get("told_at", 0))
    return age


def _level(watch: Json, alarm: Json) -> list[str]:
    """The runs at the level that was last told."""
    untold = _untold_runs(alarm)
    was_worsened = untold < alarm["age"]
    runs: list[str] = watch["recent"][-(untold + (1 if was_worsened else alarm["span"])) :]
    return runs or [alarm["since"]]


def _ids(alarm: Json, case_ids: dict[str, str]) -> list[str]:
    hashes = (key.partition("\x1f")[0] for key in alarm["cases"])
    return sorted({case_ids[one] for one in hashes if one in case_ids})


def _rate(metric: str, outcome: str, watch: Json) -> Json:
    baseline, alarm = watch["whole"], watch["alarms"].get(metric)
    churn = watch["alarms"].get("behaviour", {})
    later = [run for run in watch["recent"] if run not in (*baseline, *watch["waiting"])]
    converted: Json = {"metric": metric}
    if alarm:
        later = _level(watch, alarm)
        categories = [alarm["category"], *alarm.get("more_categories", ())]
        drop = {"size": alarm["size"], "allowance": alarm["size"] / 2, "later": later[:12]}
        drops = [drop | {"category": category} for category in categories]
        converted |= {"standing": "worse", "alarm": {"since": alarm["since"], "drops": drops}}
        converted["alarm"]["has_lost_its_cases"] = bool(alarm.get("unseen_runs"))
    elif churn.get("both_ways"):
        later = _level(watch, churn)
        baseline = [run for run in baseline if int(run) < int(churn["since"])] or baseline[:1]
        later = [run for run in later if run not in baseline]
        converted["standing"] = "other"
    elif not watch["is_fixed"]:
        baseline, later = [], [*baseline, *later]
    runs_seen = len({*baseline, *later})
    levels = {"outcome": outcome, "baseline": baseline, "current": later, "runs_seen": runs_seen}
    return converted | {"levels": levels | {"is_fixed": watch["is_fixed"]}}


def _availability(watch: Json) -> Json:
    alarm, recent = watch["alarms"].get("availability"), watch["recent"]
    return {
        "recent": recent,
        "missed": [run not in watch["baseline"] for run in recent],
        "alarm": alarm
        and {"since": alarm["since"], "is_intermittent": bool(watch.get("relapsed"))},
    }


def _errors(watch: Json, case_ids: dict[str, str]) -> Json:
    if alarm := watch["alarms"].get("errors"):
        alarm = {
            "since": alarm["since"],
            "share": alarm["size"],
            "level": _level(watch, alarm),
            "untold_runs": _untold_runs(alarm),
            "stuck_cases": _ids(alarm, case_ids),
            "calm_runs_needed": 4 if watch.get("relapsed") else 2,
        }
    flags = {"is_fixed": watch["is_fixed"], "is_accepted": watch.get("accepted", False)}
    return {"baseline": watch["whole"], "recent": watch["recent"], "alarm": alarm} | flags


def _magnitude(metric: str, watch: Json) -> Json:
    latest = watch["recent"]
    if alarm := watch["alarms"].get(metric):
        latest = _level(watch, alarm)
        alarm = {
            "since": alarm["since"],
            "measure": alarm["category"],
            "size": alarm["size"],
            "level": latest,
            "reasoning_fell": alarm.get("reasoning_fell", False),
        }
    return {
        "metric": metric,
        "baseline": watch["baseline"],
        "recent": latest,
        "alarm": alarm,
        "is_fixed": watch["is_fixed"],
        "is_accepted": watch.get("accepted", False),
        "absences": watch.get("absences", {}),
    }


def _defects(watch: Json) -> Json:
    if alarm := watch["alarms"].get("defects"):
        told = {name: alarm[name] for name in ("since", "sizes", "pile")}
        alarm = told | {"level": _level(watch, alarm), "untold_runs": _untold_runs(alarm)}
    return {name: watch[name] for name in ("baseline", "recent", "is_fixed")} | {"alarm": alarm}


def _limit(watch: Json, metric: str) -> Json:
    alarm = watch["alarms"].get(metric)
    return {
        "metric": metric,
        "alarm": alarm and {"since": alarm["since"], "runs_within": alarm["age"]},
    }
