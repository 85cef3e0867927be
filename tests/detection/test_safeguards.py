"""Each safeguard of detection, on a history that is judged wrongly without it."""

from typing import NamedTuple

import numpy as np
import pytest

from monitor.alerts.lifecycle import backtest
from monitor.config.detect import Rules
from tests.simulation import History, shifted

SEEDS = range(2)


class Span(NamedTuple):
    metric: str
    opened: int
    resolved: int | None


def incidents(history, sensitivity=None):
    return [
        Span(one.metric, int(one.opened_run), one.resolved_run and int(one.resolved_run))
        for one in backtest((("m", run) for run in history.runs), sensitivity)
    ]


def metrics(history, sensitivity=None):
    return [one.metric for one in incidents(history, sensitivity)]


def moving_together(seed, shifts):
    """One run per shift in every case's log odds of failing. The first 24 are only learned."""
    history, rules = History(1000, seed), Rules(detect={"warmup": 24})
    for shift in shifts:
        history.add(passes=shifted(history.passes, shift), rules=rules)
    return history


@pytest.mark.parametrize("seed", SEEDS)
def test_an_overdispersed_baseline_excuses_a_bad_run_but_not_a_collapse(seed):
    history = moving_together(seed, [0.4, -0.4] * 12 + [0.8, -0.4, 3])
    assert incidents(history) == [("accuracy", 26, None)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_bad_spell_is_excused_only_if_the_baseline_had_spells_too(seed):
    # The baselines vary equally, and differ only in the order of their runs.
    in_spells, in_turns = ([0.4] * 6 + [-0.4] * 6) * 2, [0.4, -0.4, -0.4, 0.4] * 6
    spell = [0.8] * 8
    assert metrics(moving_together(seed, in_spells + spell)) == []
    assert metrics(moving_together(seed, in_turns + spell)) == ["accuracy"]


@pytest.mark.parametrize(
    ("metric", "fault", "good_runs_needed"),
    [
        ("accuracy", {"passes": np.arange(200) >= 80}, [1, 2]),
        ("errors", {"passes": 1, "errors": 0.3}, [2, 4]),
    ],
    ids=["accuracy", "errors"],
)
def test_a_relapse_needs_more_good_runs_to_resolve(metric, fault, good_runs_needed):
    history, last_bad_runs = History().add(20, passes=1), []
    for _ in range(2):
        last_bad_runs.append(len(history.add(3, **fault).runs) - 1)
        history.add(6, passes=1)
    assert [(one.metric, one.resolved) for one in incidents(history)] == [
        (metric, last + needed)
        for last, needed in zip(last_bad_runs, good_runs_needed, strict=True)
    ]


def sensitivities_that_alert(history, metric):
    return [one for one in ("high", "normal", "low") if metric in metrics(history, one)]


@pytest.mark.parametrize(
    ("broken", "alerting"),
    [(2, []), (3, ["high", "normal"]), (5, ["high", "normal", "low"])],
)
def test_a_lower_sensitivity_needs_more_broken_cases(broken, alerting):
    # No grade is left to chance, so the evidence depends on `broken` alone.
    history = History(100).add(30, passes=1).add(passes=np.arange(100) >= broken)
    assert sensitivities_that_alert(history, "accuracy") == alerting


@pytest.mark.parametrize(
    ("errors", "alerting"),
    [(2.5, []), (3.6, ["high"]), (4.7, ["high", "normal"]), (6.5, ["high", "normal", "low"])],
)
def test_a_lower_sensitivity_needs_latency_further_from_its_usual_range(errors, alerting):
    history, error = History(1000), 0.128  # of the log of these runs' latency, as it is estimated
    for shift in [0.2, 0, -0.2] * 8:
        history.add(passes=1, scale={"latency_ms": np.exp(shift)})
    history.add(3, passes=1, scale={"latency_ms": np.exp(errors * error)})
    assert sensitivities_that_alert(history, "latency") == alerting


@pytest.mark.parametrize("seed", SEEDS)
def test_timeouts_raise_latency(seed):
    history = History(seed=seed).add(12).fail(3, share=0.1, after_ms=30_000)
    assert incidents(history) == [("latency", 14, None)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_end_of_quick_failures_is_no_rise_in_latency(seed):
    history = History(seed=seed).fail(12, share=0.45, after_ms=5).add(4)
    assert metrics(history) == ["errors"]


@pytest.mark.parametrize("seed", SEEDS)
def test_quick_failures_do_not_hide_slow_replies(seed):
    rules = Rules(limits={"latency_p50_ms": 600})
    history = History(seed=seed).fail(1, share=0.45, after_ms=5, rules=rules)
    assert incidents(history) == [("latency", 0, None)]
