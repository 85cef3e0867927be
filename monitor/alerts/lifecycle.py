"""The life of an incident, the same in a live monitor and in a backtest."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import get_args

from monitor.alerts.wording import evidence_of
from monitor.config.detect import Sensitivity
from monitor.detection.findings import Event, MagnitudeChange, Settled
from monitor.detection.replay import Replay
from monitor.detection.run_data import RunData
from monitor.domain.incident import Evidence, Incident, IncidentStep, Resolution, Severity
from monitor.domain.metrics import METRICS

ENDINGS: dict[str, Resolution] = {"resolved": "recovered", "closed": "closed", "notice": "notice"}


def advance(
    unresolved: dict[str, Incident],
    monitor: str,
    event: Event,
    time: datetime,
    run_id: str | None,
    revision: str | None,
) -> Incident | None:
    """The incident that the event opens or changes, if any. Keeps `unresolved`, by topic."""
    incident = unresolved.get(event.topic)
    if event.is_news_of_the_monitor:
        return None
    if incident and event.kind in ("opened", "notice"):
        return None
    if not incident and event.kind in ("resolved", "closed"):
        return None
    evidence = evidence_of(event, run_id)
    version = revision and revision.rpartition("@")[0]
    evidence.steps = [
        IncidentStep(
            run=run_id, time=time, version=version, revision=revision, headline=evidence.headline
        )
    ]
    if incident is None:
        incident = unresolved[event.topic] = Incident(
            monitor=monitor,
            metric=event.metric,
            severity=_severity(event),
            opened_at=time,
            since_run=event.since_run,
            opened_run=run_id,
            evidence=evidence,
        )
    elif event.kind == "worsened":
        incident.evidence = _continued(incident, evidence)
        incident.forget_acknowledgement()
        # It may have opened with an edit, or before reasoning fell.
        incident.severity = max(incident.severity, _severity(event), key=get_args(Severity).index)
    if event.kind in ENDINGS:
        incident.resolved_at, incident.resolved_run = time, run_id
        incident.resolution = (
            "settled" if isinstance(event.finding, Settled) else ENDINGS[event.kind]
        )
        incident.evidence.present = None
        del unresolved[event.topic]
    return incident


def _severity(event: Event) -> Severity:
    """A fall in reasoning is often the only sign of a lowered effort."""
    reasoning_fell = isinstance(event.finding, MagnitudeChange) and event.finding.reasoning_fell
    return "warning" if event.is_ours or reasoning_fell else METRICS[event.metric].severity


def _continued(incident: Incident, latest: Evidence) -> Evidence:
    """The latest figures, with the version change at the start and the steps since."""
    earlier = incident.evidence
    kept = earlier.model_dump(include={"version_before", "version_after", "version_run"})
    return latest.model_copy(update=kept | {"steps": earlier.steps + latest.steps})


def backtest(
    runs: Iterable[tuple[str, RunData]], sensitivity: Sensitivity | None = None
) -> list[Incident]:
    """The incidents of runs that come one monitor after another, each in time order."""
    incidents: list[Incident] = []
    for monitor, own in groupby(runs, key=lambda pair: pair[0]):
        replay, unresolved = Replay(sensitivity), dict[str, Incident]()
        for _, run in own:
            moves, outcome = replay.observe(run)
            for events, run_id in ((moves, None), (outcome.events, run.id)):
                for event in events:
                    incident = advance(
                        unresolved, monitor, event, run.time, run_id, outcome.revision
                    )
                    if incident and not incident.id:
                        incidents.append(incident)
                        incident.id = str(len(incidents))
    return incidents
