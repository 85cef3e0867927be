"""Whether traffic should go to a monitor's endpoint."""

from monitor.domain.metrics import REGRESSIONS
from monitor.domain.record import Record
from monitor.history.overview import MonitorCondition, overview
from monitor.store.database import Connection


class MonitorHealth(Record):
    monitor: str
    ok: bool
    state: MonitorCondition
    incidents: list[str]  # the open critical regressions


def health_of(connection: Connection, monitor: str) -> MonitorHealth:
    (status,) = overview(connection, monitor)
    critical = [
        one.id
        for one in status.incidents
        if one.severity == "critical" and one.metric in REGRESSIONS
    ]
    is_unmeasured = status.last_run is not None and status.last_run.verdict == "unmeasured"
    return MonitorHealth(
        monitor=monitor, ok=not (critical or is_unmeasured), state=status.state, incidents=critical
    )
