"""A monitor that runs the team's own command."""

import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from monitor.clock import now
from monitor.config.load import load_config
from monitor.errors import InputError
from tests.own_evals import BAD, CASES, junit, use
from tests.waiting import wait_for

COPY = 'cp results.* "$0"'


def harness(project, script, detect=None, **keys):
    command = ["sh", "-c", script, "{{output}}"]
    return use(project, harness={"command": command, **keys}, detect=detect or {})


def results(project, failing=(), **more):
    junit(project.folder, failing, name="results.xml", **more)


def priced(project, usd):
    rows = "".join(f"c{n},1,{usd / 10}\n" for n in range(10))
    (project.folder / "results.csv").write_text(f"case,correct,cost_usd\n{rows}")


def is_gone(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        return status.read_text().split()[2] == "Z"
    except OSError:
        return True


def test_failed_tests_have_still_measured_and_a_drop_alerts(project):
    harness(project, f'{COPY}; echo "<html>" > "$0/report.html"; exit 1')
    results(project)
    assert project.run(4)["verdict"] == "healthy"
    results(project, BAD)
    run = project.run(code=1)
    assert (run["graded"], run["accuracy"], run["problem"]) == (CASES, 0.6, None)
    assert "accuracy fell 40.0 points" in project.server.alerts[0]["title"]
    assert project.cli("run", "m", "--against", "1-4").code == 1


def test_a_doubt_is_confirmed_by_running_it_again(project):
    harness(project, COPY)
    results(project)
    project.run(6)
    results(project, range(4))
    assert project.run(code=1)["trigger"] == "confirm"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo no such task; echo sorry >&2; exit 4", "code 4: sorry; stdout: no such task"),
        ("yes chatter | head -c 3000000; echo the end", "chatter the end"),
        (f"{COPY}; kill -9 $$", "was ended by signal 9"),
        ("kill -PIPE $$", "was ended by signal 13"),  # not ignored, as Python would leave it
        ('head -c 500 results.xml > "$0/cut.xml"; echo disk full', "cut.xml"),
        ('echo "$DATABASE"', "//bell:[redacted]@db"),
        ('echo "$API_KEY [$DRIFTBELL_TOKEN]"', "[redacted] []"),
    ],
)
def test_one_that_leaves_no_whole_results_is_unmeasured(project, monkeypatch, script, words):
    monkeypatch.setenv("DRIFTBELL_TOKEN", "open-sesame")
    monkeypatch.setenv("DATABASE", "postgres://bell:pw0123456789@db/x")
    harness(project, script, env={"API_KEY": "sk-0123456789abcdef"})
    results(project)
    run = project.run(code=3)
    assert (run["verdict"], run["graded"]) == ("unmeasured", 0)
    assert words in run["problem"] and len(run["problem"]) < 1000


def test_a_report_from_long_ago_is_no_measurement(project, monkeypatch):
    harness(project, COPY)
    results(project)
    project.run()
    monkeypatch.setattr("monitor.running.harness.now", lambda: now() + timedelta(hours=1))
    assert "the results of run 1 again" in project.run(code=3)["problem"]


def test_no_shell_reads_its_arguments_and_its_folder_is_new(project):
    script = 'ls -A "$OUT" >> seen; printf %s "$1" >> seen; cp ../results.xml "$OUT"'
    command = ["sh", "-c", script, "-", "$HOME; {{other}} *"]
    (project.folder / "evals").mkdir()
    use(project, harness={"command": command, "cwd": "evals", "env": {"OUT": "{{ output }}"}})
    results(project)
    project.run(2)
    assert (project.folder / "evals/seen").read_text() == "$HOME; {{other}} *" * 2


