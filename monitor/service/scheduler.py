"""APScheduler says when a monitor is due. The database decides who gets the slot."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from monitor.clock import now
from monitor.config.model import Monitor
from monitor.config.schedule import Schedule, parse_schedule
from monitor.store import queue
from monitor.store.database import Database

JUMP_SECONDS = 2


class _Trigger(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron counts weekdays from Monday, and fires twice when clocks go back."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def get_next_fire_time(self, previous: datetime | None, after: datetime) -> datetime:
        return self._schedule.next_slot(previous or after)


class Scheduler:
    def __init__(self, on_due: Callable[[], None]) -> None:
        self._on_due = on_due
        self._schedules: dict[str, Schedule] = {}
        self._due: set[str] = set()
        self.anchors: Mapping[str, datetime] = {}
        self._clock_offset = _clock_offset()
        defaults = {"misfire_grace_time": None, "coalesce": True}
        self._timer = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)

    def follow(self, monitors: Mapping[str, Monitor], created: Mapping[str, datetime]) -> None:
        """Every monitor starts out due, which makes one run of the slots missed while down."""
        if not self._timer.running:
            self._timer.start()
        self._timer.remove_all_jobs()
        self.anchors = {name: created[name] for name in monitors}
        self._clock_offset = _clock_offset()
        self._schedules = {
            name: parse_schedule(monitor.schedule, monitor.timezone, created[name])
            for name, monitor in monitors.items()
            if monitor.schedule and not monitor.paused
        }
        for name, schedule in self._schedules.items():
            self._timer.add_job(self._mark_due, _Trigger(schedule), args=[name], id=name)
        self._due = set(self._schedules)

    async def queue_due_runs(self, database: Database) -> None:
        for name in sorted(self._due):
            self._due.discard(name)
            if schedule := self._schedules.get(name):
                try:
                    await database.writing(queue.add_slot, name, schedule.last_slot(now()))
                except BaseException:
                    self._due.add(name)
                    raise

    def clock_has_jumped(self) -> bool:
        """Since `follow`. The fire times that APScheduler holds are then wrong."""
        return abs(_clock_offset() - self._clock_offset) > JUMP_SECONDS

    def is_stuck(self) -> bool:
        jobs = self._timer.get_jobs()
        return bool(jobs) and (now() - jobs[0].next_run_time).total_seconds() > 60

    def stop(self) -> None:
        if self._timer.running:
            self._timer.shutdown(wait=False)

    async def _mark_due(self, name: str) -> None:
        self._due.add(name)
        self._on_due()


def _clock_offset() -> float:
    return time.time() - time.monotonic()
