"""Probes from check to notice. One learnt history is backed up, and restored for each test."""

import json
from contextlib import closing
from datetime import timedelta

import pytest

from monitor.clock import now
from monitor.config.load import load_config
from monitor.domain.probe import Check, EndpointChange, ProbeReply, ProbeState, Reading
from monitor.probes import pace
from monitor.probes.follow_up import follow_change
from monitor.store import copy_marks, future, probes, queue
from monitor.store.database import Connection
from monitor.store.migrate import open_database
from tests.fakes import FakeServer
from tests.project import Project
from tests.waiting import wait_for, wait_until_healthy
from tests.web.in_process import client_of
from tests.workers import check_in

PROBE = -1  # the number that the fake server reads in a probe's prompt
HARMLESS, HARMFUL = (PROBE,), (PROBE, *range(12))
CASES = 20
EVERY = timedelta(minutes=10)


class Probed(Project):
    def __init__(self, folder, server):
        super().__init__(folder, server)
        self.endpoint |= {"probe": {"every": "10m"}, "concurrency": 2}
        self.write_cases(range(CASES))
        self.save()

    def use(self, query, *arguments):
        with self.database.write() as connection:
            return query(connection, *arguments)

    def check(self, code=0, served=True):
        """As beside a service, whose part the tests play with `run`."""
        if served:
            self.use(check_in)
        return self.json("probe", "run", "main", code=code)

    def swap(self, wrong, served=True):
        self.server.wrong = wrong
        assert self.check(served=served)["reading"]["state"] == "doubt"
        return self.check(code=1, served=served)

    def waiting(self):
        return [(run.monitor, run.trigger) for run in self.use(queue.unfinished)]

    def notices(self):
        return self.server.alerts_of("info")


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    with FakeServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("DRIFTBELL_DATABASE_URL", f"sqlite:///{folder / 'learnt.db'}")
        project = Probed(folder, server)
        project.run(3)
        states = [project.check(served=False)["reading"]["state"] for _ in range(12)]
        assert (states[0], states[-1]) == ("learning", "steady")
        assert project.cli("db", "backup", folder / "backup.db").code == 0
        patch.undo()
        yield server, folder / "backup.db"


def restored(learnt, folder, url, monkeypatch):
    server, backup = learnt
    server.wrong, server.status, server.alerts = (), lambda number: 200, []
    server.version = "fake-1"
    monkeypatch.chdir(folder)
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", url)
    project = Probed(folder, server)
    assert project.cli("db", "restore", backup).code == 0
    with closing(open_database(url, "write")) as project.database:
        with project.database.write() as connection:
            copy_marks.take(connection)  # the channels need not hear of this restore
        yield project
        project.stop_all()


@pytest.fixture
def probed(learnt, tmp_path, monkeypatch):
    yield from restored(learnt, tmp_path, f"sqlite:///{tmp_path / 'probed.db'}", monkeypatch)


@pytest.fixture
def fleet(learnt, tmp_path, monkeypatch, postgres):
    yield from restored(learnt, tmp_path, postgres.new_database(), monkeypatch)


def test_a_harmless_change_sends_one_notice_after_its_run_has_held(probed):
    probed.swap(HARMLESS)
    assert (probed.waiting(), probed.server.alerts) == ([("m", "probe")], [])
    assert probed.run()["trigger"] == "probe"
    probed.check()
    probed.check()
    assert [one["title"] for one in probed.server.alerts] == [
        "main: the endpoint changed, and the scores held"
    ]
    assert "the scores held" in probed.cli("incidents", probed.json("incidents")[0]["id"]).out


def test_a_regression_gives_the_onset_and_a_learning_monitor_is_not_said_to_hold(probed):
    probed.config["monitors"]["new"] = probed.monitor.copy()
    probed.save()
    probed.swap(HARMFUL)
    probed.run(code=1)
    probed.run(name="new")
    probed.check()
    [change], [alert] = probed.use(probes.changes, "main"), probed.server.alerts_of("failure")
    assert f"endpoint change at {change.since:%d %b %H:%M} UTC" in alert["message"]
    [notice] = probed.notices()
    assert notice["title"] == "main: the endpoint changed, and m regressed"
    assert "new is still learning" in notice["message"]