@pytest.mark.parametrize(("env", "seen"), [({"LC_CTYPE": "C"}, "C"), ({"LANG": "C"}, "unset")])
def test_its_locale_is_the_one_that_it_was_given(project, monkeypatch, env, seen):
    for name in ("LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    harness(project, 'echo "[${LC_CTYPE-unset}]"', env=env)
    assert f"[{seen}]" in project.run(code=3)["problem"]


def test_a_secret_in_its_results_is_masked(project):
    harness(project, COPY, env={"API_KEY": "sk-0123456789abcdef"})
    results(project, [0], message="the key sk-0123456789abcdef was refused")
    project.run()
    exported = project.cli("export", "--replies").out
    assert "[redacted] was refused" in exported and "sk-0123" not in exported


def test_the_deadline_ends_its_whole_group_and_its_spending_still_counts(project):
    script = f"{COPY}; sleep 600 & echo $! > child; echo working; sleep 600"
    harness(project, script, timeout=0.5, budget={"daily_usd": 1})
    priced(project, 2)
    assert "stopped at its `timeout`" in project.run(code=3)["problem"]
    wait_for(lambda: is_gone(int((project.folder / "child").read_text())))
    assert "is spent" in project.run(code=3)["problem"]


@pytest.mark.parametrize("is_total", [False, True])
def test_it_starts_only_if_the_budget_has_room_for_a_run(project, is_total):
    budget = {"budget": {"daily_usd": 1}}
    project.config.update(budget if is_total else {})
    harness(project, f"{COPY}; echo >> starts", **({} if is_total else budget))
    priced(project, 0.6)
    assert project.run()["cost_usd"] == pytest.approx(0.6)
    assert "spent but for $0.40, and a run costs $0.60" in project.run(code=3)["problem"]
    assert (project.folder / "starts").read_text() == "\n"
    assert "is spent" in project.server.alerts[0]["title"]

    project.config["monitors"] = {"new": project.monitor}
    project.save(schedule="every 12h", renamed_from="m")
    assert "is spent" in project.run(name="new", code=3)["problem"]
    forecast = project.json("plan")
    assert forecast["monthly_cost_usd"] == pytest.approx(36) and not forecast["within_budget"]


def test_one_that_reports_no_cost_stops_until_its_cost_is_given(project):
    harness(project, COPY, budget={"daily_usd": 1})
    results(project)
    project.run()
    assert "add `cost_usd` to the harness" in project.run(2, code=3)["problem"]
    assert len(project.server.alerts) == 1
    project.save(harness=project.monitor["harness"] | {"cost_usd": 0.4})
    project.run(2)
    assert "is spent" in project.run(code=3)["problem"]


def test_a_run_counts_though_it_fails_or_its_worker_is_killed(project):
    script = "mkdir failed && exit 2; touch started; sleep 600"
    harness(project, script, budget={"daily_usd": 1}, cost_usd=0.4)
    project.run(code=3)
    worker = project.start("run", "m")
    wait_for((project.folder / "started").exists)
    worker.kill()
    worker.wait()
    assert "spent but for $0.20" in project.run(code=3)["problem"]


def test_check_finds_the_program_and_runs_nothing(project):
    harness(project, "touch started")
    assert project.json("check")["harnesses"] == ["m"]
    assert not (project.folder / "started").exists()
    project.save(harness={"command": ["pytest -q"]})
    assert "list each argument apart" in project.cli("check").err
    assert "cannot start the command (pytest -q: No such file" in project.run(code=3)["problem"]
    project.save(harness={"command": ["", "-q"]})
    assert "names no program" in project.cli("check").err


@pytest.mark.parametrize(
    ("monitor", "words"),
    [
        ({"harness": {"command": "pytest -q"}}, "no shell is used"),
        ({"harness": {"command": ["x"]}, "push": True}, "has both `harness` and `push`"),
        ({"harness": {"command": ["x"]}, "endpoint": "main"}, "has both `endpoint` and `harness`"),
        ({"harness": {"command": ["x"]}, "repeats": 3}, "takes no 'repeats'"),
        ({"push": True, "schedule": "@daily"}, "takes no 'schedule'"),
        ({"endpoint": "main", "only": "gpt"}, "takes no 'only'"),
        ({"push": False}, "'endpoint' is missing"),
    ],
)
def test_a_monitor_has_one_source_and_only_its_keys(project, monitor, words):
    project.monitor.clear()
    project.save(**monitor)
    with pytest.raises(InputError, match=words):
        load_config()


def test_a_harness_dies_with_its_worker_and_a_peer_runs_it_again(postgres, project, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", postgres.new_database())
    script = f"test -e first || {{ echo $$ $PPID $0 > new; mv new first; sleep 600; }}; {COPY}"
    harness(project, script, detect={"warmup": 2})
    results(project)
    project.save(schedule="every 1d")
    workers = [project.serve(wait=False), project.serve()]
    first = project.folder / "first"
    pid, parent, output = wait_for(lambda: first.exists() and first.read_text().split())
    dying, peer = sorted(workers, key=lambda worker: worker.pid != int(parent))
    dying.send_signal(signal.SIGKILL)
    dying.wait()
    wait_for(lambda: is_gone(pid) and not Path(output).exists())
    wait_for(lambda: peer.log().count("learning") == 2)
    assert [run["purpose"] for run in peer.finished()] == ["monitor", "monitor", "abandoned"]


DIES_AS_THE_HARNESS_STARTS = """
import asyncio, os, subprocess
from monitor.config.load import load_config
from monitor.running.harness import Command
from monitor.scratch import scratch

def start_and_die(*arguments, start=subprocess.Popen, **options):
    print(start(*arguments, **options).pid, flush=True)
    os._exit(0)

with scratch() as output:
    subprocess.Popen = start_and_die
    asyncio.run(Command(load_config(), "m").run(output))
"""


def test_a_harness_dies_with_a_worker_that_had_only_just_started_it(project):
    harness(project, "exec sleep 100")
    pid = int(subprocess.check_output([sys.executable, "-c", DIES_AS_THE_HARNESS_STARTS]))
    wait_for(lambda: is_gone(pid))


def test_a_command_endpoint_dies_with_its_worker_too(project):
    command = ["sh", "-c", "cat > request; echo $$ > new; mv new pid; sleep 600"]
    project.config["endpoints"]["main"] = {"api": "command", "command": command, "concurrency": 1}
    project.save()
    worker, file = project.start("run", "m"), project.folder / "pid"
    pid = wait_for(lambda: file.exists() and file.read_text().strip())
    worker.send_signal(signal.SIGKILL)
    wait_for(lambda: is_gone(pid))
