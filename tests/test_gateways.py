"""Caches, deployments and fallbacks, with a stand-in for a gateway. tests/peers has a real one."""

import itertools
import json
import random
import time
import uuid
from collections import Counter

import pytest

from tests.fakes import chunk, events


class Gateway:
    """In front of the fake model. It knows a request by its body, as real caches do."""

    def __init__(self, project):
        self.server, self.stored, self.asked = project.server, {}, 0
        self.is_caching, self.is_skipped = False, lambda headers, body: False
        self.headers, self.hit_headers = lambda number: {}, {}
        self.new_id = lambda: uuid.uuid4().hex
        self.is_wrong = lambda number, headers: False
        self.about = lambda number: {}
        self.server.answer = self.answer

    def answer(self, body):
        key = json.dumps({name: value for name, value in body.items() if name != "cache"})
        word = body["messages"][-1]["content"].split()[-1]
        number = int(word) if word.isdigit() else -1
        headers = self.headers(number) | {"x-request-id": uuid.uuid4().hex}
        skips = self.is_skipped(self.server.requests[-1]["headers"], body)
        if self.is_caching and key in self.stored and not skips:
            return 200, headers | self.hit_headers, self.stored[key]
        self.asked += 1
        text = "no idea" if self.is_wrong(number, headers) else word
        text = "VERDICT: PASS" if body["model"] == "judge" else text
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        about = {"id": self.new_id(), "model": "main", "usage": usage} | self.about(number)
        self.stored[key] = events(chunk("stop", content=text) | about, "[DONE]")
        return 200, headers, self.stored[key]


@pytest.fixture
def gateway(project):
    return Gateway(project)


def on_every_reply(**headers):
    return lambda number: {name.replace("_", "-"): value for name, value in headers.items()}


LITELLM = on_every_reply(x_litellm_version="1")


@pytest.mark.parametrize(
    "is_skipped",
    [
        lambda headers, body: headers["cf-aig-skip-cache"] == "true",
        lambda headers, body: headers["x-portkey-cache-force-refresh"] == "true",
        lambda headers, body: headers["cache-control"] == "no-cache",
    ],
)
def test_a_drop_is_seen_through_a_cache_that_can_be_asked_aside(project, gateway, is_skipped):
    gateway.is_caching, gateway.is_skipped = True, is_skipped
    project.run(3)
    gateway.is_wrong = lambda number, headers: True
    assert project.run(code=1)["accuracy"] == 0
    assert not any("cache" in one["body"] for one in project.server.requests)


@pytest.mark.parametrize("hit_headers", [{"x-litellm-cache-key": "k"}, {}])
def test_litellm_gets_its_field_once_it_has_shown_itself(project, gateway, hit_headers):
    gateway.is_caching, gateway.headers, gateway.hit_headers = True, LITELLM, hit_headers
    gateway.is_skipped = lambda headers, body: body.get("cache") == {"no-cache": True}
    assert project.run(3)["graded"] == 40
    assert gateway.asked == 3 * 40
    assert project.json("check")["ok"]


def test_a_field_that_is_handed_on_and_rejected_is_given_up(project, gateway):
    gateway.headers = LITELLM
    rejection = json.dumps({"error": {"message": "cache: Extra inputs are not permitted"}})
    project.server.answer = lambda body: (
        (400, {}, rejection.encode()) if "cache" in body else gateway.answer(body)
    )
    assert project.run()["graded"] == 40


def test_a_rejection_that_only_mentions_a_cache_does_not_let_it_back_in(project, gateway):
    gateway.is_caching, gateway.headers = True, LITELLM
    gateway.is_skipped = lambda headers, body: "cache" in body
    project.run()
    rejection = json.dumps({"error": {"message": "it does not fit in the KV cache"}})
    project.server.script = [(400, LITELLM(0), rejection.encode())]
    assert project.run()["graded"] >= 39


@pytest.mark.parametrize(
    ("hit_headers", "sign"),
    [
        ({"cf-aig-cache-status": "HIT"}, "Cloudflare"),
        ({"Helicone-Cache": "HIT"}, "Helicone"),
        ({"x-portkey-cache-status": "SEMANTIC HIT"}, "Portkey"),
        ({"X-Cache-Status": "Hit"}, "x-cache-status"),
        ({"Age": "600"}, "Age"),
        ({}, "the id of an earlier reply"),
    ],
)
def test_a_cache_that_stays_leaves_nothing_measured(project, gateway, hit_headers, sign):
    gateway.is_caching, gateway.hit_headers = True, hit_headers
    project.run()
    for _ in range(4):  # each stops early, and must not forget the ids of the rest
        run = project.run(code=3)
        assert (run["verdict"], run["graded"]) == ("unmeasured", 0)
        assert (run["latency_p50_ms"], run["cost_usd"], run["served"]) == (None, None, [])
        assert sign in run["problem"]
    [alert] = project.server.alerts
    assert "replayed an earlier reply" in alert["message"]

    assert project.cli("probe", "run", "main").code == 0
    failed = project.json("probe", "run", "main", code=3)
    assert sign in failed["problem"]
    assert (failed["reading"], failed["cost_usd"]) == (None, None)


