"""Notes of deploys and other events, and which of them came just before a change."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from monitor.clock import now
from monitor.domain.incident import Incident
from monitor.domain.note import Note
from monitor.domain.probe import EndpointChange
from monitor.domain.run import Run
from monitor.errors import InputError, NotFoundError, suggest
from monitor.formats import moment, plain
from monitor.history.filters import run_filter
from monitor.history.probe_status import change_of
from monitor.history.trends import Mark
from monitor.store import incidents, monitors, notes, probes, runs
from monitor.store.database import Connection
from monitor.store.notes import NoteFilter
from monitor.store.runs import RunFilter

MAX_LENGTH = 500  # characters
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
CLOCK_SKEW = timedelta(minutes=5)
ROLLOUT = timedelta(minutes=30)  # a deploy may take effect this long after its note
LATE_NOTE = timedelta(minutes=10)  # or be noted only once it is done
MENTIONED = 3
NEARBY_INCIDENTS = 50
MARKED = 200
MARK_KIND = "note"


class NotesBefore(NamedTuple):
    """The latest notes from just before a change."""

    change: str  # as in "before the change"
    notes: list[Note]
    left_out: int


def add_note(
    connection: Connection,
    text: str,
    monitor: str | None = None,
    time: str | None = None,
    configured: Collection[str] = (),
) -> Note:
    line = plain(" ".join(text.split()))
    if not line:
        raise InputError("the note is empty; say what happened, as in 'deployed v2.3'")
    if len(line) > MAX_LENGTH:
        raise InputError(f"a note has at most {MAX_LENGTH} characters; this has {len(line):,}")
    when = run_filter(connection, since=time).since or now()
    if when > now() + CLOCK_SKEW:
        raise InputError(f"{moment(when)} is in the future; a time with no offset is read as UTC")
    if when < EARLIEST:
        raise InputError(f"a note's time cannot be before {EARLIEST.year}")
    _require_known(connection, monitor, configured)
    note = Note(monitor=monitor or None, time=when, text=line)
    notes.add(connection, note)
    return note


def note_filter(
    connection: Connection,
    monitor: str | None,
    since: str | None,
    until: str | None,
    configured: Collection[str] = (),
) -> NoteFilter:
    """From what a person typed."""
    _require_known(connection, monitor, configured)
    times = run_filter(connection, since=since, until=until)
    return NoteFilter([monitor] if monitor else None, times.since, times.until)


def _require_known(
    connection: Connection, monitor: str | None, configured: Collection[str]
) -> None:
    """A configured monitor need not have run yet."""
    if monitor and monitor not in configured:
        known = {*configured, *(one.name for one in monitors.every(connection))}
        if monitor not in known:
            monitors.refuse_former_name(connection, monitor)
            raise NotFoundError(f"there is no monitor '{monitor}'{suggest(monitor, known)}")


def note_marks(
    connection: Connection, monitor: str, since: datetime | None, until: datetime | None
) -> list[Mark]:
    """Oldest first, and one more than a chart takes, so that it can say that there are more."""
    found = notes.page(connection, NoteFilter([monitor], since, until), MARKED + 1)
    return [Mark(one.time, one.text, MARK_KIND) for one in reversed(found)]


def before_incident(connection: Connection, incident: Incident) -> list[NotesBefore]:
    """Before it last got worse, and before it began. Looked up anew, since notes can come late."""
    if incident.metric == "probe" and (change := change_of(connection, incident)):
        return before_probe_change(connection, change, {incident.monitor, *change.monitors})
    name, steps = incident.monitor, incident.evidence.steps
    told_at = steps[0].time if steps else incident.opened_at  # an undo opens it again later
    onset = _onset(connection, name, incident.since_run or incident.opened_run, told_at)
    if len(steps) <= 1:
        return _mention(connection, "the change", onset)
    worsening = NoteFilter([name], steps[-2].time, steps[-1].time)
    if steps[-1].since_run:
        worsening = _onset(connection, name, steps[-1].since_run, steps[-1].time)
    return _mention(connection, "it got worse", worsening) + _mention(connection, "it began", onset)


def before_probe_change(
    connection: Connection, change: EndpointChange, names: Collection[str]
) -> list[NotesBefore]:
    checks = probes.checks(connection, change.endpoint, until=change.since, limit=1)
    last_good = checks[0].time if checks else change.since
    since = last_good - ROLLOUT
    earlier = _probe_changes(connection, change.endpoint, since, change.since)
    for name in names:
        earlier += _changed_runs(connection, name, last_good)
    which = NoteFilter(names, max([since, *earlier]), _end_of_notes(change))
    return _mention(connection, "the change", which)


def _end_of_notes(change: EndpointChange) -> datetime:
    return min(change.since + LATE_NOTE, change.opened_at)


def _onset(
    connection: Connection, monitor: str, first_run: str | None, told_at: datetime
) -> NoteFilter:
    """From the last good run to the first bad one, with slack at both ends.

    The slack stops at an earlier change, since a note belongs to the first change after it.
    """
    began = until = told_at
    if first_run:
        first = runs.get(connection, first_run)
        # What is noted after the alert, such as a roll-back, is an answer to it and no cause.
        began, until = first.time, min(until, (first.finished_at or until) + LATE_NOTE)
    good = _runs_before(connection, monitor, began)
    since = (good[0].time if good else began) - ROLLOUT
    earlier = _changed_runs(connection, monitor, began)
    if good and good[0].endpoint:
        earlier += _probe_changes(connection, good[0].endpoint, since, good[0].time)
    if len(good) > 1:  # two good runs after a note clear it
        since = max(since, good[1].time)
    return NoteFilter([monitor], max([since, *earlier]), until)


def _runs_before(connection: Connection, monitor: str, time: datetime) -> list[Run]:
    return runs.page(connection, Run, RunFilter(monitor, until=time).measured(), 2)


def _changed_runs(connection: Connection, monitor: str, before: datetime) -> list[datetime]:
    """Return where notes end for each of the last two runs that showed a change or an edit."""
    if not (latest := _runs_before(connection, monitor, before)):
        return []
    changed = {latest[0].id} if latest[0].setup != latest[-1].setup else set()
    for one in incidents.during(connection, monitor, latest[-1].time, before, NEARBY_INCIDENTS):
        if one.metric != "availability":  # a deploy's outage may come before its effect
            steps = one.evidence.steps[1:]
            ran = (one.since_run, *(step.since_run or step.run for step in steps))
            changed.update(filter(None, ran))
            if one.resolution == "recovered" and one.resolved_run:
                changed.add(one.resolved_run)
    # A pushed run has the time of its results, and finishes only when it is pushed.
    return [
        run.finished_at if run.finished_at and run.finished_at <= before else run.time
        for run in latest
        if run.id in changed
    ]


def _probe_changes(
    connection: Connection, endpoint: str, since: datetime, until: datetime
) -> list[datetime]:
    """Return where notes end for each change that was confirmed in that time."""
    return [_end_of_notes(one) for one in probes.changes(connection, endpoint, since, until)]


def _mention(connection: Connection, change: str, which: NoteFilter) -> list[NotesBefore]:
    if not (found := notes.page(connection, which, MENTIONED)):
        return []
    return [NotesBefore(change, found, notes.count(connection, which) - len(found))]
