import pytest

from monitor.errors import CannotMeasureError
from monitor.graders.text import Exact
from tests.compatibility.release import execute


@pytest.mark.parametrize("gate", [(), ("--against", 1)])
def test_an_unmeasured_run_shows_no_accuracy_even_if_one_was_stored(project, server, gate):
    project.write_cases(range(6))
    project.run()
    project.save(limits={"accuracy": 0.9})
    server.status = lambda number: 200 if number < 2 else 500
    fresh = project.json("run", "m", *gate, code=3)
    assert not gate or fresh["comparison"]["accuracy"]["b"] is None
    execute(f"sqlite:///{project.folder / 'driftbell.db'}", "UPDATE runs SET accuracy = 1")
    for run in (fresh, project.json("show", 2), project.json("history")[0]):
        assert (run["verdict"], run["graded"], run["accuracy"]) == ("unmeasured", 2, None)
        assert [one["accuracy"] for one in run["categories"]] == [None, None]
    assert "100.0%" not in project.cli("show", 2).out


def test_nothing_is_asked_if_a_grader_cannot_be_prepared(project, server, monkeypatch):
    def fail(grader):
        raise CannotMeasureError("the sandbox could not be built")

    monkeypatch.setattr(Exact, "prepare", fail)
    project.save(evalset={"cases": "cases.jsonl", "grader": "exact"})
    finished = project.cli("run", "m")
    assert (finished.code, server.requests) == (3, [])
    assert "could not be built" in finished.err