def test_replicas_with_a_cache_each_cannot_take_turns_to_replay(project):
    replicas, turns = [Gateway(project), Gateway(project)], Counter()

    def answer(body):
        turns[str(body)] += 1
        return replicas[turns[str(body)] % 2].answer(body)

    for replica in replicas:
        replica.is_caching = True
    project.server.answer = answer
    project.run(2)
    assert [project.run(code=3)["graded"] for _ in range(10)] == [0] * 10


def test_a_cache_that_replays_many_cases_is_no_rise_in_errors(project, gateway):
    gateway.hit_headers = {"x-cache": "HIT"}
    project.run(3)
    gateway.is_caching = True
    gateway.is_skipped = lambda headers, body: int(body["messages"][0]["content"][4:]) >= 20
    project.endpoint["concurrency"] = 1
    project.save()
    assert "replayed an earlier reply" in project.run(2, code=3)["problem"]
    assert [one["metric"] for one in project.json("incidents")] == ["availability"]


@pytest.mark.parametrize("cases", [1, 3])
@pytest.mark.parametrize("hit_headers", [{"x-cache": "TCP_HIT"}, {}])
def test_check_finds_a_cache_before_the_first_run(project, gateway, hit_headers, cases):
    assert project.json("check", "--cases", cases)["ok"]
    gateway.is_caching, gateway.hit_headers, gateway.stored = True, hit_headers, {}
    [found] = project.json("check", "--cases", cases, code=3)["monitors"]
    assert "turn its cache off for driftbell" in found["problem"]


