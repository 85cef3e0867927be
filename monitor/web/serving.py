"""The `serve` process: the worker in the main thread, the web server in another."""

import asyncio
import logging
import os
import signal
import socket
import threading
from collections.abc import Awaitable, Callable

import uvicorn

from monitor.asking.context import Context
from monitor.asking.plan import Planner
from monitor.config.load import Config
from monitor.errors import InputError
from monitor.planning.preflight import check_config
from monitor.service.service import Service
from monitor.store.migrate import only_server, open_database
from monitor.timing import favour_the_clock
from monitor.web.app import create_app
from monitor.web.guard import Guard
from monitor.web.site import Site

log = logging.getLogger(__name__)

LAST_SECOND = 8.5  # after a signal; Docker kills at ten


def serve(
    config: Config, host: str, port: int, beside: Callable[[Context], Awaitable[None]] | None = None
) -> None:
    """Until SIGTERM or SIGINT, or until `beside` returns."""
    planner = Planner()
    checked = check_config(config, planner)
    database = open_database(config.settings.database, "migrate")
    database.limit_waits(2 * config.settings.stalled_after.total_seconds())
    with only_server(database.file), _listen(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        context = Context(config, database, planner)
        service = Service(context, checked)
        guard = Guard(config.settings, database, host)
        if not (config.settings.token or guard.is_open_locally(config.public_url)):
            log.warning(
                "DRIFTBELL_TOKEN is not set, so a token was made; `driftbell token` prints it"
            )
        options = uvicorn.Config(
            create_app(Site(context, service.health, guard)),
            log_config=None,
            access_log=False,
            lifespan="off",
            server_header=False,
            proxy_headers=False,  # or X-Forwarded-For could pass a peer off as a trusted proxy
        )
        server = uvicorn.Server(options)
        web = threading.Thread(target=server.run, args=([listener],), daemon=True)
        web.start()
        log.info("serving %s, with the database %s", address, database.place)
        favour_the_clock()
        asyncio.run(_work(service, beside))
        server.should_exit = True
        web.join(1)
    database.close()
    log.info("stopped")


async def _work(service: Service, beside: Callable[[Context], Awaitable[None]] | None) -> None:
    leaving = service.context.leaving

    def leave() -> None:
        leaving.set()
        # Whatever still hangs by then loses nothing: runs resume, and the outbox is stored.
        timer = threading.Timer(LAST_SECOND, os._exit, [0])
        timer.daemon = True
        timer.start()

    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, leave)
    companion = asyncio.ensure_future(beside(service.context) if beside else leaving.wait())
    companion.add_done_callback(lambda _: leaving.set())
    await service.run()
    if companion.done():
        companion.result()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise InputError(
            f"cannot listen on {host}:{port} ({cause}); choose another --port"
        ) from None
    # Connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
