import json
import re
from pathlib import Path

import pytest

from monitor.asking import tool_loop
from monitor.cases.load import load_evalset
from monitor.config.evalset import EvalSetSpec
from monitor.domain.reply import ToolCall
from tests.grade import grade_all

CODE = r"[A-Z]{2}-\d{4}"


class Tools:
    """Answers calls as a run does, and keeps them."""

    def __init__(self, case):
        self.case, self.calls, self.seen, self.loop = case, [], [], tool_loop.Tools(case)

    def __call__(self, name, **arguments):
        offered = next(tool for tool in self.case.tools if tool["name"] == name)
        assert set(arguments) == set(offered["parameters"]["required"])
        result = json.loads(self.loop.answer(ToolCall(name, json.dumps(arguments))))
        self.calls.append((name, arguments))
        self.seen.append(result)
        return result


def solve(question, call):
    """From the question and the tools' results alone."""
    if "Purchase request" in question:
        request = call("get_request", request_id=re.search(CODE, question)[0])
        person = call("get_employee", employee_id=request["assigned_to"])
        while person["may_approve_euros"] < request["euros"]:
            person = call("get_employee", employee_id=person["manager_id"])
        return person["phone_extension"]
    if "broken" in question:
        order_id = re.search(CODE, question)[0]
        order = call("get_order", order_id=order_id)
        fee = int(re.search(r"\d+", call("get_policy", policy_id=order["policy_id"])["rule"])[0])
        cents = int(question.split()[0]) * order["unit_cents"] - fee
        return call("issue_refund", order_id=order_id, amount_cents=cents)["receipt_number"]
    customer = call("find_customer", email=re.search(r"\w+@example.com", question)[0])
    if "loyalty" in question:
        account = call("get_account", customer_id=customer["customer_id"])
        return account["points_expired" if "expiry" in question else "points"]
    if "unpaid" in question:
        owed, cursor = 0, customer["invoices_cursor"]
        while cursor:
            page = call("list_invoices", cursor=cursor)
            owed += sum(one["cents"] for one in page["invoices"] if not one["paid"])
            cursor = page["next_cursor"]
        return owed
    orders = call("list_orders", customer_id=customer["customer_id"])["orders"]
    if "did not return" in question:
        kept = [one for one in orders if one["status"] != "returned"]
        order = (max if "latest" in question else min)(kept, key=lambda one: one["placed"])
    else:
        order = next(one for one in orders if f" {one['item']} " in question)
    while (shipment := call("get_shipment", order_id=order["order_id"])).get("retryable"):
        pass
    if "error" in shipment:
        shipment = call("read_archive", reference=shipment["archived_as"])
    return shipment["tracking_number"]


@pytest.fixture(scope="module", params=["builtin:agent", 101])
def solved(request):
    source = request.param
    if isinstance(source, int):
        source = EvalSetSpec(generate={"name": "agent", "seed": source})
    evalset = load_evalset(source, Path())
    tools = {case.id: Tools(case) for case in evalset.cases}
    answers = {one.id: solve(one.messages[-1]["content"], tools[one.id]) for one in evalset.cases}
    return evalset, tools, answers


def test_a_solver_gets_every_task_right_in_two_to_five_calls(solved):
    evalset, tools, answers = solved
    assert all(one.correct for one in grade_all(evalset, lambda c: f"ANSWER: {answers[c.id]}"))
    assert {len(one.calls) for one in tools.values()} == {2, 3, 4, 5}
    assert sum(any("error" in seen for seen in one.seen) for one in tools.values()) == 20


def test_the_answer_is_nowhere_to_be_seen_before_the_last_call(solved):
    evalset, tools, answers = solved
    for case in evalset.cases:
        shown = json.dumps([case.messages, case.tools, tools[case.id].seen[:-1]])
        assert str(answers[case.id]) not in shown
    assert len(set(answers.values())) == len(answers)


def test_no_call_can_be_skipped(solved):
    evalset, tools, _ = solved
    for case in evalset.cases:
        calls, seen = tools[case.id].calls, tools[case.id].seen
        for step in range(1, len(calls)):
            if calls[step] == calls[step - 1]:  # a retry: one call fewer gets only the error
                assert "error" in seen[step - 1]
                continue
            known = json.dumps([case.messages, case.tools, seen[: step - 1]])
            assert any(str(value) not in known for value in calls[step][1].values()), case.id


def test_a_guessed_argument_gets_an_error(solved):
    evalset, tools, _ = solved
    for case in evalset.cases:
        for name, arguments in tools[case.id].calls:
            for key in arguments:
                assert "error" in Tools(case)(name, **arguments | {key: "BC-0000"})
