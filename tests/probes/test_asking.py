import asyncio
import json
import random
import threading
from contextlib import closing

import pytest

from monitor.asking.context import Context
from monitor.config.load import load_config
from monitor.domain.request import Request
from monitor.probes import offer as offers
from monitor.probes.asking import PROMPTS, Offer, make_check
from monitor.store.migrate import open_database
from tests.fakes import chunk, events
from tests.waiting import free_port

TOP = [{"token": "red", "logprob": -0.25}, {"token": "blue", "logprob": -1.5}]
LATER = [{"token": "!", "logprob": -0.1}]
LOGPROBS = {"red": -0.25, "blue": -1.5}


def refusal(message, status=400):
    return status, {}, json.dumps({"error": {"message": message}}).encode()


class Model:
    """On the Chat API. It reasons for 100 tokens at any effort but those in `direct`."""

    def __init__(self, project):
        self.reject = lambda body: None
        self.direct = (None, "none")
        self.words = lambda body: ["red"]
        self.top = lambda body: TOP
        self.random = random.Random(1)
        project.server.answer = self.answer

    def answer(self, body):
        if rejected := self.reject(body):
            return rejected
        thought = 0 if body.get("reasoning_effort") in self.direct else 100
        cap = body.get("max_tokens") or body.get("max_completion_tokens") or 1000
        usage = {"prompt_tokens": 20, "completion_tokens": min(cap, thought + 1)}
        parts = [chunk(reasoning_content="hm")] if thought else []
        if cap > thought:
            parts.append(chunk(content=self.random.choice(self.words(body))))
            if body.get("logprobs"):
                parts[-1]["choices"][0]["logprobs"] = {
                    "content": [{"top_logprobs": self.top(body)}]
                }
        last = chunk("stop" if cap > thought + 1 else "length") | {"usage": usage}
        return 200, {}, events(*parts, last, "[DONE]")


@pytest.fixture
def model(project):
    return Model(project)


def in_context(project, work):
    async def run(context):
        try:
            return await work(context)
        finally:
            await context.endpoints.close()

    project.save()
    config = load_config()
    with closing(open_database(config.settings.database, "write")) as database:
        return asyncio.run(run(Context(config, database)))


def check(project, known=None, round_=1):
    known = known and Offer.model_validate_json(known.model_dump_json())
    return in_context(project, lambda context: make_check(context, "main", known, round_))


def test_a_check_finds_the_cheapest_way_once_and_ignores_the_monitors_params(project, model):
    project.monitor["params"] = {"temperature": 0}
    first, offer = check(project)
    assert len(project.server.requests) == len(PROMPTS) + 3
    second, _ = check(project, offer)
    assert len(project.server.requests) == 2 * len(PROMPTS) + 3
    assert (offer.cap, offer.effort, offer.logprobs) == (1, None, True)
    assert (second.calls, second.failed_calls, second.tokens) == (16, 0, 16 * 21)
    assert all(one.answer == "red" and one.logprobs == LOGPROBS for one in second.replies)
    assert not any("temperature" in one["body"] for one in project.server.requests)
    project.endpoint["model"] = "other"
    assert first.setup == second.setup != check(project, offer)[0].setup


@pytest.mark.parametrize(
    ("direct", "reject", "expected"),
    [
        ((None,), lambda body: "logprobs" in body and refusal("no"), (16, None, False)),
        ((None,), lambda body: "logprobs" in body and refusal("no", 500), (16, None, False)),
        ((None,), lambda body: "logprobs" in body and refusal("no", 403), (16, None, False)),
        ((None,), lambda body: body.get("top_logprobs", 0) > 8 and refusal("8"), (1, None, True)),
        ((None,), lambda body: body["max_tokens"] < 16 and refusal("16"), (16, None, True)),
        (("none",), lambda body: None, (1, "none", True)),
        (
            (None, "none"),
            lambda body: "logprobs" in body and "reasoning_effort" not in body and refusal("no"),
            (1, "none", True),
        ),
        (
            (),
            lambda body: body.get("reasoning_effort") in ("none", "minimal") and refusal("no"),
            (1024, "low", False),
        ),
    ],
)
def test_it_finds_what_an_endpoint_offers(project, model, direct, reject, expected):
    model.direct, model.reject = direct, reject
    found, offer = check(project)
    assert (offer.cap, offer.effort, offer.logprobs) == expected
    assert [one.answer for one in found.replies] == ["red"] * 16


def test_marks_before_an_answer_are_no_answer(project, model):
    model.words = lambda body: ["**" if body["max_tokens"] == 1 else "- **Red**."]
    assert {one.answer for one in check(project)[0].replies} == {"Red"}


