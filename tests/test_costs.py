"""What a run is said to cost, when a provider changes its service or keeps its usage back."""

from datetime import UTC, datetime

import pytest

from monitor.endpoints import prices
from tests.fakes import chunk, events

USAGE = {"usage": {"prompt_tokens": 100, "completion_tokens": 10}}


def answer_with(project, about):
    def answer(body):
        number = body["messages"][-1]["content"].split()[-1]
        return 200, {}, events(chunk("stop", content=number) | about(int(number)))

    project.server.answer = answer


def use_listed(project, model):
    del project.endpoint["price"]
    project.endpoint["model"] = model
    project.save(schedule="@daily")


@pytest.mark.parametrize("other_model", ["gpt-5.1", "gpt-4o-mini"])
def test_a_move_to_a_dearer_tier_is_a_cost_regression(project, other_model):
    use_listed(project, "gpt-5.1")
    about = USAGE | {"service_tier": "default"}
    answer_with(project, lambda number: about | {"model": "gpt-5.1" if number else other_model})
    project.run(4)
    about["service_tier"] = "priority"
    for _ in range(3):
        project.cli("run", "m")
    [incident] = project.json("incidents")
    assert incident["metric"] == "cost"
    [alert] = project.server.alerts
    assert "The same tokens cost 100% more, as at a dearer service tier." in alert["message"]


def test_a_second_served_name_does_not_take_a_cheap_tier_for_a_dear_one(project):
    use_listed(project, "gpt-5.1")
    about = USAGE | {"service_tier": "flex", "model": "gpt-5.1-2025-11-13"}
    answer_with(project, lambda number: about)
    project.run(4)
    answer_with(project, lambda number: about if number else about | {"model": "gpt-5.1"})
    assert project.run(3)["incidents"] == []


def test_replies_without_usage_make_nothing_look_cheaper(on_both):
    answer_with(on_both, lambda number: USAGE)
    whole = on_both.run()
    answer_with(on_both, lambda number: USAGE if number % 4 else {})
    part = on_both.run()
    for figure in ("cost_usd", "cost_per_correct_usd", "input_tokens", "output_tokens"):
        assert part[figure] == pytest.approx(whole[figure])

    on_both.save(limits={"cost_usd": 0.9 * whole["cost_usd"]})
    assert on_both.cli("run", "m").code == 1


def test_a_plan_is_priced_by_the_days_that_it_covers(project, monkeypatch):
    use_listed(project, "gemini-3.8-flash")  # its listed price doubles on 1 January 2027

    def plan_on(*day):
        monkeypatch.setattr(prices, "time", datetime(*day, 12, tzinfo=UTC).timestamp)
        return project.json("plan")

    early, late = plan_on(2026, 11, 1), plan_on(2026, 12, 17)
    assert late["monthly_cost_usd"] == pytest.approx(1.5 * early["monthly_cost_usd"])
    assert "is about to change" in late["warnings"][-1]
    assert late["price_list"].startswith("genai-prices ")
