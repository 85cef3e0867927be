import re
from datetime import timedelta

from monitor.clock import now
from monitor.domain.incident import Evidence, Incident, IncidentStep
from monitor.domain.probe import EndpointChange
from monitor.history.notes import MARKED, add_note, before_incident, before_probe_change
from tests.web.in_process import client_of

HOSTILE = "<script>x</script> @channel [a](https://b.example) \x1b[2J\u202e\nv2"


def test_a_note_from_just_before_a_change_is_in_its_alert_and_on_its_charts(on_both, server):
    on_both.config["monitors"]["other"] = dict(on_both.monitor)
    on_both.save()
    on_both.json("note", "before the first run")
    on_both.run()
    on_both.json("note", "cleared by two good runs")
    on_both.run()
    on_both.json("note", "a slow rollout")
    on_both.run()
    on_both.json("note", "not this monitor", "--monitor", "other")
    on_both.json("note", HOSTILE, "--monitor", "m")
    server.wrong = range(16)
    (incident,) = on_both.run(code=1)["incidents"]
    on_both.json("note", "rolled back")

    (alert,) = on_both.json("alerts", "list")
    printed = on_both.cli("incidents", incident["id"]).out
    for text in (alert["body"], printed):
        latest, earlier = re.findall("Noted before the change, .+? UTC: (.+)", text)
        assert (latest[-2:], earlier) == ("v2", "a slow rollout")
    assert not re.search(r"<script|@channel|\]\(|://b|\x1b|\u202e", alert["body"])
    assert not re.search("[\x1b\u202e]", printed + on_both.cli("notes").out)

    with client_of(on_both, token=None) as client:
        pages = [client.get(path).text for path in ("/monitors/m", f"/incidents/{incident['id']}")]
        assert "rolled back" not in client.get("/monitors/m?until=1d").text
    for page in pages:
        listed = re.findall(r"<li><b>(\d+)</b>.*?<bdi>(.*?)</bdi>", page)
        assert listed[0][1] == "rolled back"
        assert listed[1][1].startswith("&lt;script&gt;")
        assert {number for number, _ in listed} == set(re.findall(r'"footnote".*?>(\d+)<', page))
        assert "<script" not in page
        assert "not this monitor" not in page
    (row,) = re.findall("Noted before the change</th>.*", pages[1])
    assert "a slow rollout" in row
    assert "rolled back" not in row


def test_notes_are_paged_by_their_own_time_and_backed_up(on_both, monkeypatch):
    with client_of(on_both, token=None) as client:
        for text, day in zip("abcd", (2, 3, 1, 2), strict=True):
            body = {"text": text, "time": f"2024-01-0{day}T02:00+02:00", "monitor": "m"}
            assert client.post("/api/v1/notes", json=body).status_code == 201
        first = client.get("/api/v1/notes?limit=2&monitor=m").json()
        second = client.get(f"/api/v1/notes?limit=2&cursor={first['next']}").json()
    found = first["items"] + second["items"]
    assert ([one["text"] for one in found], second["next"]) == (list("bdac"), None)
    assert found[0] == {"id": "2", "monitor": "m", "time": "2024-01-03T00:00:00Z", "text": "b"}
    assert on_both.json("notes", "--since", "2024-01-02", "--until", "2024-01-02") == found[1:3]
    on_both.json("db", "backup", "copy.db")
    monkeypatch.setenv("DRIFTBELL_DATABASE_URL", f"sqlite:///{on_both.folder}/copy.db")
    assert on_both.json("notes") == found


def test_a_bad_note_is_refused_with_its_cause(project):
    for cause, arguments in {
        "is empty": [" \n"],
        "at most 500 characters": ["x" * 501],
        "choose from m": ["x", "--monitor", "nope"],
        "is not a time": ["x", "--at", "noon"],
        "in the future": ["x", "--at", "2999-01-01"],
        "before 2000": ["x", "--at", "0001-01-01"],
    }.items():
        refused = project.cli("note", *arguments)
        assert refused.code == 2
        assert cause in refused.err
    assert project.json("notes") == []


def test_a_flood_of_notes_is_bounded_in_alerts_and_charts(project, server):
    project.run(3)
    with client_of(project, token=None) as client:
        with client.site.context.database.write() as connection:
            for number in range(MARKED + 5):
                add_note(connection, f"deploy {number} " + "x" * 400)
        server.wrong = range(16)
        project.run(code=1)
        page = client.get("/monitors/m").text
    (alert,) = project.json("alerts", "list")
    assert re.findall(r"deploy (\d+)", alert["body"]) == ["204", "203", "202"]
    assert "And 202 earlier notes" in alert["body"]
    assert len(alert["body"]) < 1500
    assert page.count("<bdi>") == MARKED
    assert f"Only the latest {MARKED} notes are marked" in page


def test_a_worsening_and_a_probes_change_have_their_own_notes(project):
    def ago(hours):
        return now() - timedelta(hours=hours)

    def told(mentions):
        return {one.change: [note.text for note in one.notes] for one in mentions}

    steps = [IncidentStep(time=ago(hours), headline="") for hours in (5, 2)]
    evidence = Evidence(headline="", steps=steps)
    incident = Incident(
        monitor="m", metric="accuracy", severity="critical", opened_at=ago(5), evidence=evidence
    )
    change = EndpointChange.model_construct(endpoint="main", since=ago(2.9), opened_at=ago(2.8))
    with client_of(project) as client, client.site.context.database.write() as connection:
        for age in ("9h", "310m", "3h", "1h"):
            add_note(connection, age, time=age)
        expected = {"it got worse": ["3h"], "it began": ["310m"]}
        assert told(before_incident(connection, incident)) == expected
        assert told(before_probe_change(connection, change, ["m"])) == {"the change": ["3h"]}
