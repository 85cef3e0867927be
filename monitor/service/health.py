"""Whether the service is making progress, for /healthz, the heartbeat and the direct alert."""

import time
from dataclasses import dataclass, field

from monitor.asking.context import Stalls

STUCK_SECONDS = 60
STARTING = "it is still starting"


@dataclass
class Health:
    """Judged from memory, so that it answers whatever else hangs."""

    stalled_seconds: float
    stalls: Stalls
    is_starting: bool = False  # until the database has the config's monitors
    database_problem: str | None = None
    config_problem: str | None = None  # the old config is in use, which is no reason to restart
    scheduler_is_stuck: bool = False
    runs_are_stuck: bool = False
    alerts_are_stuck: bool = False
    beats: dict[str, float] = field(default_factory=dict)  # when each loop last went round

    def beat(self, loop: str) -> None:
        self.beats[loop] = time.monotonic()

    def outage(self) -> str | None:
        """Why some work has been waiting for the database for too long."""
        return self.stalls.cause(self.stalled_seconds)

    def stuck_parts(self) -> list[str]:
        late = time.monotonic() - max(STUCK_SECONDS, 2 * self.stalled_seconds)
        found = [f"the {loop} is stuck" for loop, last in list(self.beats.items()) if last < late]
        if self.scheduler_is_stuck:
            found.append("the scheduler is stuck")
        if self.runs_are_stuck:
            found.append("due runs are not being started")
        return found

    def own_problems(self) -> list[str]:
        """A restart would lose the results that wait for a database which is away."""
        if self.is_starting:
            return [STARTING]
        return [] if self.database_problem or self.outage() else self.stuck_parts()

    def problems(self) -> list[str]:
        """Without details, since anyone may ask."""
        found = [STARTING] if self.is_starting else self.stuck_parts()
        if self.alerts_are_stuck:
            found.append("no channel takes alerts")
        if self.database_problem or self.outage():
            found.append("the database cannot be used")
        return found
