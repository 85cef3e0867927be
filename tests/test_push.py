"""Results that a pipeline pushes, by the command and over HTTP."""

import gzip
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from monitor.alerts import reminders
from monitor.clock import now
from monitor.config.load import load_config
from monitor.running import pushing
from monitor.store.migrate import open_database
from monitor.transfer.reported_run import masking_what_is_known
from monitor.web.api import pushes
from tests.own_evals import BAD, CASES, junit, use
from tests.waiting import wait_for
from tests.web.in_process import TOKEN, client_of

HOUR = timedelta(hours=1)
ROUTE = "/api/v1/monitors/m/results"
PIPELINE = {"authorization": "Bearer only-pushes"}


@pytest.fixture
def ci(project):
    return use(project, push=True)


def push(project, *arguments, code=0, **report):
    return project.json("push", "m", junit(project.folder, **report), *arguments, code=code)


def learn(project):
    for hours in (9, 8, 7, 6):
        push(project, ago=hours * HOUR)


def test_a_drop_fails_the_pipeline_and_alerts_and_no_old_or_repeated_push_disturbs_it(on_both, ci):
    learn(ci)
    old_failure = push(ci, failing=BAD, ago=20 * HOUR, code=1)
    assert (old_failure["verdict"], old_failure["purpose"]) == ("regressed", "import")
    assert ci.server.alerts == ci.json("incidents") == []

    report = junit(ci.folder, BAD, ago=HOUR)
    bad = ci.json("push", "m", report, code=1)
    assert (bad["verdict"], bad["accuracy"], bad["is_new"]) == ("regressed", 0.6, True)
    again = ci.json("push", "m", report, code=1)
    assert (again["id"], again["is_new"]) == (bad["id"], False)
    for hours in (5, 4, 3):
        assert push(ci, ago=hours * HOUR)["verdict"] == "healthy"
    (alert,) = ci.server.alerts
    assert "accuracy fell 40.0 points" in alert["title"] and "test_0" in alert["message"]

    assert push(ci)["incidents"] == []
    assert len(ci.server.alerts_of("success")) == 1
    triggers = [run["trigger"] for run in ci.json("history")]
    assert triggers == ["push"] * 10  # it asked for no warm-up or confirmation


def test_a_report_that_stops_early_is_never_healthy_until_a_person_accepts_it(ci):
    learn(ci)
    assert push(ci, cases=3, failing=[2])["verdict"] == "partial"
    assert push(ci, cases=5, code=1)["cases"] == CASES
    (alert,) = ci.server.alerts
    assert "35 not graded, as in: it is not in the result files" in alert["message"]
    ci.json("baseline", "accept", "m")
    assert [push(ci, cases=5)["unsupported"] for _ in range(2)] == [0, 0]
    assert push(ci, cases=5)["verdict"] == "healthy"


def test_a_stray_push_sets_no_standard_and_a_chosen_baseline_does(ci):
    learn(ci)
    push(ci, cases=2 * CASES)
    assert [push(ci)["cases"] for _ in range(2)] == [CASES, CASES]
    small = push(ci, cases=10)
    assert (small["verdict"], small["unsupported"]) == ("partial", 30)
    ci.json("baseline", "set", "m", small["id"])
    push(ci, cases=10)
    assert (push(ci, cases=10)["verdict"], ci.server.alerts_of("failure")) == ("healthy", [])


def test_a_later_run_that_measured_nothing_silences_no_drop(ci):
    learn(ci)
    broken = junit(ci.folder, range(CASES))
    broken.write_text(broken.read_text().replace("<failure", "<error"))
    ci.json("push", "m", broken, code=3)
    assert push(ci, failing=BAD, ago=HOUR, code=1)["incidents"]


def test_a_clock_that_is_ahead_makes_no_later_push_late(ci):
    push(ci, ago=-9 * HOUR)
    assert push(ci)["purpose"] == "monitor"


def test_a_score_that_is_left_out_is_told_once(ci):
    for _ in range(2):
        report = junit(ci.folder)
        words = '<properties><property name="score.words" value="12"/></properties></testcase>'
        report.write_text(report.read_text().replace("</testcase>", words))
        pushed = ci.json("push", "m", report)
        assert (pushed["accuracy"], pushed["scores"], len(pushed["warnings"])) == (1, {}, 1)
    (alert,) = ci.server.alerts
    assert "The score 'words' is left out" in alert["message"]


def test_a_bad_file_stores_nothing_of_the_good_ones(ci):
    good, cut = junit(ci.folder), junit(ci.folder)
    cut.write_text(cut.read_text()[:-300])
    finished = ci.cli("push", "m", good, cut)
    assert finished.code == 2 and cut.name in finished.err
    assert ci.json("history") == []


