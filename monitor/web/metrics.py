"""Health checks, and /metrics. Figures come from the database, so any worker has all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from monitor.clock import now
from monitor.domain.metrics import MEASURES, REGRESSIONS
from monitor.domain.record import Record
from monitor.history.probe_status import ProbeCondition, ProbeStatus, probe_statuses
from monitor.store import incidents, monitors, outbox, runs, spend
from monitor.store.database import DatabaseUnavailableError
from monitor.web.site import Site, TheSite, site_of

router = APIRouter()

# Counts of the last run, beside its measures: the gauge, the run's field, and what it is.
COUNTS = (
    ("run_errors", "errors", "Failed calls"),
    ("run_graded", "graded", "Graded results"),
    ("run_output_tokens", "output_tokens", "Output tokens"),
)
PROBE_GAUGES: tuple[tuple[str, str, Callable[[ProbeStatus], float | None]], ...] = (
    ("probe_distance", "Of the last check from the baseline", lambda one: one.distance),
    ("probe_usual_distance", "Of the baseline's own checks", lambda one: one.usual_distance),
    (
        "probe_last_check_timestamp_seconds",
        "Whether or not it succeeded",
        lambda one: one.last_checked_at.timestamp() if one.last_checked_at else None,
    ),
    (
        "probe_last_change_timestamp_seconds",
        "Of the first check that differed",
        lambda one: one.last_change.since.timestamp() if one.last_change else None,
    ),
)


class HealthReport(Record):
    status: Literal["ok", "failing"]
    problems: list[str]


@router.get("/healthz", responses={503: {"model": HealthReport}})
async def healthz(request: Request, response: Response) -> HealthReport:
    """503 when the scheduler, the outbox or the database is stuck."""
    # Not as a dependency, which would need one of the threads that a frozen database can hold.
    return _report(site_of(request).health.problems(), response)


@router.get("/livez", responses={503: {"model": HealthReport}})
async def livez(request: Request, response: Response) -> HealthReport:
    """503 only until it has started, and when a restart could help."""
    return _report(site_of(request).health.own_problems(), response)


def _report(problems: list[str], response: Response) -> HealthReport:
    response.status_code = 503 if problems else 200
    return HealthReport(status="failing" if problems else "ok", problems=problems)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(site: TheSite) -> Response:
    registry = CollectorRegistry()
    registry.register(_Gauges(site))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Gauges(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health = self._site.health
        try:
            stored, is_healthy = list(self._stored()), not health.problems()
        except DatabaseUnavailableError:
            stored, is_healthy = [], False
        yield _gauge("healthy", "Whether this worker is doing its job", (), {(): is_healthy})
        is_valid = not health.config_problem
        yield _gauge("config_valid", "Whether the config on disk is in use", (), {(): is_valid})
        yield from stored

    def _stored(self) -> Iterator[GaugeMetricFamily]:
        config, today = self._site.context.config, now().date()
        with self._site.context.database.read() as connection:
            active = {row.name: row for row in monitors.every(connection) if row.configured}
            paused = {name for name, row in active.items() if row.paused}
            last = [run for run in runs.last_of_monitors(connection) if run.monitor in active]
            unresolved = {
                (one.monitor, one.metric) for one in incidents.page(connection, state="open")
            }
            waiting = {one.first.channel: one.waiting for one in outbox.backlog(connection)}
            failing = {one.channel for one in outbox.failing_channels(connection)}
            spent = {name: spend.month_so_far(connection, name, today) for name in config.budgets}
            probed = [one for one in probe_statuses(connection, config) if one.state != "off"]
        yield from _probe_gauges(probed)
        is_paused = {(name,): name in paused for name in active}
        yield _gauge("monitor_paused", "1 while paused", ("monitor",), is_paused)
        # A paused monitor's old figures would pass for current, and its last run for overdue.
        measured = [
            run for run in last if run.verdict != "unmeasured" and run.monitor not in paused
        ]
        for measure in MEASURES.values():
            factor, what = measure.unit.factor, f"{measure.heading}, in the last run"
            values = {
                (run.monitor,): (one := measure.stored(run)) and one * factor for run in measured
            }
            yield _gauge(measure.gauge, what, ("monitor",), values)
        scores = {(run.monitor, name): one for run in measured for name, one in run.scores.items()}
        yield _gauge("score_ratio", "A score's mean, in the last run", ("monitor", "score"), scores)
        for name, field, what in COUNTS:
            counts = {(run.monitor,): getattr(run, field) for run in measured}
            yield _gauge(name, f"{what} in the last run", ("monitor",), counts)
        times = {
            (name,): (row.last_measured_at or row.created_at).timestamp()
            for name, row in active.items()
            if name not in paused
        }
        yield _gauge("last_measured_timestamp_seconds", "Or when it was added", ("monitor",), times)
        every = {(name, metric) for name in active for metric in REGRESSIONS} | unresolved
        is_open = {key: key in unresolved for key in sorted(every)}
        yield _gauge("incident_open", "1 while open", ("monitor", "metric"), is_open)
        pending = {(name,): waiting.get(name, 0) for name in {*config.alerts, *waiting}}
        yield _gauge("alerts_pending", "Alerts not yet delivered", ("channel",), pending)
        fails = {(name,): name in failing for name in config.alerts}
        yield _gauge("channel_failing", "1 until it takes an alert again", ("channel",), fails)
        usd = {(name, "day"): days.get(today, 0) for name, days in spent.items()}
        usd |= {(name, "month"): sum(days.values()) for name, days in spent.items()}
        yield _gauge("spent_usd", "In this UTC day or month", ("endpoint", "period"), usd)


def _probe_gauges(probed: Sequence[ProbeStatus]) -> Iterator[GaugeMetricFamily]:
    states = [state for state in get_args(ProbeCondition) if state != "off"]
    is_in = {(one.endpoint, state): one.state == state for one in probed for state in states}
    yield _gauge("probe_state", "1 for the state that it is in", ("endpoint", "state"), is_in)
    for name, what, value_of in PROBE_GAUGES:
        yield _gauge(name, what, ("endpoint",), {(one.endpoint,): value_of(one) for one in probed})


def _gauge(
    name: str, what: str, labels: tuple[str, ...], values: Mapping[Any, float | None]
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"driftbell_{name}", what, labels=labels)
    for key, value in values.items():
        if value is not None:
            gauge.add_metric(key, float(value))
    return gauge
