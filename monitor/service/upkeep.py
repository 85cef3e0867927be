"""Chores that go by the clock: overdue alerts, reminders, digests, retention, and signs of life."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import timedelta

import httpx

from monitor.alerts import reminders
from monitor.alerts.changes import settle_changes
from monitor.alerts.channels import is_paging, send
from monitor.alerts.digest import queue_digests
from monitor.alerts.restores import tell_of_restore
from monitor.alerts.troubles import end_troubles
from monitor.asking.context import Context
from monitor.config.channel import Channel
from monitor.config.model import Monitor
from monitor.domain.alert import AlertType, Notice
from monitor.monitors.retention import drop_old_replies
from monitor.monitors.roster import retire_missing
from monitor.running.finish import tidy_orphans
from monitor.service.health import Health
from monitor.store import probes
from monitor.store.database import DatabaseUnavailableError
from monitor.waiting import in_own_thread

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 60
RETENTION_SECONDS = 3600
RESOLVE_SECONDS = 30
STEADY_LOOKS = 3  # a process that was itself paused finds everything late, for a moment


class Upkeep:
    def __init__(self, context: Context, health: Health) -> None:
        self._context, self._health = context, health
        self.watching_since = time.monotonic()  # not the wall clock, whose jump is no time watched
        self._last_done: dict[str, float] = {}
        self._trouble: str | None = None  # what people were told is in trouble
        self._looks = 0  # in a row at which that was out of date
        self._unresolved: set[tuple[str, str]] = set()  # pagers, with the part that is back

    async def check_database(self, write: Callable[[], Awaitable[None]]) -> None:
        """Finds an outage while there is no work. Passing proves little: the write is small."""
        database, health = self._context.database, self._health
        silent = f"the database {database.place} does not answer"
        health.stalls.note(self, health.database_problem or silent)
        try:
            await write()
        except DatabaseUnavailableError as error:
            if not health.database_problem:
                log.error("%s", error)
            health.database_problem, self.watching_since = str(error), time.monotonic()
            return
        if health.database_problem:
            log.info("the database is back")
        health.database_problem = None
        health.stalls.clear(self)

    async def report_trouble(self) -> None:
        """Uses neither the database nor a pool's thread, since those may be what hangs."""
        outage, stuck = self._health.outage(), self._health.stuck_parts()
        if outage:
            self.watching_since = time.monotonic()
        if self._unresolved and self._is_time("resolving", RESOLVE_SECONDS):
            await self._resolve_pages()
        self._looks = self._looks + 1 if bool(outage or stuck) != bool(self._trouble) else 0
        if self._looks < STEADY_LOOKS:
            return
        if self._trouble:
            part, self._trouble = self._trouble, None
            self._unresolved |= {(name, part) for name in self._pagers()}
            await self._tell_directly("info", part, "is back", "Monitoring goes on.")
            await self._resolve_pages()
        else:
            part, news = ("database", "is away") if outage else ("service", "is stuck")
            body = f"Nothing is being stored or detected. {outage or '; '.join(stuck)}"
            log.error("%s", body)
            self._unresolved = {one for one in self._unresolved if one[1] != part}
            if await self._tell_directly("warning", part, news, body):
                self._trouble = part
        self._looks = 0

    async def watch(self, monitors: Mapping[str, Monitor]) -> None:
        database, config = self._context.database, replace(self._context.config, monitors=monitors)
        watched_for = timedelta(seconds=time.monotonic() - self.watching_since)
        await asyncio.to_thread(reminders.alert_on_overdue, database, config, watched_for)
        await asyncio.to_thread(reminders.remind, database, config)

    async def do_chores(self) -> None:
        """Only with the governing config."""
        database, config = self._context.database, self._context.config
        await asyncio.to_thread(tell_of_restore, database, config)
        await asyncio.to_thread(end_troubles, database, config)
        await asyncio.to_thread(retire_missing, database, config)
        await database.writing(tidy_orphans)
        await asyncio.to_thread(settle_changes, database, config)
        await asyncio.to_thread(queue_digests, database, config)

    async def drop_old_replies(self) -> None:
        if self._context.config.retention.replies and self._is_time("retention", RETENTION_SECONDS):
            await in_own_thread(drop_old_replies, self._context.database, self._context.config)

    async def thin_checks(self) -> None:
        database = self._context.database
        if self._is_time("thinning", RETENTION_SECONDS):
            for endpoint in await database.reading(probes.endpoints):
                await in_own_thread(probes.thin, database, endpoint)

    async def send_heartbeat(self) -> None:
        url = self._context.config.heartbeat_url
        if url and not self._health.problems() and self._is_time("heartbeat", HEARTBEAT_SECONDS):
            try:
                # In a thread: setting up TLS would stall the loop that times replies.
                (await in_own_thread(httpx.get, url)).raise_for_status()
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                log.warning("the heartbeat was not accepted: %s", type(error).__name__)

    def _is_time(self, chore: str, seconds: float) -> bool:
        if time.monotonic() - self._last_done.get(chore, -float("inf")) < seconds:
            return False
        self._last_done[chore] = time.monotonic()
        return True

    async def _tell_directly(self, kind: AlertType, part: str, news: str, body: str) -> bool:
        """The outbox is in the database. Whether any channel took it."""
        notice = Notice(type=kind, title=f"driftbell: the {part} {news}", parts=[body])
        sent = (
            in_own_thread(send, channel, notice, f"driftbell:{part}")
            for channel in self._context.config.alerts.values()
            if kind == "warning" or not is_paging(channel)
        )
        return None in await asyncio.gather(*sent, return_exceptions=True)

    async def _resolve_pages(self) -> None:
        """A pager may be out of reach for the same reason as the database was, so it is retried."""
        pagers = self._pagers()
        self._unresolved = {one for one in self._unresolved if one[0] in pagers}
        for name, part in sorted(self._unresolved):
            title = f"driftbell: the {part} is back"
            notice = Notice(type="success", title=title, parts=["Monitoring goes on."])
            failure = await in_own_thread(send, pagers[name], notice, f"driftbell:{part}")
            if not failure or failure.is_rejection:
                self._unresolved.discard((name, part))

    def _pagers(self) -> dict[str, Channel]:
        return {name: one for name, one in self._context.config.alerts.items() if is_paging(one)}
