"""What a route can reach."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from monitor.asking.context import Context
from monitor.service.health import Health
from monitor.store import queue
from monitor.store.database import Connection
from monitor.web.guard import Guard


@dataclass(frozen=True)
class Site:
    context: Context
    health: Health
    guard: Guard
    large_push: asyncio.Lock = field(default_factory=asyncio.Lock)

    def queue_run(self, monitor: str) -> str:
        self.context.config.runnable_monitor(monitor)
        with self.context.database.write() as connection:
            return queue.request(connection, monitor)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def _reading(request: Request) -> Iterator[Connection]:
    with site_of(request).context.database.read() as connection:
        yield connection


TheSite = Annotated[Site, Depends(site_of)]
Reading = Annotated[Connection, Depends(_reading, scope="function")]
