"""Lists of runs, a run's results and a case's history, on a history longer than any page."""

import csv
import html
import io
import re
from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.domain.totals import totals_of
from monitor.history import answers
from monitor.store import results, runs
from monitor.store.migrate import open_database
from tests.fakes import FakeServer
from tests.project import Project

START = datetime(2025, 4, 1, tzinfo=UTC)
OLD_RUNS = 210  # two a day, with the ids 3 to 212
LONG = "a" * 5000 + "MIDDLE" + "z" * 5000


def result(case, position=0, repeat=0, **given):
    usual = {"category": "plain", "blind": False, "status": "ok", "correct": True}
    keys = {"case_hash": case, "asked_hash": case, "position": position, "repeat": repeat}
    return Result(case=case, reply_status="ok", **keys, **usual | given)


def store(connection, time, own):
    run = Run(monitor="m", trigger="import", purpose="import", started_at=time, finished_at=time)
    run = runs.add(connection, run.model_copy(update=dict(totals_of(own, None))))
    results.add(connection, run.id, own)
    return run.id


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Run 1 is real, run 2 has every kind of reply, and old runs asked `old` and `rare`."""
    with pytest.MonkeyPatch.context() as patch, FakeServer() as server:
        patch.chdir(folder := tmp_path_factory.mktemp("results"))
        patch.setenv("DRIFTBELL_DATABASE_URL", url := f"sqlite:///{folder / 'driftbell.db'}")
        project = Project(folder, server)
        project.write_cases(range(4))
        project.run()
        database = open_database(url, "read")
        calls = [{"name": "lookup", "arguments": '{"city": "Oslo"}'}]
        kinds = [
            result("long", 0, output=LONG),
            result("both", 1, output="=Let me look", tool_calls=calls, request_id="req-7"),
            result("no", 2, refusal="لا أستطيع", status="refused", correct=False, category="odd"),
            result("down", 3, error="HTTP 500", status="error", correct=None),
            result("hidden", 4, output="MARKED", refusal="MARKED", blind=True, correct=False),
            result("other", 5, output="UNASKED", blind=True),
            *(result(f"n{n}", n, output=str(n)) for n in range(6, 120)),
        ]
        with database.write() as connection:
            store(connection, START - timedelta(days=1), kinds)
            for n in range(OLD_RUNS):
                own = [result("old", output=f"answer {n + 3}."), result("rare", 1)]
                store(connection, START + timedelta(hours=12 * n), own[: 1 if n else 2])
        database.close()
        project.get = project.serve().http.get
        yield project
        project.stop_all()


@pytest.fixture
def cli(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    return site.cli


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def target(page, label):
    found = re.search(f'href="([^"]*)">{label}<', page)
    return found and html.unescape(found[1])


@pytest.mark.parametrize(
    ("until", "ids"),
    [("2025-04-02", "6543"), ("2025/04/02", "6543"), ("2025-04-02T00:00Z", "43")],
)
def test_a_date_as_until_includes_that_day_and_a_time_does_not(site, cli, until, ids):
    page = site.get("/runs", params={"since": "2025-04-01", "until": until}).text
    assert re.findall(r'href="/runs/(\d+)"', page) == list(ids)
    download = site.get(target(page, "Download all as CSV"))
    assert [row["id"] for row in rows(download.text)] == list(ids)
    assert cli("history", "--since", "2025-04-01", "--until", until, "--csv").out == download.text


def test_csv_holds_every_run_unless_a_limit_is_given(site, cli):
    download = site.get("/api/v1/runs?format=csv&until=9999-12-31")
    assert len({row["id"] for row in rows(download.text)}) == OLD_RUNS + 2
    assert "attachment" in download.headers["content-disposition"]
    assert cli("history", "--csv").out == download.text
    assert len(rows(site.get("/api/v1/runs?format=csv&limit=100").text)) == 100


def test_a_command_and_the_api_page_alike(site, cli):
    first = site.get("/api/v1/runs?limit=2").json()
    assert f"--before {first['next']}" in cli("history", "--limit", 2).err
    second = site.get(f"/api/v1/runs?limit=2&cursor={first['next']}").json()
    assert site.json("history", "--limit", 2, "--before", first["next"]) == second["items"]
    rest = rows(cli("history", "--csv", "--before", first["next"]).out)
    assert (len(rest), rest[0]["id"]) == (OLD_RUNS, second["items"][0]["id"])
    for command in ("history", "versions", "incidents", "notes", "alerts list"):
        assert "not the `next` of" in site.cli(*command.split(), "--before", "x").err
    for page in ("", "runs", "runs/2", "incidents", "alerts", "versions"):
        assert site.get(f"/{page}?cursor=x").status_code == 400


def test_the_runs_form_survives_paging_and_mistakes(site):
    assert "since=2025-04-02" in target(site.get("/runs?since=2025-04-02").text, "More runs")
    page = site.get("/runs?monitor=m&since=soon")
    assert page.status_code == 400
    assert all(part in page.text for part in ('value="soon"', '"m" selected', "is not a time"))


def test_every_answer_to_a_case_can_be_reached(site, cli):
    everything = [str(n) for n in range(OLD_RUNS + 2, 2, -1)]
    seen, address = [], "/cases?monitor=m&case=old"
    while address:
        page = site.get(address).text
        seen += re.findall(r"answer (\d+)\.", page)
        address = target(page, "More answers")
    assert seen == everything
    first = site.get("/api/v1/monitors/m/cases/old?limit=105").json()
    rest = site.get(f"/api/v1/monitors/m/cases/old?limit=105&cursor={first['next']}").json()
    assert [one["run"] for one in first["items"] + rest["items"]] == everything
    assert rest["next"] is None
    assert f"--before {first['next']}" in cli("case", "m", "old", "--limit", 105).err
    assert site.json("case", "m", "old", "--limit", 105, "--before", first["next"]) == rest["items"]


def test_a_link_from_an_old_run_lands_on_its_answer(site):
    page = site.get(target(site.get("/runs/5").text, "Its answers over time")).text
    assert re.findall(r"answer (\d+)\.", page) == ["5", "4", "3"]
    assert "run 3<" in site.get("/cases?monitor=m&case=rare").text
    assert "Run 9 has no answer" in site.get("/cases?monitor=m&case=rare&run=9").text
    for query in ("case=never", "case=never&run=5", "case=old&run=999", "case=old&cursor=3"):
        assert site.get(f"/cases?monitor=m&{query}").status_code == 404


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        ("status=failed", ["no", "hidden"]),
        ("status=error", ["down"]),
        ("status=failed&category=plain", ["hidden"]),
        ("status=passed&category=odd", []),
    ],
)
def test_a_filter_chooses_the_same_results_on_the_page_and_in_the_api(site, query, cases):
    page = site.get(f"/runs/2?{query}").text
    assert re.findall(r"<bdi>(\w+)</bdi> <small>", page) == cases
    assert [one["case"] for one in site.get(f"/api/v1/runs/2?{query}").json()["results"]] == cases
    if cases:
        assert [
            row["case"] for row in rows(site.get(target(page, "Download as CSV")).text)
        ] == cases


def test_the_run_page_shows_every_part_of_a_reply(site):
    page = site.get("/runs/2").text
    for part in ("Let me look", "lookup", "Oslo", "req-7", '"auto">لا أستطيع', "1 to 100 of 120"):
        assert part in page
    assert "MIDDLE" not in page
    assert LONG in site.get(target(page, "Show all of this text")).text
    assert "101 to 120 of 120" in site.get(target(page, "More results")).text
    assert '"auto">Say 3<' in site.get("/runs/1").text
    assert "ends before this page" in site.get("/runs/2?cursor=200").text
    assert target(site.get("/runs/2?cursor=100").text, "First results") == "/runs/2#results"
    assert site.get("/runs/2?status=faild").status_code == 400


@pytest.mark.parametrize(
    "address",
    [
        "/runs/2?",
        "/runs/2?case=hidden",
        "/api/v1/runs/2?",
        "/api/v1/runs/2?format=csv",
        "/cases?monitor=m&case=hidden&run=2",
        "/api/v1/monitors/m/cases/hidden?",
    ],
)
def test_blind_text_is_shown_only_when_revealed(site, address):
    assert "MARKED" not in site.get(address).text
    assert "MARKED" in site.get(f"{address}&reveal=true").text


def test_a_revealed_case_is_marked_and_no_link_from_it_reveals_another(site):
    page = site.get("/runs/2?case=hidden&reveal=true").text
    assert "A blind case, revealed." in page
    for address in re.findall(r'href="(/(?:runs|cases|api)[^"]*)"', page):
        assert "UNASKED" not in site.get(html.unescape(address)).text, address
    assert "MARKED" not in site.get(target(page, "All results")).text


def test_streamed_results_are_what_the_record_describes(site, cli):
    with open_database(f"sqlite:///{site.folder / 'driftbell.db'}", "read").read() as connection:
        own = [one.as_shown() for one in results.of_run(connection, "2")]
        whole = answers.RunWithResults(**dict(runs.get(connection, "2")), results=own)
    assert (
        site.get("/api/v1/runs/2").json() == site.json("show", 2) == whole.model_dump(mode="json")
    )
    table = rows(cli("show", 2, "--csv").out)
    assert (len(table), table[0]["output"], table[1]["output"]) == (120, LONG, "'=Let me look")


def test_text_is_read_in_batches_in_the_order_asked_for(on_both, database):
    on_both.write_cases(range(2))
    on_both.run()
    own = [result(f"c{n}", n, r, output=f"{n}/{r}") for n in range(20) for r in range(3)]
    with database.write() as connection:
        run = store(connection, START, own)
        backwards = results.without_text(connection, run)[::-1]
        assert [one.id for one in answers.case_runs(connection, "m", "c1", 5).items] == ["1", run]
        assert [one.id for one in answers.case_runs(connection, "m", "c9", 5).items] == [run]
    first, second = answers.streamed(database, run, backwards, reveal=False)
    assert [one.output for one in first + second] == [one.output for one in own[::-1]]
