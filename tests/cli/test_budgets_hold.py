"""A budget holds through timeouts, retries, crashes and processes that spend at once."""

import threading

import pytest

from monitor.asking.plan import Planner
from monitor.clock import now
from monitor.config.load import load_config
from monitor.errors import InputError
from monitor.store import spend
from monitor.store.migrate import open_database
from tests.fakes import chunk, events
from tests.waiting import wait_for

CALL = 0.002  # in USD, at the fake server
CAP, CAPPED_CALL = 4000, 0.4


@pytest.fixture
def hanging(server):
    """Holds back the replies for which `hanging.when()` is true, until the test ends."""
    gate = threading.Event()
    gate.when = lambda: True
    server.before_reply = lambda number: gate.when() and gate.wait()
    yield gate
    gate.set()


def counted():
    with open_database(load_config().settings.database, "read").read() as connection:
        return sum(spend.month_so_far(connection, None, now().date()).values())


def test_a_timeout_counts_at_its_cap(project, server, hanging):
    project.endpoint.update(timeout=0.2, budget={"daily_usd": 3 * CAPPED_CALL})
    project.save(params={"max_tokens": CAP})
    assert "is spent" in project.run(code=3)["problem"]
    assert counted() == pytest.approx(3 * CAPPED_CALL, rel=0.01)


def test_a_gateways_quick_timeouts_do_not_count_at_the_cap(project, server):
    project.endpoint["budget"] = {"daily_usd": 3 * CAPPED_CALL}
    project.save(params={"max_tokens": CAP})
    server.status = lambda number: 504
    assert "is spent" not in project.run(code=3)["problem"]
    assert counted() < len(server.requests) * CAPPED_CALL / 4


def test_a_call_with_a_vast_cap_holds_up_no_other_endpoint(project, server, hanging):
    project.config["budget"] = {"daily_usd": 1}
    project.config["endpoints"]["dear"] = project.endpoint
    dear = {"endpoint": "dear", "evalset": "cases.jsonl", "params": {"max_tokens": 100_000}}
    project.config["monitors"]["dear"] = dear
    project.save(params={"max_tokens": 20})
    hanging.when = lambda: len(server.requests) == 2
    project.start("run", "dear")
    wait_for(lambda: len(server.requests) == 2)
    assert project.start("run", "m").wait(60) == 0


def test_each_retry_needs_room(project, server):
    project.endpoint.update(retries=5, budget={"daily_usd": 2 * 0.04})
    project.write_cases([1])
    project.save(params={"max_tokens": 400})
    server.script = [(200, {}, events(chunk(content="half")))] * 6
    assert "is spent" in project.run(code=3)["problem"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("params", [{"max_tokens": CAP}, {}])
def test_a_crash_loop_keeps_to_the_budget(project, server, hanging, params):
    project.endpoint.update(timeout=CAP / 100, budget={"daily_usd": 3 * CAPPED_CALL})
    project.save(params=params)
    for calls in range(3):
        run = project.start("run", "m")
        wait_for(lambda calls=calls: len(server.requests) > calls)
        run.kill()
        run.wait()
    hanging.set()
    assert "is spent" in project.run(code=3)["problem"]
    assert len(server.requests) == 3


def test_a_crash_loses_little_of_a_large_budget(project, server, hanging):
    project.endpoint["budget"] = {"daily_usd": 100}
    project.save(params={"max_tokens": CAP})
    hanging.when = lambda: len(server.requests) > 5
    run = project.start("run", "m")
    wait_for(lambda: server.in_flight == 8)
    run.kill()
    run.wait()
    assert len(server.requests) * CALL <= counted() + 1e-9 < 50 * CALL


def test_processes_share_the_total(on_both, server):
    on_both.config["budget"] = {"daily_usd": 60 * CALL}
    for name in "abc":
        on_both.config["endpoints"][name] = on_both.endpoint
        on_both.config["monitors"][name] = {"endpoint": name, "evalset": "cases.jsonl"}
        on_both.config["monitors"][name]["params"] = {"max_tokens": 20}
    on_both.save()
    on_both.json("db", "upgrade")
    all_have_begun = threading.Barrier(3)
    server.before_reply = lambda number: len(server.requests) <= 3 and all_have_begun.wait(60)
    for run in [on_both.start("run", name) for name in "abc"]:
        run.wait(90)
    assert len(server.requests) == 60
    assert counted() == pytest.approx(60 * CALL)


def test_one_write_holds_the_money_of_many_calls(project, monkeypatch):
    holds, save_hold = [], spend.save_hold
    monkeypatch.setattr(spend, "save_hold", lambda *given: holds.append(save_hold(*given)))
    monkeypatch.setattr("monitor.running.runner.GATHER_SECONDS", 60)
    project.run()
    assert not holds
    project.endpoint["budget"] = {"daily_usd": 100}
    project.save(repeats=3)
    assert project.run()["graded"] == 120
    assert len(holds) < 20


def test_a_price_that_turns_out_unknown_stops_the_endpoint(project, server):
    del project.endpoint["price"]
    project.endpoint["model"] = "deepseek-chat"
    project.config["budget"] = {"daily_usd": 100}
    project.save()
    server.version = "/models/own-copy.gguf"
    problem = project.run(code=3)["problem"]
    assert "cannot count 'main'" in problem and "add `price" in problem
    assert len(server.requests) == 1
    assert counted() > 0


def test_an_application_that_fails_to_report_a_cost_counts_at_its_usual_one(project, server):
    project.config["endpoints"]["main"] = {
        "api": "http",
        "url": server.url,
        "body": {"question": "{{input}}"},
        "reply": {"text": "text", "cost_usd": "usd"},
        "budget": {"daily_usd": 1},
    }
    project.save()
    server.script = [(200, {}, b'{"text": "1", "usd": 0.25}')] + [(200, {}, b'{"text": "1"}')] * 40
    assert "is spent" in project.run(code=3)["problem"]
    assert len(server.requests) == 4


def test_a_tier_with_no_listed_price_cannot_be_budgeted(project):
    endpoint = {"base_url": "https://api.groq.com/openai/v1", "model": "openai/gpt-oss-120b"}
    project.config["endpoints"]["main"] = endpoint | {"budget": {"daily_usd": 1}}
    project.save(params={"service_tier": "priority"})
    with pytest.raises(InputError, match="price of the tier 'priority'"):
        Planner().plan(load_config(None), "m")
