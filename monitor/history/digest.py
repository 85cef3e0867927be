"""What a channel's digest reports: how its monitors stand, and what happened in a period."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import groupby
from typing import get_args

from pydantic import Field

from monitor.config.harness import account_of
from monitor.config.load import Config
from monitor.config.model import Monitor
from monitor.domain.alert import FailingChannel
from monitor.domain.incident import Incident
from monitor.domain.probe import EndpointChange
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.history.overview import MonitorCondition, MonitorStatus, overview
from monitor.history.probe_status import ProbeStatus, probe_statuses
from monitor.history.versions import mean_scores
from monitor.store import incidents, outbox, probes, runs, spend, workers
from monitor.store.database import Connection
from monitor.store.runs import RunFilter, VersionSpan

MAX_ENDED = 500


class MonitorSummary(Record):
    name: str
    state: MonitorCondition
    scheduled: bool
    silenced: bool = False
    silenced_until: datetime | None = None
    last_measured_at: datetime | None = None
    last_accuracy: float | None = None  # of the last run, whenever that was
    runs: int = 0  # that were measured in the period
    accuracy: float | None = None  # over those runs
    accuracy_before: float | None = None  # over as long a period before, unless the cases changed
    scores: dict[str, float] = Field(default_factory=dict)  # the same for each score
    scores_before: dict[str, float] = Field(default_factory=dict)
    cases_changed: bool = False
    cost_is_unknown: bool = False
    versions: tuple[str, ...] = ()  # that served it, in order, if there was a change

    @property
    def change(self) -> float | None:
        if self.accuracy is None or self.accuracy_before is None:
            return None
        return self.accuracy - self.accuracy_before


class Spent(Record):
    """By UTC day and month, as budgets are."""

    endpoint: str | None  # None is the total, which includes other channels' endpoints
    today_usd: float
    month_usd: float
    daily_budget_usd: float | None
    monthly_budget_usd: float | None

    @property
    def share(self) -> float:
        """Of the budget that is nearest to its end."""
        pairs = (self.today_usd, self.daily_budget_usd), (self.month_usd, self.monthly_budget_usd)
        shares = (usd / limit if limit else 1 for usd, limit in pairs if limit is not None)
        return max(shares, default=0)


class Digest(Record):
    channel: str
    since: datetime
    until: datetime
    is_served: bool
    monitors: list[MonitorSummary]  # trouble first, and then the largest fall
    open_incidents: list[Incident]
    ended_incidents: list[Incident]  # the newest
    ended_count: int
    probe_changes: list[EndpointChange]
    blind_probes: list[ProbeStatus]
    failing_channels: list[FailingChannel]
    spending: list[Spent]  # the total, and then the endpoint that is nearest to its budget


def digest_of(
    connection: Connection, config: Config, channel: str, since: datetime, until: datetime
) -> Digest:
    names = {name for name in config.monitors if channel in config.channels_of(name)}
    # An endpoint with no monitor, such as a judge, concerns every channel.
    unused = config.endpoints.keys() - {one.endpoint for one in config.monitors.values()}
    own = {config.monitors[name].endpoint or account_of(name) for name in names}
    accounts = sorted(unused | (own & config.budgets.keys()))
    endpoints = [name for name in accounts if name in config.endpoints]
    known = {one.name: one for one in overview(connection) if one.name in names}
    summaries = [
        _summary(connection, config, known[name], since, until)
        if name in known and known[name].configured
        else MonitorSummary(
            name=name, state="waiting", scheduled=_is_scheduled(config.monitors[name])
        )
        for name in sorted(names)
    ]
    others = config.monitors.keys() - names
    ended, ended_count = incidents.ended_between(connection, since, until, others, MAX_ENDED)
    total, *each = (_spent(connection, config, name, until.date()) for name in (None, *accounts))
    return Digest(
        channel=channel,
        since=since,
        until=until,
        is_served=bool(workers.live(connection)),
        monitors=sorted(
            summaries,
            key=lambda one: (get_args(MonitorCondition).index(one.state), one.change or 0),
        ),
        open_incidents=[incident for one in known.values() for incident in one.incidents],
        ended_incidents=ended,
        ended_count=ended_count,
        probe_changes=[
            one
            for name in endpoints
            for one in probes.changes(connection, name, since, until)
            if one.routine != "daily"
        ],
        blind_probes=[
            one
            for one in probe_statuses(connection, config)
            if one.is_blind and one.endpoint in endpoints
        ],
        failing_channels=outbox.failing_channels(connection),
        spending=[total, *sorted(each, key=lambda one: (-one.share, -one.month_usd))],
    )


def _summary(
    connection: Connection, config: Config, status: MonitorStatus, since: datetime, until: datetime
) -> MonitorSummary:
    name, last = status.name, status.last_run
    period = RunFilter(name, since=since, until=until).measured()
    spans = runs.versions(connection, period)
    earlier = RunFilter(name, since=since - (until - since), until=since).measured()
    previous = runs.page(connection, Run, RunFilter(name, until=since).measured(), 1)
    first = runs.page(connection, Run, earlier, 1, oldest_first=True)
    pins = {run.evalset_pin for run in (*first, last) if run and run.evalset_pin}
    return MonitorSummary(
        name=name,
        state=status.state,
        scheduled=_is_scheduled(config.monitors[name]),
        silenced=status.silenced_until is not None,
        silenced_until=status.silenced_until,
        last_measured_at=status.last_measured_at,
        last_accuracy=last.accuracy if last else None,
        scores=mean_scores(connection, period),
        scores_before={} if len(pins) > 1 else mean_scores(connection, earlier),
        runs=sum(span.runs for span in spans),
        accuracy=_accuracy(spans),
        accuracy_before=None if len(pins) > 1 else _accuracy(runs.versions(connection, earlier)),
        cases_changed=len(pins) > 1,
        cost_is_unknown=bool(last and last.answered and last.cost_usd is None),
        versions=_versions(previous, spans),
    )


def _is_scheduled(monitor: Monitor) -> bool:
    """Pushes come on the pipeline's schedule, and are missed if they stop."""
    return bool(monitor.schedule) or monitor.push


def _accuracy(spans: Sequence[VersionSpan]) -> float | None:
    graded = sum(span.passed_or_failed for span in spans)
    return sum(span.correct for span in spans) / graded if graded else None


def _versions(previous: Sequence[Run], spans: Sequence[VersionSpan]) -> tuple[str, ...]:
    """The last seen comes at the end again, so that a roll-back shows."""
    served: list[Run | VersionSpan] = [*previous]
    served += [*sorted(spans, key=lambda span: span.first_seen), *spans[:1]]
    names = filter(None, (one.revision or one.model_version for one in served))
    path = tuple(name for name, _ in groupby(names))
    return path if len(path) > 1 else ()


def _spent(connection: Connection, config: Config, endpoint: str | None, today: date) -> Spent:
    days = spend.month_so_far(connection, endpoint, today)
    budget = config.budgets[endpoint] if endpoint else config.budget
    return Spent(
        endpoint=endpoint,
        today_usd=days.get(today, 0),
        month_usd=sum(days.values()),
        daily_budget_usd=budget.daily_usd if budget else None,
        monthly_budget_usd=budget.monthly_usd if budget else None,
    )
