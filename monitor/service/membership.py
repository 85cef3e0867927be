"""This worker among the others: its sign of life, and its share of the work."""

import asyncio
import socket
import time
from datetime import timedelta

from monitor import __version__
from monitor.alerts.routing import tell
from monitor.asking.context import Context
from monitor.asking.plan import Planner
from monitor.clock import now
from monitor.config.load import Config
from monitor.config.variables import FileSecret
from monitor.domain.hashes import digest
from monitor.domain.worker import Share, Worker
from monitor.errors import InputError
from monitor.store import leases, workers

CHECK_IN_SECONDS = 2
EVALSETS_SECONDS = 5  # between looks at their files, which can change with no reload
KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
DEPLOY_SECONDS = 15 * 60  # configs that differ for longer are a mistake


class Membership:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._worker = Worker(host=socket.gethostname(), config="", monitors=[], channels=[])
        self._checking_in = asyncio.Lock()
        self._described: Config | None = None
        self._described_at = self._agreed_at = time.monotonic()
        self._live: list[Worker] = []

    @property
    def is_current(self) -> bool:
        """False after a freeze, until the share has been worked out again."""
        return any(one.id == self._worker.id and leases.is_held(one) for one in self._live)

    async def check_in(self) -> None:
        lease = self._context.lease + timedelta(seconds=2 * CHECK_IN_SECONDS)
        async with self._checking_in:
            await self._context.database.writing(workers.check_in, self._worker, lease)

    async def leave(self) -> None:
        async with self._checking_in:
            await self._context.database.writing(workers.leave, self._worker)

    async def share(self, config: Config) -> Share:
        """Let the others know this config, and return what falls to it."""
        database, worker = self._context.database, self._worker
        is_old = time.monotonic() - self._described_at > EVALSETS_SECONDS
        if config is not self._described or (is_old and len(self._live) > 1):
            worker.config = await asyncio.to_thread(fingerprint, config, self._context.planner)
            worker.monitors, worker.channels = list(config.monitors), list(config.alerts)
            self._described, self._described_at = config, time.monotonic()
        while True:
            live = await database.reading(workers.live)
            stored = next((one for one in live if one.id == worker.id), None)
            if stored is None:
                await self.check_in()
            elif stored.config != worker.config:
                await database.writing(workers.save_config, worker)
            else:
                self._live = live
                return Share.among(live, worker.config)

    async def tell_if_divided(self) -> None:
        """A worker that a deploy left behind would keep the new config from ever taking effect."""
        differing = [one for one in self._live if one.config != self._worker.config]
        if not differing:
            self._agreed_at = time.monotonic()
        elif time.monotonic() - self._agreed_at > DEPLOY_SECONDS:
            self._agreed_at = time.monotonic()
            hosts = ", ".join(dict.fromkeys(one.host for one in differing))
            body = (
                f"The config on {self._live[0].host} governs, since that worker has served "
                f"longest. The config, eval sets or release on {hosts} differ from it. "
                "Stop the workers that have the wrong one."
            )
            once = f"divided {digest(sorted({one.config for one in self._live}))} {now().date()}"
            await self._context.database.writing(
                tell, self._context.config, None, "the workers' configs differ", body, once=once
            )


def fingerprint(config: Config, planner: Planner) -> str:
    """Secrets and the service's own addresses are left out, since each host may have its own."""
    sections = (config.endpoints, config.monitors, config.alerts)
    settings = [{name: one.model_dump() for name, one in section.items()} for section in sections]
    # Any other header may choose the model, even a gateway's virtual key.
    headers = {
        f"{name} {header}": value.get_secret_value()
        for name, endpoint in config.endpoints.items()
        for header, value in endpoint.headers.items()
        if not (isinstance(value, FileSecret) or header.lower() in KEY_HEADERS)
    }
    by_evalset = {repr(one.evalset): name for name, one in sorted(config.endpoint_monitors.items())}
    evalsets = {name: _evalset_of(config, planner, name) for name in by_evalset.values()}
    return digest([__version__, settings, headers, evalsets, config.budget, config.retention])


def _evalset_of(config: Config, planner: Planner, monitor: str) -> list[object] | None:
    try:
        evalset = planner.plan(config, monitor).evalset
    except InputError:
        return None
    return [evalset.pin, evalset.template]
