"""What the runs of one process share."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple, TypeVar

from monitor.asking.metered import Endpoints
from monitor.asking.plan import Planner
from monitor.config.load import Config
from monitor.detection.detector import Detector
from monitor.detection.run_data import RunData
from monitor.detection.state import Stored
from monitor.domain.lease import Leased
from monitor.store import future, leases, monitors, run_data
from monitor.store.database import Connection, Database, DatabaseUnavailableError

log = logging.getLogger(__name__)

Found = TypeVar("Found")

MAX_RESULTS = 200_000  # in all the runs that detectors hold, which is some 40 MB
RESULTS_PER_RUN = 25  # what holding a run costs, beyond its results


class StoredDetector(NamedTuple):
    state: Stored | None
    regradings: int

    @classmethod
    def read(cls, connection: Connection, name: str) -> "StoredDetector":
        monitor = monitors.find(connection, name)
        return cls(monitors.detector_state(connection, name), monitor.regradings if monitor else 0)


class Kept(NamedTuple):
    detector: Detector
    regradings: int  # that its runs have had
    size: int


class DetectorCache:
    """Detectors kept between runs, to spare reading each monitor's baseline every time."""

    def __init__(self) -> None:
        self._kept: dict[str, Kept] = {}  # the least recently used first
        self._lock = threading.Lock()

    def take(self, database: Database, monitor: str, stored: StoredDetector) -> Detector:
        """With its runs in memory. Give it back only after its state is committed."""
        with self._lock:
            kept = self._kept.pop(monitor, None)
        # Unless a worker or a person has moved it on, or its runs were graded again.
        if kept and (kept.detector.state.dump(), kept.regradings) == stored:
            return kept.detector

        def load(run_ids: Sequence[str]) -> list[RunData]:
            with database.read() as connection:
                return run_data.load_many(connection, run_ids)

        detector = Detector(stored.state, load)
        detector.matrix.fetch(detector.runs_in_use())
        return detector

    def give_back(self, monitor: str, detector: Detector, regradings: int) -> None:
        size = len(detector.runs_in_use()) * (detector.matrix.width + RESULTS_PER_RUN)
        with self._lock:
            self._kept[monitor] = Kept(detector, regradings, size)
            while (
                len(self._kept) > 1 and sum(one.size for one in self._kept.values()) > MAX_RESULTS
            ):
                del self._kept[next(iter(self._kept))]


class Stalls:
    """Work that waits for the database. Each is apart, as a full disk lets small writes pass."""

    def __init__(self) -> None:
        self._since: dict[object, tuple[float, str]] = {}

    def note(self, work: object, cause: str) -> None:
        since, _ = self._since.get(work, (time.monotonic(), ""))
        self._since[work] = since, cause

    def clear(self, work: object) -> None:
        self._since.pop(work, None)

    def cause(self, seconds: float) -> str | None:
        """Of the oldest stall, if it has lasted this long."""
        since, cause = min(self._since.copy().values(), default=(float("inf"), None))
        return cause if time.monotonic() - since > seconds else None


@dataclass
class Context:
    config: Config  # replaced on a reload
    database: Database
    planner: Planner = field(default_factory=Planner)
    outage_seconds: float = float("inf")  # how long to wait for a database that is away
    endpoints: Endpoints = field(init=False)
    detectors: DetectorCache = field(default_factory=DetectorCache)
    stalls: Stalls = field(default_factory=Stalls)
    others_monitors: frozenset[str] = frozenset()  # that workers with another config look after
    leaving: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.endpoints = Endpoints(self.database)

    @property
    def lease(self) -> timedelta:
        return self.config.settings.stalled_after

    async def retrying(self, attempt: Callable[[], Awaitable[Found]]) -> Found:
        """Try again until the database is back, since what is held in memory was paid for."""
        began, warned = time.monotonic(), False
        try:
            while True:
                try:
                    return await attempt()
                except DatabaseUnavailableError as error:
                    if time.monotonic() - began > self.outage_seconds:
                        raise
                    self.stalls.note(attempt, str(error))
                    if not warned:
                        log.warning("%s; holding the results and trying again", error)
                        warned = True
                    await asyncio.sleep(1)
        finally:
            self.stalls.clear(attempt)

    @asynccontextmanager
    async def keeping_lease(self, work: Leased) -> AsyncIterator[None]:
        """Planning or finishing a large run can outlast a lease, and so can a full disk."""

        async def keep() -> None:
            while True:
                await asyncio.sleep(self.lease.total_seconds() / 4)
                # The work learns of a lost lease itself, when it next writes.
                with suppress(DatabaseUnavailableError, leases.LeaseLostError):
                    await self.database.writing(leases.renew, work, self.lease)

        keeping = asyncio.create_task(keep())
        try:
            yield
        finally:
            keeping.cancel()

    async def mend_future_times(self) -> None:
        if await self.database.reading(future.has_times, self.lease):
            log.warning("the clock has gone back; moving stored times from the future to now")
            await self.database.writing(future.bring_back, self.lease)
