"""Each page of the guide is followed from top to bottom, and the README to an alert."""

import json
import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from tests.docs.manual import GUIDE, README, examples
from tests.docs.reader import Reader
from tests.docs.stand_in import REFUNDS, StandIn
from tests.own_evals import junit
from tests.shared import ROOT
from tests.waiting import wait_for

EVALS = """
from pathlib import Path
import pytest

@pytest.mark.parametrize("order", range(20))
def test_refund(order):
    assert not Path("broken").exists()
"""


def page(name):
    return examples(ROOT / "docs" / f"{name}.md")


@pytest.fixture
def server():
    with StandIn() as running:
        yield running


@pytest.fixture
def reader(project, monkeypatch):
    """With the keys, programs and files that the guide takes its reader to have."""
    folder = project.folder
    (folder / "driftbell.yaml").unlink()
    keys = [f"{one}_API_KEY" for one in ("OPENAI", "OPENROUTER", "MOONSHOT", "AGENT")]
    for name in (*keys, "EVAL_KEY", "MODEL", "DRIFTBELL_PUSH_TOKEN"):
        monkeypatch.setenv(name, f"a-value-for-{name}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    programs = [str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(programs))
    (folder / "bin").mkdir()
    for name in ("my-agent", "inspect", "promptfoo"):  # `check` looks for them
        (folder / "bin" / name).touch(0o755)
    (folder / "evals").mkdir()
    (folder / "evals/test_refunds.py").write_text(EVALS)
    rows = (
        f"refund-{n},{question},{answer},{('billing', 'plans')[n % 2]}\n"
        for n, (question, answer) in enumerate(REFUNDS.items())
    )
    (folder / "support.csv").write_text("id,question,answer,category\n" + "".join(rows))
    return Reader(project, monkeypatch)


@pytest.fixture
def set_up(reader):
    """A reader who has a monitor."""
    support = {"endpoint": "main", "evalset": "support.csv", "schedule": "every 6h"}
    reader.add({"endpoints": {"main": reader.project.endpoint}, "monitors": {"support": support}})
    return reader


@pytest.fixture
def with_history(set_up, server):
    server.version = "large-0716"
    set_up.project.run(3, "support")
    return set_up


@pytest.fixture
def alerted(with_history, server):
    server.version, server.is_broken = "large-1224", True
    with_history.project.run(1, "support", code=1)
    return with_history


def test_every_page_has_a_test():
    assert {f"test_{one.stem.replace('-', '_')}" for one in GUIDE} < set(globals())


@pytest.mark.parametrize("way", range(3), ids=["model", "application", "own evals"])
def test_the_readme_alone_leads_to_an_alert(reader, server, monkeypatch, way):
    install, *configs, start, _the_demos_alert = examples(README)
    monkeypatch.setenv("ALERT_URL", reader.project.hook("ops"))
    reader.follow([install, configs[way], start])
    assert len(configs) == 3
    assert not server.alerts_of("failure")

    server.is_broken = True
    (reader.folder / "broken").touch()
    assert "`driftbell run watch`" in README.read_text()
    assert reader.project.cli("run", "watch").code == 1
    (alert,) = wait_for(lambda: server.alerts_of("failure"))
    assert alert["title"].startswith("watch: accuracy fell")


def test_getting_started(set_up, server, monkeypatch):
    monkeypatch.setenv("ALERT_URL", set_up.project.hook("ops"))
    set_up.follow(page("getting-started"))
    assert len(server.alerts) == 1
    assert len(set_up.service.finished("support")) == 4


def test_watch_a_model(reader):
    reader.follow(page("watch-a-model"))
    assert all(name in reader.finished["rank"].out for name in ("core.main", "core.kimi"))


def test_watch_an_application(reader):
    reader.follow(page("watch-an-application"))
    assert "2 of 2" in reader.finished["check"].out
    (run,) = reader.project.json("history")
    assert (run["accuracy"], run["model_version"]) == (1, "2.3")


def test_your_own_evals(reader):
    junit(reader.folder, name="report.xml")
    (reader.folder / "logs").mkdir()
    for days in (1, 2, 3):
        junit(reader.folder / "logs", ago=timedelta(days))
    first, *others = page("your-own-evals")
    reader.follow([first, others[0]])
    reader.config["monitors"].clear()  # a service would start the tools that are not here
    reader.follow(others[1:])
    assert reader.project.json("history", "--monitor", "pytest")[0]["graded"] == 20
    assert len(reader.project.json("history", "--monitor", "ci")) == 1 + 3  # pushed twice


def test_eval_sets(with_history):
    with_history.follow(page("eval-sets"))
    assert with_history.project.json("history", "--monitor", "manners")[0]["graded"] == 2
    assert (with_history.folder / "domain-qa-7").is_dir()


def test_scores(set_up):
    log = (json.dumps({"input": asked, "response": answer}) for asked, answer in REFUNDS.items())
    (set_up.folder / "requests.jsonl").write_text("\n".join(log))
    cases, config, run, *in_a_new_folder = page("scores")
    set_up.follow([cases, config, run])
    assert set_up.project.json("history")[0]["scores"] == {"fields": 1, "faithful": 1}
    (set_up.folder / "driftbell.yaml").unlink()
    set_up.follow(in_a_new_folder)
    assert set(set_up.project.run(name="traffic")["scores"]) == {"f1", "similarity"}


def test_alerts(alerted):
    alerted.follow(page("alerts"))
    assert [note["text"] for note in alerted.project.json("notes")] == ["deployed v2.3"] * 2
    assert alerted.project.json("incidents", "--open")


def test_history(alerted, server):
    server.is_broken = False
    alerted.follow(page("history"), exits={"compare version:": 1, "compare 1-3": 1})
    assert len((alerted.folder / "results.csv").read_text().splitlines()) == 1 + 6 * len(REFUNDS)


def test_switching(with_history):
    with_history.follow(page("switching"), exits={"compare": 3})  # 40 cases decide nothing
    assert all((with_history.folder / name).is_file() for name in ("report.html", "junit.xml"))


def test_operations(with_history, postgres, monkeypatch):
    monkeypatch.setenv("HEARTBEAT_URL", f"http://{with_history.project.server.address}/heartbeat")
    with_history.database_url = postgres.new_database()
    with_history.follow(page("operations"))
    assert len(with_history.project.json("history")) == 3
