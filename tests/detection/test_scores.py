"""Histories of scores, with known truth."""

import numpy as np
import pytest

from benchmarks import judge_drift, scores
from monitor.alerts.lifecycle import backtest
from tests.simulation import History


def incidents(history):
    return backtest(("m", run) for run in history.runs)


@pytest.mark.parametrize("is_repeatable", [True, False])
@pytest.mark.parametrize("steady_runs", [0, 10])
def test_fields_that_slide_from_98_to_77_in_14_runs_are_told_on_the_way(is_repeatable, steady_runs):
    history = History(50)
    luck = history.random.random((50, 5))
    for right in [0.98] * steady_runs + np.linspace(0.98, 0.77, 14).tolist():
        luck = luck if is_repeatable else history.random.random((50, 5))
        history.add_scores(fields=(luck < right).mean(1))
    (incident,) = incidents(history)
    assert (incident.topic, incident.state) == ("score.fields", "open")
    assert steady_runs < int(incident.opened_run) <= steady_runs + 9


@pytest.mark.parametrize("noise", [0, 0.005])
def test_a_smooth_slide_from_the_first_run_is_not_taken_for_a_sway(noise):
    history = History(20)
    for level in np.linspace(0.98, 0.77, 14):
        history.add_scores(cosine=history.random.normal(level, noise, 20))
    assert [int(one.opened_run) < 7 for one in incidents(history)] == [True]


def test_a_category_that_slips_is_told_although_others_gain():
    history = History(60, categories=6)
    is_hit = np.array(history.categories) == "k0"
    for shift in [0] * 12 + [0.12] * 3:
        means = np.where(is_hit, 0.8 - shift, 0.8 + shift / 5)
        history.add_scores(f1=history.random.normal(means, 0.03))
    (incident,) = incidents(history)
    assert incident.summary.startswith("f1 score in k0 fell")
    assert {case.id for case in incident.evidence.broken_cases[:10]} == set(history.keys[::6])


@pytest.mark.parametrize("kind", ["A share of 20 words", "A cosine"])
def test_an_ordinary_sway_is_no_regression(kind):
    draw = scores.KINDS[kind]
    assert sum(len(scores.first_runs(draw, seed, 0.1, [0] * 15)) for seed in range(10)) == 0


def test_a_noisy_judge_and_the_model_each_get_their_own_blame(monkeypatch):
    monkeypatch.setattr(judge_drift, "DROPS", ((10, 0), (0, 10), (10, 10)))
    assert judge_drift.outcomes("passes", 200, 0) == [(True, False), (False, True), (True, True)]