@pytest.mark.parametrize("kind", ["probed", "fleet"])
def test_a_change_is_listed_for_every_monitor_and_outlasts_a_rename_and_a_deletion(kind, request):
    project = request.getfixturevalue(kind)
    project.config["monitors"] |= {name: project.monitor.copy() for name in ("a", "z")}
    project.save()
    project.swap(HARMLESS)
    started = {name: project.run(name=name)["id"] for name in "amz"}
    project.check()
    project.use(
        Connection.exec_driver_sql, "DELETE FROM service"
    )  # or a deletion waits for the service
    [incident] = project.json("incidents")
    assert incident["endpoint"] == "main"
    for name in "amz":
        assert project.json("incidents", "--monitor", name) == [incident | {"monitor": name}]

    project.config["monitors"] = {"n": project.monitor | {"renamed_from": "m"}}
    project.save()
    project.run(name="n")
    assert project.json("delete", "a", "--yes")["rows"]["incidents"] == 0
    assert project.json("incidents") == [incident | {"monitor": "n"}]
    [change] = project.use(probes.changes, "main")
    assert change.runs == {"n": started["m"], "z": started["z"]}
    with client_of(project, token=None) as client:
        assert f"run {started['m']} of n" in client.get(f"/incidents/{incident['id']}").text
        for path in ("/", "/monitors/z", "/incidents?monitor=z"):
            assert f'href="/incidents/{incident["id"]}"' in client.get(path).text
        assert len(client.get("/api/v1/incidents?monitor=z").json()["items"]) == 1

    project.config["monitors"] = {"y": project.monitor | {"renamed_from": "z"}}
    project.save()
    project.json("delete", "n", "--yes")
    project.run(name="y")
    assert project.json("incidents") == [incident | {"monitor": "y"}]


@pytest.mark.parametrize(
    ("probe", "served", "cause"),
    [
        ({"max_runs_per_day": 0}, True, "max_runs_per_day"),
        ({}, False, "the service is not running"),
        (None, True, "no 'probe' setting"),
    ],
)
def test_a_change_that_can_start_no_run_is_told_at_once(probed, probe, served, cause):
    probed.endpoint["probe"] = probe
    probed.config["alerts"]["urgent"] = {"url": probed.hook("urgent"), "min_severity": "warning"}
    probed.save()
    probed.swap(HARMFUL, served)
    [notice] = probed.server.alerts
    assert "not known" in notice["title"] and cause in notice["message"]
    assert probed.waiting() == []


def flip(probed, wrong):
    probed.server.wrong = wrong
    probed.check()
    return probed.check(code=1)["reading"]["change"]


def test_a_swap_after_a_rollback_starts_a_run_and_saves_only_the_notice(probed):
    for wrong in (HARMLESS, ()):
        flip(probed, wrong)
        assert probed.run()["trigger"] == "probe"
    assert flip(probed, HARMFUL)["routine"] == "alternating"
    assert probed.run(code=1)["trigger"] == "probe"
    probed.check()
    assert len(probed.notices()) == 2
    assert "The probe first saw" in probed.server.alerts_of("failure")[0]["message"]


def test_past_the_cap_people_hear_once_that_the_verdict_is_old_and_the_run_is_owed(probed):
    probed.endpoint["probe"]["max_runs_per_day"] = 2
    probed.save()
    for wrong in (HARMLESS, ()):
        flip(probed, wrong)
        probed.run()
    for wrong in (HARMFUL, (), HARMFUL):
        flip(probed, wrong)
    assert (len(probed.notices()), probed.waiting()) == (3, [])
    assert "Its verdict is from before the change" in probed.notices()[-1]["message"]
    with client_of(probed, token=None) as client:
        assert "m has not been run since the endpoint changed" in client.get("/monitors/m").text
    probed.endpoint["probe"]["max_runs_per_day"] = 6
    probed.save()
    probed.check()
    run = probed.run(code=1)
    assert probed.use(probes.last_change, "main").runs == {"m": run["id"]}
    probed.check()
    assert probed.waiting() == []


def test_a_daily_change_gets_a_run_and_no_notice(probed):
    seen = {"signal": "logprobs", "since_check": "11", "opened_check": "12", "routine": "daily"}
    change = EndpointChange(**seen, endpoint="main", since=now(), opened_at=now())
    probed.use(follow_change, load_config(), change, None)
    assert probed.run()["trigger"] == "probe"
    probed.check()
    assert probed.server.alerts == probed.json("incidents") == []


