from math import comb

import numpy as np
import pytest

from benchmarks import margin as simulated
from monitor.history import margin
from monitor.history.statistics import exact_p_value, paired_p_value


def losses_of(a, b):
    return simulated.losses_of([np.array(side, float).reshape(len(side), -1) for side in (a, b)])


@pytest.mark.parametrize("runs", [1, 30])
def test_cases_that_never_differ_show_a_margin_only_if_there_are_enough(runs):
    def decision(cases):
        return margin.decide(losses_of(*[np.full((cases, runs), 0.9)] * 2), 0.02)

    assert margin.fewest_cases(0.02) == 149
    assert [decision(cases) for cases in (1, 100, 148, 149)] == ["undecided"] * 3 + ["safe"]


@pytest.mark.parametrize(("cases", "lost"), [(1, 0), (20, 0), (20, 3), (300, 2), (1000, 40)])
def test_with_only_lost_cases_the_bound_is_the_exact_binomial_one(cases, lost):
    _, most = margin.loss_bounds(losses_of([1] * cases, [0] * lost + [1] * (cases - lost)))
    chance = sum(comb(cases, k) * most**k * (1 - most) ** (cases - k) for k in range(lost + 1))
    assert 0.047 < chance < 0.0501


def test_the_bound_is_that_of_random_weights_in_any_order_of_cases():
    rng = np.random.default_rng(0)
    a, b = rng.beta(4, 1, (2, 30))
    means = rng.dirichlet(np.ones(31), 40_000) @ np.append(a - b, 1)
    bounds = margin.loss_bounds(losses_of(a, b))
    assert bounds[1] == pytest.approx(np.quantile(means, 0.95), abs=0.002)
    assert bounds == margin.loss_bounds(losses_of(a[::-1], b[::-1]))


@pytest.mark.parametrize("situation", simulated.SITUATIONS)
def test_a_loss_at_the_margin_is_seldom_safe_and_an_equal_model_usually_is(situation):
    at_margin = simulated.decisions(situation, 100, (1, 1), 0.02, 150)
    at_margin += simulated.decisions(situation, 300, (5, 2), 0.02, 150)
    assert max(at_margin["safe"], at_margin["unsafe"]) <= 0.06 * 300
    assert simulated.decisions(situation, 3000, (1, 1), 0, 20)["safe"] >= 12


def test_following_the_advice_usually_gives_a_decision():
    found = simulated.advice_followed(simulated.noisy, 1000, 2, 0, 40)
    for kind in ("cases", "runs"):
        assert found[kind, "safe"] >= max(4, 2 * found[kind, "undecided"])


def test_scores_of_0_and_1_are_tested_as_passes():
    rng = np.random.default_rng(0)
    a, b = rng.random((40, 7)) < 0.9, rng.random((40, 3)) < 0.8
    losses = losses_of(a, b)
    as_passes = exact_p_value(a.sum(1), np.full(40, 7), b.sum(1), np.full(40, 3))
    assert paired_p_value(losses.a, losses.b) == as_passes


def test_rare_zeros_give_no_false_verdict_between_many_runs_and_one():
    assert simulated.false_verdicts(simulated.rare_zeros, 100, (10, 1), 200) <= 0.05
