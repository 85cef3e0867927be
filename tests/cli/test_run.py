import os
import socket
import subprocess
import sys
import time

import pytest


def test_a_run_stores_every_result_with_its_figures(on_both, server):
    server.wrong = {3}
    on_both.endpoint["metadata"] = {"checkpoint": "k3"}
    on_both.save(params={"seed": 1})
    run = on_both.run()
    assert (run["verdict"], run["trigger"], run["model_version"]) == (
        "learning",
        "manual",
        "fake-1",
    )
    assert (run["cases"], run["graded"], run["correct"], run["errors"]) == (40, 40, 39, 0)
    assert (run["input_tokens"], run["output_tokens"], run["cached_tokens"]) == (4000, 400, None)
    assert run["cost_usd"] == pytest.approx(0.08)
    assert run["cost_per_correct_usd"] == pytest.approx(0.08 / 39)
    assert run["metadata"] == {"checkpoint": "k3"}
    assert set(server.requests[0]["body"]) == {
        "model",
        "messages",
        "stream",
        "stream_options",
        "seed",
    }
    result = on_both.json("show", run["id"])["results"][3]
    assert (result["case"], result["correct"], result["output"]) == ("c3", False, "no idea")
    assert 'expected "3"' in on_both.cli("show", run["id"], "--failed").out


def test_a_drop_alerts_once_and_its_recovery_once(on_both, server, another_address):
    elsewhere = {"base_url": another_address(), "model": "backup"}
    on_both.config["endpoints"]["other"] = on_both.endpoint | elsewhere
    on_both.config["monitors"]["spare"] = {"endpoint": "other", "evalset": "cases.jsonl"}
    on_both.save()
    on_both.run(4, "spare")
    on_both.run(3)
    server.wrong, server.version = range(16), "fake-2"
    first_bad = on_both.run(code=1)
    on_both.run(code=1)
    (alert,) = server.alerts_of("failure")
    assert alert["title"] == "m: accuracy fell 40.0 points (100.0% -> 60.0%)"
    for fact in (
        "95% interval is -",
        f"Since run {first_bad['id']}",
        "fake-1 -> fake-2",
        "and 13 more",
        "spare, 100.0%",
    ):
        assert fact in alert["message"]
    server.wrong = ()
    recovered = on_both.run()
    assert len(server.alerts_of("success")) == 1
    (incident,) = [one for one in on_both.json("incidents") if one["metric"] == "accuracy"]
    assert (incident["since_run"], incident["resolved_run"]) == (first_bad["id"], recovered["id"])
    assert "Had always passed, and failed as of" in on_both.cli("incidents", incident["id"]).out


def test_suspicious_evidence_is_confirmed_at_once(project, server):
    project.run(6)
    server.wrong = range(4)
    assert project.run(code=1)["trigger"] == "confirm"
    assert "confirmed by 1 more run" in server.alerts_of("failure")[0]["message"]


def test_failed_calls_are_shown_and_judged_but_are_not_wrong_answers(project, server):
    project.write_cases(range(10))
    server.status = lambda number: 500 if number < 4 else 200
    run = project.run()
    assert (run["accuracy"], run["graded"], run["errors"]) == (1, 6, 4)
    assert [one["metric"] for one in project.run(code=1)["incidents"]] == ["errors"]
    assert "HTTP 500: it broke" in server.alerts_of("failure")[0]["message"]


@pytest.mark.parametrize(("status", "most_calls"), [(401, 8), (402, 8), (500, 20)])
def test_a_broken_endpoint_ends_the_run_early_and_is_not_zero_percent(
    project, server, status, most_calls
):
    server.status = lambda _: status
    run = project.run(code=3)
    assert (run["verdict"], run["accuracy"], run["errors"]) == ("unmeasured", None, 40)
    assert f"HTTP {status}" in run["problem"]
    assert len(server.requests) <= most_calls


