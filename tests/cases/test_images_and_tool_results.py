import base64
import csv
import json

import pytest
import yaml

from monitor.cases.load import load_evalset
from monitor.config.evalset import EvalSetSpec
from monitor.errors import InputError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
URL = "data:image/png;base64," + base64.b64encode(PNG).decode()
IMAGE = {"type": "image_url", "image_url": {"url": URL}}
TRACK = {"by_arguments": [{"arguments": {"id": 7}, "results": ["busy", "here"]}], "otherwise": "no"}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def load(tmp_path):
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "a.png").write_bytes(PNG)

    def load(fields, suffix="jsonl", /, **spec):
        case = {"input": "Q", "expected": "A"} | fields
        with (folder / f"cases.{suffix}").open("w", newline="") as file:
            if suffix == "csv":
                cells = [one if isinstance(one, str) else json.dumps(one) for one in case.values()]
                csv.writer(file).writerows([case, cells])
            else:
                file.write(yaml.safe_dump([case]) if suffix == "yaml" else json.dumps(case))
        return load_evalset(EvalSetSpec(cases=f"set/cases.{suffix}", **spec), tmp_path)

    return load


def test_every_format_gives_the_same_case(load):
    fields = {"images": ["a.png"], "tool_results": {"track": TRACK}, "max_steps": 3}
    sets = [load(fields, suffix) for suffix in ("jsonl", "json", "yaml", "csv")]
    sets.append(load(fields | {"max_steps": "3.0"}, "csv"))
    assert len({one.pin for one in sets}) == 1
    for (case,) in (one.cases for one in sets):
        assert (case.tool_results, case.max_steps) == ({"track": TRACK}, 3)
        assert case.tools[0]["parameters"]["properties"] == {"id": {"type": "integer"}}
        assert case.messages == ({"role": "user", "content": [text("Q"), IMAGE]},)


def test_the_sets_results_change_only_the_cases_that_offer_the_tool(load):
    tools = {"tools": [{"name": "a"}]}
    pins = [
        load(tools, **spec).pin
        for spec in (
            {},
            {"tool_results": {"a": 1}},
            {"tool_results": {"a": 2}},
            {"tool_results": {"a": 2}, "max_steps": 2},
        )
    ]
    assert len(set(pins)) == 4
    assert load(tools, max_steps=2).pin == pins[0]
    own = load({"tool_results": {"a": 5}}, tool_results={"a": 1, "b": 2})
    assert own.cases[0].tool_results == {"a": 5, "b": 2}
    with pytest.raises(InputError, match="'b', which is not among the tools of any case"):
        load(tools, tool_results={"b": 1})


def test_an_image_is_known_by_its_content_and_its_file_is_watched(load, tmp_path):
    first = load({"images": "a.png"})
    (tmp_path / "set/b.jpg").write_bytes(PNG)
    assert load({"images": [".\\b.jpg"]}).pin == load({"images": URL}).pin == first.pin
    first = load({"images": "a.png"})
    assert not first.is_stale()
    (tmp_path / "set/a.png").write_bytes(PNG + b"1")
    assert first.is_stale()
    assert load({"images": "a.png"}).pin != first.pin


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"images": "gone.png"}, "'gone.png': there is no file"),
        ({"images": "a.png, a.png"}, "write several as"),
        ({"images": "x" * 5000}, "cannot read the file"),
        ({"images": "cases.csv"}, "not a PNG"),
        ({"images": "big.png"}, "limit of 20 MB"),
        ({"images": "data:image/png;base64,?"}, "valid base64"),
        ({"images": [3]}, "should be a path"),
        ({"images": "a.png", "input": [{"role": "system", "content": "S"}]}, "no user message"),
        ({"tool_results": "{broken"}, "a result for each tool"),
        ({"tool_results": {"trak": 1}, "tools": [{"name": "track"}]}, "'trak'.*track"),
        ({"tool_results": {"a": 1}, "max_steps": 0}, "from 1 to 100"),
        ({"tool_results": {"a": TRACK | {"else": 1}}}, "not 'else'"),
        ({"tool_results": {"a": {"by_arguments": [{"result": 1}]}}}, "entry 1 needs `arguments`"),
        ({"tool_results": {"a": {"by_arguments": [{"arguments": {}, "results": []}]}}}, "a list"),
    ],
)
def test_a_mistake_is_refused_with_its_place(load, tmp_path, fields, cause):
    with (tmp_path / "set/big.png").open("wb") as file:
        file.truncate(20_000_001)
    with pytest.raises(InputError, match=cause) as raised:
        load(fields, "csv")
    assert "cases.csv" in str(raised.value)
    assert raised.value.line == 2


@pytest.mark.parametrize(
    ("parts", "more", "prompt", "sent"),
    [
        ([text("A"), IMAGE, text("B")], {}, "<{{input}}>", [text("<A"), IMAGE, text("B>")]),
        ([IMAGE], {}, "See {{input}}\n", [text("See "), IMAGE]),
        ([text("A"), IMAGE], {}, "Describe.", [text("Describe."), IMAGE]),
        ([text("A"), IMAGE], {"chunks": ["C"]}, None, [text("C\n\nA"), IMAGE]),
        ([text("A"), text("B")], {}, "<{{input}}>", "<A\nB>"),
        ([1, 2], {}, "<{{input}}>", "<[1, 2]>"),
    ],
)
def test_parts_survive_templates_and_chunks(load, parts, more, prompt, sent):
    evalset = load({"input": [{"role": "user", "content": parts}]} | more, prompt=prompt)
    assert evalset.cases[0].messages[-1]["content"] == sent


def test_fields_that_mean_something_else_stay_text(load):
    fields = {"images": "3", "tool_results": "none", "max_steps": "many"}
    (case,) = load(fields, prompt="{{images}} {{tool_results}}").cases
    assert (case.messages[0]["content"], case.tools) == ("3 none", ())
    assert load({"images": "3"}, fields={"images": "none"}).cases[0].messages[0]["content"] == "Q"
