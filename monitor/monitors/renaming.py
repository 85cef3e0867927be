"""`renamed_from`: a monitor takes over all that its former name had."""

import logging
from dataclasses import replace

from monitor.alerts.incidents import record_events
from monitor.clock import now
from monitor.config.load import Config
from monitor.detection.findings import Event, Reset
from monitor.domain.baseline import Checkpoint
from monitor.domain.monitor import MonitorState
from monitor.domain.run import Run
from monitor.errors import ConflictError
from monitor.monitors.replaying import Replayer, Start
from monitor.store import decisions, incidents, monitors, renames, runs
from monitor.store.database import Connection

log = logging.getLogger(__name__)


class RenamedError(ConflictError):
    """The config still has a name that another worker's config has replaced."""

    def __init__(self, name: str, successor: str) -> None:
        super().__init__(
            f"{name} was renamed to {successor}, which this config lacks; use the newer config, "
            f"or to go back give {name} `renamed_from: {successor}`"
        )
        self.successor = successor


def follow(connection: Connection, config: Config, name: str, former: str | None) -> None:
    """Take over what `former` had, if that is still to be done. Raises RenamedError."""
    # The name may have changed twice under one `renamed_from`.
    source = monitors.successor(connection, former) if former else None
    if source in (None, name):  # if it is this one, an old worker may have stored more since
        source = former
    for one in sorted({name, source or name}):  # in one order, so that workers cannot deadlock
        if one == name:
            monitors.ensure(connection, one)
        else:
            monitors.find(connection, one, lock=True)
    if (successor := monitors.successor(connection, name)) and successor != former:
        is_watched = (stored := monitors.find(connection, successor)) and not stored.is_retired
        if is_watched and successor not in config.monitors:
            raise RenamedError(name, successor)
        renames.reuse(connection, name, successor)
    if not source or source in config.monitors or renames.is_reused(connection, source, name):
        return
    if old := monitors.find(connection, source):
        _take_over(connection, config, old, monitors.get(connection, name))
        log.info("%s has taken over the history of %s", name, source)


def _take_over(
    connection: Connection, config: Config, old: MonitorState, new: MonitorState
) -> None:
    """If the new name has runs of its own, it may have learnt a broken model, so replay them."""
    state, start = monitors.detector_state(connection, old.name), None
    own = runs.RunFilter(new.name).recorded()
    if state and old.last_run_id:
        until = runs.get(connection, old.last_run_id).time
        if not runs.count(connection, replace(own, until=until)):
            start = Start(Checkpoint(detector=state), old.last_run_id)
            for row in decisions.standing(connection, new.name):  # made without the old baseline
                decisions.save(connection, row.model_copy(update={"undone_at": now()}))
    unresolved = incidents.open_by_topic(connection, old.name).keys()
    twice_open = unresolved & incidents.open_by_topic(connection, new.name).keys()
    closings = [Event("closed", topic, None, Reset("rename")) for topic in sorted(twice_open)]
    record_events(connection, config, new.name, closings)
    renames.move(connection, old.name, new.name)
    if not state and new.configured:  # the old name has learnt nothing
        return
    monitors.save(connection, _merged(connection, old, new))
    if state:
        Replayer(connection, new.name, start).adopt(connection, config, "rename")


def _merged(connection: Connection, old: MonitorState, new: MonitorState) -> MonitorState:
    merged = old.model_copy(update={"name": new.name})
    merged.regradings = old.regradings + new.regradings + 1
    last_runs = runs.get_many(
        connection, Run, [one for one in (old.last_run_id, new.last_run_id) if one]
    )
    merged.last_run_id = last_runs[0].id if last_runs else None
    measured = filter(None, (old.last_measured_at, new.last_measured_at))
    merged.last_measured_at = max(measured, default=None)
    merged.last_slot = max(filter(None, (old.last_slot, new.last_slot)), default=None)
    if new.is_silenced:
        merged.silenced_at, merged.silenced_until = new.silenced_at, new.silenced_until
        merged.silenced_by = new.silenced_by
    return merged
