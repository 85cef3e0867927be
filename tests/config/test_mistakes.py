import pytest

GOOD = """\
endpoints:
  main:
    base_url: http://127.0.0.1:1/v1
    model: fake
monitors:
  m:
    endpoint: main
    evalset: cases.jsonl
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("model:", "modle:", "yaml:4: endpoints.main: unknown key 'modle'; did you mean 'model'?"),
        ("endpoint: main", "endpoint: mian", "yaml:7: monitors.m.endpoint: there is no endpoint"),
        ("    model: fake\n", "", "yaml:2: endpoints.main: the key 'model' is missing"),
        (
            "fake",
            "fake\n    api_key: ${NOT_SET}",
            "yaml:5: endpoints.main.api_key: ${NOT_SET} is not",
        ),
        (
            "fake",
            "fake\n    budget: {daily_usd: 1}",
            "yaml:5: endpoints.main.budget: a budget needs",
        ),
        ("jsonl", "jsonl\n    schedule: often", "yaml:9: monitors.m.schedule: 'often' is not a"),
        ("jsonl", "jsonl\n    pin: sha256:00", "yaml:9: monitors.m.pin: the eval set has changed"),
        ("jsonl", "jsonl\n    detect: {warmpu: 1}", "yaml:9: monitors.m.detect: unknown key"),
        (
            "jsonl",
            "jsonl\nalerts: {ops: {url: 'nope://s3cret'}}",
            "yaml:9: alerts.ops.url: Apprise",
        ),
        ("cases.jsonl", "case.jsonl", "did you mean 'cases.jsonl'?"),
        ("cases.jsonl", "builtin:cor", "yaml:8: monitors.m.evalset: there is no built-in set"),
        (
            "cases.jsonl",
            "\n      cases: cases.jsonl\n      grader: exct",
            "yaml:10: monitors.m.evalset.grader",
        ),
        ("    model", "\tmodel", "yaml:4: invalid YAML"),
    ],
)
@pytest.mark.parametrize("command", ["check", "serve"])
def test_a_mistake_names_its_place_and_cause(project, command, old, new, message):
    (project.folder / "driftbell.yaml").write_text(GOOD.replace(old, new))
    finished = project.cli(command)
    assert finished.code == 2
    assert message in finished.err
    assert "s3cret" not in finished.err


def test_paths_are_relative_to_the_config_and_keys_come_from_dot_env(project, server, monkeypatch):
    project.endpoint["api_key"] = "${FROM_FILE}"
    project.save(evalset={"cases": "cases.jsonl", "prompt": "${HOME} {{input}}"})
    (project.folder / ".env").write_text("FROM_FILE=sk-123\n")
    (project.folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    project.json("run", "m", "--config", "../driftbell.yaml")
    assert server.requests[0]["headers"]["authorization"] == "Bearer sk-123"
    assert server.requests[0]["body"]["messages"][0]["content"].startswith("${HOME} Say")
    assert (project.folder / "driftbell.db").exists()
