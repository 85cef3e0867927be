"""Cron and interval schedules. A slot is one moment at which a schedule fires."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from monitor.config.section import SECONDS, parse_duration
from monitor.errors import suggest

MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# Each field of a cron line: what it counts, how many of them it has, and one of them in seconds.
FIELDS = (
    ("seconds", 60, 1),
    ("minutes", 60, SECONDS["m"]),
    ("hours", 24, SECONDS["h"]),
    ("days", 31, SECONDS["d"]),
    ("months", 12, 30 * SECONDS["d"]),
    ("days", 7, SECONDS["d"]),
)


@dataclass(frozen=True)
class Interval:
    """Counted from a stored anchor, so that restarts and other workers keep the same phase."""

    period: timedelta
    anchor: datetime

    def next_slot(self, after: datetime) -> datetime:
        return self.last_slot(after) + self.period

    def last_slot(self, until: datetime) -> datetime:
        return self.anchor + (until - self.anchor) // self.period * self.period


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: ZoneInfo

    def next_slot(self, after: datetime) -> datetime:
        # In the hour that repeats when clocks go back, cronsim can answer with a past time.
        return next(slot for slot in self._slots(after) if slot > after)

    def last_slot(self, until: datetime) -> datetime:
        start = until + timedelta(seconds=1)
        slot = next(slot for slot in self._slots(start, reverse=True) if slot <= until)
        while (later := self.next_slot(slot)) <= until:  # the same hour, searched backwards
            slot = later
        return slot

    def _slots(self, start: datetime, reverse: bool = False) -> Iterator[datetime]:
        slots = CronSim(self.expression, start.astimezone(self.zone), reverse=reverse)
        return (slot.astimezone(UTC) for slot in slots)


Schedule = Interval | Cron


def parse_schedule(text: str, timezone: str = "UTC", anchor: datetime | None = None) -> Schedule:
    words = " ".join(text.lower().split())
    now = datetime.now(UTC)
    if words.startswith("every"):
        return Interval(parse_duration(words.removeprefix("every").strip()), anchor or now)
    cron = Cron(MACROS.get(words, words), ZoneInfo(timezone))
    try:
        cron.next_slot(now)
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never fires"
        raise ValueError(
            f"'{text}' is not a schedule ({cause}); write cron, such as \"0 */6 * * *\", "
            'or an interval, such as "every 30m"'
        ) from None
    _check_steps(text, cron.expression)
    return cron


def _check_steps(text: str, expression: str) -> None:
    """A step starts again with each hour, day and so on, so a longer one is never taken."""
    for field, (unit, size, seconds) in zip(expression.split()[::-1], FIELDS[::-1], strict=False):
        for step in map(int, re.findall(r"/(\d+)", field)):
            if step > size:
                period = step * seconds
                letter = next(one for one in "dhms" if period % SECONDS[one] == 0)
                raise ValueError(
                    f"'{text}' would run more often than every {step} {unit}, since a step in "
                    f'that field is at most {size}; write "every {period // SECONDS[letter]}'
                    f'{letter}"'
                )


def _check_schedule(text: str) -> str:
    parse_schedule(text)
    return text


def _check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(name, available_timezones())
        raise ValueError(f"unknown time zone '{name}'{hint}") from None
    return name


ScheduleText = Annotated[str, AfterValidator(_check_schedule)]
TimeZone = Annotated[str, AfterValidator(_check_timezone)]


def runs_per_month(schedule: Schedule) -> float:
    month = timedelta(days=30)
    if isinstance(schedule, Interval):
        return month / schedule.period
    start = slot = datetime.now(UTC)
    runs = 0
    while (slot := schedule.next_slot(slot)) <= start + month:
        runs += 1
        if runs == 50_000:  # a schedule with seconds: the rest of the month is more of the same
            return runs * (month / (slot - start))
    return runs
