import json
from dataclasses import replace
from itertools import permutations, product
from math import comb

import numpy as np
import pytest

from monitor.alerts.lifecycle import backtest
from monitor.config.detect import Rules
from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.detector import Detector
from monitor.detection.effect import paired_effect
from monitor.detection.evalue import MAX_WINDOW, log_ratios, pass_ratios
from monitor.detection.scan import BETTER, WORSE, Scan, window_prior
from monitor.history.statistics import exact_p_value
from tests.simulation import History


@pytest.mark.parametrize(("b", "w"), [(1, 1), (7, 4), (50, MAX_WINDOW)])
def test_a_cases_ratio_has_mean_one_whatever_its_failures(b, w):
    ratios = np.exp(pass_ratios(b, w).astype(float))
    for failures in range(b + w + 1):
        splits = range(max(0, failures - b), min(w, failures) + 1)
        mean = sum(comb(b, failures - k) * comb(w, k) * ratios[failures - k, k] for k in splits)
        assert mean.astype(float) / comb(b + w, failures) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    "values", [(0, 0, 1, 0, 1), (0.25, 0.5, 0.5, 1, 0), (0.01, 0.93, 0.02, 0.4, 0.07, 0.05)]
)
def test_any_values_from_0_to_1_have_ratios_with_mean_one_over_their_orders(values):
    orders = np.array(list(permutations(values)), np.float32).T
    with_a_gap = np.insert(orders, -2, np.nan, axis=0)
    for losses in (orders, with_a_gap):
        assert np.exp(log_ratios(losses)).mean(1) == pytest.approx(1, rel=1e-4)


def test_passes_are_scores_of_0_and_1():
    losses = np.array([[0], [1], [0], [0], [1], [1]], np.float32)
    assert log_ratios(losses)[1, 0] == pytest.approx(pass_ratios(4, 2)[1, 2], abs=1e-5)


def test_the_e_value_has_mean_one_over_every_possible_history():
    chances, blank = np.random.default_rng(3).random(2), History(2).add(4).runs
    ids, mean = [run.id for run in blank], 0
    for flat in product((0, 1), repeat=8):
        outcomes, matrix = np.reshape(flat, (4, 2)), CaseMatrix()
        for run, correct in zip(blank, outcomes, strict=True):
            matrix.add(replace(run, correct=correct))
        scan = Scan(matrix, "wrong", ids)
        scan.overdispersion = np.ones(3)  # the correction only makes large evidence smaller
        evidence = np.hstack([scan.evidence(way, np.ones((1, 2), bool)) for way in (WORSE, BETTER)])
        e_values = np.exp(window_prior(3)) @ np.exp(evidence)
        mean += np.where(outcomes, chances, 1 - chances).prod() * e_values
    assert mean == pytest.approx([1, 1], rel=1e-5)


@pytest.mark.parametrize("fault", ["slip", "spoil"])
def test_a_change_in_scores_is_found_and_dated(fault):
    random, matrix, history = np.random.default_rng(0), CaseMatrix(), History(100).add(24)
    usual = random.beta(6, 2, 100)
    for run in history.runs:
        scores, is_bad = random.binomial(20, usual) / 20, int(run.id) >= 20
        if is_bad:
            scores = scores * 0.96 if fault == "slip" else scores * (random.random(100) > 0.04)
        matrix.add(replace(run, measures={"loss": 1 - scores}))
    ids, whole = [run.id for run in history.runs], np.ones((1, 100), bool)
    healthy, changed = (
        Scan(matrix, "loss", runs).evidence(WORSE, whole) for runs in (ids[:20], ids)
    )
    assert healthy.max() < np.log(100) < changed.max()
    assert changed.argmax() + 1 == 4


def eventful(seed):
    history = History(60, seed, categories=3).add(12, errors=0.05)
    return history.add(5, history.passes * 0.8, scale={"latency_ms": 2}).add(10).runs


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_cases_does_not_matter(seed):
    random = np.random.default_rng(seed)

    def shuffled(run):
        order = random.permutation(len(run.keys))
        lists = {
            name: [getattr(run, name)[at] for at in order]
            for name in ("keys", "case_ids", "categories")
        }
        measures = {name: values[order] for name, values in run.measures.items()}
        return replace(
            run, status=run.status[order], correct=run.correct[order], measures=measures, **lists
        )

    def outline(runs):
        names = ("metric", "since_run", "opened_run", "resolved_run", "summary")
        return [
            [getattr(one, name) for name in names] for one in backtest(("m", run) for run in runs)
        ]

    runs = eventful(seed)
    assert outline(map(shuffled, runs)) == outline(runs) != []


@pytest.mark.parametrize("seed", range(3))
def test_a_detector_rebuilt_for_each_run_decides_the_same(seed):
    runs, kept, state = eventful(seed), Detector(), None
    for run in runs:
        fresh = Detector(state, lambda ids: [runs[int(one)] for one in ids])
        assert fresh.observe(run, Rules()) == kept.observe(run, Rules())
        state = json.loads(json.dumps(fresh.state.dump()))
        assert state == kept.state.dump()


def test_repeats_of_a_case_count_as_one_case_in_the_error():
    before, after = np.ones((1, 20)), np.repeat([[0.0, 1.0]], [4, 16], axis=1)
    once = paired_effect(before, after, np.arange(20))
    repeated = paired_effect(
        *(np.repeat(one, 5, axis=-1) for one in (before, after, np.arange(20)))
    )
    assert (repeated.change, repeated.case_error) == pytest.approx((once.change, once.case_error))


@pytest.mark.parametrize("repeats", [1, 10])
@pytest.mark.parametrize(("lost", "gained"), [(0, 0), (2, 0), (9, 2), (3, 12)])
def test_the_exact_test_is_mcnemars_and_counts_a_case_once(lost, gained, repeats):
    a, b = (repeats * np.array([x] * lost + [1 - x] * gained + [1] * 9) for x in (1, 0))
    tried, flips = np.full(len(a), repeats), lost + gained
    mcnemar = min(1, 2 * sum(comb(flips, k) for k in range(min(lost, gained) + 1)) / 2**flips)
    assert exact_p_value(a, tried, b, tried) == pytest.approx(mcnemar)
