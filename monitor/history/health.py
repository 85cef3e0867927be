"""Whether traffic should go to a monitor's endpoint."""

from monitor.domain.metrics import REGRESSIONS
from monitor.domain.record import Record
from monitor.errors import NotFoundError
from monitor.history.overview import MonitorCondition, overview
from monitor.store import monitors
from monitor.store.database import Connection


class MonitorHealth(Record):
    monitor: str
    ok: bool
    state: MonitorCondition
    incidents: list[str]  # the open critical regressions


def health_of(connection: Connection, monitor: str) -> MonitorHealth:
    """Only evidence about the endpoint counts against it. Raises NotFoundError."""
    (status,) = overview(connection, monitor)
    if monitors.get(connection, monitor).is_retired:
        raise NotFoundError(f"no config has the monitor '{monitor}', so nothing watches it")
    critical = [
        one.id
        for one in status.incidents
        if one.severity == "critical" and one.metric in REGRESSIONS
    ]
    run = status.last_run
    is_down = run is not None and run.verdict == "unmeasured" and not run.has_own_fault
    return MonitorHealth(
        monitor=monitor, ok=not (critical or is_down), state=status.state, incidents=critical
    )
