"""How each endpoint's probe stands, and its distance over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from pydantic import Field

from monitor.clock import now
from monitor.config.load import Config
from monitor.domain.incident import Incident
from monitor.domain.probe import SIGNAL_NAMES, Check, EndpointChange, Signal
from monitor.domain.record import Record
from monitor.domain.run import RunSummary
from monitor.errors import NotFoundError, suggest
from monitor.history.trends import Mark
from monitor.store import probe_history, probes, queue, runs
from monitor.store.database import Connection
from monitor.store.probe_history import Span

# Trouble first. A probe is `paused` when it may not ask, as when the budget is spent.
ProbeCondition = Literal[
    "failing", "silent", "paused", "changed", "doubt", "learning", "waiting", "steady", "off"
]
BLIND: tuple[ProbeCondition, ...] = ("failing", "silent", "paused")

# Silent after two missed checks. The slack lets a slow check of a frequent probe finish.
SILENT_INTERVALS, SILENT_SLACK = 3, timedelta(minutes=1)
SPANS = 120
CHECKS_AROUND = 30  # a change


class ProbeStatus(Record):
    endpoint: str
    state: ProbeCondition
    every_seconds: float | None = Field(description="Null when the probe is off.")
    monitors: list[str]
    signals: list[Signal]
    last_checked_at: datetime | None
    problem: str | None = Field(description="Why the last check failed or was not made.")
    distance: float | None = Field(description="Of the last check, by the first of the signals.")
    usual_distance: float | None
    last_change: EndpointChange | None
    not_run: list[str] = Field(description="Monitors that have had no run since that change.")

    @property
    def is_blind(self) -> bool:
        """It is on, and would not see a change."""
        return self.state in BLIND


@dataclass(frozen=True)
class ProbeTrend:
    spans: Sequence[Span]
    changes: Sequence[EndpointChange]
    silent_until: datetime | None = None  # the end of the range, if the checks stopped before it


def probe_statuses(connection: Connection, config: Config) -> list[ProbeStatus]:
    found = (_status(connection, config, name) for name in _probed(connection, config))
    return sorted(found, key=lambda one: get_args(ProbeCondition).index(one.state))


def probe_status(connection: Connection, config: Config, endpoint: str) -> ProbeStatus:
    if endpoint not in (known := _probed(connection, config)):
        raise NotFoundError(f"no endpoint '{endpoint}' has a probe{suggest(endpoint, known)}")
    return _status(connection, config, endpoint)


def probe_of(connection: Connection, config: Config, endpoint: str | None) -> ProbeStatus | None:
    if endpoint and endpoint in _probed(connection, config):
        return _status(connection, config, endpoint)
    return None


def probe_trend(
    connection: Connection, probe: ProbeStatus, since: datetime | None, until: datetime | None
) -> ProbeTrend:
    return ProbeTrend(
        probe_history.spans(connection, probe.endpoint, since, until, SPANS),
        probes.changes(connection, probe.endpoint, since, until),
        now() if probe.state == "silent" and not until else None,
    )


def change_of(connection: Connection, incident: Incident) -> EndpointChange | None:
    """The change that a notice told of, or that started the run which opened an incident."""
    return probes.change_behind(connection, incident.id, incident.since_run or incident.opened_run)


def not_run_since(connection: Connection, config: Config, change: EndpointChange) -> list[str]:
    """The change's monitors whose verdicts are from before it, with no run on its way."""
    found = []
    for name in change.monitors:
        monitor = config.monitors.get(name)
        if not monitor or monitor.paused or monitor.endpoint != change.endpoint:
            continue
        later = runs.RunFilter(name, since=change.opened_at).recorded()
        if not (queue.line(connection, name) or runs.page(connection, RunSummary, later, 1)):
            found.append(name)
    return found


def trend_around(connection: Connection, change: EndpointChange) -> ProbeTrend:
    before = probes.checks(connection, change.endpoint, until=change.since, limit=CHECKS_AROUND)
    since = before[0].time if before else change.since
    # As long again after it, whatever the interval was at the time.
    until = change.opened_at + max(change.since - since, timedelta(minutes=1))
    return ProbeTrend(
        probe_history.spans(connection, change.endpoint, since, until, SPANS),
        probes.changes(connection, change.endpoint, since, until),
    )


def change_marks(changes: Sequence[EndpointChange]) -> list[Mark]:
    return [Mark(one.since, describe(one), "probe change") for one in changes]


def describe(change: EndpointChange) -> str:
    what = "went back to an earlier state" if change.is_return else "changed"
    if change.routine == "daily":
        what += " as it does every day"
    return f"{change.endpoint} {what}, seen in its {SIGNAL_NAMES[change.signal]}"


def check_state(check: Check) -> ProbeCondition:
    if not check.calls:
        return "paused"
    if check.has_failed or not (check.reading and check.reading.signals):
        return "failing"
    return check.reading.state


def _probed(connection: Connection, config: Config) -> list[str]:
    configured = (name for name, endpoint in config.endpoints.items() if endpoint.probe)
    return sorted({*configured, *probes.endpoints(connection)})


def _status(connection: Connection, config: Config, endpoint: str) -> ProbeStatus:
    probe = config.endpoints[endpoint].probe if endpoint in config.endpoints else None
    last = probes.latest(connection, endpoint)
    change = probes.last_change(connection, endpoint)
    state = _state(last, probe.every) if probe else "off"
    reading = last.reading if last else None
    # An old distance would pass for the present one.
    current = None if state in (*BLIND, "off") else reading
    return ProbeStatus(
        endpoint=endpoint,
        state=state,
        every_seconds=probe.every.total_seconds() if probe else None,
        monitors=[name for name, one in config.monitors.items() if one.endpoint == endpoint],
        signals=reading.signals if reading else [],
        last_checked_at=last.time if last else None,
        problem=last.problem if last else None,
        distance=current.distance if current else None,
        usual_distance=current.usual_distance if current else None,
        last_change=change,
        not_run=not_run_since(connection, config, change) if change else [],
    )


def _state(last: Check | None, every: timedelta) -> ProbeCondition:
    if last is None:
        return "waiting"
    if now() - last.time > SILENT_INTERVALS * every + SILENT_SLACK:
        return "silent"
    return check_state(last)
