"""Moving a monitor's baseline at a person's word."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from monitor.alerts.incidents import is_later, record_events
from monitor.alerts.wording import present_line
from monitor.clock import now
from monitor.config.load import Config
from monitor.detection.watch import FULL_BASELINE
from monitor.domain.baseline import Checkpoint, Decision, DecisionRow
from monitor.domain.incident import Incident
from monitor.domain.metrics import ACCEPTABLE, metric_of
from monitor.domain.monitor import MonitorState
from monitor.domain.record import Record
from monitor.errors import ConflictError, InputError, suggest
from monitor.history.baseline import limits_broken
from monitor.history.run_names import runs_named
from monitor.monitors.replaying import Replayer, Start
from monitor.store import decisions, incidents, monitors, run_data, runs
from monitor.store.database import Connection, Database


class BaselineMove(Record):
    """The topics whose incidents it touched."""

    closed: list[str]
    reopened: list[str]
    reopened_as: list[str] = Field(default_factory=list)  # the id that each of those has now
    restated: list[str] = Field(default_factory=list)  # they stay open, with other figures
    still_open: list[str]  # because a fixed limit is broken, which no baseline can excuse


def accept_baseline(
    database: Database,
    config: Config,
    monitor: str,
    metric: str | None = None,
    incident_id: str | None = None,
    seen_run: str | None = None,
    by: str | None = None,
) -> BaselineMove:
    """With `incident_id`, only that incident, and only if it is as it was after `seen_run`."""
    if metric is not None and metric not in ACCEPTABLE:
        raise InputError(f"'{metric}' has no baseline{suggest(metric, ACCEPTABLE)}")
    if seen_run is not None and incident_id is None:
        raise InputError("name the incident that you saw after that run")
    with database.write() as connection:
        state = monitors.get(connection, monitor, lock=True)
        unresolved = incidents.open_by_topic(connection, monitor)
        if incident_id is not None:
            shown = _still_as_shown(connection, monitor, metric, incident_id, seen_run)
            metric, unresolved = shown.metric, {shown.topic: shown}
        metrics = [one for one in ACCEPTABLE if metric in (None, one)]
        wanted = [topic for one in metrics for topic in unresolved if metric_of(topic) == one]
        broken = limits_broken(connection, config, monitor)
        held = sorted(broken.keys() & set(wanted))
        if held and len(held) == len(wanted):
            raise ConflictError(
                f"nothing was accepted: {held[0]} is beyond its fixed limit, which holds whatever "
                f"the baseline is; change `limits.{broken[held[0]]}` of {monitor} first"
            )
        accepted = [unresolved[one] for one in wanted if one not in held]
        closed = _decide(connection, config, state, _accept_of(accepted, metric), accepted, by)
    return BaselineMove(closed=closed, reopened=[], still_open=held)


def _accept_of(accepted: list[Incident], metric: str | None) -> Decision:
    """A replay may find other alarms open, which this person has not seen, so they are spared."""
    levels = {}
    for incident in accepted:
        present = incident.evidence.present
        levels[incident.topic] = present.since_run if present else incident.since_run or ""
    spared = () if metric else tuple(one for one in ACCEPTABLE if one not in (*levels, "score"))
    return Decision("accept", metric, spared=spared, levels=levels)


def undo_baseline(
    database: Database,
    config: Config,
    monitor: str,
    incident_id: str | None = None,
    by: str | None = None,
) -> BaselineMove:
    """Strike out the latest decision that stands, or the accept of that incident."""
    with database.read() as connection:
        row, split_off = _taken_back(connection, monitor, incident_id, by)
        replayer = _replay(connection, row)
    with database.write() as connection:
        monitors.get(connection, monitor, lock=True)
        if not replayer.is_current(connection):
            raise ConflictError(f"nothing was taken back: {monitor} has just changed; look again")
        decisions.save(connection, row)
        if split_off:
            decisions.add(connection, split_off, None)
        changes = replayer.adopt(connection, config, "undo", by)
    closed, reopened, restated = (
        [one.topic for one in some] for some in (changes.closed, changes.opened, changes.restated)
    )
    return BaselineMove(
        closed=closed,
        reopened=reopened,
        reopened_as=[one.id for one in changes.opened],
        restated=restated,
        still_open=[],
    )


def _taken_back(
    connection: Connection, monitor: str, incident_id: str | None, by: str | None
) -> tuple[DecisionRow, DecisionRow | None]:
    """Return the decision as it is to be.

    An accept of several incidents loses only that one, whose own record is returned beside it.
    """
    monitors.get(connection, monitor)
    incident = incidents.get(connection, incident_id) if incident_id is not None else None
    standing = decisions.standing(connection, monitor)
    if not (rows := [row for row in standing if not incident or incident.id in row.incidents]):
        what = f"accept of incident {incident.id}" if incident else "accept or set"
        raise ConflictError(f"{monitor} has no {what} to take back")
    row = rows[-1]
    undone = row.model_copy(update={"undone_at": now(), "undone_by": by})
    if not incident or len(row.incidents) == 1:
        return undone, None
    undone.incidents, undone.decision = [incident.id], _accept_of([incident], incident.metric)
    row.incidents.remove(incident.id)
    row.decision = replace(row.decision, spared=(*row.decision.spared, incident.topic))
    return row, undone


def _replay(connection: Connection, row: DecisionRow) -> Replayer:
    checkpoint = decisions.checkpoint_of(connection, row.id)
    start = Start(checkpoint, row.after_run, int(row.id)) if checkpoint else None
    return Replayer(connection, row.monitor, start, amended=row)


def set_baseline(
    database: Database, config: Config, monitor: str, names: Sequence[str], by: str | None = None
) -> BaselineMove:
    """Each name is as for `runs_named`. Of many runs, the latest make the baseline."""
    with database.read() as connection:
        monitors.get(connection, monitor)
        named = [run for name in names for run in runs_named(connection, name, monitor).runs]
        seen = run_data.detector_of(connection, monitor).state
    for run in named:
        if run.monitor != monitor:
            raise InputError(f"run {run.id} is of {run.monitor}, not of {monitor}")
    in_order = sorted(named, key=lambda run: (run.time, int(run.id)))
    chosen = list({run.id: run for run in in_order}.values())[-FULL_BASELINE:]
    setup = seen.setup if seen.last_run else chosen[-1].setup
    for run in chosen:
        is_a_trial = run.purpose not in (*runs.OF_RECORD, "rejudged")
        if is_a_trial or run.verdict in (None, "unmeasured"):
            raise InputError(f"run {run.id} is a trial, unfinished or unmeasured")
        if run.setup != setup:
            raise InputError(f"run {run.id} had another prompt or parameters than the latest run")
    decision = Decision("set", runs=tuple(run.id for run in chosen))
    with database.write() as connection:
        state = monitors.get(connection, monitor, lock=True)
        closed = _decide(connection, config, state, decision, [], by)
    return BaselineMove(closed=closed, reopened=[], still_open=[])


def _decide(
    connection: Connection,
    config: Config,
    monitor: MonitorState,
    decision: Decision,
    accepted: list[Incident],
    by: str | None,
) -> list[str]:
    """Store and apply a decision about those incidents. Return the topics that it closes."""
    if decision.action == "accept" and not monitor.last_measured_at:
        raise InputError(f"{monitor.name} has no measured run yet")
    if decision.action == "accept" and not accepted:
        return []
    detector = run_data.detector_of(connection, monitor.name)
    row = DecisionRow(
        monitor=monitor.name,
        decision=decision,
        incidents=[incident.id for incident in accepted],
        after_run=monitor.last_run_id,
        made_at=now(),
        made_by=by,
    )
    unresolved = incidents.page(connection, monitor.name, state="open")
    decisions.add(connection, row, Checkpoint(detector=detector.state.dump(), incidents=unresolved))
    events = detector.decide(decision)
    monitors.save_detector_state(connection, monitor.name, detector.state.dump())
    record_events(connection, config, monitor.name, events, by=by)
    return [event.topic for event in events]


def _still_as_shown(
    connection: Connection, monitor: str, metric: str | None, incident_id: str, seen_run: str | None
) -> Incident:
    incident = incidents.get(connection, incident_id)
    name = f"incident {incident.id}"
    if incident.monitor != monitor or metric not in (None, incident.metric):
        raise InputError(f"{name} is about the {incident.metric} of {incident.monitor}")
    if incident.resolved_at:
        newer = incidents.open_by_topic(connection, monitor).get(incident.topic)
        instead = f"; incident {newer.id} is open now: {newer.summary}" if newer else ""
        raise ConflictError(f"nothing was accepted: {name} is no longer open{instead}")
    evidence = incident.evidence
    if is_later(connection, evidence.seen_run, seen_run):
        has_worsened = evidence.seen_run == evidence.run or not evidence.present
        news = f"has got worse: {incident.summary}." if has_worsened else "has changed."
        level = f" {present_line(incident)}" if evidence.present else ""
        advice = f"To accept that, reload the page or give `--seen {evidence.seen_run}`"
        raise ConflictError(f"nothing was accepted: {name} {news}{level} {advice}")
    if incident.metric not in ACCEPTABLE:
        raise InputError(f"{name} is about {incident.metric}, which has no baseline to accept")
    return incident
