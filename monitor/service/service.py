"""The long-running worker: a few loops, each of one step that can fail without ending the rest."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from monitor.alerts.delivery import Courier
from monitor.alerts.routing import tell
from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.harness import account_of
from monitor.config.load import load_config
from monitor.config.model import Monitor
from monitor.domain.alert import Trouble
from monitor.domain.hashes import digest
from monitor.domain.worker import Share
from monitor.errors import InputError
from monitor.files import file_stamps
from monitor.monitors import roster
from monitor.planning.preflight import CheckedConfig, check_config, warnings_about
from monitor.service import truncation
from monitor.service.dispatcher import Dispatcher
from monitor.service.fleet import Fleet
from monitor.service.health import Health
from monitor.service.membership import CHECK_IN_SECONDS, Membership
from monitor.service.scheduler import Scheduler
from monitor.service.upkeep import Upkeep
from monitor.store import monitors
from monitor.store.database import DatabaseUnavailableError
from monitor.waiting import wait_for_event

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.02  # between steps, so that a flood of wake-ups is handled in batches
CLOCK_CHECK_SECONDS = 10  # for times that another process stored


class Service:
    def __init__(self, context: Context, checked: CheckedConfig) -> None:
        self.context = context
        self.health = Health(context.lease.total_seconds(), context.stalls, is_starting=True)
        self._checked = checked
        self._stamps = list(checked.config.stamps)  # starting takes seconds, and an edit may come
        self._text = truncation.text_of(checked.config)
        self._clock_checked = -float("inf")
        self._work, self._mail = asyncio.Event(), asyncio.Event()
        database = context.database
        self._fleet = None if database.is_sqlite else Fleet(database, self._work.set)
        self._scheduler = Scheduler(self._work.set)
        self._dispatcher = Dispatcher(context, self._fleet, self._run_finished)
        self._courier = Courier(database, lambda: context.config)
        self._upkeep = Upkeep(context, self.health)
        self._membership = Membership(context)
        # The share that is in use follows the one that the workers have agreed on.
        self._share = self._agreed_share = Share(governs=False, monitors=frozenset())
        self._own_monitors: Mapping[str, Monitor] = {}
        self._adopted: CheckedConfig | None = None

    async def run(self) -> None:
        """Until `context.leaving` is set."""
        if any(one.configured for one in await self.context.database.reading(monitors.every)):
            truncation.refuse_if_lost(self.context.config, "monitors")
        await self.context.mend_future_times()
        await self._take_share()
        self.health.is_starting = False
        chores_seconds = 1 + len(self.context.config.monitors) / 50
        loops = [
            self._loop("dispatcher", self._dispatch, 0.5, self._work),
            self._loop("outbox", self._deliver, 1, self._mail),
            self._loop("watchdog", self._do_chores, min(chores_seconds, 20)),
            self._loop("config reader", self._follow_config, 1),
            self._loop("database check", self._check_in, CHECK_IN_SECONDS),
            self._loop(None, self._upkeep.report_trouble, 1),
            self._loop(None, self._upkeep.send_heartbeat, 1),
            self._loop(None, self._drop_old_data, 5),
        ]
        tasks = [asyncio.create_task(loop) for loop in loops]
        if self._fleet:
            tasks.append(asyncio.create_task(self._fleet.work()))
        await self.context.leaving.wait()
        self._scheduler.stop()
        await self._dispatcher.wait_for_work()
        if self._fleet:
            self._fleet.release_all()
        await self._courier.settle()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=2)
        with suppress(DatabaseUnavailableError):  # its lease then lapses
            await self._membership.leave()
        await self.context.endpoints.close()

    async def _loop(
        self,
        name: str | None,
        step: Callable[[], Awaitable[None]],
        seconds: float,
        wake: asyncio.Event | None = None,
    ) -> None:
        """A named loop that stops going round, or keeps failing, fails the health check."""
        wake = wake or asyncio.Event()
        if name:
            self.health.beat(name)
        while not self.context.leaving.is_set():
            wake.clear()
            try:
                await step()
                if name:
                    self.health.beat(name)
                self.health.stalls.clear(name)
            except DatabaseUnavailableError as error:
                if name:
                    self.health.stalls.note(name, str(error))
                await asyncio.sleep(1)
            except Exception:
                log.exception("the %s failed, and will try again", name or "upkeep")
                await asyncio.sleep(5)
            await asyncio.sleep(SETTLE_SECONDS)
            await wait_for_event(wake, seconds)

    def _run_finished(self) -> None:
        self._work.set()
        self._mail.set()

    async def _dispatch(self) -> None:
        await self._follow_clock()
        if not self._knows_its_share:
            return
        await self._scheduler.queue_due_runs(self.context.database)
        await self._dispatcher.start_waiting_work()
        self.health.scheduler_is_stuck = self._scheduler.is_stuck()
        self.health.runs_are_stuck = self._dispatcher.is_stuck()

    async def _deliver(self) -> None:
        if not self._knows_its_share:
            return
        await self._courier.dispatch(is_ours=self._share.delivers_to)
        self.health.alerts_are_stuck = self._courier.is_cut_off
        if outage := next(iter(self._courier.outages.values()), None):
            raise DatabaseUnavailableError(str(outage))

    @property
    def _knows_its_share(self) -> bool:
        return self._membership.is_current and self._share == self._agreed_share

    @property
    def _governs(self) -> bool:
        return self._share.governs and self._knows_its_share

    async def _do_chores(self) -> None:
        if self._knows_its_share:
            await self._upkeep.watch(self._own_monitors)
        if self._governs:
            await self._upkeep.do_chores()
            await self._membership.tell_if_divided()

    async def _drop_old_data(self) -> None:
        if self._governs:
            await self._upkeep.drop_old_replies()
            await self._upkeep.thin_checks()

    async def _check_in(self) -> None:
        await self._upkeep.check_database(self._membership.check_in)

    async def _follow_clock(self) -> None:
        if has_jumped := self._scheduler.clock_has_jumped():
            log.warning("the clock has jumped; working out the schedules again")
            self._upkeep.watching_since = time.monotonic()
        elif time.monotonic() - self._clock_checked < CLOCK_CHECK_SECONDS:
            return
        await self.context.mend_future_times()
        own = self._own_monitors
        created = await self._creation_times(own)
        has_moved = any(
            created[name] != was for name, was in self._scheduler.anchors.items() if name in created
        )
        if (has_jumped or has_moved) and own is self._own_monitors:
            self._scheduler.follow(own, created)
        self._clock_checked = time.monotonic()

    async def _creation_times(self, names: Iterable[str]) -> dict[str, datetime]:
        stored = await self.context.database.reading(monitors.every)
        # Another process may have renamed or deleted a monitor. Its slots then queue nothing.
        assumed = {name: self._scheduler.anchors.get(name) or now() for name in names}
        return assumed | {row.name: row.created_at for row in stored}

    async def _follow_config(self) -> None:
        await self._reload()
        await self._take_share()

    async def _take_share(self) -> None:
        checked = self._checked
        share = self._agreed_share = await self._membership.share(checked.config)
        if checked is self._adopted and share == self._share:
            return
        if not share.governs and (self._share.governs or not self._adopted):
            log.warning("a worker that has served longer has another config, which governs")
        elif share.governs and self._adopted and not self._share.governs:
            log.info("this worker's config governs now")
        await self._adopt(checked, share)
        if checked is not self._adopted:
            for warning in warnings_about(checked.config):
                log.warning("%s", warning)
            if self._adopted:
                log.info("the changed config is in use")
        self._adopted = checked

    async def _adopt(self, checked: CheckedConfig, share: Share) -> None:
        config, database = checked.config, self.context.database
        outdated = await asyncio.to_thread(
            roster.synchronise, database, config, checked.plans, share
        )
        for name, error in {**checked.broken, **outdated}.items():
            log.error("%s cannot run: %s", name, error)
            once = f"broken {name} {digest([str(error), now().date()])}"
            trouble = Trouble("setup", name)
            await database.writing(
                tell, config, name, "cannot run", str(error), once=once, trouble=trouble
            )
        own = {name: one for name, one in config.monitors.items() if name in share.monitors}
        created = await self._creation_times(own)
        self.context.config, self._share, self._own_monitors = config, share, own
        self.context.others_monitors = share.others_monitors
        # A monitor without an endpoint shares no limits, so it is a group of its own.
        endpoints_of = {
            name: (monitor.endpoint or account_of(name),)
            for name, monitor in config.monitors.items()
        }
        used = {name: plan.endpoints for name, plan in checked.plans.items()}
        self._dispatcher.follow(config.endpoints, {**endpoints_of, **used}, share)
        self._scheduler.follow(own, created)
        await self.context.endpoints.follow(config)

    async def _reload(self) -> None:
        if (stamps := self._config_stamps()) == self._stamps:
            return
        await asyncio.sleep(0.3)  # an editor may be halfway through saving
        if stamps != self._config_stamps():
            return
        try:
            checked, text = await asyncio.to_thread(self._read_config)
        except InputError as error:
            headline = "the changed config is invalid, so the old one stays"
            log.error("%s: %s", headline, error)
            self.health.config_problem = str(error)
            old, once = self.context.config, f"config {digest([str(error), now().date()])}"
            await self.context.database.writing(
                tell, old, None, headline, str(error), once=once, trouble=Trouble("config")
            )
        else:
            self._checked, self._text, self.health.config_problem = checked, text, None
        self._stamps = stamps

    def _read_config(self) -> tuple[CheckedConfig, str]:
        config = load_config(self.context.config.settings.config)
        text = truncation.text_of(config)
        truncation.refuse_if_cut_off(self.context.config, self._text, config, text)
        checked = check_config(config, self.context.planner)
        for name, error in checked.broken.items():
            was = self.context.config.monitors.get(name)
            if was != config.monitors[name]:
                raise error
        return checked, text

    def _config_stamps(self) -> list[object]:
        return file_stamps(self.context.config.files)
