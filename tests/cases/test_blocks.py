"""The structure of a case is sent as structure, and its images as images."""

import base64
import json

import pytest

from monitor.errors import InputError
from tests.cases.test_shapes import SUNNY, SYSTEM, USER

PNG = b"\x89PNG\r\n\x1a\n1"
TEXT = {"type": "text", "text": "Weather?"}
IMAGE = {
    "type": "image_url",
    "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"},
}


@pytest.fixture(autouse=True)
def picture(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)


def asking(*parts, **more):
    return {"messages": [{"role": "user", "content": list(parts)}], "expected": "x"} | more


@pytest.mark.parametrize(
    "record",
    [
        {"system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}]},
        {"system": '[{"type": "text", "text": "Be brief.", "cache_control": {}}]'},
        {"system": {"parts": [{"text": "Be brief."}]}},
        {"system": ["Be brief."]},
        {"system": None, "input": {"messages": [SYSTEM, USER], "temperature": 0}},
        {"system": None, "input": {"inputBodyJson": {"system": "Be brief.", "messages": [USER]}}},
        {"input": USER},
        {"system": None, "input": [["system", "Be brief."], ["human", "Weather?"]]},
        {"input": [TEXT]},
        {"input": json.dumps([{"text": "Weather?"}])},
        {"input": [USER | {"content": TEXT}]},
        {"input": [USER | {"content": json.dumps([TEXT])}]},
        {"input": [{"role": "user", "parts": [{"text": "Weather?"}]}]},
    ],
)
def test_blocks_and_requests_are_not_sent_as_json(load, record):
    (case,) = load({"system": "Be brief.", "input": "Weather?", "expected": "x"} | record).cases
    assert case.messages == (SYSTEM, USER)


def test_a_template_goes_around_the_text_of_untyped_blocks(load):
    (case,) = load(asking({"text": "Weather?"}), prompt="Say: {{input}}").cases
    assert case.messages[0]["content"] == "Say: Weather?"


@pytest.mark.parametrize(
    "data",
    [
        {"text": "a"},
        {"role": "cook", "content": "a"},
        {"model": "Corolla", "input": "2019"},
        '[{"type": "tool"}]',
        [1, 2],
        [["model", "Civic"], ["system", "ABS"]],
        "[{'type': 'cat'}] has what length?",
    ],
)
def test_other_structure_is_data(load, data):
    (case,) = load({"input": data, "expected": "x"}).cases
    assert case.messages[0]["content"] == (data if isinstance(data, str) else json.dumps(data))


@pytest.mark.parametrize(
    "record",
    [
        asking({"type": "image", "image": "a.png"}, TEXT),
        asking({"type": "image_url", "image_url": {"url": "file://a.png"}}, TEXT),
        asking({"type": "input_image", "image_url": "a.png"}, TEXT),
        asking({"type": "image", "source": {"type": "url", "url": "a.png"}}, TEXT),
        asking({"type": "image", "text": None}, TEXT, images=["a.png"]),
        {"input": [{"type": "image", "image": "a.png"}, "Weather?"], "expected": "x"},
        asking({"type": "image", "image": "a.png"}, "Weather?"),
        {"input": "<image>\nWeather?", "image_path": "a.png", "expected": "x"},
        {
            "image": "a.png",
            "conversations": [
                {"from": "human", "value": "<image>\nWeather?"},
                {"from": "gpt", "value": "x"},
            ],
        },
    ],
)
def test_a_local_image_is_sent_in_its_place_and_hashed_by_content(load, tmp_path, record):
    (case,) = load(record).cases
    assert case.messages == ({"role": "user", "content": [IMAGE, TEXT]},)
    (tmp_path / "a.png").write_bytes(PNG + b"2")
    assert load(record).cases[0].hash != case.hash
    (tmp_path / "a.png").unlink()
    with pytest.raises(InputError, match=r":1: the image 'a\.png': there is no file"):
        load(record)


def test_an_image_without_a_place_follows_the_text(load):
    record = {
        "image": "a.png",
        "conversations": [{"from": "human", "value": "Weather?"}, {"from": "gpt", "value": "x"}],
    }
    assert load(record).cases[0].messages[0]["content"] == [TEXT, IMAGE]
    assert load(record, fields={"images": "none"}).cases[0].messages == (USER,)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (asking({"type": "audio", "audio": "a.wav"}), "the audio 'a.wav' cannot be sent"),
        (asking({"type": "image"}, TEXT), "a place for an image"),
        (asking({"type": "image"}, images=["a.png", "a.png"]), "2 images, and places for 1"),
        (asking(TEXT, system=[TEXT, IMAGE]), "block 2 of the system prompt is not text"),
        ({"input": {"messages": [USER], "customer": 7}, "expected": "x"}, "input: input.messages"),
    ],
)
def test_what_cannot_be_sent_is_refused(load, record, cause):
    with pytest.raises(InputError, match=cause):
        load(record)


@pytest.mark.parametrize(
    "data", [{"messages": [USER, SUNNY]}, USER, [{"id": 1, "text": "a"}], [["user", "Hi"]]]
)
def test_a_prompt_shows_an_object_as_data(load, data):
    (case,) = load({"input": data, "expected": "x"}, prompt="Rate: {{input}}").cases
    assert case.messages == ({"role": "user", "content": f"Rate: {json.dumps(data)}"},)


def test_an_image_with_a_place_needs_no_extension(load, tmp_path):
    (tmp_path / "0001").write_bytes(PNG)
    (case,) = load({"input": "<image>\nWeather?", "image": "0001", "expected": "x"}).cases
    assert case.messages[0]["content"] == [IMAGE, TEXT]


def test_an_expected_message_is_its_text_unless_structure_is_graded(load):
    record = {"input": "Weather?", "expected": SUNNY}
    assert load(record).cases[0].expected == "Sunny."
    assert load(record, grader="json").cases[0].expected == SUNNY


@pytest.mark.parametrize("image", ["a.png", base64.b64encode(PNG).decode()])
@pytest.mark.parametrize("content", ["Weather?", [TEXT]])
def test_the_images_of_a_message_are_sent(load, content, image):
    turn = {"role": "user", "content": content, "images": [image]}
    for record in ({"messages": [turn], "expected": "x"}, {"messages": [turn, SUNNY]}):
        assert load(record).cases[0].messages == ({"role": "user", "content": [TEXT, IMAGE]},)


@pytest.mark.parametrize(
    "rows",
    [
        ("messages,expected", f'"{[SYSTEM, USER]}",x'),
        ("system,input,expected", f'"{[TEXT]}",Hi,x'),
        ("question,ground_truths", f'Capital?,"{["Canberra"]}"'),
        ("question,answers", """Whose?,"[""it's"", 'its']" """.strip()),
    ],
)
def test_a_list_that_pandas_wrote_to_a_cell_is_not_taken_for_text(load, rows):
    with pytest.raises(InputError, match=r"csv:2: .* is a list in Python's notation"):
        load(*rows)


def test_one_answer_may_be_a_list_in_pythons_notation(load):
    assert load("question,answer", "list('a')?,['a']").cases[0].expected == "['a']"
