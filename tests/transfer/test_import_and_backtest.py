import os
import shutil

import pytest

from tests.transfer.reading import FILES, loaded, suite, written


def test_import_stores_runs_with_their_text_once(project):
    files = FILES / "two-tasks", FILES / "capitals.eval"
    assert "--monitor" in project.cli("import", *files).err
    added = project.json("import", *files, "--monitor", "theirs")
    assert added == {"runs": 1, "results": 13, "skipped_runs": 0}
    assert project.json("import", *files, "--monitor", "theirs")["skipped_runs"] == 1
    assert project.json("import", FILES / "promptfoo.json", "--monitor", "theirs")["results"] == 12
    runs = [project.json("show", number) for number in (1, 2)]
    assert [(run["model"], run["cases"], run["purpose"]) for run in runs] == [
        ("openai-api/local/small", 8, "import"),
        ("openai:chat:gpt-4o-mini", 6, "import"),
    ]
    first = next(one for one in runs[0]["results"] if one["category"] == "europe")
    assert (first["output"], first["expected"]) == ("Paris", "Paris")
    assert first["messages"][-1]["content"] == "What is the capital of France?"


def test_a_tool_loop_is_shown(project):
    log = loaded("capitals-backwards.json")
    call = {"id": "1", "function": "atlas", "arguments": {"land": "France"}}
    messages = log["samples"][-1]["messages"]
    messages[0]["content"] = "Be brief. " * 5000
    messages[2:2] = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "page 7", "tool_call_id": "1", "function": "atlas"},
    ]
    project.json("import", written(project.folder, log), "--monitor", "theirs")
    result = project.json("show", 1)["results"][-1]
    assert result["messages"][-1]["content"] == "What is the capital of France?"
    assert "atlas: page 7" in project.cli("case", "theirs", result["case"]).out


def test_one_bad_file_stores_nothing(project):
    good = FILES / "pytest.xml"
    refused = project.cli("import", good, FILES / "cancelled.eval", "--monitor", "theirs")
    assert (refused.code, "cancelled.eval" in refused.err) == (2, True)
    assert project.json("import", good, "--monitor", "theirs")["runs"] == 1


def test_only_passes_over_the_runs_of_other_models(project):
    files = FILES / "choices-1.eval", FILES / "capitals-large.eval", "--monitor", "theirs"
    refused = project.cli("import", *files)
    assert refused.code == 2 and "'openai-api/local/large', 'openai-api/local/small'" in refused.err
    assert project.json("import", *files, "--only", "openai-api/local/large")["results"] == 1
    assert "'huge'" in project.cli("import", *files, "--only", "huge").err


def test_backtest_finds_a_drop_in_a_folder(project):
    (folder := project.folder / "nights").mkdir()
    written(folder, "<html></html>", "index.html")
    for night in range(10):
        outcomes = ("<failure/>" if night > 6 and n < 15 else "" for n in range(30))
        tests = (
            f"<testcase name='t{n}' time='1.0{night}'>{outcome}</testcase>"
            for n, outcome in enumerate(outcomes)
        )
        path = written(folder, suite(*tests), f"{9 - night}.xml")
        os.utime(path, (1.7e9 + night * 86400,) * 2)
    (incident,) = project.json("backtest", folder)
    assert (incident["monitor"], incident["metric"]) == ("s", "accuracy")


@pytest.mark.parametrize("command", ["import", "backtest"])
def test_unfinished_runs_in_a_folder_are_passed_over(project, command):
    (folder := project.folder / "nights").mkdir()
    unfinished = "cancelled.eval", "promptfoo-interrupted.json", "pytest-interrupted.xml"
    for name in unfinished:
        shutil.copy(FILES / name, folder)
    empty = {"none.xml": suite(), "empty.json": "", "empty.csv": ""}
    for name, content in empty.items():
        written(folder, content, name)
    assert project.cli(command, folder, "--monitor", "theirs").code == 2

    shutil.copy(FILES / "pytest.xml", folder)
    done = project.cli(command, folder, "--monitor", "theirs")
    assert done.code == 0
    assert all(name in done.err for name in (*unfinished, *empty))
    assert project.cli(command, folder, folder / "none.xml", "--monitor", "theirs").code == 2
    written(folder, "<testsuite><testcase name='a'/>", "cut.xml")
    assert project.cli(command, folder, "--monitor", "theirs").code == 2


def test_the_other_logs_of_an_unfinished_run_are_passed_over_too(project):
    (folder := project.folder / "nights").mkdir()
    shutil.copy(FILES / "pytest.xml", folder)
    log = loaded("capitals-backwards.json")
    written(folder, log, "done.json")
    written(folder, log | {"status": "error"}, "failed.json")
    assert project.json("import", folder, "--monitor", "theirs")["runs"] == 1


@pytest.mark.parametrize("command", ["import", "backtest"])
def test_a_score_that_is_left_out_is_told_once(project, command):
    test = "<testcase name='a'><properties><property name='score.stars' value='{}'/></properties>"
    files = [
        written(project.folder, suite(test.format(stars), "</testcase>"), f"{stars}.xml")
        for stars in (3, 4)
    ]
    done = project.cli(command, *files, "--monitor", "theirs")
    assert (done.code, done.err.count("warning: The score 'stars'")) == (0, 1)
