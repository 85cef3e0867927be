from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from itertools import combinations
from unittest.mock import patch

import pytest

from monitor.cli.opening import database_of, reading
from monitor.clock import now
from monitor.config.load import load_config
from monitor.domain.probe import Check, EndpointChange, Reading
from monitor.errors import InputError
from monitor.history.destinations import destination_in, share_a_server
from monitor.history.rank import fallback_for
from monitor.history.weights import read_weights
from monitor.store import probes, runs
from tests.web.in_process import client_of


def add(project, name, *, wrong=(), failing=(), code=0, **endpoint):
    """One run of a monitor on an endpoint of its own."""
    project.write_cases(range(10))
    project.config["endpoints"][name] = project.endpoint | endpoint
    monitors = project.config["monitors"]
    monitors[name] = monitors.get(name, project.monitor) | {"endpoint": name}
    project.save()
    project.server.wrong = wrong
    project.server.status = lambda number: 500 if number in failing else 200
    return project.run(name=name, code=code)


def ranked(project, *arguments):
    return {one["monitor"]: one for one in project.json("rank", *arguments)}


def test_what_is_down_regressed_removed_or_stale_is_not_recommended(project):
    project.config["monitors"]["low"] = project.monitor | {"limits": {"accuracy": 1}}
    add(project, "low", wrong=[0], code=1)
    for name in ("down", "gone"):
        add(project, name)
    add(project, "down", failing=range(10), code=3)
    del project.config["monitors"]["gone"]
    run = add(project, "plain", wrong=range(3))
    found = ranked(project)
    assert {name: one["role"] for name, one in found.items() if one["rank"]} == {"plain": "use"}
    for name, word in {"low": "regressed", "down": "down", "gone": "removed"}.items():
        assert found[name]["excluded"].startswith(word)
    assert found["plain"]["runs"] == [run["id"]]
    assert found["plain"]["last_run_at"] == run["started_at"]
    with patch("monitor.history.standing.now", lambda: now() + timedelta(days=8)):
        assert ranked(project)["plain"]["excluded"] == "stale, last measured 8 d ago"
        assert "None of these can be recommended" in project.cli("rank").out


def test_anothers_errors_change_a_score_only_with_a_word(project):
    add(project, "plain", wrong=range(4))
    add(project, "broken", failing=range(4))
    found = ranked(project)
    assert (found["plain"]["score"], found["plain"]["role"]) == (pytest.approx(0.6), "use")
    assert found["broken"]["excluded"] == "40% of its calls failed"
    add(project, "flaky", failing=[0])
    assert "cover 9 of 10 cases, since flaky has no grade for 1 case" in project.cli("rank").out


def test_an_alerts_fallback_has_ranks_score_and_is_no_worse_than_the_broken_model(
    project, another_address
):
    elsewhere = another_address()
    add(project, "spare", wrong=range(4), base_url=elsewhere)
    add(project, "spare", base_url=elsewhere)  # its luckiest run
    add(project, "neighbour", model="other")  # better still, but it goes down with m
    bad, good = (add(project, "m", wrong=range(wrong))["id"] for wrong in (3, 1))
    config = load_config()
    with reading(None) as connection:
        bad, good = runs.get(connection, bad), runs.get(connection, good)
        offered = fallback_for(connection, bad, ["accuracy"], config)
        assert offered.monitor == "spare"
        assert offered.score == ranked(project)["spare"]["score"] == pytest.approx(0.8)
        assert fallback_for(connection, good, ["accuracy"], config) is None
        without = replace(config, monitors={"m": config.monitors["m"]})
        assert fallback_for(connection, bad, ["accuracy"], without) is None
        bad.cost_per_correct_usd = 1e-9
        assert fallback_for(connection, bad, ["cost"], config) is None
        project.config["endpoints"]["spare"]["model"] = "untried"
        project.save()
        assert fallback_for(connection, bad, ["accuracy"], load_config()) is None
    assert "same server as neighbour" in project.cli("rank").out
    assert "There is no fallback" in project.cli("rank", "m", "neighbour").out


def test_a_replaced_endpoint_is_not_recommended_nor_credited_with_the_old_runs(
    on_both, another_address
):
    project, old = on_both, on_both.endpoint
    project.write_cases(range(4))
    project.save(params={"api_key": "first"})
    project.run(2)
    endpoints, moved = project.config["endpoints"], old | {"base_url": another_address()}
    for name, endpoint, words in (
        ("main", old | {"model": "new"}, "main now has the model new"),
        ("main", old | {"params": {"provider": "other"}}, "other settings"),
        ("main", old | {"base_url": f"{old['base_url']}?deployment=2"}, "another address"),
        ("main", old | {"headers": {"x-portkey-provider": "other"}}, "other settings"),
        ("second", moved, "it now uses second"),
        ("main", moved, "another address"),
    ):
        endpoints[name] = endpoint
        project.save(endpoint=name)
        entry = ranked(project)["m"]
        assert entry["role"] is None and words in entry["excluded"]
    with client_of(project, None) as client:
        assert client.get("/api/v1/rank").json()["items"] == [entry]
        assert "Not ranked: replaced in the config" in client.get("/rank").text
    project.run()
    # Neither a new name, a new key nor a variable that this shell lacks is a new endpoint.
    keys = {"api_key": "rotated", "headers": {"x-tenant": "${HOME}", "x-user": "${UNSET_USER}"}}
    for endpoint in (moved | keys, moved | {"model": "${UNSET_MODEL}"}):
        endpoints["renamed"] = endpoint
        project.save(endpoint="renamed", params={"api_key": "second"})
        entry = ranked(project)["m"]
        assert (entry["role"], entry["runs"]) == ("use", ["3"])


