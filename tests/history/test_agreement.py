"""On random histories, the CLI, the API, the pages and a plain calculation all agree."""

import csv
import html
import io
import random
import re
from datetime import UTC, datetime, timedelta
from math import comb
from statistics import fmean, median, quantiles
from types import SimpleNamespace

import pytest

from monitor.formats import dollars, milliseconds, moment, percent
from tests.fakes import FakeServer
from tests.project import Project

SEEDS = range(4)
START = datetime(2025, 3, 1, tzinfo=UTC)
CASES, TIMEOUT_MS = 30, 9000


def random_rows(seed):
    """A monitor's results. Its first version outlasts any window, and changes as it goes."""
    rng, number = random.Random(seed), 0
    repeats = 1 + seed % 2
    for version, runs in (("old", 34 if seed == 0 else rng.randint(2, 5)), ("new", 4)):
        skill, speed = rng.choice((0.55, 0.8, 0.98)), rng.uniform(50, 400)
        for age in range(runs):
            number += 1
            is_down = age == 1 and seed % 2
            for case, repeat in ((c, r) for c in range(CASES) for r in range(repeats)):
                luck, passed = rng.random(), rng.random() < (0.3 if age < runs - 30 else skill)
                failed = luck < (0.8 if is_down else 0.1)
                latency = speed + (600 if rng.random() < 0.12 else 0) + rng.uniform(0, 40)
                yield {
                    "monitor": f"m{seed}",
                    "run": str(number),
                    "time": START + timedelta(days=number),  # monitors tie, which paging must bear
                    "case": f"c{case}",
                    "repeat": repeat,
                    "category": "abc"[case % 3],
                    "model_version": version,
                    "status": "error" if failed else "ok",
                    "correct": None if failed else passed,
                    "latency_ms": (TIMEOUT_MS if luck < 0.06 else 2) if failed else latency,
                    "cost_usd": None if failed else rng.uniform(0.001, 0.01),
                }


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agreement")
    rows = [row for seed in SEEDS for row in random_rows(seed)]
    with (folder / "results.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    with FakeServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("DRIFTBELL_DATABASE_URL", f"sqlite:///{folder / 'driftbell.db'}")
        patch.delenv("DRIFTBELL_TOKEN", raising=False)
        project = Project(folder, server)
        project.json("import", "results.csv")
        service = project.serve()
        runs = {run["id"]: run for run in project.json("history", "--limit", 1000)}
        ids = {(run["monitor"], run["label"]): run["id"] for run in runs.values()}
        by_run = {run_id: [] for run_id in ids.values()}
        for row in rows:
            by_run[ids[row["monitor"], row["run"]]].append(row)
        yield SimpleNamespace(project=project, http=service.http, runs=runs, rows=by_run)
        project.stop_all()


def api(world, path, **query):
    return world.http.get(f"/api/v1/{path}", params=query).raise_for_status().json()


def page(world, path, **query):
    return world.http.get(path, params=query or None, follow_redirects=True).raise_for_status().text


def words(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", markup)).split())


def graded(rows):
    return [row for row in rows if row["correct"] is not None]


def accuracy(rows):
    return fmean(row["correct"] for row in graded(rows))


def plain(rows):
    waits = [row["latency_ms"] for row in rows if row["latency_ms"] > 2]
    costs = [row["cost_usd"] for row in graded(rows)]
    return {
        "latency_p50_ms": median(waits),
        "latency_p95_ms": quantiles(waits, n=20, method="inclusive")[-1],
        "cost_per_correct_usd": fmean(costs) / accuracy(rows),
    }


def measured_runs(world, seed, version=None):
    """Their ids, newest first."""
    return [
        run_id
        for run_id, rows in world.rows.items()
        if rows[0]["monitor"] == f"m{seed}" and 2 * len(graded(rows)) >= len(rows)
        if version in (None, rows[0]["model_version"])
    ]


def pooled(world, run_ids):
    return [row for run_id in run_ids for row in world.rows[run_id]]


def near(figures):
    return pytest.approx(figures, rel=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_runs_agree(world, seed):
    listed = api(world, "runs", monitor=f"m{seed}")["items"]
    assert listed == world.project.json("history", "--monitor", f"m{seed}")
    measured = measured_runs(world, seed)
    assert [run["id"] for run in listed if run["verdict"] != "unmeasured"] == measured
    for run_id in measured:
        expected = plain(world.rows[run_id]) | {"accuracy": accuracy(world.rows[run_id])}
        assert {name: world.runs[run_id][name] for name in expected} == near(expected)
    run, shown = world.runs[measured[0]], words(page(world, f"/runs/{measured[0]}"))
    for figure in (percent(run["accuracy"]), milliseconds(run["latency_p95_ms"])):
        assert figure in shown


@pytest.mark.parametrize("seed", SEEDS)
def test_versions_agree_and_each_figure_covers_the_same_runs(world, seed):
    listed = api(world, "versions", monitor=f"m{seed}")["items"]
    assert listed == world.project.json("versions", "--monitor", f"m{seed}")
    assert [one["model_version"] for one in listed] == ["new", "old"]
    table = words(page(world, "/versions", monitor=f"m{seed}"))
    for version in listed:
        ids = measured_runs(world, seed, version["model_version"])
        rows = pooled(world, ids)
        covered = version["runs"], version["first_run"], version["last_run"]
        assert covered == (len(ids), ids[-1], ids[0])
        assert version["accuracy"] == near(accuracy(rows))
        for one in version["categories"]:
            own = [row for row in rows if row["category"] == one["name"]]
            assert one["accuracy"] == near(accuracy(own))
        assert {name: version[name] for name in plain(rows)} == near(plain(rows))
        side = f"runs:{','.join(ids)}"
        for one in api(world, "compare", a=side, b=side)["measures"]:
            assert version[one["name"]] == pytest.approx(one["a"], rel=1e-12)
        card = words(page(world, f"/versions/{version['model_version']}", monitor=f"m{seed}"))
        for figure in (
            *(percent(version["accuracy"]), milliseconds(version["latency_p95_ms"])),
            *(dollars(version["cost_per_correct_usd"]), moment(rows[-1]["time"])),
        ):
            assert figure in card.partition("Runs Run ")[0]
            assert figure in table


def test_pages_of_versions_and_their_csv_hold_the_whole_selection(world):
    whole, walked, cursor = api(world, "versions"), [], ""
    while cursor is not None:
        found = api(world, "versions", limit=1, cursor=cursor)
        walked, cursor = walked + found["items"], found["next"]
    assert (walked, len(walked)) == (whole["items"], 2 * len(SEEDS))
    table = csv.DictReader(io.StringIO(page(world, "/api/v1/versions", format="csv")))
    assert [row["revision"] for row in table] == [one["revision"] for one in walked]
    [early] = api(world, "versions", monitor="m0", until="2025-03-04T12:00Z")["items"]
    assert early["runs"] == 3
    assert early["accuracy"] == near(accuracy(pooled(world, measured_runs(world, 0)[-3:])))


def pass_rates(rows):
    by_case = {}
    for row in graded(rows):
        by_case.setdefault(row["case"], []).append(row["correct"])
    return {case: fmean(own) for case, own in by_case.items()}


@pytest.mark.parametrize("kind", ["runs", "versions"])
@pytest.mark.parametrize("seed", SEEDS)
def test_comparisons_agree(world, seed, kind):
    other = SEEDS[seed - 2]
    ids_a, ids_b = measured_runs(world, seed, "old")[:30], measured_runs(world, other, "new")
    query = {"a": "old", "b": "new", "monitor_a": f"m{seed}", "monitor_b": f"m{other}"}
    if kind == "runs":
        ids_a, ids_b = ids_a[:1], ids_b[:1]
        query |= {"a": ids_a[0], "b": ids_b[0]}
    found = api(world, "compare", **query)
    command = ("compare", query["a"], query["b"], "--monitor-a", f"m{seed}")
    code = int(found["verdict"] == "worse") if found["comparable"] else 3
    assert found == world.project.json(*command, "--monitor-b", f"m{other}", code=code)
    assert (found["a"]["runs"], found["b"]["runs"]) == (ids_a, ids_b)

    rows_a, rows_b = pooled(world, ids_a), pooled(world, ids_b)
    old, new = pass_rates(rows_a), pass_rates(rows_b)
    changes = {case: new[case] - old[case] for case in old.keys() & new.keys()}
    assert found["accuracy"]["change"] == pytest.approx(fmean(changes.values()))
    lost = {case for case, change in changes.items() if change <= -0.5}
    gained = {case for case, change in changes.items() if change >= 0.5}
    assert {one["case"] for one in found["lost_cases"]} == lost
    assert {one["case"] for one in found["gained_cases"]} == gained
    if kind == "runs" and len(rows_a) == CASES:
        flips, fewer = len(lost | gained), min(len(lost), len(gained))
        mcnemar = min(1, 2 * sum(comb(flips, k) for k in range(fewer + 1)) / 2**flips)
        assert found["accuracy"]["p_value"] == near(mcnemar)
    for row in (found["accuracy"], *found["categories"]):
        assert (row["p_value"] < 0.05) == (row["high"] < 0 or row["low"] > 0)
    for side, rows in (("a", rows_a), ("b", rows_b)):
        given, expected = {one["name"]: one[side] for one in found["measures"]}, plain(rows)
        assert {name: given[name] for name in expected} == near(expected)
        assert moment(rows[-1]["time"]) in found["summary"]["ab".index(side)]

    markup = page(world, "/compare", **query)
    fixed = html.unescape(re.search(r'href="([^"]+)">Link to these very runs', markup)[1])
    for shown in (words(markup), words(page(world, fixed))):
        assert found["summary"][2].replace("->", "→") in shown
        for one in found["measures"]:
            assert " ".join((one["title"], *one["shown"])) in shown
        assert shown.count("B passed") == min(len(lost), 20) + min(len(gained), 20)


@pytest.mark.parametrize("seed", SEEDS)
def test_ranks_agree_with_comparisons(world, seed):
    [entry] = api(world, "rank", monitor=f"m{seed}")["items"]
    assert [entry] == world.project.json("rank", f"m{seed}")
    rows = pooled(world, entry["runs"])
    expected = plain(rows) | {"score": fmean(pass_rates(rows).values())}
    del expected["latency_p50_ms"]
    assert {name: entry[name] for name in expected} == near(expected)
    shown = words(page(world, "/rank"))
    assert percent(entry["score"]) in shown and milliseconds(entry["latency_p95_ms"]) in shown


@pytest.mark.parametrize("seed", SEEDS)
def test_an_alert_agrees_with_the_stored_results_and_every_view(project, server, seed):
    chance = random.Random(seed)
    flaky, broken = (set(chance.sample(range(40), size)) for size in (6, 22))
    for failing, code in (((), 0), ((), 0), ((), 0), (broken, 1)):
        server.wrong = {*failing, *chance.sample(sorted(flaky), 3)}
        project.run(code=code)
    *before, after = (project.json("show", run)["results"] for run in "1234")
    old, new = accuracy([row for rows in before for row in rows]), accuracy(after)
    [incident] = project.json("incidents", "--open")
    evidence = incident["evidence"]
    assert (evidence["before"], evidence["after"]) == near((old, new))
    assert evidence["low"] < new - old < evidence["high"] < 0
    compared = project.json("compare", "runs:1,2,3", "4", code=1)["accuracy"]
    assert compared["change"] == near(new - old) and compared["high"] < 0
    [alert] = server.alerts_of("failure")
    size, _, interval = incident["summary"].removesuffix(")").partition(", 95% interval ")
    assert alert["title"] == f"m: {size})" and f"interval is {interval} points" in alert["message"]
    assert f"{percent(old)} -> {percent(new)}" in alert["title"]
