"""Notes of deploys and other events, and which of them came just before a change."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from monitor.clock import now
from monitor.domain.incident import Incident
from monitor.domain.note import Note
from monitor.domain.probe import EndpointChange
from monitor.domain.run import RunSummary
from monitor.errors import InputError, NotFoundError, suggest
from monitor.formats import moment, plain
from monitor.history.filters import run_filter
from monitor.history.probe_status import change_of
from monitor.history.trends import Mark
from monitor.store import monitors, notes, probes, runs
from monitor.store.database import Connection
from monitor.store.notes import NoteFilter
from monitor.store.runs import RunFilter

MAX_LENGTH = 500  # characters
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
CLOCK_SKEW = timedelta(minutes=5)
ROLLOUT = timedelta(minutes=30)  # a deploy may take effect this long after its note
LATE_NOTE = timedelta(minutes=10)  # or be noted only once it is done
MENTIONED = 3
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
    found, steps = [], incident.evidence.steps
    if len(steps) > 1:
        between = NoteFilter([incident.monitor], steps[-2].time, steps[-1].time)
        found += _mention(connection, "it got worse", between)
    return found + _mention(connection, "the change", _onset(connection, incident))


def before_probe_change(
    connection: Connection, change: EndpointChange, names: Collection[str]
) -> list[NotesBefore]:
    last_good = probes.checks(connection, change.endpoint, until=change.since, limit=1)
    since = (last_good[0].time if last_good else change.since) - ROLLOUT
    until = min(change.since + LATE_NOTE, change.opened_at)
    return _mention(connection, "the change", NoteFilter(names, since, until))


def _onset(connection: Connection, incident: Incident) -> NoteFilter:
    """From the last good run to the first bad one, with slack at both ends."""
    began = until = incident.opened_at
    if run_id := incident.since_run or incident.opened_run:
        first = runs.get(connection, run_id)
        # What is noted after the alert, such as a roll-back, is an answer to it and no cause.
        began, until = first.time, min(until, (first.finished_at or until) + LATE_NOTE)
    good = runs.page(connection, RunSummary, RunFilter(incident.monitor, until=began).measured(), 2)
    since = (good[0].time if good else began) - ROLLOUT
    if len(good) > 1:  # two good runs after a note clear it
        since = max(since, good[1].time)
    return NoteFilter([incident.monitor], since, until)


def _mention(connection: Connection, change: str, which: NoteFilter) -> list[NotesBefore]:
    if not (found := notes.page(connection, which, MENTIONED)):
        return []
    return [NotesBefore(change, found, notes.count(connection, which) - len(found))]