@pytest.mark.parametrize(("efforts", "cap"), [(("none",), 1), ((), offers.ROOM_TO_THINK)])
def test_a_model_that_reasons_now_and_then_settles_at_once(project, model, efforts, cap):
    def decide(body):
        model.direct = efforts if len(project.server.requests) % 5 == 0 else (None, *efforts)
        return body.get("reasoning_effort") not in (None, *efforts) and refusal("no")

    project.endpoint["concurrency"], model.reject = 1, decide
    first, offer = check(project)
    assert offer.cap == cap
    for round_ in range(2, 6):
        later, offer = check(project, offer, round_)
        assert later.setup == first.setup
        assert [one.answer for one in later.replies] == ["red"] * 16


def test_check_measures_what_a_probe_costs_and_plan_goes_by_it(project, model):
    model.direct = ()
    project.endpoint["probe"] = {"every": "1d"}
    project.save()
    guessed = project.json("plan")["monthly_cost_usd"]
    [found] = json.loads(project.cli("check", "--json").out)["probes"]
    assert found["cost_per_check_usd"] == pytest.approx(16 * (20 * 10 + 101 * 100) / 1e6)
    measured = project.json("plan")["monthly_cost_usd"]
    assert measured == pytest.approx(30 * found["cost_per_check_usd"])
    assert measured > 3 * guessed
    assert not project.cli("probe", "export").out


def test_check_fails_for_a_probe_that_cannot_work(project, model):
    model.reject = lambda body: "max_tokens" in body and refusal("no caps here")
    project.endpoint["probe"] = {}
    project.save()
    finished = project.cli("check")
    assert finished.code == 3
    assert "error: the probe of main: HTTP 400: no caps here" in finished.err


def test_it_adapts_when_logprobs_are_withdrawn_and_takes_them_up_again(project, model):
    before, offer = check(project)
    model.reject = lambda body: "logprobs" in body and refusal("no")
    after, offer = check(project, offer)
    assert (after.calls, after.failed_calls, offer.logprobs) == (16, 0, False)
    assert after.setup != before.setup
    model.reject = lambda body: None
    assert check(project, offer, 144)[0].setup == before.setup


@pytest.mark.parametrize("status", [400, 401, 503])
def test_an_outage_is_no_missing_feature(project, model, status):
    before, offer = check(project)
    model.reject = lambda body: refusal("it broke", status)
    during, same = check(project, offer)
    assert (same, during.setup) == (offer, before.setup)
    assert during.failed_calls == during.calls > 0
    assert "it broke" in during.problem

    # It begins just when logprobs are first asked for.
    project.server.requests.clear()
    model.reject = lambda body: len(project.server.requests) > 2 and refusal("it broke", status)
    during, unknown = check(project)
    assert (unknown, during.failed_calls) == (Offer(), 1)


def test_a_server_that_is_gone_or_silent_ends_the_check_early(project, model, monkeypatch):
    project.endpoint["concurrency"] = 1
    _, offer = check(project)
    monkeypatch.setattr(offers, "TIMEOUT_SECONDS", 0.05)
    released = threading.Event()
    model.reject = lambda body: released.wait(30) and None
    silent, _ = check(project, offer)
    released.set()
    assert (silent.calls, silent.failed_calls, silent.problem) == (2, 2, "no reply in 0.05 s")
    project.endpoint["base_url"] = f"http://127.0.0.1:{free_port()}/v1"
    assert check(project, offer)[0].failed_calls == 1


def test_a_model_that_never_answers_is_not_searched_for_every_check(project, model):
    model.words = lambda body: [" "]
    _, offer = check(project)
    project.server.requests.clear()
    found, _ = check(project, offer)
    assert (len(project.server.requests), found.failed_calls) == (16, 0)


def test_spending_is_saved_and_a_spent_budget_is_no_outage(project, model):
    project.endpoint["budget"] = {"daily_usd": 0.007}
    first, offer = check(project)
    assert first.cost_usd == pytest.approx(19 * 0.0003)
    for _ in range(2):
        project.server.requests.clear()
        found, same = check(project, offer)
        assert (found.calls, found.failed_calls, same) == (0, 0, offer)
        assert "daily budget" in found.problem
    assert not project.server.requests


def test_a_probe_keeps_the_dialect_that_it_learns_to_itself(project, model):
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    model.reject = lambda body: "max_tokens" in body and refusal(message)

    async def work(context):
        found, _ = await make_check(context, "main", None, 0)
        model.reject = lambda body: None
        metered = await context.endpoints.get(context.config, "main")
        await metered.endpoint.complete(Request([], params={"max_tokens": 5}))
        return found

    assert in_context(project, work).failed_calls == 0
    assert project.server.requests[-1]["body"]["max_tokens"] == 5


def test_secrets_are_masked_and_garbled_logprobs_spoil_no_answer(project, model):
    key = project.endpoint["api_key"] = "sk-0123456789abcdef0123456789abcdef"
    model.words = lambda body: [f"**{key}** is it"]
    model.top = lambda body: [{"token": key, "logprob": -1}, {"token": "x", "logprob": None}, 7]
    reply = check(project)[0].replies[0]
    assert (reply.answer, reply.logprobs) == ("[redacted]", {"[redacted]": -1})


