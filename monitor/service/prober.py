"""Making the probe checks that are due. The dispatcher says which are this worker's."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Set
from datetime import timedelta

from monitor.asking.context import Context
from monitor.domain.probe import Check, ProbeState
from monitor.probes import pace
from monitor.probes.checking import check_if_free
from monitor.store import probes
from monitor.store.database import DatabaseUnavailableError
from monitor.store.leases import is_held

log = logging.getLogger(__name__)


class Prober:
    def __init__(self, context: Context, on_finish: Callable[[], None]) -> None:
        self._context, self._on_finish = context, on_finish
        self.groups: Mapping[str, str] = {}  # by endpoint
        self.is_on = False  # only the governing config's probes are made
        self.running: dict[str, asyncio.Task[None]] = {}
        self._due: dict[str, timedelta] = {}  # with each one's `every`
        self._reported: dict[str, str] = {}

    async def survey(self) -> tuple[set[str], set[str]]:
        """The groups that have a check due, and those in which any process is making one."""
        endpoints = self._context.config.endpoints
        probed = {name: one.probe.every for name, one in endpoints.items() if one.probe}
        stored = await self._context.database.reading(probes.states) if probed else []
        states = {name: ProbeState(endpoint=name) for name in probed}
        states |= {one.endpoint: one for one in stored}
        held = {name for name, one in states.items() if is_held(one)}
        self._due = {
            name: every
            for name, every in probed.items()
            if self.is_on and name not in held and name not in self.running
            if pace.is_due(states[name], every)
        }
        return self.groups_of(self._due.keys()), self.groups_of(held)

    def groups_of(self, endpoints: Set[str]) -> set[str]:
        return {self.groups.get(name, name) for name in endpoints}

    def start_due_checks(self, ours: Set[str]) -> None:
        for name, every in self._due.items():
            if self.groups.get(name) in ours and not self._context.leaving.is_set():
                self.running[name] = asyncio.create_task(self._check(name, every))

    async def _check(self, name: str, every: timedelta) -> None:
        try:
            if check := await check_if_free(self._context, name, every):
                self._report(check)
        except DatabaseUnavailableError:
            await asyncio.sleep(1)  # the service reports it
        except Exception:
            log.exception("%s: the probe's check failed", name)
        finally:
            del self.running[name]
            self._on_finish()

    def _report(self, check: Check) -> None:
        """Only what is new, since there is a check every few minutes."""
        reading = check.reading
        news = f"could not check: {check.problem}"
        if reading:
            news = f"reads {reading.state}, by {', '.join(reading.signals) or 'no signal yet'}"
        if self._reported.get(check.endpoint) != news:
            is_usual = reading and (not reading.change or reading.change.routine)
            level = logging.INFO if is_usual else logging.WARNING
            log.log(level, "%s: the probe %s", check.endpoint, news)
        self._reported[check.endpoint] = news
