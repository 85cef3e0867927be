"""Records release-0010/ by running a checkout of a5c9e28 on release-0010/project/.

python -m tests.compatibility.record_0010 PATH_TO_CHECKOUT
"""

from functools import partial
from pathlib import Path

from tests.compatibility import recording

# isort: split
from tests.compatibility import release
from tests.postgres import Postgres

save = partial(recording.save, release.AT_0010)
new_project = partial(recording.new_project, release.AT_0010, release.ProbedModel)

# The config as it was before the pause, the rename and the corrected grader.
EARLIER = {
    ", paused: true": "",
    "renamed: {": "former: {",
    ", renamed_from: former": "",
    "grader: contains": "grader: exact",
}


def live_a_history(project):
    server, config = project.server, Path("driftbell.yaml")
    final = earlier = config.read_text()
    for now, then in EARLIER.items():
        earlier = earlier.replace(now, then)
    config.write_text(earlier)
    recording.go_to_the_start()

    def run(name, times=1, code=0):
        for _ in range(times):
            recording.wait_hours(6)
            project.json("run", name, code=code)

    def probe_until(state):
        for endpoint in ("open", "closed"):
            for _ in range(60):
                recording.wait_hours(1 / 6)
                finished = project.cli("probe", "run", endpoint, "--json")
                if f'"state": "{state}"' in finished.out:
                    break
            else:
                raise AssertionError(finished)

    for name in ("steady", "accepted", "paused", "former", "regraded", "application"):
        run(name, 4)
    probe_until("steady")
    project.json("note", "deployed v2", "--monitor", "steady")
    server.word = "Blue"
    probe_until("changed")
    probe_until("steady")

    server.wrong = range(14)
    run("accepted", 3, code=1)
    project.json("baseline", "accept", "accepted")
    run("accepted", 3)
    run("former", code=1)
    server.wrong, server.dead_hooks = (), {"events"}
    project.json("note", "moved to the new region")

    config.write_text(final)
    assert project.json("regrade", "regraded")["regraded"]
    run("regraded")
    project.cli("run", "--all")  # which records the pause and the rename
    server.wrong = range(14)
    run("renamed", code=1)
    project.json("baseline", "accept", "renamed")
    project.json("baseline", "undo", "renamed")
    recording.leave(project)


def stored(project):
    return release.stored_values(project) | release.stored_since_0002(project, project.url)


def record_files():
    with new_project() as project:
        export = release.unpack(project, "export.csv", release.AT_0010)
        log = release.unpack(project, "probes.jsonl", release.AT_0010)
        of_runs, of_checks = (
            project.json("backtest", export),
            project.json("probe", "backtest", log),
        )
        save("backtest.json", {"runs": of_runs, "checks": of_checks})


if __name__ == "__main__":
    with new_project() as project:
        live_a_history(project)
        save("sqlite.json", stored(project))
        save("probes.jsonl", release.output(project, "probe", "export").encode())
        recording.save_sqlite(release.AT_0010, project)
    with Postgres() as postgres, new_project(postgres.new_database()) as project:
        live_a_history(project)
        save("postgres.json", stored(project))
        recording.save_postgres(release.AT_0010, project, postgres)
    record_files()