def reply_of(api, stream):
    positions = [{"top_logprobs": TOP}, {"top_logprobs": LATER}]
    if api == "openai":
        choice = {"message": {"content": "red!"}, "logprobs": {"content": positions}}
        return json.dumps({"choices": [choice | {"finish_reason": "stop"}]}).encode()
    if api == "gemini":
        top = [{"token": token, "logProbability": value} for token, value in LOGPROBS.items()]
        candidate = {"content": {"parts": [{"text": "red!"}]}, "finishReason": "MAX_TOKENS"}
        candidate["logprobsResult"] = {"topCandidates": [{"candidates": top}]}
        whole = {"candidates": [candidate]}
        return events(whole) if stream else json.dumps(whole).encode()
    if stream:
        deltas = (
            {"type": "response.output_text.delta", "delta": text, "logprobs": [position]}
            for text, position in zip(("red", "!"), positions, strict=True)
        )
        return events(*deltas, {"type": "response.completed", "response": {"output": []}})
    message = {"type": "message", "content": [{"text": "red!", "logprobs": positions}]}
    return json.dumps({"output": [message]}).encode()


RESPONSES = '"include": ["message.output_text.logprobs"], "top_logprobs": 20'
GEMINI = '"responseLogprobs": true, "logprobs": 20'


@pytest.mark.parametrize(
    ("api", "stream", "asked"),
    [
        ("openai", False, '"logprobs": true, "top_logprobs": 20'),
        ("openai-responses", False, RESPONSES),
        ("openai-responses", True, RESPONSES),
        ("gemini", False, GEMINI),
        ("gemini", True, GEMINI),
    ],
)
def test_each_format_gives_the_first_tokens_logprobs(project, api, stream, asked):
    project.endpoint |= {"api": api, "stream": stream}
    project.server.answer = lambda body: (200, {}, reply_of(api, stream))
    reply = check(project)[0].replies[0]
    assert (reply.answer, reply.logprobs) == ("red", LOGPROBS)
    assert asked in json.dumps(project.server.requests[-1]["body"])


@pytest.mark.parametrize("grader", ["exact", "f1"])
def test_an_application_is_asked_its_steady_cases_in_rotation(project, grader):
    wrong = {"3"}

    def answer(body):
        word = body["question"].split()[-1]
        return 200, {}, json.dumps({"text": "no idea" if word in wrong else word}).encode()

    project.server.answer = answer
    project.endpoint.clear()
    project.endpoint |= {"api": "http", "url": project.server.url, "reply": {"text": "text"}}
    project.endpoint["body"] = {"question": "{{input}}"}
    project.write_cases(range(9))
    project.monitor["evalset"] = {"cases": "cases.jsonl", "grader": grader}
    early, _ = check(project)
    assert early.calls == 0
    assert "no steady cases yet" in early.problem

    project.run()
    wrong = {"5"}
    checks = [check(project, round_=number)[0] for number in (0, 1)]
    passed = {one.prompt.split()[0]: one.passed for found in checks for one in found.replies}
    assert passed == {f"c{number}": number != 5 for number in range(9) if number != 3}
    assert checks[0].setup == checks[1].setup
    assert not any("Say" in found.model_dump_json() or found.replies[0].answer for found in checks)


@pytest.fixture
def vendor(project, model):
    project.config["endpoints"]["vendor"] = project.endpoint | {"model": "resold"}
    project.save()


def test_compare_finds_no_difference_between_two_names_of_one_model(project, model, vendor):
    model.words = lambda body: ["red", "blue"]
    finished = project.cli("probe", "compare", "main", "vendor")
    assert finished.code == 0
    assert "the same, as far as the probe can see" in finished.out


def test_compare_asks_both_alike_and_names_the_signal(project, model, vendor):
    model.words = lambda body: ["red", "blue" if body["model"] == "fake" else "green"]
    model.reject = lambda body: (
        body["model"] == "resold"
        and ("logprobs" in body or body["max_tokens"] < 16)
        and refusal("")
    )
    found = project.json("probe", "compare", "main", "vendor", code=1)
    assert {one["signal"]: one["differs"] for one in found["signals"]} == {
        "answers": True,
        "input_tokens": False,
    }
    bodies = [one["body"] for one in project.server.requests[-320:]]
    assert {(body["max_tokens"], "logprobs" in body) for body in bodies} == {(16, False)}


def test_compare_cannot_tell_when_an_endpoint_fails(project, model, vendor):
    requests = project.server.requests
    model.reject = lambda body: len(requests) > 50 and body["model"] == "resold" and refusal("gone")
    found = project.json("probe", "compare", "main", "vendor", code=3)
    assert found["verdict"] == "unknown"
    assert found["problem"].startswith("vendor: HTTP 400: gone")
    assert "did you mean" in project.cli("probe", "compare", "main", "vendr").err.lower()
