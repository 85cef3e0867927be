"""What a change that a probe saw did to each monitor, by the runs that answered it."""

from dataclasses import dataclass
from typing import Literal

from monitor.domain.incident import Incident
from monitor.domain.metrics import REGRESSIONS
from monitor.domain.probe import EndpointChange
from monitor.domain.run import Run
from monitor.formats import quality
from monitor.store import incidents, probes, runs
from monitor.store.database import Connection
from monitor.store.runs import RunFilter

MOST_RUNS, MOST_INCIDENTS = 12, 50
UNSETTLED = {
    "learning": "is still learning its baseline, so its scores cannot be compared yet",
    "suspect": "may have dropped, and the next runs will tell",
    "partial": "had too few of its cases graded to tell",
    "unwatched": "could not show a drop",
}

Effect = Literal["regressed", "still regressed", "unknown", "recovered", "held"]  # the worst first


@dataclass(frozen=True)
class Consequence:
    effect: Effect
    words: str  # which follow the monitor's name
    incident: Incident | None = None  # that opened, worsened, ended or stayed open
    run: Run | None = None  # the last that answered the change


def consequences_of(connection: Connection, change: EndpointChange) -> dict[str, Consequence]:
    return {name: consequence_of(connection, change, name) for name in change.monitors}


def consequence_of(connection: Connection, change: EndpointChange, name: str) -> Consequence:
    """Later runs and incidents leave it as it was, unless they date a drop to these runs."""
    if not (answers := _answering_runs(connection, change, name)):
        return Consequence("unknown", "has no run from this state of the endpoint")
    last, ids = answers[-1], {run.id for run in answers}
    during = incidents.during(connection, name, change.since, last.finished_at, MOST_INCIDENTS)
    known = [one for one in during if one.metric in REGRESSIONS and one.metric != "availability"]
    known.sort(key=lambda one: (REGRESSIONS.index(one.metric), int(one.id)))
    for one in known:
        for at, step in reversed(list(enumerate(one.evidence.steps))):
            was_under_way = change.since <= step.time <= last.time  # the run that told of it
            if was_under_way or ids & {step.run, step.since_run if at else one.since_run}:
                return Consequence("regressed", f"regressed: {step.headline}", one, last)
    if last.verdict == "unmeasured":  # its problem may quote a case, and evidence holds none
        return Consequence("unknown", f"could not be measured; run {last.id} says why", None, last)
    lead = "" if last.accuracy is None else "accuracy "
    score = f"{lead}{quality(last.accuracy, last.scores)} in run {last.id}"
    if last.verdict == "regressed":
        older = next((one for one in known if one.resolved_run not in ids), None)
        words = f"had an incident from before, which stayed open: {score}"
        return Consequence("still regressed", words, older, last)
    if last.verdict in UNSETTLED:
        return Consequence("unknown", f"{UNSETTLED[last.verdict]}: {score}", None, last)
    for one in known:
        if one.resolution == "recovered" and one.resolved_run in ids:
            if one.metric in ("accuracy", "score", "refusals"):
                return Consequence("recovered", f"recovered: {score}", one, last)
            words = f"held its scores, and its {one.metric} incident ended: {score}"
            return Consequence("held", words, one, last)
    return Consequence("held", f"held its scores: {score}", None, last)


def _answering_runs(connection: Connection, change: EndpointChange, name: str) -> list[Run]:
    """Up to the first after it was confirmed, with those that confirm that one. Oldest first."""
    until = probes.next_change_since(connection, change)
    which = RunFilter(name, since=change.since, until=until).recorded()
    found: list[Run] = []
    for run in runs.page(connection, Run, which, MOST_RUNS, oldest_first=True):
        is_answered = bool(found) and found[-1].time >= change.opened_at
        if is_answered and run.trigger != "confirm" and run.id != change.runs.get(name):
            break
        found.append(run)
    return found
