"""Getting to the runs that one means: by name, by date and by a former name."""

import html
import re

import pytest

from monitor.formats import growth, percent, points
from tests.web.in_process import client_of

VERSIONS = ("0003", "0003", "Large", "2")  # of runs 1 to 4, on those days of March


@pytest.fixture
def client(project):
    rows = ["monitor,run,time,case,correct,model_version"]
    for day, version in enumerate(VERSIONS, 1):
        rows += [f"m,{day},2025-03-0{day}T12:00Z,c{n},true,{version}" for n in range(3)]
    (project.folder / "past.csv").write_text("\n".join(rows))
    project.json("import", "past.csv")
    with client_of(project, None) as client:
        yield client


def address_of(page, words):
    return html.unescape(re.search(rf'href="([^"]*)">{words}', page.text)[1])


def test_a_version_is_never_taken_for_a_run(project, client):
    assert project.json("compare", "0003", 4)["a"]["runs"] == ["2", "1"]
    assert project.json("baseline", "set", "m", "0003")["runs"] == ["1", "2"]
    assert project.cli("show", "0003").code == project.cli("compare", "runs:0003", 4).code == 2
    doubt = "write runs:2 or version:2"
    for command in (("compare", 1), ("baseline", "set", "m"), ("run", "m", "--against")):
        assert doubt in project.cli(*command, 2).err
    for path in ("/compare", "/api/v1/compare"):
        assert doubt in client.get(f"{path}?a=1&b=2").text
    found = project.json("compare", "runs:2", "version:2")
    assert (found["a"]["label"], found["b"]["runs"]) == ("run 2", ["4"])

    assert '<option value="version:0003">' in client.get("/compare").text
    sent = client.get("/compare?a=0003&monitor_a=&b=version:2&monitor_b=m&margin=5")
    assert sent.headers["location"] == "/compare?a=runs:2,1&b=runs:4&margin=5"
    assert client.get(sent.headers["location"]).status_code == 200
    assert client.get(address_of(client.get("/runs/3"), "Compare with")).status_code == 200


def test_a_search_and_a_range_last_from_the_versions_to_one_and_back_and_to_compare(client):
    [found] = client.get("/api/v1/versions?search=aRG").json()["items"]
    assert found["model_version"] == "Large"
    listed = client.get("/versions?search=00&until=2025-03-01")
    assert ">Large@" not in listed.text
    version = client.get(address_of(listed, "0003"))
    assert "covers 1 run on" in version.text
    assert address_of(version, "Versions</a></p>") == "/versions?search=00&until=2025-03-01"
    compared = client.get(address_of(version, "Compare with another") + "&a=4")
    assert compared.headers["location"] == "/compare?a=runs:4&b=runs:1"


def test_a_cases_history_starts_at_a_date(project, client):
    api = client.get("/api/v1/monitors/m/cases/c0?until=2025-03-02").json()["items"]
    assert api == project.json("case", "m", "c0", "--until", "2025-03-02")
    assert [one["run"] for one in api] == ["2", "1"]
    for until, words in (
        ("2025-03-02", "from run 2 back"),
        ("2024-01-01", "No answer is that old"),
        ("soon", "is not a time"),
    ):
        assert words in client.get(f"/cases?monitor=m&case=c0&until={until}").text


def test_a_range_that_ends_before_it_begins_is_an_error_everywhere(project, client):
    pages = ("/runs", "/versions", "/versions/Large", "/monitors/m", "/notes")
    for path in (*pages, "/api/v1/runs", "/api/v1/versions", "/api/v1/notes"):
        refused = client.get(f"{path}?since=2025-03-02&until=2025-03-01")
        assert refused.status_code == 400 and "before it begins" in refused.text, path
    for command in ("history", "versions", "notes", "export"):
        assert "before it begins" in project.cli(command, "--since", "1d", "--until", "2d").err
    assert len(project.json("history", "--since", "2025-03-02T06:00", "--until", "2025-03-02")) == 1


def test_a_former_name_leads_to_the_new_one(project, client):
    project.write_cases(range(2))
    project.config["monitors"] = {"new": project.monitor | {"renamed_from": "m"}}
    project.save()
    project.run(name="new")
    for old, new in {
        "/monitors/m?since=7d": "/monitors/new?since=7d",
        "/cases?monitor=m&case=m": "/cases?monitor=new&case=m",
        "/incidents?monitor=m": "/incidents?monitor=new",
        "/compare?a=monitor:m&b=1": "/compare?a=monitor:new&b=1",
    }.items():
        assert client.get(old).headers["location"] == new
    for path in ("monitors/m/health", "incidents?monitor=m", "rank?monitor=m", "runs?monitor=m"):
        assert "renamed to 'new'" in client.get(f"/api/v1/{path}").text
    for command in ("rank m", "compare m 1", "run m", "case m c0", "note x --monitor m"):
        assert "renamed to 'new'" in project.cli(*command.split()).err, command


def test_a_change_that_rounds_to_nothing_has_no_sign():
    assert [growth(100, after) for after in (99.9, 100, 100.1, 90)] == ["0%", "0%", "0%", "-10%"]
    assert [points(change) for change in (-1e-5, 0.0, 0.025)] == ["0.0", "0.0", "+2.5"]
    assert percent(-1e-9) == "0.0%"
