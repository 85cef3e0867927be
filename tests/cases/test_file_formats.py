import base64
import gzip
import io
import json
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.cases.load import load_evalset
from monitor.config.load import load_config
from monitor.errors import InputError
from monitor.files import read_text
from monitor.transfer.results_csv import ResultsFile
from tests.cases.test_files import CASES, CSV, YAML, load
from tests.grade import grade_all, load_cases

JSONL = "".join(json.dumps(case) + "\n" for case in CASES)
ROWS = CSV.partition("\n")[2]
COLUMNS = ["id", "input", "expected"]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
RESULTS = "monitor,run,time,case,correct\n"


def parquet(table):
    pq.write_table(
        pa.Table.from_pylist(table) if isinstance(table, list) else table, file := io.BytesIO()
    )
    return file.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "c.jsonl": JSONL.encode(),
    "c.yaml": YAML.encode(),
    "c.csv": CSV.encode(),
    "c.parquet": parquet([case | {"__index_level_0__": 4} for case in CASES]),
    "c.xlsx": workbook([COLUMNS, *(list(case.values()) for case in CASES)]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_pin_packed_or_not(tmp_path, name):
    pin = load_cases(tmp_path, *CASES).pin
    assert load(tmp_path, name, FILES[name]).pin == pin
    assert load(tmp_path, name + ".gz", gzip.compress(FILES[name])).pin == pin


def test_the_size_limit_counts_unpacked_bytes(tmp_path):
    (file := tmp_path / "c.gz").write_bytes(gzip.compress(b"a" * 1_000_001))
    with pytest.raises(InputError, match="unpacked, the file is larger than the limit of 1 MB"):
        read_text(file, limit=1_000_000)


def test_parquet_with_a_value_in_every_row_is_measured_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.cases.parquet.MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacked, the file is larger"):
        load(tmp_path, "c.parquet", parquet([{"input": "q" * 1000, "expected": "a"}] * 200))


def test_nested_parquet_columns_are_read_as_their_json(tmp_path):
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi", "name": "a"},
    ]
    cases = [
        {"messages": turns, "expected": {"city": "Oslo"}, "grader": "json"},
        {"messages": turns[:1] * 2, "expected": {"days": [1, 2]}, "grader": "json"},
    ]
    found, same = load(tmp_path, "c.parquet", parquet(cases)), load_cases(tmp_path, *cases)
    assert (found.pin, found.cases[0].messages) == (same.pin, tuple(turns))


def test_parquet_values_are_what_their_author_wrote(tmp_path):
    table = {
        "input": pa.array([b"q"]),
        "expected": [Decimal("1.10")],
        "small": pa.array([0.1], pa.float32()),
        "day": [date(2026, 1, 31)],
        "gap": [float("nan")],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "images": [[{"bytes": PNG, "path": None}]],
    }
    prompt = "{{input}} {{expected}} {{small}} {{day}} {{gap}}{{map}}"
    (case,) = load(tmp_path, "c.parquet", parquet(pa.table(table)), prompt=prompt).cases
    text, image = case.messages[0]["content"]
    assert text["text"] == 'q 1.10 0.1 2026-01-31 {"k": 1}'
    assert image["image_url"]["url"] == "data:image/png;base64," + base64.b64encode(PNG).decode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bare.csv", ROWS),
        ("bare.tsv", ROWS.replace(",", "\t")),
        ("semicolons.csv", "sep=;\n" + ROWS.replace(",", ";")),
        ("headed.csv", "Our cases\n" + CSV),
        ("bare.xlsx", workbook(list(case.values()) for case in CASES)),
    ],
    ids=range(5),
)
def test_columns_name_a_table_with_no_header(tmp_path, name, content):
    assert load(tmp_path, name, content, columns=COLUMNS).pin == load_cases(tmp_path, *CASES).pin


def test_commas_in_a_tsv_with_no_header_are_text(tmp_path):
    rows = "If so, how many?\t18\nAnd now, how many?\t3\n"
    cases = load(tmp_path, "c.tsv", rows, columns=["question", "answer"]).cases
    assert [case.expected for case in cases] == ["18", "3"]


