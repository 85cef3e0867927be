import html
import random
import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from monitor.domain.incident import Evidence, Incident
from monitor.domain.metrics import MEASURES, METRICS
from monitor.domain.run import RunSummary
from monitor.formats import moment
from monitor.history.trends import Mark, Trend, measure_of
from monitor.web.charts import over_time

START = datetime(2026, 1, 1, tzinfo=UTC)


def trend_of(name, values, every=timedelta(hours=6)):
    runs = [RunSummary(id=str(at), started_at=START + at * every) for at in range(len(values))]
    return Trend(MEASURES[name], runs, values, [], [])


@pytest.mark.parametrize(
    ("name", "usual", "bad"), [("accuracy", 0.9, 0.4), ("latency_p95_ms", 500, 4000)]
)
def test_one_bad_run_in_a_year_is_drawn_and_linked(name, usual, bad):
    chart = over_time(trend_of(name, [bad if at == 777 else usual for at in range(1400)]))
    (worst,) = (column for column in chart.columns if column.value == bad)
    assert worst.run.id == "777"
    assert "{:.2f},{:.1f}".format(*worst.point) in chart.path


def test_axis_labels_never_repeat_or_crowd_and_every_run_is_inside_the_plot():
    dice = random.Random(1)
    for _ in range(400):
        measure = dice.choice(list(MEASURES.values()))
        top = 1 if "%" in measure.show(1) else 10 ** dice.uniform(-6, 6)
        spread, length = dice.choice([0, 1e-4, 0.1, 1]), dice.choice([1, 2, 3, 5, 7, 60])
        values = [top * (1 - spread * dice.random()) for _ in range(length)]
        every = timedelta(seconds=dice.choice([0, 0.2, 5, 3600, 1e6]))
        chart = over_time(trend_of(measure.name, values, every))
        for labels in (chart.value_labels, chart.time_labels):
            assert len({label.lines for label in labels}) == len(labels) > 0
            assert all(b - a > 19.9 for a, b in pairwise(sorted(label.at for label in labels)))
        assert all(-0.01 < column.point[1] < 100.01 for column in chart.columns)


def test_a_mark_stands_before_the_first_run_that_followed_it():
    marks = [Mark(START + timedelta(hours=hours), "deploy", "note") for hours in (-1, 7, 8, 99)]
    (flag,) = over_time(trend_of("accuracy", [1, 1, 1, 1]), marks).flags
    assert flag == (50, "note", marks[1:3])


def test_every_regression_is_drawn_with_its_own_metric():
    for name in (name for name, metric in METRICS.items() if metric.charted):
        evidence = Evidence(headline="")
        incident = Incident(
            monitor="m", metric=name, severity="info", opened_at=START, evidence=evidence
        )
        assert measure_of(incident).metric == {"availability": "errors"}.get(name, name)
    incident.evidence.measure = "ttft_p50_ms"
    assert measure_of(incident).name == "ttft_p50_ms"


def charted(page, heading):
    chart = re.search(f'(?s)aria-label="{heading} over.*?</svg></div>', page)[0]
    return dict(re.findall(r"<title>Run (\d+), .*? UTC: (.*?)</title>", chart))


def test_a_monitors_page_agrees_with_the_api_through_a_regression_and_an_outage(project, server):
    project.write_cases(range(60))
    project.run(3)
    server.wrong = range(45)
    project.run(code=1)
    server.status = lambda number: 400 if number else 200
    for _ in range(2):
        project.cli("run", "m")
    service = project.serve()
    runs = service.items("runs")
    measured = [run for run in runs if run["verdict"] != "unmeasured"]
    assert len(runs) == len(measured) + 2

    def get(path):
        return html.unescape(service.http.get(path).text)

    page = get("/monitors/m")
    for name in ("accuracy", "latency_p95_ms"):
        expected = {run["id"]: MEASURES[name].show(run[name]) for run in measured}
        assert charted(page, MEASURES[name].heading) == expected
    last = moment(datetime.fromisoformat(measured[0]["started_at"]))
    assert "This monitor is not being measured." in page
    assert f"from the last measured run, at {last}" in page
    assert f"Nothing has been measured since {last}" in get("/")

    incidents = {one["metric"]: one["id"] for one in service.items("incidents")}
    outage = charted(get(f"/incidents/{incidents['availability']}"), "Errors")
    assert float(outage[runs[0]["id"]].rstrip("%")) > 90
    assert outage[runs[-1]["id"]] == "0.0%"

    def cases(page):
        return set(re.findall(r'href="/cases\?monitor=m&case=(\w+)&run=\d+"', page))

    assert len(cases(page)) == 40
    assert len(cases(get(re.search(r'href="([^"]*)">Show them all', page)[1]))) == 45
    assert len(cases(get(f"/incidents/{incidents['accuracy']}"))) == 45

    page = get(f"/monitors/m?since={runs[-2]['started_at']}&until={runs[-4]['started_at']}")
    assert charted(page, "Accuracy").keys() == {runs[-2]["id"], runs[-3]["id"]}
    download = re.search(r'href="([^"]*)" download', page)[1]
    assert len(get(download).splitlines()) == 3

    mistaken = service.http.get("/monitors/m?since=April")
    assert mistaken.status_code == 400
    assert 'value="April"' in mistaken.text
    assert "is not a time" in mistaken.text
