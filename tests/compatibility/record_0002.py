"""Records release-0002/ by running a checkout of 3525fc5 on release-0002/project/.

python -m tests.compatibility.record_0002 PATH_TO_CHECKOUT
"""

import itertools
import threading
from functools import partial
from pathlib import Path

from tests.compatibility import recording

# isort: split
from monitor.config.settings import Settings
from tests.compatibility import release
from tests.postgres import Postgres
from tests.waiting import wait_for

save = partial(recording.save, release.AT_0002)
new_project = partial(recording.new_project, release.AT_0002, release.Model)

# In order: those that change something come last.
COMMANDS = """\
history --json
history --csv
show {mixed} --reveal --json
show {good} --json
versions --json
versions --csv
case steady c1 --json
compare {good} {good} --json
compare {before} {bad} --json
compare {bad} {before} --json
compare {good} {mixed} --json
rank --json
incidents --json
incidents {open} --json
alerts list --json
baseline show steady --json
baseline export steady --json
backtest --json
backtest --monitor legacy --sensitivity low
backtest --monitor legacy --sensitivity normal
backtest --monitor legacy --sensitivity high
export
export --replies
token --json
evalset list --json
evalset show steady --cases --reveal --json
evalset generate reasoning --seed 1 --json
init --config new.yaml --json
init --config new.yaml --force --provider openai
init --config new.yaml --force --provider azure
init --config new.yaml --force --provider anthropic
init --config new.yaml --force --provider gemini
init --config new.yaml --force --provider kimi
init --config new.yaml --force --provider deepseek
init --config new.yaml --force --provider openrouter
init --config new.yaml --force --provider groq
init --config new.yaml --force --provider vllm
init --config new.yaml --force --provider ollama
init --config new.yaml --force --provider llama.cpp
check steady --json
alerts test --json
db upgrade --json
db backup copy.db --json
import imported.csv --json
run steady --split all --json
run steady --split dev --json
run steady --against baseline.json --json
ack {open} --json
silence steady --for 2h --json
baseline accept broken --json
baseline set steady {good} --json
show 9999 --json
run nothing --json
history --no-such-flag"""
REQUESTS = """\
GET /healthz
GET /openapi.json
GET /api/v1/runs
GET /api/v1/runs?limit=1&format=csv
GET /api/v1/runs?monitor=nothing
GET /api/v1/runs/{mixed}?reveal=true
GET /api/v1/runs/{good}
GET /api/v1/runs/9999
GET /api/v1/incidents
GET /api/v1/incidents/{open}
GET /api/v1/monitors
GET /api/v1/versions
GET /api/v1/versions?format=csv
GET /api/v1/compare?a={before}&b={bad}
GET /api/v1/rank
GET /api/v1/monitors/steady/cases/c1
GET /api/v1/monitors/steady/baseline
GET /api/v1/monitors/steady/baseline/export
GET /api/v1/alerts
GET /
GET /?page=2
GET /monitors/steady
GET /incidents
GET /incidents?before={open}
GET /incidents/{open}
GET /incidents/{resolved}?reveal=true
GET /runs?monitor=steady&model_version=fake-2&after={good}
GET /runs/{good}?reveal=true
GET /runs/{good}?page=2
GET /cases?monitor=steady&case=c2&reveal=true
GET /versions
GET /versions/fake-2?monitor=steady
GET /compare?a=version:fake-1&b=version:fake-2&monitor=steady
GET /rank?weight=even=3
GET /alerts
GET /signin
POST /signin
POST /actions/ack
POST /actions/silence
POST /actions/accept
POST /actions/run
POST /actions/signout
POST /api/v1/incidents/{open}/ack
POST /api/v1/monitors/steady/silence {{"for": "2h"}}
POST /api/v1/monitors/broken/baseline/accept {{"metric": "accuracy"}}
POST /api/v1/monitors/steady/baseline/set {{"runs": ["{good}"]}}
POST /api/v1/monitors/steady/run"""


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


def record_surface(ids):
    surface = {"ids": ids, "commands": release.commands()}
    surface["variables"] = [f"DRIFTBELL_{name.upper()}" for name in Settings.model_fields]
    with new_project() as project:
        release.load_database(project.url)
        lines = COMMANDS.format(**ids).splitlines()
        surface["outputs"] = {line: release.shape_of_command(project, line) for line in lines}
    with new_project() as project:
        surface["restore"] = project.json("db", "restore", release.unpack(project, "backup.db"))
    with new_project() as project:
        release.load_database(project.url)
        service = release.serve_until_idle(project)
        surface |= {"routes": release.routes(service), "metrics": release.metrics(service)}
        lines = REQUESTS.format(**ids).splitlines()
        surface["responses"] = {line: release.shape_of_request(service, line) for line in lines}
    save("surface.json", surface)


if __name__ == "__main__":
    ids = record_sqlite()
    assert record_postgres() == ids
    record_sets_and_backtest()
    record_surface(ids)
