"""Histories that would leave a careless detector healthy over a broken model."""

import numpy as np
import pytest

from monitor.alerts.lifecycle import backtest
from monitor.domain.run import Served
from monitor.transfer.results_csv import ResultsFile
from tests.detection.live import LiveMonitor
from tests.shared import SHARED, needs_shared
from tests.simulation import History


def titles(monitor, kind):
    return [alert.title.removeprefix("m: ").partition(" (")[0] for alert in monitor.alerts(kind)]


@pytest.mark.parametrize(("poor_runs", "good_runs"), [(5, 6), (5, 3), (2, 2)])
def test_a_lasting_gain_becomes_the_baseline(monitor, poor_runs, good_runs):
    monitor.score(0.5).run(poor_runs)
    monitor.score(1).run(good_runs)
    assert titles(monitor, "info") == ["accuracy rose 50.0 points"]
    assert monitor.score(0.5).run() == "regressed"


def test_a_lucky_run_neither_raises_nor_blurs_the_baseline(monitor):
    monitor.score(0.5).run(4)
    monitor.score(1).run()
    assert (monitor.score(0.5).run(3), monitor.alerts()) == ("healthy", [])
    assert monitor.score(0.38).run(2) == "regressed"


def test_one_good_run_is_enough_to_fall_from(monitor):
    monitor.run()
    assert "Drops under 15 points" in monitor.not_watched()
    assert monitor.score(0.6).run() == "regressed"


@pytest.mark.parametrize("hindrance", ["set", "notice", "incident"])
def test_new_cases_are_watched_whatever_holds_the_baseline(monitor, hindrance):
    monitor.run(5)
    if hindrance == "set":
        monitor.set("1-5")
    else:
        monitor.cases |= dict.fromkeys(range(1 if hindrance == "notice" else 12), False)
        monitor.run(3)
        assert len(monitor.incidents("open")) == 1
    known = len(monitor.alerts("failure"))
    monitor.cases |= dict.fromkeys(range(60, 110), True)
    monitor.run()
    assert (monitor.runs[-1].watched, "50 new cases" in monitor.not_watched()) == (60, True)
    monitor.cases |= dict.fromkeys(range(60, 110), False)
    monitor.run(2)
    assert (monitor.runs[-1].watched, len(monitor.alerts("failure"))) == (110, known + 1)


def test_cases_that_no_longer_fit_count_against_the_endpoint_until_accepted(monitor):
    monitor.run(4)
    shrunk = {"failing": range(57), "status": "unsupported", "error": "too long"}
    assert (monitor.run(**shrunk), monitor.runs[-1].watched) == ("partial", 3)
    assert monitor.run(**shrunk) == "regressed"
    assert "too long" in monitor.alerts("failure")[0].body
    monitor.accept()
    assert monitor.run(4, **shrunk) == "healthy"
    assert "57 cases that the last run could not grade" in monitor.not_watched()


def test_cases_that_never_fitted_are_no_fault(monitor):
    assert monitor.run(6, failing=range(30), status="unsupported") == "healthy"
    assert monitor.alerts() == []


@pytest.mark.parametrize(("failing", "metric"), [(60, "availability"), (20, "errors")])
def test_failing_in_every_other_run_is_one_incident(monitor, failing, metric):
    monitor.run(4)
    for _ in range(6):
        monitor.run(failing=range(failing))
        monitor.run()
    assert [(one.metric, one.state) for one in monitor.incidents()] == [(metric, "open")]
    assert monitor.run(4) == "healthy"
    assert [alert.type for alert in monitor.alerts()] == ["failure", "success"]


def test_a_second_category_is_not_hidden_by_the_first(monitor):
    monitor.cases = {case: case % 4 > 1 or case >= 16 for case in range(60)}
    monitor.run(5)
    monitor.cases |= {case: case % 4 != 0 and (case % 4 > 1 or case >= 16) for case in range(60)}
    monitor.run(2)
    monitor.cases |= dict.fromkeys(range(2, 30, 4), False)
    monitor.run(2)
    assert len(monitor.alerts("failure")) == 2
    monitor.cases |= dict.fromkeys(range(16, 60, 4), True)
    assert (monitor.run(6), monitor.alerts("success")) == ("regressed", [])


def test_an_edit_or_removing_the_broken_cases_is_no_recovery(monitor):
    monitor.run(5)
    monitor.score(0.5).run()
    monitor.setup = "another cap"
    assert monitor.run(5) == "regressed"
    whole, monitor.cases = monitor.cases, dict.fromkeys(range(30, 60), True)
    assert monitor.run(5) == "regressed"
    assert "incident stays open" in monitor.alerts("info")[-1].title
    monitor.cases = dict.fromkeys(whole, True)
    assert (monitor.run(), len(monitor.alerts("success"))) == ("healthy", 1)


