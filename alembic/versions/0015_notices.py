"""An alert's kind, event and incident get columns, and its quotations become references.

A line that may quote a case is cut by its shape. Searching for the quoted text would miss what was
shortened, defused or graded again.
"""

import json
import re
from collections import Counter
from datetime import UTC
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

JSON, TIME = sa.JSON(none_as_null=True), sa.DateTime(timezone=True)
Json = dict[str, Any]
Parts = list[str | Json]

alerts = sa.table(
    "alerts",
    *map(sa.column, ("id", "channel", "monitor", "incident_id", "once", "title", "body", "footer")),
    *map(sa.column, ("kind", "uid", "event")),
    sa.column("created_at", TIME),
    sa.column("parts", JSON),
    sa.column("snapshot", JSON),
)
runs = sa.table(
    "runs",
    *map(sa.column, ("id", "monitor", "purpose")),
    sa.column("started_at", TIME),
    sa.column("finished_at", TIME),
)
incidents = sa.table(
    "incidents", *map(sa.column, ("id", "monitor", "metric")), sa.column("evidence", JSON)
)
GRADED = sa.text(
    "SELECT r.case_id, r.asked_hash, r.error, g.case_hash, g.reason FROM replies r JOIN grades g "
    "ON g.run_id = r.run_id AND g.asked_hash = r.asked_hash AND g.repeat = r.repeat "
    "WHERE r.run_id = :run"
)

# From the title, since a correction of the clock may have erased `once`.
EVENT = re.compile(r": (incident\.opened|incident\.worsened|incident\.resolved|notice): ")
BROKEN = re.compile(r"(Always passed, now failing: |Stuck on errors: )(.*?)((?:, and \d+ more)?)")
TALLY = re.compile(r"failed \d+ of \d+(: |$)")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
EXAMPLE = re.compile(r"(Example: (.*?) has [^«]*: «).*»")
# The notice of an endpoint's change quoted a run's problem, which that run still has.
UNMEASURED = re.compile(r"(?<= could not be measured) \(.*\)(?=\.$)", re.DOTALL)


def upgrade() -> None:
    for name in ("kind", "uid", "event"):
        op.add_column("alerts", sa.Column(name, sa.Text()))
    for name in ("parts", "snapshot"):
        op.add_column("alerts", sa.Column(name, sa.JSON()))
    op.create_index("alerts_by_incident", "alerts", ["incident_id"])
    connection = op.get_bind()
    for alert in connection.execute(sa.select(alerts).order_by(alerts.c.id)).all():
        values = _kind(alert) | {"uid": _uid(alert), "parts": _parts(alert)}
        connection.execute(alerts.update().where(alerts.c.id == alert.id).values(values))
    op.drop_column("alerts", "body")
    for row in connection.execute(sa.select(incidents).where(incidents.c.metric == "probe")).all():
        own = incidents.update().where(incidents.c.id == row.id)
        connection.execute(own.values(evidence=_without_problems(row.evidence)))


def _kind(alert: sa.Row[Any]) -> Json:
    key, _, rest = (alert.once or "").partition(" ")
    if alert.footer.startswith("{") and (event := EVENT.search(alert.title)):
        snapshot = json.loads(alert.footer)
        snapshot["evidence"] = _without_problems(snapshot["evidence"])
        return {
            "kind": "news",
            "event": event[1],
            "snapshot": snapshot,
            "footer": "",
            "once": None,
        }
    if key == "reminder":
        own = sa.select(incidents.c.id).where(incidents.c.id == int(rest.split()[0]))
        return {"kind": "reminder", "incident_id": own.scalar_subquery()}
    if key == "digest":
        return {"kind": "digest", "once": None}
    return {"kind": "news"}


def _uid(alert: sa.Row[Any]) -> str:
    """As it was worked out on sending, so that a retry has the same id."""
    created = alert.created_at.replace(tzinfo=alert.created_at.tzinfo or UTC)
    return uuid5(NAMESPACE_URL, f"{alert.channel} {alert.id} {created.timestamp()}").hex


