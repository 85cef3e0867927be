"""Helpers for tests that involve other processes."""

import socket
import time
from contextlib import suppress

import httpx


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=90, every=0.05):
    """The first truthy value of `condition()`. The limit only keeps a broken test from hanging."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still waiting after {seconds} s"
        time.sleep(max(every, min(waited / 4, 0.3)))  # asking costs the service's time too
    return value


def wait_until_healthy(service):
    """`service` is a `driftbell serve` process, with its `http` client and its `log()`."""

    def is_up():
        assert service.poll() is None, service.log()
        with suppress(httpx.TransportError):
            return service.http.get("/healthz").is_success

    wait_for(is_up)
