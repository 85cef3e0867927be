"""Scoring replies by their embeddings, and paying for a reference's only once."""

import json
import random

import pytest

from monitor.graders.similarity import SENTINEL
from tests.fakes import FakeServer

GRADER = {"type": "similarity", "endpoint": "embed"}
REFERENCES = [f"number {n}" for n in range(4)]
A_CALL = 0.001  # ten tokens


class Embedder(FakeServer):
    """A text's vector is that of its last word, which another `seed` puts elsewhere."""

    seed, size = 0, 300

    @property
    def texts(self):
        return [request["body"]["input"][0] for request in self.requests]

    def answer(self, body):
        self.before_reply(len(self.requests))
        dice = random.Random(f"{self.seed} {body['input'][0].split()[-1]}")
        data = [{"index": 0, "embedding": [dice.gauss() for _ in range(self.size)]}]
        usage = {"prompt_tokens": 10, "total_tokens": 10}
        return 200, {}, json.dumps({"model": "e-1", "data": data, "usage": usage}).encode()


@pytest.fixture
def embedder(project):
    cases = ({"input": f"Say {n}", "expected": text} for n, text in enumerate(REFERENCES))
    (project.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    with Embedder() as running:
        project.embed = {"base_url": running.url, "model": "e", "api_key": "sk-embed-secret"}
        project.embed |= {"retries": 0, "price": {"input": 100, "output": 0}}
        project.config["endpoints"]["embed"] = project.embed
        project.save(evalset={"cases": "cases.jsonl", "grader": GRADER}, repeats=2)
        yield running


def test_a_reference_is_paid_for_once_until_the_model_is_swapped(on_both, embedder):
    run = on_both.run()
    assert (run["scores"], run["accuracy"], run["judge_model"]) == ({"similarity": 1}, None, "e-1")
    assert run["judge_cost_usd"] == pytest.approx((8 + 4 + 1) * A_CALL)
    assert embedder.requests[0]["path"] == "/v1/embeddings"
    assert embedder.requests[0]["headers"]["authorization"] == "Bearer sk-embed-secret"
    assert on_both.run()["judge_cost_usd"] == pytest.approx((8 + 1) * A_CALL)
    assert [embedder.texts.count(text) for text in REFERENCES] == [1] * 4
    embedder.seed = 1
    assert on_both.run()["scores"] == {"similarity": 1}
    assert [embedder.texts.count(text) for text in REFERENCES] == [2] * 4


@pytest.mark.parametrize("change", [{"seed": 1}, {"size": 200}], ids=["space", "length"])
def test_a_swap_in_the_middle_of_a_run_spoils_no_score(project, embedder, change):
    project.run()
    swap_at = len(embedder.requests) + 4
    embedder.before_reply = lambda calls: calls >= swap_at and vars(embedder).update(change)
    run = project.run()
    assert (run["graded"], run["scores"]) == (8, {"similarity": 1})


@pytest.mark.parametrize(
    "reply",
    [
        (401, {}, b'{"error": {"message": "sk-embed-secret is wrong"}}'),
        (200, {}, b'{"data": [{"embedding": [NaN, 1]}]}'),
        (200, {}, b'{"data": [{"embedding": [[1, 2]]}]}'),
    ],
)
def test_a_failed_embedding_is_named_without_the_key(project, embedder, reply):
    embedder.answer = lambda body: reply
    checked = project.cli("check")
    assert (checked.code, "secret" in checked.err) == (3, False)
    assert "embed" in checked.err


def test_embeddings_count_against_a_budget(project, embedder):
    project.embed["budget"] = {"daily_usd": 3 * A_CALL}
    project.save()
    assert "budget" in project.run(code=3)["problem"]
    assert len(embedder.requests) == 3


def test_a_regrade_estimates_and_then_pays_for_embeddings(project, embedder):
    project.save(evalset={"cases": "cases.jsonl", "grader": "f1"})
    project.run()
    project.save(evalset={"cases": "cases.jsonl", "grader": GRADER})
    preview = project.json("regrade", "m", "--dry-run")
    assert (preview["to_judge"], embedder.requests) == (4, [])
    assert preview["judge_estimate_usd"] == pytest.approx(8 * A_CALL, rel=0.3)
    assert project.json("regrade", "m", "--yes")["judge_cost_usd"] == pytest.approx(9 * A_CALL)
    assert sorted(embedder.texts) == sorted([SENTINEL, *REFERENCES, *"0123"])


def test_check_and_plan_know_a_set_with_only_scores(project, embedder):
    checked = project.cli("check")
    assert (checked.code, checked.err.count("warning")) == (0, 1)  # about the schedule
    assert "similarity 100%" in checked.out
    assert {request["path"] for request in embedder.requests} == {"/v1/embeddings"}
    project.run()
    assert [embedder.texts.count(text) for text in REFERENCES] == [1] * 4
    project.embed.update(base_url="https://api.openai.com/v1", model="text-embedding-3-small")
    del project.embed["price"]
    project.save(schedule="every 1h", params={"seed": 1})  # so that the run is no guide
    forecast = project.json("plan")
    assert (forecast["unpriced"], forecast["monitors"][0]["drops"]) == ([], [])
    checks = forecast["monitors"][0]["judge_checks"]
    assert checks["control_calls"] == 0
    assert checks["rejudging_usd"] == pytest.approx(3 * 8 * 260 * 0.02 / 1e6, rel=0.05)


@pytest.mark.parametrize(("key", "value"), [("api", "anthropic"), ("probe", {"every": "10m"})])
def test_no_chat_request_goes_to_an_endpoint_for_embeddings(project, embedder, key, value):
    project.embed[key] = value
    project.save()
    checked = project.cli("check")
    assert (checked.code, embedder.requests) == (2, [])
    assert f"endpoints.embed.{key}" in checked.err


@pytest.mark.parametrize("grader", [["f1"], ["similarity", "--judge-model", "e"]])
def test_bare_prompts_get_their_references_recorded(project, server, embedder, grader):
    (project.folder / "bare.jsonl").write_text('{"input": "Say 1"}\n{"input": "Say 2"}')
    judge = ["--judge-url", embedder.url] if grader[1:] else []
    options = ["--force", "--url", server.url, "--evalset", "bare.jsonl", "--grader", *grader]
    assert "evalset record bare" in project.cli("init", *options, *judge).out
    assert f"{grader[0]} needs an expected answer" in project.cli("run", "bare").err
    assert project.json("evalset", "record", "bare", "-o", "bare.jsonl", "--force")["cases"] == 2
    assert project.run(name="bare")["scores"] == {grader[0]: 1}