def test_a_push_that_died_halfway_is_finished_by_the_next(ci, monkeypatch):
    async def die(context, run):
        await context.database.writing(pushing.leases.release, run)
        raise SystemExit(9)

    with monkeypatch.context() as patched:
        patched.setattr(pushing, "carry_out", die)
        assert ci.cli("push", "m", junit(ci.folder, ago=HOUR)).code == 9
    push(ci)
    assert [run["graded"] for run in ci.json("history")] == [CASES, CASES]


def test_versions_of_pushed_runs_can_be_compared_and_exported(ci):
    push(ci, "--model-version", "old", ago=HOUR)
    push(ci, "--model-version", "new", failing=BAD, code=1)
    assert ci.cli("compare", "old", "new").code == 1
    assert ci.cli("export", "-o", "all.csv").code == 0
    assert "accuracy" in [one["metric"] for one in ci.json("backtest", "all.csv")]


def test_old_logs_give_a_baseline_before_the_first_run(on_both, ci):
    logs = [junit(ci.folder, ago=days * 24 * HOUR) for days in range(1, 6)]
    assert ci.json("import", *logs)["runs"] == 5
    assert ci.json("baseline", "set", "m", "1-5")["state"] == "thin"
    assert ci.json("baseline", "undo", "m")["runs"] == []
    ci.json("baseline", "set", "m", "monitor:m")
    assert not ci.json("push", "m", logs[0])["is_new"]

    assert push(ci, failing=range(5), code=1)["watched"] == CASES
    assert "accuracy fell 12.5 points" in ci.server.alerts[0]["title"]
    # An undo is a replay, which must begin with that baseline again.
    ci.json("baseline", "accept", "m")
    assert ci.json("baseline", "undo", "m")["reopened"] == ["accuracy"]
    assert ci.json("baseline", "undo", "m")["closed"] == ["accuracy"]


def task(project, name, **report):
    path = junit(project.folder, **report)
    path.write_text(path.read_text().replace('"evals"', f'"{name}"'))
    return path


def test_tasks_that_were_started_one_by_one_are_imported_as_one_run(ci):
    nights = [
        [task(ci, "maths", ago=(24 * days + 1) * HOUR), task(ci, "law", ago=24 * days * HOUR)]
        for days in (4, 3, 2, 1)
    ]
    alone = task(ci, "art", ago=200 * HOUR)
    assert ci.json("import", *(path for night in nights for path in night), alone)["runs"] == 5
    in_order = [ci.json("show", number)["cases"] for number in (1, 2, 5)]
    assert in_order == [CASES, 2 * CASES, 2 * CASES]
    assert ci.json("baseline", "set", "m", "monitor:m")["runs"] == ["2", "3", "4", "5"]
    assert not ci.json("push", "m", *nights[0])["is_new"]
    bad = ci.json("push", "m", task(ci, "maths", failing=BAD), task(ci, "law"), code=1)
    assert bad["watched"] == 2 * CASES


def test_old_reports_cannot_water_down_a_push(ci):
    refused = ci.cli("push", "m", junit(ci.folder, ago=HOUR), junit(ci.folder, BAD))
    assert refused.code == 2 and "several runs" in refused.err
    assert ci.json("history") == []
    shards = junit(ci.folder), junit(ci.folder)
    shards[1].write_text(re.sub(r"test_(?!0)", "test_more_", shards[1].read_text()))
    assert ci.json("push", "m", *shards)["cases"] == 2 * CASES - 1


def test_no_file_is_stored_twice_however_its_round_is_imported(on_both, ci):
    a, b, c, d = (task(ci, name, ago=(4 - at) * HOUR) for at, name in enumerate("abcd"))
    assert ci.json("import", b, c)["results"] == 2 * CASES
    assert ci.json("import", c) == {"runs": 0, "results": 0, "skipped_runs": 1}
    ci.json("push", "m", d)
    assert ci.json("import", a, b, c, d) == {"runs": 1, "results": CASES, "skipped_runs": 2}
    assert ci.json("import", a, b, c, d)["runs"] == 0


def test_rounds_with_no_pause_between_them_are_whole(ci):
    minutes = (60, 50, 45, 35, 30, 20)  # the first task is the quicker one
    files = [task(ci, "ab"[at % 2], ago=ago * HOUR / 60) for at, ago in enumerate(minutes)]
    assert ci.json("import", *files)["runs"] == 3


