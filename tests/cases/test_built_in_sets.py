from pathlib import Path

import pytest

from monitor.cases.generators import NAMES, generate
from monitor.cases.load import builtin_names, load_evalset
from monitor.config.evalset import EvalSetSpec
from tests.grade import grade_all

# The best that one fixed reply can do: a quarter of domain-qa has "no answer" as its answer.
CHANCE = {"domain-qa": 0.25}


@pytest.fixture(scope="module", params=NAMES)
def evalset(request):
    return load_evalset(f"builtin:{request.param}", Path())  # which also checks its pin


def score(evalset, answer_to):
    return sum(bool(grade.correct) for grade in grade_all(evalset, answer_to)) / len(evalset.cases)


def reference(case):
    return case.fields["metadata"]["reference"]


def test_every_generator_is_a_pinned_set():
    assert builtin_names() == sorted(NAMES)


def test_reference_answers_score_full_marks(evalset):
    assert score(evalset, reference) == 1


def test_empty_constant_and_echoed_replies_score_no_better_than_chance(evalset):
    chance = CHANCE.get(evalset.name.removeprefix("builtin:"), 0.1)
    assert score(evalset, lambda _: "") == 0
    assert score(evalset, lambda case: case.messages[-1]["content"][-3000:]) <= chance
    for constant in map(reference, evalset.cases[:4]):
        assert score(evalset, lambda _, reply=constant: reply) <= chance


def test_cases_are_distinct_and_partly_blind(evalset):
    assert len({str(case.messages) for case in evalset.cases}) >= 0.98 * len(evalset.cases)
    assert 0.25 < sum(case.blind for case in evalset.cases) / len(evalset.cases) < 0.35


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_another_seed_gives_a_sound_private_set(seed):
    private = load_evalset(EvalSetSpec(generate={"name": "core", "seed": seed}), Path())
    public = {str(case["input"]) for case in generate("core", 0)}
    assert sum(str(case.fields["input"]) in public for case in private.cases) <= 2
    assert score(private, reference) == 1


def test_the_chunk_that_holds_an_answer_is_within_the_budget():
    for case in load_evalset("builtin:domain-qa", Path()).cases:
        prompt = case.messages[-1]["content"]
        assert any(chunk["text"] not in prompt for chunk in case.fields["chunks"])
        assert all(one["text"] in prompt for one in case.fields["chunks"] if one["score"] >= 0.6)
