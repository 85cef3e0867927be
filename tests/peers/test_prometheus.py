"""The Grafana dashboard's queries and the alerting rules, against a real Prometheus."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from monitor.domain.metrics import REGRESSIONS
from tests.conftest import skip_or_fail
from tests.waiting import free_port, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"


@contextmanager
def prometheus(folder, target, token):
    """Yields a function from a query to its series."""
    if not shutil.which("prometheus"):
        skip_or_fail("the Prometheus test is skipped: prometheus is not installed")
    job = {"job_name": "driftbell", "static_configs": [{"targets": [target]}]}
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "prometheus-rules.yaml")],
        "scrape_configs": [job | {"authorization": {"credentials": token}}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]

    def query(text):
        assert process.poll() is None, "prometheus has ended"
        with suppress(httpx.TransportError):
            answer = httpx.get(f"http://{address}/api/v1/query", params={"query": text})
            if answer.status_code != 503:  # while it starts
                return answer.raise_for_status().json()["data"]["result"]
        return None

    command = ["prometheus", *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


def test_every_panel_has_data_and_the_rules_tell_of_a_regression(project, monkeypatch):
    monkeypatch.setenv("DRIFTBELL_TOKEN", "does-everything")
    monkeypatch.setenv("DRIFTBELL_READ_TOKEN", "only-reads")
    project.save(evalset={"cases": "cases.jsonl", "grader": ["exact", "f1"]})
    project.regress()
    project.endpoint["probe"] = {"every": "1h"}
    project.save()
    target = project.serve().url.removeprefix("http://")
    panels = json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
    (group,) = yaml.safe_load((DEPLOY / "prometheus-rules.yaml").read_text())["groups"]
    with prometheus(project.folder, target, "only-reads") as query:
        firing = wait_for(lambda: query('ALERTS{alertstate="firing"}'))
        shown = {
            panel["title"]: query(panel["targets"][0]["expr"].replace("$monitor", ".*"))
            for panel in panels
        }
        for name in set(re.findall(r"driftbell_\w+", str(group))):
            assert query(name), name
    assert {one["metric"]["metric"] for one in firing} == {"accuracy", "score"}
    assert [title for title, series in shown.items() if not series] == []
    values = {title: float(series[0]["value"][1]) for title, series in shown.items()}
    assert (values["Accuracy"], values["Open incidents"], values["Healthy workers"]) == (0.6, 2, 1)
    assert "|".join(REGRESSIONS) in group["rules"][-1]["expr"]