def test_what_a_probe_has_seen_since_the_last_run_rules_an_endpoint_out(project):
    add(project, "m", probe={"every": "10m"})

    def store(save, record):
        with closing(database_of(None, "write")) as database, database.write() as connection:
            save(connection, record)
        return ranked(project)["m"]["excluded"]

    def check(failed):
        reading = Reading(state="steady", signals=["answers"])
        return Check(endpoint="m", time=now(), calls=4, failed_calls=failed, reading=reading)

    def change(routine):
        times = {"since": now(), "opened_at": now(), "since_check": "2", "opened_check": "2"}
        return EndpointChange(endpoint="m", signal="answers", routine=routine, **times)

    assert store(probes.add_check, check(4)).startswith("its probe is failing")
    project.run()
    assert ranked(project)["m"]["excluded"].startswith("its probe is failing")
    endpoints = project.config["endpoints"]
    endpoints["renamed"] = endpoints.pop("m")
    project.config["monitors"]["m"]["endpoint"] = "renamed"
    project.save()
    store(probes.add_check, check(4))
    assert ranked(project)["m"]["excluded"].startswith("its probe is failing")
    endpoints["m"] = endpoints.pop("renamed")
    project.config["monitors"]["m"]["endpoint"] = "m"
    project.save()
    assert store(probes.add_check, check(0)) is None
    assert store(probes.save_change, change("daily")) is None
    assert store(probes.save_change, change(None)).startswith("its probe saw a change")
    project.run()
    entry = ranked(project)["m"]
    assert (entry["role"], entry["runs"]) == ("use", ["3"])


def test_servers_are_told_apart_by_host_and_port_or_by_program(project):
    def chat(address):
        return {"base_url": address, "model": address}

    def command(*words):
        return {"api": "command", "command": list(words)}

    servers = [
        [
            *map(chat, ("http://localhost:81/v1", "http://127.0.0.1:81/b", "http://[::1]:81")),
            {"api": "http", "url": "http://me:pw@LOCALHOST.:81/ask?q={{input}}"},
        ],
        [chat("http://localhost:82/v1")],
        [chat("https://a.example/v1"), chat("https://A.example:443/v2")],
        [chat("https://b.example/v1")],
        [command("python", "a.py", "--model", "x"), command("/bin/python", "a.py", "--model=y")],
        [command("python", "b.py", "-m", "big"), command("python", "b.py", "-m", "small")],
        [command("python", "-m", "a")],
        [command("python", "-m", "b")],
    ]
    every = {f"e{n}-{at}": one for n, own in enumerate(servers) for at, one in enumerate(own)}
    project.config |= {"endpoints": every, "monitors": {one: {"endpoint": one} for one in every}}
    project.save()
    config = load_config()
    for one, other in combinations(every, 2):
        found = share_a_server(destination_in(config, one), destination_in(config, other))
        assert found == (one[:2] == other[:2]), (one, other)


def test_a_category_may_have_a_comma_or_an_equals_sign_in_its_name():
    known = ["billing, refunds", "billing", "refunds", "x=1,y", "x", "n=2"]
    for written, weights in {
        "billing, refunds=3": {"billing, refunds": 3},
        "billing=1, refunds=2,billing, refunds=30%,": {"billing": 1, "refunds": 2, known[0]: 30},
        "x=1,y=2, n=2=4, x=5": {"x=1,y": 2, "n=2": 4, "x": 5},
    }.items():
        assert read_weights([written], known) == weights
    with pytest.raises(InputError, match="did you mean 'billing, refunds'"):
        read_weights(["billing, refnds=3"], known)


def test_odd_input_is_explained_or_ignored_and_the_page_keeps_its_form(project):
    add(project, "m", wrong=[0])
    assert ranked(project, "", "m", "m", "-w", "odd=1e308, even=1e308,")["m"]["score"] == 0.9
    assert "limit must be a number" in project.cli("rank", "--max-cost", "inf").err
    with client_of(project, None) as http:
        assert http.get("/api/v1/rank?monitor=").json()["items"][0]["model"] == "fake"
        for query in ("max_cost=nan", "max_p95_ms=inf", "weight=odd=nan", "weight=odd=1,odd=2"):
            assert http.get(f"/api/v1/rank?{query}").status_code in (400, 422)
        page = http.get("/rank?weight=od=2&max_p95_ms=900&max_cost=")
        assert page.status_code == 400
        for text in ('value="od=2"', 'value="900"', "did you mean", ">even</bdi>"):
            assert text in page.text
        assert "its cost per correct answer is over the limit" in http.get("/rank?max_cost=0").text
