from datetime import timedelta

import numpy as np
import pytest

from monitor.alerts.lifecycle import backtest
from monitor.config.detect import Rules
from monitor.detection.replay import Replay
from monitor.domain.run import Served
from tests.simulation import History, shifted


def incidents(history):
    return backtest(("m", run) for run in history.runs)


def outline(history):
    return [(one.metric, int(one.since_run), one.state) for one in incidents(history)]


def served(model="m1", **more):
    return {"served": [Served(model=model, share=1, **more)]}


@pytest.mark.parametrize("cases", [20, 200, 2000])
def test_a_healthy_history_with_missing_results_is_quiet(cases):
    assert incidents(History(cases, categories=4).add(70, errors=0.03)) == []


def test_a_drop_opens_one_incident_dates_it_and_resolves():
    history = History().add(30)
    history.add(10, history.passes * 0.92).add(8)
    assert outline(history) == [("accuracy", 30, "resolved")]
    assert int(incidents(history)[0].resolved_run) >= 40


def test_a_drop_that_gets_much_worse_alerts_again():
    history, replay = History().add(20), Replay()
    history.add(6, history.passes * 0.9).add(6, history.passes * 0.5)
    kinds = [event.kind for run in history.runs for event in replay.observe(run)[1].events]
    assert kinds == ["opened", "worsened"]


def test_a_collapsing_category_is_not_hidden_by_gains_elsewhere():
    history = History(400, categories=10)
    history.passes = history.passes.clip(0.3, 0.9)
    collapsed = np.array(history.categories) == "k3"
    history.add(20).add(4, np.where(collapsed, history.passes / 2, history.passes + 0.05))
    (incident,) = incidents(history)
    assert incident.summary.startswith("accuracy in k3 fell")
    assert incident.evidence.categories[0].name == "k3"


def test_in_a_deterministic_set_one_broken_case_is_a_notice_and_several_a_regression():
    def with_broken(number):
        return History().add(30, np.ones(200)).add(8, np.arange(200) >= number)

    assert outline(with_broken(1)) == [("behaviour", 30, "open")]
    assert outline(with_broken(4)) == [("accuracy", 30, "open")]
    assert incidents(with_broken(4))[0].evidence.broken_count == 4


def test_cases_that_move_both_ways_or_gain_are_a_notice():
    churned, gained = History().add(20), History().add(20)
    assert outline(churned.add(15, churned.passes[::-1])) == [("behaviour", 20, "open")]
    assert outline(gained.add(15, shifted(gained.passes, -3))) == [("behaviour", 20, "resolved")]


def test_cases_that_join_a_full_baseline_come_to_be_watched():
    history = History(60).add(55, np.ones(60))
    history.keys = [*history.keys[:40], *(f"new{number}" for number in range(20))]
    history.add(15, np.ones(60)).add(2, np.arange(60) < 50)
    assert outline(history) == [("accuracy", 70, "open")]


@pytest.mark.parametrize(
    ("change", "metric", "words"),
    [
        ({"scale": {"latency_ms": 1.6}}, "latency", "p50 latency rose"),
        ({"scale": {"ttft_ms": 2}}, "latency", "time to first token rose"),
        ({"scale": {"tokens_per_second": 0.5}}, "latency", "tokens per second fell"),
        ({"scale": {"cost_usd": 1.3}}, "cost", "cost per case rose"),
        ({"scale": {"cached_tokens": 0}}, "cost", "cache hit rate fell"),
        ({"scale": {"output_tokens": 0.7}}, "tokens", "output tokens per case fell"),
        ({"errors": 0.1}, "errors", "errors rose"),
        ({"errors": np.arange(200) < 3}, "errors", "3 cases failed 4 runs in a row"),
        ({"refusals": 0.05}, "refusals", "refusals rose"),
    ],
)
def test_each_metric_opens_and_resolves(change, metric, words):
    found = incidents(History().add(20).add(6, **change).add(8))
    (incident,) = [one for one in found if one.metric != "accuracy"]
    assert (incident.metric, incident.since_run, incident.state) == (
        metric,
        "20",
        "resolved",
    )
    assert words in incident.summary


def test_slower_is_explained_by_longer_replies():
    history = History().add(10).add(3, scale={"latency_ms": 1.6, "output_tokens": 1.6})
    assert incidents(history)[-1].evidence.notes[0].startswith("Explained by longer replies")


def test_a_spike_a_daily_peak_and_a_warm_cache_are_no_regression():
    history = History(every=timedelta(hours=1))
    history.add(
        3, scale={"cached_tokens": 2.4, "cost_usd": 0.3, "latency_ms": 0.3}, trigger="warmup"
    )
    for hour in range(80):
        spike = 4 if hour in (40, 41) else 1
        history.add(scale={"latency_ms": spike * (1 + 0.4 * np.sin(hour / 24 * 2 * np.pi))})
    assert incidents(history) == []


def test_a_fixed_limit_holds_from_the_first_run():
    rules = Rules(limits={"latency_p95_ms": 4000})
    history = History().add(scale={"latency_ms": 3}, rules=rules).add(rules=rules)
    assert outline(history) == [("latency", 0, "resolved")]


def test_fingerprints_that_take_turns_are_no_news_but_a_lasting_one_is():
    history, replay = History(20), Replay()
    for fingerprint in "abababbaaabbbab" + "cccc":
        history.add(**served(fingerprint=fingerprint))
    labels = [replay.observe(run)[1].revision for run in history.runs]
    assert outline(history) == [("version", 15, "resolved")]
    assert labels[0] == labels[14] != labels[-1]


def test_new_weights_or_metadata_under_one_name_start_a_revision():
    history = History(20).add(3, **served(weights="8")).add(**served()).add(**served(weights="4"))
    history.add(**served(weights="4"), metadata={"engine": "2"})
    assert [one.summary.partition(": ")[2] for one in incidents(history)] == [
        "m1 (weights 8) -> m1 (weights 4)",
        "m1 -> m1 (engine 2)",
    ]


def test_a_lasting_fall_in_cost_becomes_the_baseline_and_a_short_one_does_not():
    cheap = {"scale": {"cost_usd": 0.2}}
    assert outline(History().add(30).add(30, **cheap).add(4)) == [("cost", 60, "open")]
    assert outline(History().add(30).add(6, **cheap).add(12)) == []


def test_a_setup_that_is_new_in_every_run_excuses_nothing():
    history = History()
    for build in range(24):
        worse = {"passes": history.passes / 2, "scale": {"cost_usd": 2}} if build >= 20 else {}
        history.add(setup=f"build {build}", **worse)
    found = [(one.metric, one.severity) for one in incidents(history)]
    assert found == [("accuracy", "critical"), ("cost", "warning")]


@pytest.mark.parametrize(
    ("runs", "found"),
    [
        ("..bf.", [("warning", "resolved")]),
        ("b.b.b.f.b.b.", [("warning", "open")]),
        ("b.b.bff.", [("critical", "resolved")]),
        ("f.f.f.b.b.", [("critical", "resolved")]),
        ("ffbbb", [("critical", "open")]),
    ],
)
def test_only_the_endpoints_failures_make_an_outage_critical_or_keep_it_so(runs, found):
    """`b` is a run that a budget stopped, and `f` one that the endpoint failed."""
    history = History().add(10)
    for kind in runs:
        history.add(errors=float(kind != "."), has_own_fault=kind == "b")
    assert [(one.severity, one.state) for one in incidents(history)] == found