def test_a_new_served_name_starts_a_run_and_the_export_shows_the_same(probed):
    probed.server.version = "fake-2"
    change = probed.swap(())["reading"]["change"]
    assert (change["signal"], probed.waiting()) == ("served_model", [("m", "probe")])
    [incident] = probed.json("incidents")
    assert "name another model, fake-2" in probed.cli("incidents", incident["id"]).out
    probed.cli("probe", "export", "--output", "log.jsonl")
    [logged] = probed.json("probe", "backtest", "log.jsonl")
    assert logged.items() >= change.items()


@pytest.mark.parametrize("kind", ["probed", "fleet"])
def test_a_renamed_endpoint_keeps_its_baseline_checks_and_changes(kind, request):
    project = request.getfixturevalue(kind)
    project.swap(HARMLESS)
    other = project.endpoint | {"model": "other"}
    project.config["endpoints"] = {"other": other, "renamed": project.endpoint}
    project.monitor["endpoint"] = "renamed"
    project.save()
    project.json("probe", "run", "other")
    project.server.wrong = ()
    project.json("probe", "run", "renamed")
    assert project.json("probe", "run", "renamed", code=1)["reading"]["change"]["is_return"]
    assert project.use(probes.endpoints) == ["other", "renamed"]
    assert len(project.use(probes.checks, "renamed")) == 16
    assert [one["endpoint"] for one in project.json("incidents")] == ["renamed"] * 2


def test_a_notice_does_not_wait_for_ever_for_its_run(probed):
    probed.swap(HARMLESS)
    [change] = probed.use(probes.changes, "main")
    change.opened_at -= timedelta(hours=1)
    probed.use(probes.save_change, change)
    probed.check()
    assert "m has not finished its run" in probed.notices()[0]["message"]


def test_failed_checks_start_the_runs_that_open_and_resolve_an_outage(probed):
    probed.server.status = lambda number: 503
    probed.check(code=3)
    assert probed.waiting() == []
    for _ in range(2):
        probed.check(code=3)
        assert probed.run(code=3)["trigger"] == "probe"
    assert "could not be measured" in probed.server.alerts_of("failure")[0]["title"]
    probed.check(code=3)
    assert probed.waiting() == []
    probed.server.status = lambda number: 200
    assert probed.check()["reading"]["state"] == "steady"
    assert probed.run()["trigger"] == "probe"
    assert "measured again" in probed.server.alerts_of("success")[0]["title"]
    probed.check()
    assert probed.waiting() == []


def test_a_spent_budget_is_no_outage(probed):
    probed.endpoint["budget"] = {"daily_usd": 0}
    probed.save()
    problems = [probed.check(code=3)["problem"] for _ in range(2)]
    assert "budget" in problems[1] and probed.waiting() == []
    assert len(probed.server.alerts_of("warning")) == 1


def test_an_endpoint_that_must_be_asked_in_a_new_way_gets_a_run(probed, monkeypatch):
    answer, refusal = probed.server.answer, (400, {}, b'{"error": {"message": "no logprobs"}}')
    monkeypatch.setattr(
        probed.server, "answer", lambda body: refusal if "logprobs" in body else answer(body)
    )
    assert probed.check()["reading"]["state"] == "learning"
    assert probed.waiting() == [("m", "probe")]


def test_another_model_in_the_config_starts_a_new_baseline_and_is_no_change(probed):
    probed.endpoint["model"], probed.server.wrong = "other", HARMLESS
    probed.save()
    said = probed.cli("probe", "run", "main").out
    assert "being learnt" in said and "Signals in use: answers, input tokens." in said


def test_the_export_holds_every_reply_and_names_a_mistyped_endpoint(probed):
    lines = [json.loads(line) for line in probed.cli("probe", "export").out.splitlines()]
    assert (len(lines), len({line["check"] for line in lines})) == (12 * 16, 12)
    for command in ("export", "run"):
        refused = probed.cli("probe", command, "mian")
        assert refused.code == 2 and "'main'" in refused.err


def test_two_workers_make_each_check_once_and_tell_of_a_change_once(fleet):
    fleet.endpoint["probe"] = {"every": "1s"}
    fleet.save()
    fleet.server.most_in_flight, fleet.server.requests = 0, []
    workers = [fleet.serve(wait=False) for _ in range(2)]
    for worker in workers:
        wait_until_healthy(worker)
    fleet.server.wrong = HARMFUL
    wait_for(lambda: fleet.notices() and fleet.server.alerts_of("failure"))
    [change] = fleet.use(probes.changes, "main")
    assert "The probe first saw" in workers[0].http.get(f"/incidents/{change.incident}").text
    fleet.stop_all()
    assert len(fleet.notices()) == len(fleet.use(probes.changes, "main")) == 1
    assert "The probe first saw" in fleet.server.alerts_of("failure")[0]["message"]
    assert fleet.server.most_in_flight <= 2
    checks = fleet.use(probes.checks, "main")[12:]
    asked = sum(
        one["body"]["messages"][0]["content"].startswith("Roll") for one in fleet.server.requests
    )
    assert asked - len(checks) in (0, 1)  # the last may have been cut off


