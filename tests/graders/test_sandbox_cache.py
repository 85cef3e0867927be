"""Where the built sandbox is kept. The real build is made once, by the tests that run code."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.asking.plan import Planner
from monitor.config.load import load_config
from monitor.errors import DriftbellError, InputError
from monitor.graders.sandbox import build, cache

QUICK_BUILD = """
import gzip, pathlib, sys
with open(__file__ + ".log", "a") as log:
    log.write("x")
pathlib.Path(sys.argv[1]).write_bytes(gzip.compress(b"built"))
"""


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Puts a quick script in the place of the build, and counts how often it has run."""
    script, log = tmp_path / "build.py", tmp_path / "build.py.log"
    script.write_text(QUICK_BUILD)
    log.touch()
    monkeypatch.setattr(build, "__file__", str(script))
    monkeypatch.setattr(cache, "SHARED_FOLDER", tmp_path / "shared")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: len(log.read_text())


def test_those_who_start_together_share_one_build(builds):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cache.compiled_sandbox(), range(4))) == {b"built"}
    assert builds() == 1


def test_a_build_in_the_environment_needs_no_cache(builds):
    cache.load_or_build(cache.SHARED_FOLDER)
    assert (cache.compiled_sandbox(), builds()) == (b"built", 1)
    assert not cache.user_folder().exists()


@pytest.mark.parametrize("length", [0, 15, -1])
def test_a_file_that_was_cut_short_is_built_again(builds, length):
    cache.compiled_sandbox()
    file = cache.user_folder() / cache.file_name()
    file.write_bytes(file.read_bytes()[:length])
    assert [cache.compiled_sandbox(), cache.compiled_sandbox()] == [b"built"] * 2
    assert builds() == 2


@pytest.mark.parametrize("opened", ["file", "folder"])
def test_what_another_user_could_have_written_is_not_loaded(builds, opened):
    cache.compiled_sandbox()
    file = cache.user_folder() / cache.file_name()
    file.write_bytes(gzip.compress(b"someone else's"))
    (file if opened == "file" else file.parent).chmod(0o777)
    assert cache.compiled_sandbox() == b"built"


def test_a_cache_that_cannot_be_written_is_done_without(builds, tmp_path, caplog):
    (tmp_path / "cache").write_text("not a folder")
    assert cache.compiled_sandbox() == b"built"
    assert "set XDG_CACHE_HOME" in caplog.text


def test_a_failed_build_gives_its_cause(builds, tmp_path):
    (tmp_path / "build.py").write_text("raise OSError('No space left on device')")
    with pytest.raises(DriftbellError, match="could not be built: OSError: No space left"):
        cache.compiled_sandbox()


@pytest.mark.parametrize("grader", ["code", "math"])
def test_a_missing_extra_is_named_when_a_run_is_planned(project, tmp_path, monkeypatch, grader):
    (tmp_path / "cases.csv").write_text("input,expected\nWhy?,assert f()\n")
    (tmp_path / "own.yaml").write_text(
        "endpoints: {a: {base_url: 'http://127.0.0.1/v1', model: m}}\n"
        f"monitors: {{b: {{endpoint: a, evalset: {{cases: cases.csv, grader: {grader}}}}}}}"
    )
    monkeypatch.setattr("monitor.errors.find_spec", lambda _: None)
    with pytest.raises(InputError, match=rf"own.yaml:2: .*pip install 'driftbell\[{grader}\]'"):
        Planner().plan(load_config(tmp_path / "own.yaml"), "b")
    assert "builtin:code" in [one["name"] for one in project.json("evalset", "list")]