def test_a_judges_replay_is_no_grade(project, gateway):
    project.config["endpoints"]["judge"] = project.endpoint | {"model": "judge"}
    project.save(evalset={"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "judge"}})
    gateway.is_caching, gateway.hit_headers = True, {"x-cache": "HIT"}
    gateway.is_skipped = lambda headers, body: body["model"] != "judge"
    project.run()
    assert "judge: the cache of" in project.run(code=3)["problem"]


@pytest.mark.parametrize("ids", [1, 30, 1000])
def test_ids_that_repeat_by_themselves_are_no_replay(project, ids):
    gateway, dice = Gateway(project), random.Random(ids)
    gateway.new_id = lambda: f"chatcmpl-{dice.randrange(ids)}"
    gateway.headers = on_every_reply(x_cache="MISS", age="0", cf_aig_cache_status="MISS")
    project.endpoint["concurrency"] = 1
    project.save()
    assert [project.run()["graded"] for _ in range(4)] == [40] * 4


def test_ids_that_start_again_with_the_server_are_no_replay(project, gateway):
    project.endpoint["concurrency"] = 1
    project.save()
    for _ in range(2):
        gateway.new_id = map(str, itertools.count(1)).__next__
        assert project.run()["graded"] == 40


def two_deployments(number):
    return "dep-b" if number % 5 < 2 else "dep-a"


@pytest.mark.parametrize("named_by", ["x-litellm-model-id", "x-served-by", "system_fingerprint"])
def test_the_alert_leads_with_the_deployment_that_broke(project, named_by):
    gateway = Gateway(project)
    project.endpoint["upstream_header"] = "X-Served-By"
    project.save()

    def naming(number):
        return {named_by: two_deployments(number)}

    setattr(gateway, "about" if named_by == "system_fingerprint" else "headers", naming)
    project.run(3)
    # All of the even cases that it gets, which would look like a category's fault.
    broken = {0, 6, 10, 16, 20, 26, 30, 36, 1, 5, 11}
    gateway.is_wrong = lambda number, headers: number in broken
    run = project.run(code=1)
    [alert] = project.server.alerts
    assert alert["title"].startswith("m: 11 of 16 failed on dep-b, 0 of 24 on dep-a; accuracy fell")
    assert "even" not in alert["title"] + alert["message"]
    assert [(one["graded"], one["correct"]) for one in run["served"]] == [(24, 24), (16, 5)]

    project.cli("export", "-o", "results.csv")
    assert project.json("backtest", "results.csv")[0]["summary"] == run["incidents"][0]["summary"]


def test_a_drop_on_all_deployments_blames_none(project, gateway):
    gateway.headers = lambda number: {"x-litellm-model-id": two_deployments(number)}
    project.run(3)
    gateway.is_wrong = lambda number, headers: number % 2 == 0
    assert "dep-" not in project.run(code=1)["incidents"][0]["summary"]


def test_a_gain_blames_no_deployment(project, gateway):
    gateway.headers = lambda number: {"x-litellm-model-id": "ab"[number % 2]}
    gateway.is_wrong = lambda number, headers: number < 30
    project.run(4)
    gateway.is_wrong = lambda number, headers: number % 2 == 0 and number < 32
    project.run(6)
    assert project.server.alerts[0]["title"].startswith("m: accuracy rose")


def test_a_deployment_that_gets_the_hard_cases_is_not_blamed_for_them(project, gateway):
    gateway.about = lambda number: {"model": "large" if number < 20 else "small"}
    gateway.is_wrong = lambda number, headers: number < 14
    project.run(3)
    gateway.is_wrong = lambda number, headers: number < 14 or number >= 28
    summary = project.run(code=1)["incidents"][0]["summary"]
    assert summary.startswith("12 of 20 failed on small, 14 of 20 on large")


def test_errors_and_slowness_name_their_deployment(project, gateway):
    gateway.headers = lambda number: {"x-litellm-model-id": two_deployments(number)}
    project.endpoint["concurrency"] = 20
    project.save()
    # A fixed delay, so that the baseline's spread is not that of a busy machine.
    project.server.answer = lambda body: time.sleep(0.3) or gateway.answer(body)
    project.run(6)

    def on_b(trouble):
        def answer(body):
            status, headers, reply = gateway.answer(body)
            is_b = headers["x-litellm-model-id"] == "dep-b"
            return trouble(headers, reply) if is_b else (status, headers, reply)

        project.server.answer = answer

    on_b(lambda headers, reply: time.sleep(5) or (200, headers, reply))
    [slow] = [project.cli("run", "m") for _ in range(3)] and project.json("incidents")
    assert [(one["name"], one["is_blamed"]) for one in slow["evidence"]["deployments"]] == [
        ("dep-b", True),
        ("dep-a", False),
    ]
    assert " s on dep-b, " in slow["summary"].partition(";")[0]

    on_b(lambda headers, reply: (500, headers, b"{}"))
    project.run(2, code=1)
    assert project.json("incidents")[0]["summary"].startswith("32 of 32 failed on dep-b, 0 of 48")


def test_traffic_on_a_fallback_is_a_warning_until_it_is_back(project):
    gateway, moved = Gateway(project), ()

    def route(number):
        is_moved = number in moved
        return {
            "x-litellm-model-id": "dep-c" if is_moved else two_deployments(number),
            "x-litellm-model-group": "spare" if is_moved else "main",
            "x-litellm-attempted-fallbacks": str(int(is_moved)),
        }

    gateway.headers = route
    project.run(3)
    moved = range(2)
    assert project.run()["incidents"] == []

    moved = [number for number in range(40) if two_deployments(number) == "dep-b"]
    assert project.run(2)["verdict"] == "healthy"
    [warning] = project.server.alerts
    assert warning["type"] == "warning"
    assert warning["title"] == "m: 16 of 40 replies came from a fallback (dep-c)"
    assert "No reply came from dep-b." in warning["message"]
    assert project.json("backtest")[0]["metric"] == "fallback"

    moved = range(40)
    project.run(3)
    assert project.server.alerts[-1]["title"] == "m: served version changed: main -> spare"
    moved = ()
    project.run()
    assert project.server.alerts[-1]["title"] == "m: traffic has left the fallback"


def test_the_gateways_own_cost_is_used_unless_it_is_zero(project, gateway):
    del project.endpoint["price"]
    project.save()
    gateway.headers = on_every_reply(x_litellm_response_cost="2.5e-04")
    assert project.run()["cost_usd"] == pytest.approx(0.01)
    gateway.headers = on_every_reply(x_litellm_response_cost="0")
    assert project.run()["cost_usd"] is None


def test_runs_probes_and_judges_send_their_endpoints_params(project, gateway):
    pin = {"only": ["moonshotai"]}
    project.endpoint["params"] = {"provider": pin, "max_completion_tokens": 99, "seed": 1}
    project.config["endpoints"]["judge"] = project.endpoint | {"model": "judge"}
    project.save(
        evalset={"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "judge"}},
        params={"provider": {"sort": "price"}, "max_tokens": 7, "seed": None},
    )
    run = project.run()
    asked, judged = (
        next(one["body"] for one in project.server.requests if one["body"]["model"] == model)
        for model in ("fake", "judge")
    )
    assert (asked["provider"], asked["max_tokens"]) == (pin | {"sort": "price"}, 7)
    assert not {"seed", "max_completion_tokens"} & asked.keys()
    assert (judged["provider"], judged["max_completion_tokens"]) == (pin, 99)

    project.server.requests.clear()
    check = project.json("probe", "run", "main")
    assert all(one["body"]["provider"] == pin for one in project.server.requests)

    project.endpoint["params"]["provider"] = {"only": ["other"]}
    project.endpoint["probe"] = {}
    project.save()
    assert project.run()["setup"] != run["setup"]
    assert project.json("probe", "run", "main")["setup"] != check["setup"]
    assert "move it to the endpoint's params" in project.cli("check", "--cases", 0).err


def test_a_probe_sends_the_pin_that_its_monitors_share(project, server):
    pin = {"only": ["moonshotai"]}
    project.endpoint["probe"] = {"every": "1h"}
    project.save(params={"provider": pin})
    project.json("probe", "run", "main")
    assert server.requests and all(one["body"]["provider"] == pin for one in server.requests)
