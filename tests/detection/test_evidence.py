"""What an incident says must agree with why it was raised."""

import numpy as np
import pytest

from monitor.alerts.lifecycle import backtest
from monitor.domain.run import Served
from tests.simulation import History, shifted


def accuracy_incidents(history):
    found = backtest(("m", run) for run in history.runs)
    return [one.evidence for one in found if one.metric == "accuracy"]


def test_intervals_leave_out_zero_and_nearly_always_hold_the_true_drop():
    covered = []
    for seed in range(16):
        history = History(seed=seed).add(10)
        worse = shifted(history.passes, 1) if seed % 2 else history.passes * 0.93
        for one in accuracy_incidents(history.add(3, worse)):
            assert one.low < one.after - one.before < one.high < 0
            covered.append(one.low <= (worse - history.passes).mean() <= one.high)
    assert len(covered) >= 12 and np.mean(covered) >= 0.85


def test_a_total_collapse_has_an_interval_with_some_width():
    [one] = accuracy_incidents(History(35).add(5, np.ones(35)).add(1, np.zeros(35)))
    assert (one.low, one.high) == pytest.approx((-1, -32 / 35))
    assert one.headline.endswith("95% interval -100.0 to -91.4)")
    assert "-> 0.0%" in accuracy_incidents(History(40).add(5, 1).add(1, 0))[0].headline


def test_cases_that_keep_failing_come_before_those_that_failed_once():
    history, passes = History(200).add(12, np.ones(200)), np.ones(200)
    passes[198:] = 0
    history.add(1, passes).add(1, passes * (np.arange(200) != 0))
    cases = accuracy_incidents(history)[0].broken_cases
    assert [case.id for case in cases] == ["c198", "c199", "c0"]
    assert cases[0].failed == cases[0].out_of > cases[-1].failed == 1


def test_a_worsened_incident_keeps_the_version_at_its_start_and_names_each_step(project, server):
    server.version = "good"
    project.run(3)
    for server.version, server.wrong in (("bad", range(10)), ("worse", range(32))):
        project.run(code=1)
    [incident] = project.json("incidents", "--open")
    evidence = incident["evidence"]
    assert (evidence["version_before"], evidence["version_after"]) == ("good", "bad")
    assert [(one["run"], one["version"]) for one in evidence["steps"]] == [
        ("4", "bad"),
        ("5", "worse"),
    ]
    body = server.alerts_of("failure")[-1]["message"]
    assert "changed then: good -> bad" in body and "Run 5, served by worse" in body


def test_an_alert_names_a_version_that_did_not_change(project, server):
    server.version = "steady"
    project.regress()
    body = server.alerts_of("failure")[0]["message"]
    assert "Served version: steady" in body and "(failed 1 of 1: " in body


def test_the_version_to_go_back_to_is_the_last_good_one_however_old_the_baseline():
    history = History(60)
    for name, runs, passes in (("v1", 55, None), ("v2", 6, None), ("v3", 1, history.passes / 3)):
        history.add(runs, passes, served=[Served(model=name, share=1)])
    [one] = accuracy_incidents(history)
    assert (one.version_before, one.version_after, one.version_run) == ("v2", "v3", "61")
