import gzip
import io
import json
import math
import zipfile

import pytest

from monitor.transfer.readers import archives, json_stream
from monitor.transfer.readers.file_kinds import is_result_file
from monitor.transfer.result_files import ResultFiles
from monitor.transfer.spool import MAX_TEXT
from tests.transfer.reading import FILES, loaded, read, refusal, suite, written

SAMPLES = ("choices-1.eval", "capitals-backwards.json", "promptfoo-cached.json", "pytest.xml")


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_order_names_packing_and_copies_change_nothing(tmp_path):
    names = "choices-1.eval", "capitals-backwards.json"
    first, second = ((FILES / name).read_bytes() for name in names)
    members = {"../b": gzip.compress(second), "a": first, "again": first, "logs.json": '{"a": 1}'}
    members["log.gz"] = gzip.compress(b"started\n")
    plain, packed = read(*names), read(written(tmp_path, gzip.compress(zipped(members))))
    assert plain == packed
    assert len(plain.results) == 7


def test_the_model_version_is_not_content():
    plain, named = read("pytest.xml"), read("pytest.xml", model_version="v2")
    assert named.content_hash == plain.content_hash
    assert {one.served_model for one in named.results if one.is_graded} == {"v2"}


def test_a_csv_of_one_run(tmp_path):
    run = read(written(tmp_path, "case;correct;score\na;1;0,5\na;0;\nb;;\n"))
    assert [(one.case, one.repeat, one.correct, one.scores) for one in run.results] == [
        *(("a", 0, True, {"score": 0.5}), ("b", 0, None, {}), ("a", 1, False, {}))
    ]
    assert run.time is None
    assert "driftbell import" in refusal(written(tmp_path, "run,case,correct\n1,a,1\n2,a,1\n"))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("share", [0, 0.0005, 0.003, 0.5, 0.99])
def test_a_file_that_is_cut_off_is_told(tmp_path, name, share):
    content = (FILES / name).read_bytes()
    path = written(tmp_path, content[: int(len(content) * share)], name)
    assert is_result_file(path)
    assert ("cut short" if share else "is empty") in refusal(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("logs.json", '{"a.eval": {"version": 2, "eval": {"task": "a"}}}'),
        ("eval-set.json", '{"eval_set_id": "a", "tasks": []}'),
        ("report.html", "<!doctype html><html><body>testsuite</body></html>"),
        ("coverage.xml", "<?xml version='1.0'?><coverage/>"),
        ("table.csv", "name,value\na,1\n"),
        ("stderr.log", ""),
        ("other.zip", zipped({"notes.txt": "all went well"})),
    ],
)
def test_other_files_are_no_result_files(tmp_path, name, content):
    path = written(tmp_path, content, name)
    assert not is_result_file(path)
    assert refusal(path).startswith(str(path))


def test_a_fault_in_a_bundle_names_the_member(tmp_path):
    path = written(tmp_path, zipped({"a.csv": "case,correct\na,perhaps\n"}))
    assert refusal(path).startswith(f"{path}/a.csv:2: correct 'perhaps'")


def test_a_misshapen_file_is_an_input_error(tmp_path):
    log = loaded("capitals-backwards.json") | {"samples": [7]}
    assert "not of the type that the tool writes" in refusal(written(tmp_path, log))


def test_limits_on_unpacking(tmp_path, monkeypatch):
    content = suite("<testcase name='a'/>").encode()
    for _ in range(4):
        content = gzip.compress(content)
    assert "nested" in refusal(written(tmp_path, content))
    monkeypatch.setattr(archives, "MAX_UNPACKED", 10_000)
    large = suite(" " * 10_000).encode()
    nested = zipped({"a": (FILES / "choices-1.eval").read_bytes()})
    for content in (gzip.compress(large), zipped({"a": large}), nested):
        assert "unpacked, the results are larger" in refusal(written(tmp_path, content))


def test_a_very_long_number_is_refused_only_outside_a_string(tmp_path):
    digits = "1" * 5000
    content = '{"evalId":' + " " * 5000 + digits + "}"
    assert "too many digits" in refusal(written(tmp_path, content))
    assert "no results" in refusal(written(tmp_path, {"evalId": digits}))


def test_one_value_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_VALUE", 200_000)
    assert "a value in the JSON" in refusal(written(tmp_path, {"evalId": "a" * 400_000}))


@pytest.mark.parametrize("size", range(4, 12))
def test_nan_is_read_only_outside_strings(monkeypatch, size):
    monkeypatch.setattr(json_stream, "CHUNK", size)
    text = ['NaN "NaN" é\\', "\\\\", "Infinity"]
    file = io.BytesIO(json.dumps([*text, math.nan, -math.inf, 2**70], ensure_ascii=False).encode())
    assert list(json_stream.parts(file, {"": True})) == [("", [*text, None, -math.inf, 2**70])]


@pytest.mark.parametrize("size", range(4, 12))
def test_half_a_surrogate_pair_is_no_fault(monkeypatch, size):
    monkeypatch.setattr(json_stream, "CHUNK", size)
    file = io.BytesIO(json.dumps("😀\udc00 \ud83dé \\udc00😀").encode())
    assert list(json_stream.parts(file, {"": True})) == [("", "😀\ufffd \ufffdé \\udc00😀")]


def test_text_is_masked_before_it_is_cut(tmp_path):
    long = "a" * (MAX_TEXT - 3) + "secret" * 10
    properties = f"<properties><property name='output' value='{long}'/></properties>"
    test = f"<testcase name='secret'>{properties}<failure message='secret'/></testcase>"
    with ResultFiles() as files:
        files.add(written(tmp_path, suite(test)))
        (((result,), _),) = files.finish().batches(lambda text: text.replace("secret", "#"))
    assert (result.case, result.reason) == ("#", "#")
    assert result.output == "a" * (MAX_TEXT - 3) + "###… [cut]"