def hurried(states):
    """How many of the checks with these readings bring the next one forward."""
    state, earlier, early = ProbeState(endpoint="main"), [], 0
    for one in states:
        check = Check(endpoint="main", time=now(), reading=Reading(state=one))
        pace.advance(state, check, earlier[-pace.DOUBTS_IN_A_ROW :])
        earlier.append(check)
        state.checked_at -= pace.AT_ONCE
        early += pace.is_due(state, EVERY)
    return early


def test_doubt_and_learning_hurry_the_next_check_but_not_for_ever():
    assert hurried(["steady"] * 200) == 0
    assert hurried(["doubt"] * 200) == pace.DOUBTS_IN_A_ROW
    assert hurried(["learning"] * 200) == pace.MAX_HURRIED_TO_LEARN
    assert hurried(["learning"] * 200 + ["doubt"]) == pace.MAX_HURRIED_TO_LEARN + 1
    assert hurried(["doubt", "changed", "learning"] * 200) <= pace.MAX_HURRIED


@pytest.mark.parametrize(("failures", "minutes"), [(1, 1), (3, 4), (10**6, 10)])
def test_failed_checks_back_off_to_the_usual_pace(failures, minutes):
    state = ProbeState(endpoint="main", failures=failures)
    for share, is_due in ((0.1, False), (1, True)):
        state.checked_at = now() - timedelta(minutes=minutes * share)
        assert pace.is_due(state, EVERY) == is_due


def test_a_clock_that_was_ahead_holds_no_check_up(database):
    ahead, lease = now() + timedelta(days=30), timedelta(seconds=30)
    with database.write() as connection:
        probes.lock(connection, "main")
        probes.save(connection, ProbeState(endpoint="main", checked_at=ahead, lease_until=ahead))
        probes.add_check(connection, Check(endpoint="main", time=ahead))
        assert future.has_times(connection, lease)
        future.bring_back(connection, lease)
        assert not future.has_times(connection, lease)
        assert probes.latest(connection, "main").time <= now()


def test_old_checks_are_thinned_to_one_an_hour_and_those_that_matter(database, monkeypatch):
    monkeypatch.setattr(probes, "WHOLE_CHECKS", 3)
    start, replies = now().replace(minute=0) - timedelta(days=1), [ProbeReply(prompt="a\0")]
    with database.write() as connection:
        for number in range(15):
            reading = None if number == 2 else Reading(state="steady")
            time = start + number * EVERY
            check = Check(endpoint="main", time=time, replies=replies, reading=reading)
            probes.add_check(connection, check)
        seen = {"signal": "answers", "since_check": "9", "opened_check": "10"}
        change = EndpointChange(**seen, endpoint="main", since=start, opened_at=start)
        probes.save_change(connection, change)
    for _ in range(2):
        probes.thin(database, "main")
    with database.read() as connection:
        kept = [int(one.id) for one in probes.checks(connection, "main")]
    assert kept == [1, 3, 7, 9, 10, 13, 14, 15]
    assert [one.id for one in probes.with_replies(database, "main")] == ["13", "14", "15"]


def test_a_swap_back_has_its_own_note_and_each_change_says_what_the_scores_did(probed):
    for text, wrong, code in (("first swap", HARMFUL, 1), ("rolled back", (), 0)):
        probed.json("note", text)
        flip(probed, wrong)
        probed.run(code=code)
        probed.check()
    there, back = probed.notices()
    assert back["title"].endswith("back to an earlier state, and the scores recovered")
    assert "first swap" in there["message"] and "rolled back" not in there["message"]
    assert "rolled back" in back["message"] and "first swap" not in back["message"]
    with client_of(probed, token=None) as client:
        listed = client.get("/probes/main").text.partition("Changes in this range")[2]
    assert listed.index("m recovered: accuracy 100.0%") < listed.index("m regressed: accuracy fell")