def test_rounds_stay_in_step_when_one_lacks_a_task(ci):
    files = [
        task(ci, name, ago=(20 - 4 * number - at / 10) * HOUR)
        for number in range(3)
        for at, name in enumerate("abc")
    ]
    ci.json("import", *files[1:])
    assert [ci.json("show", number)["cases"] // CASES for number in (1, 2, 3)] == [2, 3, 3]


def test_cases_that_are_new_in_every_run_get_one_warning(ci):
    for number in range(7):
        ci.json("push", "m", task(ci, f"sample{number}"))
    assert [one["type"] for one in ci.server.alerts] == ["info", "info", "warning"]
    assert "most cases are not watched" in ci.server.alerts[-1]["title"]
    for number in (6, 7):
        ci.json("push", "m", task(ci, f"sample{number}"))
    assert "learning again" in ci.server.alerts[3]["title"]


@pytest.mark.parametrize(("setting", "days"), [({}, 7), ({"overdue_after": "2d"}, 2)])
def test_pushes_that_stop_make_it_overdue(ci, monkeypatch, setting, days):
    ci.save(**setting)
    push(ci)
    config = load_config()
    database = open_database(config.settings.database, "write")
    for later, expected in ((days - 0.1, []), (days + 0.1, ["availability"])):
        monkeypatch.setattr(reminders, "now", lambda later=later: now() + timedelta(days=later))
        reminders.alert_on_overdue(database, config, HOUR)
        assert [one["metric"] for one in ci.json("incidents")] == expected
    assert push(ci)["incidents"] == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run m", "only `driftbell push` makes a run"),
        ("repro 1 test_0", "another tool's files"),
        ("regrade m", "gets its results by push"),
        ("evalset show m", "gets its results by push"),
        ("evalset record m -o out.jsonl", "gets its results by push"),
    ],
)
def test_what_cannot_apply_says_so(ci, command, words):
    push(ci)
    finished = ci.cli(*command.split())
    assert finished.code == 2 and words in finished.err


def test_a_monitor_that_runs_by_itself_takes_no_push(project):
    finished = project.cli("push", "m", junit(project.folder))
    assert finished.code == 2 and "`push: true`" in finished.err


def test_the_push_token_can_push_and_note_and_nothing_else(ci):
    report = junit(ci.folder).read_bytes()
    with client_of(ci, push_token="only-pushes") as client:
        assert client.post(ROUTE, content=report).status_code == 401
        pushed = client.post(f"{ROUTE}?model_version=v7", content=report, headers=PIPELINE).json()
        assert (pushed["verdict"], pushed["model_version"]) == ("learning", "v7")
        assert pushed["url"] == "http://localhost/runs/1"
        assert client.post("/api/v1/notes", json={"text": "v7"}, headers=PIPELINE).is_success
        others = [
            (method, path.replace("{monitor}", "m").replace("{run_id}", "1"))
            for path, methods in client.app.openapi()["paths"].items()
            for method in methods
            if (method, path.rpartition("/")[2]) not in (("post", "results"), ("post", "notes"))
        ]
        others += [("get", "/"), ("get", "/metrics"), ("get", ROUTE)]
        allowed = [
            one for one in others if client.request(*one, headers=PIPELINE).status_code != 403
        ]
        assert len(others) > 20 and allowed in ([], [("get", "/healthz"), ("get", "/livez")])
        assert client.post("/signin", data={"token": "only-pushes"}).status_code == 401


def test_a_push_token_is_checked_on_loopback_too(ci):
    with client_of(ci, token=None, push_token="only-pushes") as client:
        assert client.post(ROUTE, content=junit(ci.folder).read_bytes()).status_code == 401
        assert client.get("/api/v1/runs", headers=PIPELINE).status_code == 403


def test_the_route_has_its_own_limit_and_names_a_fault(ci, monkeypatch):
    large = junit(ci.folder, BAD, message="x" * 10_000).read_bytes()
    monkeypatch.setattr(pushes, "MAX_UPLOAD_BYTES", len(large))
    with client_of(ci) as client:
        client.headers["authorization"] = f"Bearer {TOKEN}"
        assert client.post(ROUTE, content=large + b" ").status_code == 413
        assert client.post(ROUTE, content=iter([large, b" "])).status_code == 413
        assert client.post(ROUTE, files={"file": b"<testsuite/>"}).status_code == 415
        assert client.post("/api/v1/monitors/x/results", content=large).status_code == 404
        cut = client.post(ROUTE, content=large[:-20])
        assert cut.status_code == 400 and cut.json()["detail"].startswith("the upload")
        assert client.get("/api/v1/runs").json()["items"] == []

        assert client.post(ROUTE, content=large).json()["is_new"]
        assert not client.post(ROUTE, content=gzip.compress(large)).json()["is_new"]
        assert client.post("/api/v1/monitors/m/run").status_code == 409
        assert "Run now" not in client.get("/monitors/m").text
        assert "Reproduce" not in client.get("/runs/1").text