def test_a_drop_long_after_an_edit_is_the_models(monitor):
    monitor.run(5)
    monitor.setup = "reworded"
    assert monitor.run(2) == "healthy"
    monitor.score(0.7).run()
    assert [alert.type for alert in monitor.alerts()] == ["info", "failure"]


def test_a_model_that_is_as_good_but_fails_other_cases_is_a_recovery(monitor):
    monitor.score(0.8).run(5)
    monitor.score(0.4).run()
    monitor.cases = {case: case < 50 for case in monitor.cases}
    assert monitor.run(6) != "regressed"
    assert len(monitor.alerts("failure")) == 1


def test_a_gain_during_an_incident_can_be_fallen_from_just_after_the_recovery(monitor):
    monitor.score(0.4).run(3)
    monitor.score(0.1).run()
    monitor.cases = {case: case < 42 for case in monitor.cases}
    assert monitor.run(4) != "regressed"
    monitor.cases = {case: case < 24 for case in monitor.cases}
    assert monitor.run() == "regressed"


def test_a_new_judge_is_named_and_the_model_is_not_blamed(monitor):
    monitor.run(5, judge_model="judge-1")
    monitor.score(0.6).run(judge_model="judge-2")
    (alert,) = monitor.alerts()
    assert alert.type == "warning"
    assert "after the judge's version changed (judge-1 -> judge-2)" in alert.title


@pytest.mark.parametrize("measure", ["ttft_ms", "cost_usd"])
def test_a_measure_that_vanishes_closes_its_incident_with_no_recovery(monitor, measure):
    monitor.run(5, latency_ms=900, **{measure: 200})
    assert monitor.run(3, latency_ms=900, **{measure: 800}) == "regressed"
    assert monitor.run(3, latency_ms=900) == "healthy"
    assert [one.resolution for one in monitor.incidents()] == ["closed"]
    assert monitor.alerts("success") == []
    assert "can no longer be measured" in monitor.not_watched()


def test_a_model_that_never_scored_is_not_healthy_and_that_is_told_once(monitor):
    assert (monitor.score(0).run(8), titles(monitor, None)[0][:23]) == (
        "unwatched",
        "accuracy is not watched",
    )
    assert [alert.type for alert in monitor.alerts()] == ["warning"]
    assert "too low for a drop to show" in monitor.not_watched()
    assert monitor.score(0.5).run(3) == "healthy"


def test_one_passing_case_of_many_could_show_no_drop_but_three_could(monitor):
    assert monitor.score(1 / 60).run(5) == "unwatched"
    monitor.cases = dict.fromkeys(range(100, 160), True)
    assert monitor.score(3 / 60).run(5) == "healthy"
    assert monitor.score(0).run(3) == "regressed"


def test_one_case_of_35_that_breaks_for_good_is_a_notice_within_three_runs(tmp_path):
    monitor = LiveMonitor(tmp_path, 35)
    monitor.run(10)
    monitor.cases[0] = False
    monitor.run(3)
    assert titles(monitor, None) == ["1 case that always passed failed 3 runs in a row"]
    assert (monitor.run(35), len(monitor.alerts())) == ("healthy", 1)


def test_a_known_start_shows_a_drop_that_is_otherwise_in_doubt():
    def first_alert(seed, new_version):
        history = History(150, seed)
        history.passes = np.random.default_rng(seed).beta(0.6, 0.5, 150)
        history.add(5, served=[Served(model="a", share=1)])
        history.add(3, history.passes * 0.88, served=[Served(model=new_version, share=1)])
        return "accuracy" in {one.metric for one in backtest(("m", run) for run in history.runs)}

    known, unknown = (sum(first_alert(seed, name) for seed in range(20)) for name in "ba")
    assert known >= unknown + 4


@needs_shared
def test_the_real_swap_of_weights_alerts_and_its_notice_gives_figures():
    notice, incident = sorted(
        backtest(ResultsFile(SHARED / "real-model/missed_swap.csv").runs()),
        key=lambda one: one.severity == "critical",
    )
    assert (incident.metric, incident.since_run) == ("accuracy", "6")
    assert "44.0% on 150 cases (baseline 52.8%)" in notice.evidence.notes[0]


@pytest.mark.parametrize("cases", [1, 2, 3])
def test_a_tiny_set_that_breaks_whole_is_never_healthy(monitor, cases):
    monitor.cases = dict.fromkeys(range(cases), True)
    monitor.run(3)
    monitor.cases = dict.fromkeys(range(cases), False)
    assert {monitor.run() for _ in range(5)} <= {"suspect", "regressed"}