def _without_problems(evidence: Json) -> Json:
    return evidence | {"notes": [UNMEASURED.sub("", note) for note in evidence.get("notes", [])]}


def _parts(alert: sa.Row[Any]) -> Parts:
    latest = sa.select(runs.c.id).where(
        runs.c.monitor == alert.monitor,
        runs.c.purpose == "monitor",
        runs.c.started_at <= alert.created_at,
        runs.c.finished_at <= alert.created_at,
    )
    run = op.get_bind().scalar(latest.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(1))
    parts: Parts = []
    examples: Counter[str] = Counter()  # by name, which long ids can share
    for line in alert.body.split("\n"):
        if run and line.startswith("Cause: "):
            parts += ["Cause: ", {"of": "problem", "run": str(run)}]
        elif run and (found := BROKEN.fullmatch(line)):
            parts += [found[1], *_broken_cases(found[2], run), found[3]]
        elif run and (found := EXAMPLE.fullmatch(line)):
            parts += [found[1], _example(alert.monitor, found[2], examples[found[2]], run), "»"]
            examples[found[2]] += 1
        else:
            parts.append(UNMEASURED.sub("", line))
        parts.append("\n")
    return parts[:-1]


def _broken_cases(listed: str, run: int) -> Parts:
    """From `c1 (failed 1 of 2: its reason), c2`."""
    by_name: dict[str, list[sa.Row[Any]]] = {}
    for row in op.get_bind().execute(GRADED, {"run": run}):
        by_name.setdefault(_as_told(row.case_id, 40), []).append(row)
    name = "|".join(re.escape(one) for one in by_name if one in listed)
    entry = rf"(?:^|(?<=, ))({name}) \((.*?)\)(?=$|, (?:{name})(?:$|, | \())"
    parts: Parts = []
    at = 0
    for found in re.finditer(entry, listed):
        tally = TALLY.match(found[2])
        start = found.start(2) + (tally.end() if tally else 0)
        if reason := listed[start : found.end(2)]:
            parts += [listed[at:start], _reason(by_name.get(found[1], []), reason, run)]
            at = found.end(2)
    return [*parts, listed[at:]]


def _reason(named: list[sa.Row[Any]], told: str, run: int) -> Json:
    """A name can stand for several cases, and a case can have had several grades."""
    quote: Json = {"of": "reason", "run": str(run)}
    for row in named:
        if _as_told("; ".join(filter(None, (row.error, row.reason))), 70) == told:
            return quote | {"case": row.asked_hash, "graded_as": row.case_hash}
    if len({row.asked_hash for row in named}) == 1:
        return quote | {"case": named[0].asked_hash, "graded_as": named[0].asked_hash}
    return quote


def _example(monitor: str, name: str, number: int, run: int) -> Json:
    """The incident names the reply, unless it has got worse since."""
    connection = op.get_bind()
    query = sa.select(incidents.c.evidence).filter_by(monitor=monitor, metric="defects")
    for evidence in connection.scalars(query.order_by(incidents.c.id.desc())).all():
        named = [
            one
            for one in evidence.get("examples", [])
            if _as_told(one["id"], 40) == name and int(one["run"]) <= run
        ]
        if number < len(named):
            one = named[number]
            rows = connection.execute(GRADED, {"run": int(one["run"])}).all()
            case = next((row.asked_hash for row in rows if row.case_hash == one["key"]), None)
            return {"of": "defect", "run": one["run"], "case": case, "defect": one["defect"]}
    return {"of": "defect", "run": str(run)}


def _as_told(text: str, length: int) -> str:
    """Shortened and defused, as alerts gave it."""
    line = " ".join(text.split())
    line = line if len(line) <= length else f"{line[: length - 1]}…"
    line = CONTROL.sub("", line).translate(str.maketrans({"<": "‹", "`": "'", "*": "∗"}))
    return re.sub(r"(@|\](?=\()|:(?=//))", "\\1\u200b", line)
