"""Who is working on a run, a probe's check or an alert, and which workers are alive.

A lease lapses unless it is renewed, and ends at once if its process dies.
"""

import os
import secrets
import socket
from datetime import timedelta
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, Update, update

from monitor.clock import now
from monitor.domain.alert import Alert
from monitor.domain.lease import Leased
from monitor.domain.probe import ProbeState
from monitor.domain.run import Run
from monitor.domain.worker import Worker
from monitor.store.tables import alerts, probes, runs, workers

KEYS = {Run: runs.c.id, ProbeState: probes.c.endpoint, Alert: alerts.c.id, Worker: workers.c.id}


class LeaseLostError(Exception):
    """Another worker has taken the work over."""


def is_held(work: Leased) -> bool:
    if work.owner is None or work.lease_until is None or work.lease_until <= now():
        return False
    space, pid, _ = work.owner.rsplit(" ", 2)
    return space != _process_space() or _is_alive(int(pid))


def new_owner() -> str:
    """New for each attempt, so that a worker which lost its lease can tell."""
    return f"{_process_space()} {os.getpid()} {secrets.token_hex(6)}"


def take(connection: Connection, work: Leased, length: timedelta) -> None:
    """The caller holds a lock, under which it has found the work free."""
    work.owner = new_owner()
    work.lease_until = now() + length
    connection.execute(_row(work).values(owner=work.owner, lease_until=work.lease_until))


def renew(connection: Connection, work: Leased, length: timedelta) -> None:
    """Extend the lease, and hold the row so that it cannot change hands before the commit."""
    work.lease_until = now() + length
    own = _row(work).filter_by(owner=work.owner)
    if not connection.execute(own.values(lease_until=work.lease_until)).rowcount:
        raise LeaseLostError


def release(connection: Connection, work: Leased) -> None:
    connection.execute(_row(work).filter_by(owner=work.owner).values(owner=None, lease_until=None))


def _row(work: Leased) -> Update:
    key = KEYS[type(work)]
    return update(key.table).where(key == getattr(work, key.name))


@cache
def _process_space() -> str:
    """Equal for two processes only if a process id means the same to both."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot[:8]}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
