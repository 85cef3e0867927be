import pytest
import yaml

from monitor.asking.plan import Planner
from monitor.config.load import load_config
from monitor.errors import InputError
from monitor.service.truncation import refuse_if_cut_off

HEAD = """\
endpoints:
  a: {base_url: "http://127.0.0.1:1/v1", model: x}
  b: {base_url: "http://127.0.0.1:1/v1", model: y}
monitors:
  core:
"""


def load(project, *lines):
    (project.folder / "driftbell.yaml").write_text(HEAD + "".join(f"    {one}\n" for one in lines))
    return load_config()


@pytest.fixture
def two(project):
    project.write_cases(range(4))
    project.config["endpoints"]["other"] = dict(project.endpoint)
    project.config["monitors"] = {
        "core": {"endpoints": ["main", "other"], "evalset": "cases.jsonl"},
        "old": project.monitor | {"paused": True, "schedule": "every 1h"},
    }
    project.save()
    return project


@pytest.mark.parametrize(
    ("written", "former"),
    [("null", [None, None]), ("old", ["old.a", "old.b"]), ("{a: core}", ["core", None])],
)
def test_a_list_makes_a_monitor_for_each_endpoint(project, written, former):
    monitors = load(project, "endpoints: [a, b]", "repeats: 2", f"renamed_from: {written}").monitors
    found = {name: (one.endpoint, one.repeats) for name, one in monitors.items()}
    assert found == {"core.a": ("a", 2), "core.b": ("b", 2)}
    assert [one.renamed_from for one in monitors.values()] == former


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        (["endpoints: []"], 6, "the list is empty"),
        (["endpoints: [a, a]"], 6, "'a' is listed more than once"),
        (["endpoint: [a, b]"], 6, "write `endpoints`"),
        (["endpoint: a", "endpoints: [b]"], 5, "has both"),
        (["endpoints:", "- a", "- c"], 8, "there is no endpoint 'c'"),
        (["endpoints: [a]\n  core.a: {endpoint: b}"], 6, "'core.a', but that name is taken"),
        (["endpoints: [a]", "renamed_from: {b: x}"], 7, "is not an endpoint of this monitor"),
        (["endpoints: [a]", "evalset: builtin:nothing"], 7, "monitors.core.evalset"),
        (["endpoints: [a]", "pin: ${NOT_SET_ANYWHERE}"], 7, "is not set"),
    ],
)
def test_a_mistake_in_a_list_names_its_line(project, lines, line, words):
    with pytest.raises(InputError) as caught:
        Planner().plan(load(project, *lines), "core.a")
    assert f"driftbell.yaml:{line}" in str(caught.value)
    assert words in str(caught.value)


def test_a_list_that_was_cut_off_is_refused(project):
    old = load(project, "endpoints:", "- a", "- b", "repeats: 20", "paused: true")
    text = old.settings.config_file.read_text()
    cut = text[: text.index("0\n    paused")]
    old.settings.config_file.write_text(cut)
    with pytest.raises(InputError, match="cut off"):
        refuse_if_cut_off(old, text, load_config(), cut)


def test_run_all_skips_the_paused_and_goes_on_after_a_failure(two):
    assert [run["monitor"] for run in two.json("run", "--all")] == ["core.main", "core.other"]
    assert len(two.server.requests) == 8
    for command in (["run", "core"], ["history", "--monitor", "core"]):
        assert "'core.main' or 'core.other'" in two.cli(*command).err
    two.config["monitors"]["core"]["limits"] = {"accuracy": 0.9}
    two.server.wrong = range(4)
    two.save()
    finished = two.cli("run", "--all")
    assert finished.code == 1
    assert "paused" in finished.out
    two.config["monitors"]["broken"] = two.monitor | {"evalset": "missing.jsonl"}
    two.save()
    assert [run["verdict"] for run in two.json("run", "--all", code=2)] == [
        None,
        *["regressed"] * 2,
    ]


@pytest.mark.parametrize("arguments", [[], ["m", "--all"], ["--all", "--against", "1"]])
def test_run_takes_a_name_or_all(project, arguments):
    assert project.cli("run", *arguments).code == 2
    assert not project.server.requests


def test_a_proposal_for_a_list_can_be_pasted_and_a_pause_is_free(two):
    proposal = two.json("plan", "--budget", 50)["proposal"]
    keys = yaml.safe_load(proposal["config"])
    assert list(keys["monitors"]) == ["core"]
    for section in ("monitors", "endpoints"):
        for name, changed in keys[section].items():
            two.config[section][name] |= changed
    two.save()
    report = two.json("plan")
    assert 0 < report["monthly_cost_usd"] <= 50
    assert report["monthly_cost_usd"] == pytest.approx(proposal["forecast"]["monthly_cost_usd"])
    assert (report["monitors"][2]["paused"], report["monitors"][2]["monthly_cost_usd"]) == (True, 0)
    assert [one["monitor"] for one in two.json("check")["monitors"]] == ["core.main", "core.other"]
