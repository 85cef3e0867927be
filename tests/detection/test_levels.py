"""What follows the first alert: dating, recoveries and latency that wanders or stays."""

from datetime import date, timedelta
from statistics import fmean

import numpy as np
import pytest

from monitor.alerts.lifecycle import backtest
from monitor.transfer.results_csv import ResultsFile
from tests.shared import SHARED, needs_shared
from tests.simulation import History


def incidents(history, metric):
    return [one for one in backtest(("m", run) for run in history.runs) if one.metric == metric]


@pytest.mark.parametrize("seed", range(8))
def test_a_drop_is_dated_and_sized_and_its_runs_never_count_again(seed):
    history = History(seed=seed).add(20)
    history.add(8, history.passes * 0.85).add(12)
    (incident,) = incidents(history, "accuracy")
    assert (incident.since_run, incident.resolution) == ("20", "recovered")
    assert incident.evidence.before - incident.evidence.after > 0.06


def test_a_recovery_in_doubt_is_confirmed_at_once_and_shown(project, server):
    project.regress()
    server.wrong = ()
    assert project.run()["verdict"] == "healthy"
    server.wrong = range(16)
    project.run(code=1)
    server.wrong = ()
    last = project.run()
    assert (last["verdict"], last["trigger"]) == ("healthy", "confirm")
    project.save(detect={"confirm": 0})
    server.wrong = range(16)
    project.run(code=1)
    server.wrong = ()
    said = project.cli("run", "m").out
    assert "Recovering: accuracy is 100.0% (baseline 100.0%) in the last run" in said
    assert len(server.alerts_of("success")) == 2


def test_to_be_back_from_a_worsening_alone_is_no_recovery(monitor):
    monitor.run(5)
    monitor.score(0.85).run(3)
    monitor.score(0.3).run(3)
    assert (monitor.score(0.85).run(8), monitor.alerts("success")) == ("regressed", [])
    monitor.score(0.6).run()
    assert "85.0% -> 60.0%" in monitor.alerts("failure")[2].title


def failing(first, last, cases=100):
    return ~np.isin(np.arange(cases), range(first, last))


@pytest.mark.parametrize(("cases", "gained"), [(100, 2), (20, 3)])
def test_the_end_of_a_small_gain_is_no_drop(cases, gained):
    usual, better = failing(0, 5, cases), failing(gained, 5, cases)
    assert incidents(History(cases).add(30, usual).add(4, better).add(12, usual), "accuracy") == []


def test_gains_in_other_cases_do_not_excuse_a_large_drop():
    history = History(40).add(20, failing(0, 14, 40)).add(2, failing(14, 40, 40))
    assert [one.since_run for one in incidents(history, "accuracy")] == ["20"]


def test_a_cost_incident_ends_with_its_cases_and_hides_no_later_rise():
    history = History(60).add(10).add(4, scale={"cost_usd": 2})
    history.keys = [f"new {key}" for key in history.keys]
    history.add(8).add(2, scale={"cost_usd": 3})
    assert [one.resolution for one in incidents(history, "cost")] == ["closed", None]


def test_more_cases_do_not_end_a_cost_incident():
    history = History(100).add(10).add(10, scale={"cost_usd": 2})
    for run in history.runs[:14]:
        run.measures["cost_usd"][40:] = np.nan
    assert [one.state for one in incidents(history, "cost")] == ["open"]


def test_latency_that_is_neither_back_nor_much_slower_settles():
    history = History(every=timedelta(days=1)).add(20).add(4, scale={"latency_ms": 2})
    history.add(12, scale={"latency_ms": 1.18})
    assert [one.resolution for one in incidents(history, "latency")] == ["settled"]


def test_a_slow_level_that_has_just_ended_does_not_settle():
    history = History(40, every=timedelta(days=1)).add(25).add(6, scale={"latency_ms": 3}).add(3)
    assert [one.resolution for one in incidents(history, "latency")] == ["recovered"]


def test_a_fast_spell_hides_no_slowdown():
    assert [(one.since_run, one.opened_run) for one in slowed((15, 1), (5, 0.33), (1, 2))] == [
        ("80", "82")
    ]


def slowed(*stretches):
    history = History(40)
    for days, factor in stretches:
        history.add(round(4 * days), passes=1, scale={"latency_ms": factor})
    return incidents(history, "latency")


def test_latency_that_stays_for_a_week_settles_and_is_watched_from_there():
    first, second = slowed((7, 1), (10, 3), (1, 9))
    assert (first.resolution, first.resolved_at - first.opened_at) == (
        "settled",
        timedelta(days=6.5),
    )
    assert second.evidence.after / second.evidence.before == pytest.approx(3, rel=0.2)


def test_a_lasting_fall_in_latency_becomes_normal():
    (incident,) = slowed((7, 1), (16, 0.4), (1, 1))
    assert incident.since_run == "92"


def test_latency_that_creeps_is_set_against_a_month_ago():
    (incident,) = slowed((7, 1), *((1, 1.018**day) for day in range(36)))
    assert incident.evidence.after / incident.evidence.before > 1.45


def test_a_daily_cycle_hides_no_slowdown():
    history = History(40, every=timedelta(hours=1))
    for hour in range(67):
        cycle = 1 + 0.4 * np.sin(hour / 24 * 2 * np.pi)
        history.add(passes=1, scale={"latency_ms": cycle * (1.7 if hour >= 64 else 1)})
    assert [one.since_run for one in incidents(history, "latency")] == ["64"]


@needs_shared
def test_the_falls_of_a_hosted_model_are_told_and_no_lucky_day_is_a_recovery():
    runs = list(ResultsFile(SHARED / "data/hosted/checkup.csv.gz").runs())
    found = [one for one in backtest(runs) if one.metric in ("accuracy", "behaviour")]
    told = [step.time.date() for one in found for step in one.evidence.steps]
    assert min(told) >= date(2024, 7, 1)
    for fall, days in ((date(2024, 10, 3), 10), (date(2025, 2, 12), 5)):
        assert any(0 <= (day - fall).days <= days for day in told)
    for recovered in (one.resolved_at for one in found if one.resolution == "recovered"):
        later = [run for _, run in runs if run.time > recovered][:10]
        assert fmean(np.nanmean(run.values("correct")) for run in later) >= 0.47
