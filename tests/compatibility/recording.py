"""What the scripts that record a release share. Importing it switches to the release's code.

A failing test is never a reason to record again: users' files are not made again either.
"""

import gzip
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path

# Long ago, so that the tests already meet all that age does to alerts, leases and budgets.
START = datetime(2025, 1, 6, 9, tzinfo=UTC)
CHECKOUT = Path(sys.argv[1]).resolve()
CLOCK_MODULE = "clock" if (CHECKOUT / "monitor/clock.py").exists() else "store.database"
CLOCK = f"""
import datetime, os, monitor.{CLOCK_MODULE} as clock
clock.now = lambda: datetime.datetime.now(datetime.UTC) - datetime.timedelta(
    seconds=float(os.environ.get("SECONDS_AGO", 0))
)
"""
sys.path.insert(0, str(CHECKOUT))
sys.dont_write_bytecode = True
exec(CLOCK, {})
assert Path(sys.modules["monitor"].__file__).is_relative_to(CHECKOUT)
for name in [name for name in os.environ if name.startswith("DRIFTBELL_")]:
    del os.environ[name]

from monitor.store import facts  # noqa: E402
from monitor.store.migrate import open_database  # noqa: E402
from tests.compatibility import release  # noqa: E402
from tests.project import Project  # noqa: E402


def save(fixtures, name, content):
    data = content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()
    for private in (f"{socket.gethostname()}/", tempfile.gettempdir(), str(CHECKOUT)):
        assert private.encode() not in data, f"{name} holds {private}"
    (fixtures / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


@contextmanager
def new_project(fixtures, model, url=None):
    with tempfile.TemporaryDirectory() as folder, model() as server, chdir(folder):
        project = Project(Path(folder), server)
        release.copy_files(project, fixtures)
        (project.folder / "sitecustomize.py").write_text(CLOCK)
        project.url = url or f"sqlite:///{folder}/driftbell.db"
        os.environ.update(
            DRIFTBELL_DATABASE_URL=project.url,
            FAKE_ADDRESS=server.address,
            HTTP_PROXY=server.address,
            NO_PROXY="127.0.0.1",
            PYTHONPATH=f"{CHECKOUT}{os.pathsep}{folder}",
            PYTHONDONTWRITEBYTECODE="1",
            SECONDS_AGO="0",
        )
        try:
            yield project
        finally:
            project.stop_all()


def go_to_the_start():
    os.environ["SECONDS_AGO"] = str((datetime.now(UTC) - START).total_seconds())


def wait_hours(hours):
    os.environ["SECONDS_AGO"] = str(float(os.environ["SECONDS_AGO"]) - hours * 3600)


def leave(project):
    """Come back to today, with a token in the database and no name of this machine."""
    # `serve` makes a token only beyond loopback, where this script should not listen.
    database = open_database(project.url, "write")
    with database.write() as connection:
        facts.set_default(connection, facts.TOKEN, "not-a-secret")
    database.close()
    release.execute(project.url, "UPDATE runs SET owner = 'host 1 a' WHERE owner IS NOT NULL")
    os.environ["SECONDS_AGO"] = "0"


def save_sqlite(fixtures, project):
    """With the files that a user may have made from it."""
    project.json("db", "backup", "backup.db")
    save(fixtures, "backup.db", Path("backup.db").read_bytes())
    export = release.output(project, "export", "--replies", "--reveal")
    save(fixtures, "export.csv", export.encode())
    baseline = fixtures / "project/baseline.json"
    release.output(project, "baseline", "export", "steady", "-o", baseline)
    # Free pages would still hold the leases' host name.
    release.execute(project.url, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    save(fixtures, "sqlite.db", Path("driftbell.db").read_bytes())


def save_postgres(fixtures, project, postgres):
    command = [postgres.binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges"]
    dump = subprocess.check_output([*command, project.url])
    # Backslash commands are for psql alone.
    save(fixtures, "postgres.sql", re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump))
