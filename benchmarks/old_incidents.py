"""The time and memory that pages and chores take beside many old incidents, on SQLite.

python -m benchmarks.old_incidents [INCIDENTS]
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import insert

from monitor.alerts.reminders import alert_on_overdue, remind
from monitor.clock import now
from monitor.history.digest import digest_of
from monitor.store import tables
from monitor.store.database import Database
from tests.fakes import FakeServer
from tests.old_incidents import add_old_incidents
from tests.project import Project
from tests.web.in_process import client_of


def add_events(database: Database, count: int) -> None:
    """The webhook has heard each of them open and end."""
    shared = {"channel": "gate", "monitor": "m", "type": "info", "title": "", "footer": ""}
    times = dict.fromkeys(("created_at", "next_attempt_at"), now())
    rows = [
        {**shared, **times, "state": "delivered", "attempts": 1, "incident_id": n, "event": event}
        for n in range(1, count + 1)
        for event in ("incident.opened", "incident.resolved")
    ]
    with database.write() as connection:
        connection.execute(insert(tables.alerts), rows)


def measure(name: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{name:28} {1000 * min(times):7.0f} ms of CPU, peak so far {peak:4.0f} MB")


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    with tempfile.TemporaryDirectory() as folder, FakeServer() as server:
        os.chdir(folder)
        project = Project(Path(folder), server)
        project.config["alerts"]["gate"] = {"webhook": f"http://{server.address}/hook/gate"}
        project.save()
        project.run(3)
        with client_of(project, token=None) as client:
            database, config = client.site.context.database, client.site.context.config
            add_old_incidents(database, count)
            add_events(database, count)

            def digest() -> None:
                with database.read() as connection:
                    digest_of(connection, config, "ops", now() - timedelta(days=1000), now())

            measure("a run", project.run)
            measure("reminders and catching up", partial(remind, database, config))
            measure("overdue monitors", partial(alert_on_overdue, database, config, timedelta()))
            for path in (
                *("/", "/incidents", "/incidents/1", "/metrics", "/api/v1/incidents?monitor=m"),
                *("/api/v1/monitors/m/health", "/monitors/m"),
            ):
                measure(path, lambda path=path: client.get(path).raise_for_status())  # type: ignore[misc]
            measure("a digest of them all", digest)


if __name__ == "__main__":
    main()
