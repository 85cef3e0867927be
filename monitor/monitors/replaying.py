"""Working a monitor's state out again from its runs and decisions, and making incidents agree.

That is all there is to an undo, a regrade and a late rename.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Literal, NamedTuple

from monitor.alerts.edits import explain_edits
from monitor.alerts.incidents import close_quietly, note_present, record_events, reopen
from monitor.alerts.lifecycle import advance
from monitor.config.detect import Rules
from monitor.config.load import Config
from monitor.detection.coverage import MIN_GRADED
from monitor.detection.detector import Detector
from monitor.detection.findings import Event, Reset
from monitor.detection.run_data import RunData
from monitor.domain.baseline import Checkpoint, DecisionRow
from monitor.domain.incident import Figures, Incident
from monitor.domain.run import Run, Verdict
from monitor.graders.refusal import Refusal
from monitor.store import decisions, incidents, monitors, run_data, runs
from monitor.store.database import Connection

Cause = Literal["undo", "regrade", "rename"]


class Start(NamedTuple):
    """Where a replay begins, if not at the first run."""

    checkpoint: Checkpoint
    after_run: str | None
    next_decision: int | None = None  # its id; None if all that follow that run have been applied


class Judgement(NamedTuple):
    verdict: Verdict | None
    watched: int | None
    revision: str | None


@dataclass
class IncidentChanges:
    closed: list[Incident] = field(default_factory=list)
    opened: list[Incident] = field(default_factory=list)
    restated: list[Incident] = field(default_factory=list)


class Replayer:
    """Most of the work needs no lock. `adopt` takes in what has happened since."""

    def __init__(
        self,
        connection: Connection,
        monitor: str,
        start: Start | None = None,
        amended: DecisionRow | None = None,
    ) -> None:
        """`amended` is a decision as it is about to be stored."""
        self._connection, self._monitor = connection, monitor
        self._basis = self._read_basis()
        rows = [amended if amended and amended.id == row.id else row for row in self._basis[1]]
        self._decisions = [row for row in rows if not row.undone_at]
        self.detector = Detector(start.checkpoint.detector if start else None, self._load)
        self.judgements: dict[str, Judgement] = {}  # by run
        self._checkpoints: dict[str, Checkpoint] = {}  # by decision
        self._unresolved = {one.topic: one for one in start.checkpoint.incidents} if start else {}
        self._endings: dict[tuple[str, str | None], Event] = {}  # by topic and first run
        self._last = runs.get(connection, start.after_run) if start and start.after_run else None
        if not start:
            self._decide(None)
        elif start.next_decision:
            self._decide(start.after_run, start.next_decision)
        self._catch_up()

    def is_current(self, connection: Connection) -> bool:
        """Whether nobody has decided or regraded anything since it began."""
        self._connection = connection
        return self._read_basis() == self._basis

    def adopt(
        self, connection: Connection, config: Config, cause: Cause, by: str | None = None
    ) -> IncidentChanges:
        """Store the outcome. People hear only of where it leaves things.

        The caller holds the monitor's lock. `by` is the person who asked for an undo.
        """
        self._connection, name = connection, self._monitor
        self._catch_up()
        if cause == "regrade":
            self._keep_waiting_refusals()
        monitors.save_detector_state(connection, name, self.detector.state.dump())
        for decision, checkpoint in self._checkpoints.items():
            decisions.save_checkpoint(connection, decision, checkpoint)
        changes, alarms = IncidentChanges(), self.detector.open_topics()
        unresolved = incidents.open_by_topic(connection, name)
        for topic, incident in unresolved.items():
            if topic in alarms:
                if self._restate(incident, cause):
                    changes.restated.append(incident)
            elif topic != "availability":  # it may be about overdue runs; the next run ends it
                self._close(config, incident, cause, by)
                changes.closed.append(incident)
        self._store_verdicts(changes.closed, cause)
        monitor, presents = monitors.get(connection, name), self.detector.presents()
        lacking = sorted(alarms.keys() - unresolved.keys()) if name in config.monitors else []
        for topic in lacking:
            found = self._unresolved.get(topic) or incidents.last_like(
                connection, monitor, topic, alarms[topic]
            )
            if found:
                changes.opened.append(found)
        # Nobody is alerted for what old grades hid. The next run tells of it if it is still there.
        if cause == "regrade":
            monitor.uncovered, monitor.needs_replay = changes.opened, False
        else:
            monitor.uncovered = []
        monitors.save(connection, monitor)
        if cause != "regrade":
            changes.opened = [
                reopen(connection, config, one, presents.get(one.topic), monitor, undone_by=by)
                for one in changes.opened
            ]
        note_present(connection, name, presents, monitor.last_run_id)
        return changes

    def _keep_waiting_refusals(self) -> None:
        """New grades have today's count of refusals, which the live watch has yet to take up."""
        live, state = (
            run_data.detector_of(self._connection, self._monitor).state,
            self.detector.state,
        )
        if live.refusal_revision != Refusal.revision and not live.refusals.alarm:
            state.refusals, state.refusal_revision = live.refusals, live.refusal_revision

    def _read_basis(self) -> tuple[int, list[DecisionRow]]:
        regradings = monitors.get(self._connection, self._monitor).regradings
        return regradings, decisions.standing(self._connection, self._monitor)

    def _load(self, run_ids: Sequence[str]) -> list[RunData]:
        return run_data.load_many(self._connection, run_ids)

    def _catch_up(self) -> None:
        which = runs.RunFilter(self._monitor).recorded()
        while page := runs.page(
            self._connection, Run, which, runs.PAGE_SIZE, after=self._last, oldest_first=True
        ):
            for run in page:
                if run.purpose == "monitor":
                    self._observe(run)
                    self._decide(run.id)
            self._last = page[-1]

    def _observe(self, run: Run) -> None:
        data = run_data.load(self._connection, run)
        outcome = self.detector.observe(data, data.rules or Rules())
        self.judgements[run.id] = Judgement(outcome.verdict, outcome.watched, outcome.revision)
        for earlier in set(outcome.relabelled_runs) & self.judgements.keys():
            self.judgements[earlier] = self.judgements[earlier]._replace(revision=outcome.revision)
        explain_edits(self._connection, [one for one in outcome.events if one.finding.figures.edit])
        for event in outcome.events:
            advance(self._unresolved, self._monitor, event, run.time, run.id, outcome.revision)
            if event.kind in ("resolved", "closed"):
                self._endings[event.topic, event.since_run] = event

    def _decide(self, after_run: str | None, first_id: int = 0) -> None:
        for row in self._decisions:
            if row.after_run == after_run and int(row.id) >= first_id:
                self._checkpoints[row.id] = Checkpoint(
                    detector=self.detector.state.dump(),
                    incidents=[one.model_copy(deep=True) for one in self._unresolved.values()],
                )
                for event in self.detector.decide(row.decision):
                    self._unresolved.pop(event.topic, None)

    def _store_verdicts(self, closed: list[Incident], cause: Cause) -> None:
        """Verdicts stay as they were given, unless they rested on wrong grades or a lost past."""
        ids = list(self.judgements)
        if cause != "rename":
            starts = {one.since_run for one in closed if cause == "regrade"}
            ids = list(dropwhile(lambda run: run not in starts, ids))
        for run in ids:
            runs.save_judgement(self._connection, run, self.judgements[run]._asdict())

    def _restate(self, incident: Incident, cause: Cause) -> bool:
        """It stays open, but its start or its figures may be others. Return whether they are."""
        found = self._unresolved.get(incident.topic)
        if not found or (cause != "regrade" and found.since_run == incident.since_run):
            return False
        if found.since_run != incident.since_run:  # it is not what was acknowledged
            incident.forget_acknowledgement()
        restated = {name: getattr(found.evidence, name) for name in Figures.model_fields}
        restated |= {"headline": found.evidence.headline, "run": found.evidence.run}
        incident.since_run = found.since_run
        incident.evidence = incident.evidence.model_copy(update=restated)
        incidents.save(self._connection, incident)
        return True

    def _close(self, config: Config, incident: Incident, cause: Cause, by: str | None) -> None:
        closing = Event("closed", incident.topic, incident.since_run, Reset(cause))
        if cause == "regrade":
            close_quietly(self._connection, config, incident, closing)
        else:
            event = self._endings.get((incident.topic, incident.since_run), closing)
            record_events(self._connection, config, self._monitor, [event], by=by)


def adopt_regrade(
    connection: Connection, config: Config, name: str, replayer: Replayer
) -> IncidentChanges:
    """Replies that could not be graded again pair with none, which must not end an incident."""
    monitors.get(connection, name, lock=True)
    if not replayer.is_current(connection):
        replayer = Replayer(connection, name)
    alarms = replayer.detector.open_topics()
    for incident in incidents.page(connection, name, state="open"):
        if incident.topic not in alarms and (first := incident.since_run) in replayer.judgements:
            watched = runs.get(connection, first).watched or 0
            if (replayer.judgements[first].watched or 0) < MIN_GRADED * watched:
                return IncidentChanges()
    return replayer.adopt(connection, config, "regrade")