def test_a_dead_endpoint_alerts_on_the_second_run_and_resolves(project, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.endpoint["base_url"] = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        project.save()
        project.run(3, code=3)
    (alert,) = server.alerts_of("failure")
    assert "cannot connect" in alert["message"]
    project.endpoint["base_url"] = server.url
    project.save()
    project.run()
    assert len(server.alerts_of("success")) == 1


def test_a_budget_stops_spending_across_processes_and_alerts_once(on_both, server):
    on_both.endpoint["budget"] = {"daily_usd": 0.1}  # a call costs 0.002
    on_both.save()
    on_both.run()
    assert "budget" in on_both.run(3, code=3)["problem"]
    assert len(server.requests) in (50, 51)
    assert [alert["type"] for alert in server.alerts] == ["warning"]


def test_a_judge_is_recorded_apart_and_its_budget_holds(project, server):
    project.config["endpoints"]["big"] = project.endpoint | {"budget": {"monthly_usd": 0.01}}
    project.save(evalset={"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "big"}})
    run = project.run(code=3)
    assert run["ungraded"] >= 5
    assert run["judge_cost_usd"] == pytest.approx(0.01, abs=0.0021)


def test_monitors_keep_to_the_endpoints_concurrency(project, server):
    server.before_reply = lambda _: time.sleep(0.01)
    project.endpoint["concurrency"] = 3
    project.save(repeats=2)
    run = project.run()
    assert (run["cases"], run["graded"]) == (40, 80)
    assert server.most_in_flight <= 3


def test_text_that_databases_refuse_is_still_saved(on_both, server):
    server.wrong, server.wrong_text = {0}, "a\x00b\ud800c\u2028d\x1b[31m"
    run = on_both.run()
    assert on_both.json("show", run["id"])["results"][0]["output"] == "ab\ufffdc\u2028d\x1b[31m"
    assert "\x1b" not in on_both.cli("show", run["id"]).out


def test_a_key_that_the_server_echoes_is_stored_nowhere(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "sk-very-secret-12345")
    project.endpoint["api_key"] = "${MY_KEY}"
    project.save()
    server.script = [(401, {}, f'{{"error": {{"message": "bad key {key}"}}}}'.encode())] * 30
    printed = [project.cli("run", "m") for _ in range(2)]
    assert "bad key [redacted]" in server.alerts[0]["message"]
    assert key not in str((printed, server.alerts))
    assert not any(key.encode() in file.read_bytes() for file in project.folder.iterdir())


def test_blind_text_is_held_back_and_a_dev_run_enters_no_baseline(project, server):
    server.wrong_text = "a secret reply"
    project.save(evalset={"cases": "cases.jsonl", "blind": 1})
    run = project.regress()
    for command in (["show", run["id"], "--json"], ["export", "--replies"], ["case", "m", "c1"]):
        assert "secret" not in project.cli(*command).out
        assert "secret" in project.cli(*command, "--reveal").out
    assert "secret" not in str(server.alerts)
    project.save(evalset={"cases": "cases.jsonl", "blind": 0.5})
    baseline = project.json("baseline", "show", "m")["runs"]
    assert 5 < project.json("run", "m", "--split", "dev")["cases"] < 35
    assert project.json("baseline", "show", "m")["runs"] == baseline


def test_the_environment_alone_defines_a_monitor(project, server, monkeypatch):
    (project.folder / "driftbell.yaml").unlink()
    monkeypatch.setenv("DRIFTBELL_BASE_URL", server.url)
    monkeypatch.setenv("DRIFTBELL_MODEL", "fake")
    run = project.run(name="default")
    assert (run["evalset"], run["graded"], run["cost_usd"]) == ("builtin:core", 200, None)


def test_check_tries_a_few_cases_and_estimates_the_month(project, server):
    project.save(schedule="every 6h")
    assert project.json("check")["monthly_cost_usd"] == pytest.approx(0.08 * 120, rel=0.02)
    assert len(server.requests) == 4  # one is asked again, to find a cache
    server.status = lambda _: 401
    assert project.cli("check").code == 3


@pytest.mark.parametrize(
    "provider", ["openai", "anthropic", "gemini", "kimi", "deepseek", "litellm"]
)
def test_init_writes_a_config_that_is_valid(project, server, provider):
    assert project.cli("init").code == 2
    assert (
        project.cli("init", "--force", "--provider", provider, "--base-url", server.url).code == 0
    )
    assert project.cli("check", "--cases", 0).code == 0


def test_a_restart_with_other_weights_shows_within_the_run(project, server):
    def status(_):
        size = 8 if len(server.requests) < 11 else 4
        server.pages["/v1/models"] = {"data": [{"id": "fake", "meta": {"size": size}}]}
        return 503 if len(server.requests) == 11 else 200

    status(None)
    server.status = status
    project.endpoint.update(concurrency=1, retries=1)
    project.save(detect={"warmup": 0})
    served = {one["weights"]: one["share"] for one in project.run()["served"]}
    assert served == {"size:4": 0.75, "size:8": 0.25}


@pytest.mark.parametrize(
    ("command", "wrong", "code"),
    [
        (["run", "m"], (), 0),
        (["run", "m", "--json"], (), 0),
        (["run", "m"], range(16), 1),
        (["export"], (), 0),
    ],
)
def test_a_reader_that_leaves_early_does_not_change_the_exit_code(
    project, server, command, wrong, code
):
    project.run(3)
    server.wrong = wrong
    read_end, write_end = os.pipe()
    os.close(read_end)  # as `| head` does
    with os.fdopen(write_end, "w") as closed_pipe:
        finished = subprocess.run(
            [sys.executable, "-m", "monitor", *command],
            stdout=closed_pipe,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert finished.returncode == code
    assert b"BrokenPipe" not in finished.stderr
