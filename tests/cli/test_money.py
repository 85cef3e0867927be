"""The budget over all endpoints, and the forecasts of `check` and `plan`."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
import yaml

from benchmarks.plan_accuracy import expected_and_taken
from monitor.asking.budget import OverBudgetError
from monitor.asking.metered import Endpoints
from monitor.clock import now
from monitor.config.endpoint import Budget
from monitor.config.load import load_config
from monitor.domain.message import Message
from monitor.domain.probe import Check, Reading
from monitor.domain.request import Request
from monitor.store import probes
from monitor.store.migrate import open_database

CALL, RUN = 0.002, 0.08  # in USD, at the fake server


def add_second(project, **endpoint):
    project.config["endpoints"]["other"] = project.endpoint | endpoint
    project.config["monitors"]["n"] = project.monitor | {"endpoint": "other"}
    project.save()


async def spend_all(endpoints, config):
    async def ask_until_spent(name):
        endpoint = await endpoints.get(config, name)
        with pytest.raises(OverBudgetError, match="all endpoints"):
            for _ in range(200):
                await endpoint.ask(Request([Message.of("user", "Say 1")]), lambda: True)

    await asyncio.gather(*map(ask_until_spent, [*config.endpoints] * 4))


def test_the_total_holds_across_endpoints_and_restarts_and_alerts_once(on_both, server):
    on_both.write_cases(range(8))
    on_both.config["budget"] = {"monthly_usd": 10 * CALL}
    add_second(on_both)
    on_both.run()
    assert "$0.020 for all endpoints is spent" in on_both.run(name="n", code=3)["problem"]
    on_both.run(code=3)
    assert len(server.requests) in (10, 11)
    assert [alert["type"] for alert in server.alerts] == ["warning"]


def test_the_total_holds_for_calls_at_once_and_follows_a_reload(project, server):
    project.config["budget"] = {"daily_usd": 20 * CALL}
    add_second(project)
    config = load_config()
    database = open_database(config.settings.database, "write")

    async def spend_twice():
        endpoints = Endpoints(database)
        await spend_all(endpoints, config)
        assert len(server.requests) in (20, 21)
        await spend_all(endpoints, replace(config, budget=Budget(daily_usd=30 * CALL)))
        await endpoints.close()

    asyncio.run(spend_twice())
    assert len(server.requests) in (30, 31)


def test_a_judge_counts_toward_the_total_and_a_free_endpoint_goes_on(project, server):
    project.config["budget"] = {"daily_usd": 5 * CALL}
    add_second(project, price={"input": 0, "output": 0})
    judged = {"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "main"}}
    project.config["monitors"]["judged"] = {"endpoint": "other", "evalset": judged}
    project.save()
    assert project.run(name="judged", code=3)["judge_cost_usd"] == pytest.approx(0.01, abs=0.0021)
    assert project.run(name="n")["graded"] == 40


def test_an_endpoint_with_no_price_is_refused_under_the_total(project, server):
    project.config["budget"] = {"monthly_usd": 300}
    project.save(schedule="every 6h")
    add_second(project, price=None)
    judged = {"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "other"}}
    project.save(evalset=judged)
    for command in ("check", "run n", "run m", "probe compare main other"):
        refused = project.cli(*command.split())
        assert refused.code == 2
        assert "endpoints.other: the budget for all endpoints needs a price" in refused.err
    service = project.serve(wait=False)
    assert service.wait(60) == 2 and "add `price: {input" in service.log()
    assert not server.requests
    report = project.json("plan")
    assert (report["unpriced"], report["monthly_cost_usd"]) == (["other"], None)


def test_check_adds_up_an_endpoints_monitors_and_then_everything(project):
    project.endpoint["budget"] = {"monthly_usd": 4}  # each monitor takes 30 runs, or $2.40
    project.save(schedule="@daily")
    assert project.json("check")["warnings"] == []
    project.config["monitors"]["twin"] = project.monitor
    project.config["budget"] = {"monthly_usd": 7}
    add_second(project, budget=None)
    total, own = project.json("check")["warnings"]
    assert "$7.00 for all endpoints: they need $7.2" in total
    assert "$4.00 for 'main': they need $4.8" in own
    assert "twin" in project.json("check", "m")["monitors"][0]["warnings"][1]


def test_check_counts_an_endpoints_judging_and_its_probe(project):
    add_second(project, budget={"monthly_usd": 2.5}, probe={"every": "1d"})
    grader = {"type": "judge", "endpoint": "other"}
    project.save(schedule="@daily", evalset={"cases": "cases.jsonl", "grader": grader})
    warnings = " ".join(project.json("check", code=3)["warnings"])
    assert "for 'other': they need $3.36 (m $2.40, the probe of other $0.96)" in warnings


def test_plan_calls_nothing_and_goes_by_history_once_there_is_some(project, server):
    project.endpoint["probe"] = {"every": "1h"}
    project.save(schedule="every 6h")
    (before,) = project.json("plan")["monitors"]
    assert (before["cost_source"], before["detection_source"]) == ("estimate", "estimate")
    assert not server.requests and not (project.folder / "driftbell.db").exists()
    project.run(2)
    reading = Reading(state="steady", signals=["logprobs"])
    with open_database(load_config().settings.database, "write").write() as connection:
        probes.add_check(
            connection, Check(endpoint="main", time=now(), cost_usd=0.01, reading=reading)
        )
    (after,) = project.json("plan")["monitors"]
    assert (after["cost_source"], after["detection_source"]) == ("history", "history")
    assert after["monthly_cost_usd"] == pytest.approx(120 * RUN + 720 * 0.01)
    assert after["swap_hours"] == 1.5 < before["swap_hours"]
    small, large = after["drops"]
    assert large["hours_with_probe"] < large["hours"] < small["hours"]
    project.endpoint["price"] = {"input": 20, "output": 200}
    project.save(repeats=2)
    assert project.json("plan")["monitors"][0]["cost_per_run_usd"] == pytest.approx(4 * RUN)


def test_plan_needs_no_key_and_says_when_a_set_is_too_small(project):
    project.endpoint["api_key"] = "${A_KEY_THAT_IS_NOT_SET}"
    project.write_cases(range(3))
    project.save(schedule="0 9 * * 1-5")
    assert "would miss a 3-point drop: a set of 3 cases is too small" in project.cli("plan").out


def test_a_proposal_loads_and_keeps_to_every_budget(project):
    project.save(schedule="every 1h")
    add_second(project, budget={"daily_usd": 9})
    proposal = project.json("plan", "--budget", 900)["proposal"]
    keys = yaml.safe_load(proposal["config"])
    project.config["budget"] = keys.pop("budget")
    for section, entries in keys.items():
        for name, changed in entries.items():
            project.config[section][name].update(changed)
    project.save()
    report = project.json("plan")
    assert report["within_budget"] and len(report["probes"]) == 2
    assert 600 < report["monthly_cost_usd"] == proposal["forecast"]["monthly_cost_usd"] < 900 / 1.1


def test_plan_says_when_nothing_fits(project):
    assert "nothing fits" in project.cli("plan", "--budget", 1).out
    assert [project.cli("plan", "--budget", usd).code for usd in ("nan", -1)] == [2, 2]


def test_the_forecast_of_a_drop_agrees_with_the_detector():
    pairs = [expected_and_taken(40, 0.1, seed) for seed in range(3)]
    expected = np.median(np.concatenate([one for one, _ in pairs]))
    assert abs(expected - np.median([taken for _, taken in pairs])) <= 1
