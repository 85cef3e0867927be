"""A file that is saved while its set loads must not leave the old set in use."""

import pytest

from monitor.asking.plan import Planner
from monitor.cases.build import CaseBuilder
from monitor.config.load import load_config

PNG = b"\x89PNG\r\n\x1a\n"
FILES = {
    "driftbell.yaml": b"endpoints: {e: {base_url: 'http://127.0.0.1/v1', model: m}}\n"
    b"monitors: {own: {endpoint: e, evalset: .}, foo: {endpoint: e, evalset: foo.yaml}}",
    "evalset.yaml": b"cases: cases.csv\ngrader: mine:check\nprompt: Say {{input}}",
    "cases.csv": b"images,input\na.png,hello",
    "a.png": PNG,
    "mine.py": b"def check(case, reply): return True  # a",
    "foo.yaml": b"prompts: file://prompt.txt\ntests: file://tests.csv",
    "prompt.txt": b"Say {{q}}",
    "tests.csv": b"q,__expected\nhello,hello",
}


@pytest.mark.parametrize(
    ("monitor", "name"),
    [
        *(("own", name) for name in ("evalset.yaml", "cases.csv", "a.png", "mine.py")),
        *(("foo", name) for name in ("prompt.txt", "tests.csv")),
    ],
)
def test_the_next_plan_has_the_edit(tmp_path, monkeypatch, monitor, name):
    for file, content in FILES.items():
        (tmp_path / file).write_bytes(content)
    config, planner, build = load_config(tmp_path / "driftbell.yaml"), Planner(), CaseBuilder.build

    def build_then_edit(*arguments):
        cases = build(*arguments)
        (tmp_path / name).write_bytes(FILES[name] + b"!")
        return cases

    with monkeypatch.context() as patch:
        patch.setattr(CaseBuilder, "build", build_then_edit)
        first = planner.plan(config, monitor)
    second = planner.plan(config, monitor)
    assert second.run_config != first.run_config
    assert planner.plan(config, monitor).evalset is second.evalset
