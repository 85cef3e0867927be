"""The files that users wrote for the release, or had it write."""

import certifi
import pytest

from tests.compatibility import release
from tests.compatibility.release import assert_kept

SETS = release.recorded("sets")
ENCODINGS = {"formats/windows-1252.csv": "cp1252", "formats/utf-16.tsv": "utf-16"}


@pytest.mark.parametrize("source", SETS["own"])
def test_a_users_set_keeps_its_pin_hashes_and_cases(project, source):
    then = SETS["own"][source]
    if encoding := ENCODINGS.get(source):  # the upgrade step for a file that is not UTF-8
        (project.folder / "evalset.yaml").write_text(f"cases: {source}\nencoding: {encoding}")
        source = "evalset.yaml"
    assert_kept(then, release.identity(project, source))


@pytest.mark.parametrize("name", SETS["builtin"])
def test_a_built_in_set_keeps_its_pin_hashes_and_blind_split(project, name):
    assert release.builtin_identity(project, name) == SETS["builtin"][name]


@pytest.mark.parametrize("config", ["driftbell.yaml", "every-key.yaml"])
def test_every_released_config_key_and_pin_is_accepted(project, config, monkeypatch):
    monkeypatch.setenv("CA_FILE", certifi.where())
    assert project.json("check", "--cases", 0, "--config", config)["ok"]


def test_a_custom_grader_is_given_what_it_was_given_before(project):
    def grades(run):
        names = ("correct", "reason", "judge_model", "judge_cost_usd")
        own = (one for one in run["results"] if one["case"] in ("custom", "custom-tool"))
        return {one["case"]: {name: one[name] for name in names} for one in own}

    then = release.recorded("sqlite")["show"][release.IDS["good"]]
    now = project.json("show", project.run(name="steady")["id"], "--reveal")
    assert grades(now) == grades(then)
    assert now["correct"] == now["cases"]


def test_the_baseline_file_passes_the_same_model_and_fails_a_worse_one(on_both, server):
    gate = ("run", "steady", "--against", "baseline.json")
    assert on_both.json(*gate)["verdict"] == "healthy"
    server.wrong = range(14)
    assert on_both.json(*gate, code=1)["verdict"] == "regressed"


def test_the_export_imports_and_backtests_to_the_same_incidents(on_both):
    then = release.recorded("backtest")
    for incident in (*then["file"], *then["stored"]):
        # Their wording and intervals are worked out anew, and may be corrected.
        del incident["summary"], incident["evidence"]
    export = release.unpack(on_both, "export.csv")
    assert_kept(then["file"], on_both.json("backtest", export))
    assert_kept(then["added"], on_both.json("import", export))
    assert_kept(then["stored"], on_both.json("backtest"))