@pytest.mark.parametrize(
    ("name", "content", "spec", "message"),
    [
        (
            "c.csv",
            "What is 2+2?,4,4,5,6,A\nAnd 1+1?,1,2,3,4,B",
            {},
            ":1: .*no header row.*`columns: ",
        ),
        ("c.csv", "2+2?,3,4,B\n1+1?,1,2,B", {"prompt": "{{q}} {{A}} {{B}}"}, ":1: .*no header row"),
        ("c.tsv", "How many, then?\t18\n", {}, ":1: .*no header row.*`columns: "),
        ("c.csv", "Frage,Antwort\nq,1", {}, r":1: .*\(Frage, Antwort\).*`fields: .*`columns: "),
        ("c.csv", "q,1\nq,1,2", {"columns": COLUMNS[1:]}, ":2: .*3 cells but `columns` names 2"),
        ("c.csv", "q,1", {"columns": COLUMNS}, ":1: `columns` names 3, but rows have 2 cells"),
        ("c.csv", "question,answer\nq,1", {"columns": COLUMNS[1:]}, ":1: this is a header row"),
        ("c.jsonl", JSONL, {"columns": COLUMNS}, ": `columns` is for a table"),
        ("c.jsonl.gz", gzip.compress(JSONL.encode())[:-9], {}, ": the gzip file is damaged or cut"),
        ("c.parquet", FILES["c.parquet"][:-9], {}, ": not a readable Parquet file"),
        ("c.parquet", parquet([CASES[0], {"input": "q"}]), {}, ":2: 'expected' is empty"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_says_what_to_do(tmp_path, name, content, spec, message):
    with pytest.raises(InputError, match=name + message):
        load(tmp_path, name, content, **spec)


def test_windows_1250_is_read_when_named(tmp_path):
    saved = "input,expected\nThanks,Děkuji\n".encode("cp1250")
    evalset = load(tmp_path, "c.csv", saved, encoding="windows-1250")
    assert (evalset.cases[0].expected, evalset.encoding) == ("Děkuji", "cp1250")


@pytest.mark.parametrize("plain_rows", [10, 14_000])
def test_a_windows_1252_results_file_needs_its_encoding_whatever_its_size(tmp_path, plain_rows):
    names = [f"question-{n}" for n in range(plain_rows)] + ["café", "größe"]
    text = RESULTS + "".join(f"m,r,2026-01-31T18:00:00Z,{name},1\n" for name in names)
    (file := tmp_path / "r.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match=rf"r.csv:{plain_rows + 2}: .* set --encoding"):
        ResultsFile(file)
    ((_, run),) = ResultsFile(file, "cp1252").runs()
    assert list(run.case_ids) == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RESULTS + "\n,,\n", "a header but no rows"),
        ('{"monitor": "m", "run": "1"}\n' * 2, "this is JSON, but results are read from a CSV"),
        ('[\n {\n  "monitor": "m"}]', "this is JSON"),
    ],
)
def test_a_results_file_with_no_results_names_the_cause(tmp_path, content, message):
    (file := tmp_path / "r.csv").write_text(content)
    with pytest.raises(InputError, match="r.csv:1: .*" + message):
        ResultsFile(file)


@pytest.mark.parametrize(("typed", "other"), [("3.10", "3.1"), ("1e3", "1000.0"), ("+47", "47")])
def test_a_number_in_the_config_is_unchanged_where_text_is_meant(tmp_path, typed, other):
    (tmp_path / "c.csv").write_text("input\nq\n")
    (file := tmp_path / "driftbell.yaml").write_text(
        f"endpoints:\n  e: {{base_url: 'http://localhost/v1', model: {typed}, api_key: {typed}}}\n"
        "monitors:\n  m:\n    endpoint: e\n    params: {temperature: 0.70, seed: +1}\n"
        f"    evalset: {{cases: c.csv, blind: 0.50, grader: {{type: exact, expected: {typed}}}}}\n"
    )
    config = load_config(file)
    endpoint, monitor = config.endpoints["e"], config.monitors["m"]
    assert (endpoint.model, endpoint.api_key.get_secret_value()) == (typed, typed)
    assert json.dumps(monitor.params) == '{"temperature": 0.7, "seed": 1}'
    evalset = load_evalset(monitor.evalset, tmp_path)
    grades = [grade_all(evalset, lambda _, text=text: text)[0] for text in (typed, other)]
    assert [grade.correct for grade in grades] == [True, False]
