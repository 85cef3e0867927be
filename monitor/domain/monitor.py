"""What the database knows of a monitor."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from monitor.clock import now
from monitor.domain.incident import Incident
from monitor.domain.record import Record

Source = Literal["endpoint", "harness", "push"]  # of a monitor's results


class MonitorState(Record):
    name: str
    created_at: datetime  # anchors interval schedules
    configured: bool = False  # false if removed, or known only by import
    # Copied from the config, so that readers need none:
    source: Source = "endpoint"
    endpoint: str | None = None
    model: str | None = None
    target: str | None = None  # this and `server` are as in Destination
    server: str | None = None
    schedule: str | None = None
    timezone: str | None = None
    paused: bool = False

    scheduled_at: datetime | None = None  # when it was last added, or given another schedule
    missing_since: datetime | None = None  # from every worker's config; None once it is retired
    last_slot: datetime | None = None  # every slot up to this one has been dealt with
    last_run_id: str | None = None  # the last run that detection saw
    last_measured_at: datetime | None = None
    silenced_at: datetime | None = None
    silenced_until: datetime | None = None
    silenced_by: str | None = None
    regradings: int = 0  # counted, so that a worker which holds runs in memory sees them go stale
    needs_replay: bool = False  # grades have changed since the detector judged their runs
    # What a regrade found under the old grades. The next run opens those that still hold.
    uncovered: list[Incident] = Field(default_factory=list)

    @property
    def is_retired(self) -> bool:
        """One that is only missing may be back when a deploy ends."""
        return not self.configured and self.missing_since is None

    @property
    def is_silenced(self) -> bool:
        return self.silenced_until is not None and self.silenced_until > now()