def test_pipelines_push_to_a_service_at_once(on_both, ci, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_PUSH_TOKEN", "only-pushes")
    learn(ci)
    service = ci.serve()
    report = junit(ci.folder, BAD)
    with ThreadPoolExecutor(3) as pool:
        body = report.read_bytes()
        sent = [
            pool.submit(service.http.post, ROUTE, content=body, headers=PIPELINE) for _ in "abc"
        ]
        answers = [ci.json("push", "m", report, code=1), *(one.result().json() for one in sent)]
    assert [(one["id"], one["verdict"]) for one in answers] == [("5", "regressed")] * 4
    assert sum(one["is_new"] for one in answers) == 1
    wait_for(lambda: ci.server.alerts)

    # Several files travel as one, and are one run.
    first, second = junit(ci.folder), junit(ci.folder)
    second.write_text(second.read_text().replace("test_", "test_more_"))
    finished = ci.cli("push", "m", first, second, "--url", service.url)
    assert (finished.code, finished.out.split()[-1]) == (0, f"{service.url}/runs/6")
    assert service.finished()[0]["cases"] == 2 * CASES

    stray = ci.folder / "stray.zip"
    zipfile.ZipFile(stray, "w").close()
    for unusable in (ci.folder / "driftbell.yaml", stray):
        assert ci.cli("push", "m", first, unusable, "--url", service.url).code == 2
    monkeypatch.setenv("DRIFTBELL_PUSH_TOKEN", "a-wrong-one")
    refused = ci.cli("push", "m", first, "--url", service.url)
    assert refused.code == 2 and "DRIFTBELL_PUSH_TOKEN" in refused.err
    service.kill(), service.wait()
    assert ci.cli("push", "m", first, "--url", service.url).code == 3


def push_rows(project, header, row, code=0):
    file = project.folder / "results.csv"
    file.write_text("\n".join([f"case,{header}", *(f"c{n},{row(n)}" for n in range(CASES))]))
    return project.json("push", "m", file, code=code)


def test_equal_results_with_no_time_are_a_retry_only_for_a_while(ci, monkeypatch):
    first = push_rows(ci, "correct", lambda n: 1)
    assert push_rows(ci, "correct", lambda n: 1)["id"] == first["id"]
    monkeypatch.setattr(pushing, "RETRY_WITHIN", timedelta())
    assert [push_rows(ci, "correct", lambda n: 1)["is_new"] for _ in range(3)] == [True] * 3
    push_rows(ci, "correct", lambda n: n % 2, code=1)
    assert push_rows(ci, "correct", lambda n: 1)["incidents"] == []


def test_a_score_that_leaves_its_range_is_never_healthy(ci):
    def push_scores(first, others, code=0):
        score = '<properties><property name="score.q" value="{}"/></properties>'.format
        tests = (
            f'<testcase name="test_{n}">{score(others if n else first)}</testcase>'
            for n in range(CASES)
        )
        (ci.folder / "report.xml").write_text(f"<testsuite>{''.join(tests)}</testsuite>")
        return ci.json("push", "m", "report.xml", code=code)

    for first in (0.91, 0.92, 0.93, 0.94):
        push_scores(first, 0.9)
    assert [push_scores(first, 0.2)["verdict"] for first in (7, 8)] == ["partial"] * 2
    (warning,) = [one for one in ci.server.alerts if "no longer have it" in one["title"]]
    assert "q score" in warning["title"]
    assert [one["metric"] for one in push_scores(-0.01, 0.2, code=1)["incidents"]] == ["score"]


def test_secrets_in_a_report_are_not_stored(ci, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-pipeline-1")
    failure = '<failure message="assert sk-of-the-pipeline-1 at postgres://me:hunter2@db/x"/>'
    report = ci.folder / "report.xml"
    report.write_text(f'<testsuite><testcase name="one">{failure}</testcase></testsuite>')
    (result,) = ci.json("show", ci.json("push", "m", report)["id"])["results"]
    assert result["reason"] == "assert [redacted] at postgres://me:[redacted]@db/x"
    plain = '{"site":"https://example.com","n":3,"mail":"bob@example.com"}'
    assert masking_what_is_known()(plain) == plain
