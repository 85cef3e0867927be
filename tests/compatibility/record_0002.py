"""Records release-0002/ by running a checkout of 3525fc5 on release-0002/project/.

python -m tests.compatibility.record_0002 PATH_TO_CHECKOUT
"""

import itertools
import threading
from functools import partial
from pathlib import Path

from tests.compatibility import recording

# isort: split
from tests.compatibility import release
from tests.postgres import Postgres
from tests.waiting import wait_for

save = partial(recording.save, release.AT_0002)
new_project = partial(recording.new_project, release.AT_0002, release.Model)


def live_a_history(project):
    """Returns the ids of some runs and incidents, for commands to name."""
    server, ids = project.server, {}
    recording.go_to_the_start()

    def run(name, times=1, code=0):
        for _ in range(times):
            recording.wait_hours(6)
            last = project.json("run", name, code=code)
        return last

    for wanted in (3, 4):  # the warm-up, then a scheduled run
        service = project.serve()
        wait_for(lambda: len(service.finished("steady")) == wanted)  # noqa: B023
        service.terminate()
        service.wait()
        recording.wait_hours(6)
    server.version = "fake-2"
    run("steady", 4)
    server.wrong = range(14)
    ids["resolved"] = run("steady", code=1)["incidents"][0]["id"]
    project.json("ack", ids["resolved"])
    server.wrong = ()
    ids["good"] = run("steady", 6)["id"]
    project.json("run", "steady", "--against", ids["good"])
    project.json("run", "steady", "--split", "dev")
    project.json("baseline", "set", "mixed", run("mixed")["id"])
    ids["mixed"] = run("mixed")["id"]
    project.json("import", "imported.csv")
    ids["before"] = run("broken", 10)["id"]
    server.wrong, server.dead_hooks = range(14), {"flaky"}
    bad = run("broken", code=1)
    ids |= {"bad": bad["id"], "open": bad["incidents"][0]["id"]}

    server.wrong, asked, killed = (), itertools.count(), threading.Event()
    server.before_reply = lambda number: next(asked) >= 10 and killed.wait()
    process = project.start("run", "interrupted")
    [interrupted] = wait_for(
        lambda: (
            project.cli("history", "--monitor", "interrupted").code == 0
            and project.json("history", "--monitor", "interrupted")
        )
    )
    wait_for(lambda: len(project.json("show", interrupted["id"])["results"]) == 10, every=0.5)
    process.kill()
    process.wait()
    killed.set()
    ids["interrupted"] = interrupted["id"]

    recording.leave(project)
    return ids


def record_sqlite():
    with new_project() as project:
        ids = live_a_history(project)
        save("sqlite.json", release.stored_values(project))
        recording.save_sqlite(release.AT_0002, project)
    return ids


def record_postgres():
    with Postgres() as postgres, new_project(postgres.new_database()) as project:
        ids = live_a_history(project)
        save("postgres.json", release.stored_values(project))
        recording.save_postgres(release.AT_0002, project, postgres)
    return ids


def record_sets_and_backtest():
    with new_project() as project:
        files = sorted(f"formats/{path.name}" for path in Path("formats").iterdir())
        names = [one["name"].removeprefix("builtin:") for one in project.json("evalset", "list")]
        own = {one: release.identity(project, one) for one in (*files, "steady", "mixed")}
        builtin = {name: release.builtin_identity(project, name) for name in names}
        save("sets.json", {"own": own, "builtin": builtin})
        release.unpack(project, "export.csv")
        of_the_file = project.json("backtest", "export.csv")
        added = project.json("import", "export.csv")
        stored = project.json("backtest")
        save("backtest.json", {"file": of_the_file, "added": added, "stored": stored})


if __name__ == "__main__":
    assert record_sqlite() == record_postgres() == release.IDS
    record_sets_and_backtest()
