import json

import openpyxl
import pytest

from monitor.cases.load import load_evalset
from monitor.config.evalset import EvalSetSpec
from monitor.errors import InputError
from monitor.graders.grading import revision_of
from monitor.graders.text import Exact
from tests.grade import grade_all, load_cases
from tests.shared import SHARED, needs_shared

ANSWERS = ["007", "None", "N/A", "no", "1.10", "12:30", "café"]
CASES = [{"id": f"c{n}", "input": f"Why {n}?", "expected": text} for n, text in enumerate(ANSWERS)]
CSV = "id,input,expected\n" + "".join(",".join(case.values()) + "\n" for case in CASES)
YAML = "".join("- id: {id}\n  input: {input}\n  expected: {expected}\n".format(**c) for c in CASES)
ALIAS_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def load(folder, name, content, **spec):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_evalset(EvalSetSpec(cases=name, **spec), folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CSV),
        ("bom.csv", CSV.encode("utf-8-sig")),
        ("windows.csv", CSV.replace("\n", "\r\n")),
        ("fenced.csv", f"```csv\n{CSV.strip()}\n```\n"),
        ("semicolons.csv", CSV.replace(",", ";")),
        ("tabs.tsv", CSV.replace(",", "\t")),
        ("blank.csv", CSV.replace("\n", "\n,,\n\n")),
        ("titled.csv", "Support questions, March\n\n" + CSV),
        ("header.csv", CSV.replace("id,input,expected", " ID , Question,Answer ")),
        ("plain.yaml", YAML),
        ("array.json", json.dumps(CASES, indent=2)),
        ("wrapped.json", json.dumps({"canary": "keep out", "examples": CASES})),
    ],
    ids=lambda value: value if "." in str(value)[-6:] else "",
)
def test_a_file_as_people_save_it_gives_the_same_cases_and_pin(tmp_path, name, content):
    clean, saved = load_cases(tmp_path, *CASES), load(tmp_path, name, content)
    assert [case.expected for case in saved.cases] == ANSWERS
    assert [(c.id, c.messages) for c in saved.cases] == [(c.id, c.messages) for c in clean.cases]
    assert saved.pin == clean.pin


def test_a_workbook_gives_the_same_pin(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Our cases"], [], list(CASES[0]), *(list(case.values()) for case in CASES)]:
        book.active.append(row)
    book.active.append(["n", "How many?", 42])
    book.save(tmp_path / "cases.xlsx")
    same = load_cases(tmp_path, *CASES, {"id": "n", "input": "How many?", "expected": 42})
    assert load_evalset("cases.xlsx", tmp_path).pin == same.pin


def test_braces_and_variables_in_prompts_and_cases_are_kept_as_typed(tmp_path):
    record = json.dumps({"Question": "{{x}} ${HOME}\u2028ok", "answer": "a"}, ensure_ascii=False)
    (case,) = load(tmp_path, "c.jsonl", record, prompt='{"answer": "x"} {{ question }}').cases
    assert case.messages[0]["content"] == '{"answer": "x"} {{x}} ${HOME}\u2028ok'


@pytest.mark.parametrize(
    ("name", "content", "spec", "message"),
    [
        ("c.jsonl", "version https://git-lfs.github.com/spec/v1\n", {}, ":1: this is a Git LFS"),
        ("c.csv", "input,expected\n", {}, ":1: the eval set is empty"),
        (
            "c.csv",
            "id,input,expected\na,q,1\na,r,2",
            {},
            ":3: duplicate id 'a', first used on line 2",
        ),
        ("c.csv", "topic,expected\nq,1", {"prompt": "{{topik}}"}, ":2: .*did you mean 'topic'"),
        ("c.csv", "input,question,expected\nq,r,1", {}, ":2: both 'input' and 'question'"),
        ("c.csv", "input,Best Answer\nq,1", {}, ":2: the case has no expected.*Best Answer"),
        ("c.csv", "input,expected\nq,\n", {}, ":2: 'expected' is empty"),
        ("c.csv", "input,expected\nq,x", {"grader": "number"}, ":2: .*finds no number"),
        ("c.csv", "input,expected,grader\nq,x,contans", {}, ":2: .*did you mean 'contains'"),
        (
            "c.csv",
            "input,__expected\nq,fn:output.length",
            {},
            ":2: promptfoo's assertion 'fn' .*`harness:`",
        ),
        ("c.csv", "input,__expected\nq,similar(0.8):x", {}, ":2: .*'similar' has no equal"),
        ("c.jsonl", '{"input": "q", "expected": 1}\n{"input": ', {}, ":2: invalid JSON"),
        ("c.json", '{"n": [1],\n"cases": [\n{"input": "q"}]}', {}, ":3: the case has no expected"),
        ("c.json", '[\n{"input": "q", "expected": 1},', {}, ":1: .*never closed"),
        ("c.yaml", "- input: q\n  input: r", {}, ":2: the key 'input' is already on line 1"),
        ("c.yaml", "- &a [*a]", {}, ":1: no anchor is named 'a'"),
        ("c.csv", b"input,expected\nq,caf\xe9", {}, ":2: .*0xE9.* set the eval set's `encoding`"),
        ("c.tsv", 'input\texpected\n"Hi" she said\tx', {}, ":2: a quote in this row"),
        pytest.param("c.yaml", ALIAS_BOMB, {}, r":\d+: over the limit", id="aliases"),
        pytest.param("c.yaml", "- " * 99_999, {}, ":1: nested deeper", id="deep-yaml"),
        pytest.param("c.json", '{"input": ' + "[" * 99_999, {}, ":1: nested deeper", id="deep"),
    ],
)
def test_a_mistake_names_file_line_and_cause(tmp_path, name, content, spec, message):
    with pytest.raises(InputError, match=name + message):
        load(tmp_path, name, content, **spec)


def test_promptfoo_assertions_are_mapped(tmp_path):
    rows = ["icontains:PAR", "contains: ris", "is-json", "not-contains:Rome", "Paris"]
    table = "question,__expected,__metadata:category\n" + "".join(f"q,{r},geo\n" for r in rows)
    evalset = load(tmp_path, "tests.csv", table)
    grades = grade_all(evalset, lambda _: "Paris")
    assert [grade.correct for grade in grades] == [True, True, False, True, True]
    assert {case.category for case in evalset.cases} == {"geo"}


def test_editing_one_case_keeps_the_hashes_and_split_of_the_rest(tmp_path):
    rows = [f"Why {number}?,yes" for number in range(60)]
    before = load(tmp_path, "c.csv", "\n".join(["input,expected", *rows[:40]]), blind=0.3)
    rows[0] = "Why 0?,no"
    after = load(tmp_path, "c.csv", "\n".join(["input,expected", *reversed(rows)]), blind=0.3)
    kept = {(case.hash, case.blind) for case in after.cases}
    assert [(case.hash, case.blind) in kept for case in before.cases] == [False] + [True] * 39
    assert before.pin != after.pin


def test_a_template_changes_no_hash(tmp_path):
    plain, templated = (load(tmp_path, "c.csv", CSV, prompt=p) for p in (None, "Say {{input}}"))
    assert plain.pin == templated.pin
    assert plain.template != templated.template


def test_a_folder_describes_its_set_and_a_changed_set_is_refused(tmp_path):
    (tmp_path / "c.csv").write_text("Topic,Best Answer\ncats,purr\n")
    spec = "cases: c.csv\nprompt: About {{topic}}\nfields: {expected: Best Answer}\n"
    (tmp_path / "evalset.yaml").write_text(spec)
    evalset = load_evalset(".", tmp_path)
    assert (evalset.cases[0].messages[0]["content"], evalset.cases[0].expected) == (
        "About cats",
        "purr",
    )
    (tmp_path / "evalset.yaml").write_text(f"{spec}pin: {evalset.pin}")
    (tmp_path / "c.csv").write_text("Topic,Best Answer\ncats,meow\n")
    with pytest.raises(InputError, match=r"evalset.yaml:4: pin: the eval set has changed"):
        load_evalset(".", tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_in_a_named_encoding_gives_the_same_pin(tmp_path, encoding):
    saved = load(tmp_path, "c.csv", CSV.encode(encoding), encoding=encoding)
    assert saved.pin == load_cases(tmp_path, *CASES).pin


def test_a_description_that_holds_its_cases_is_utf_8(tmp_path):
    described = "encoding: cp1250\nprompt: Łódź {{input}}\ncases: [{input: ż, expected: a}]"
    (tmp_path / "evalset.yaml").write_bytes(described.encode("cp1250"))
    with pytest.raises(InputError, match=r"evalset.yaml:2: .*save it as UTF-8$"):
        load_evalset(".", tmp_path)
    (tmp_path / "evalset.yaml").write_bytes(described.encode())
    assert load_evalset(".", tmp_path).cases[0].messages[0]["content"] == "Łódź ż"


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ("blind: 0\ncases: grader.csv", ":2: cases: there is no file"),
        ("blind: 0\ngenerate: {name: grader}", ":2: generate: "),
        ("cases: c.csv\ngrader: exct", ":2: grader: "),
        ("cases: c.csv\nencoding: base64", ":2: encoding: there is no encoding 'base64'"),
    ],
)
def test_a_mistake_in_a_description_names_its_key(tmp_path, described, message):
    (tmp_path / "evalset.yaml").write_text(described)
    with pytest.raises(InputError, match=message):
        load_evalset(".", tmp_path)


def test_revising_a_grader_changes_its_revision_but_no_pin(tmp_path, monkeypatch):
    before = load(tmp_path, "c.csv", CSV, grader=["exact", "contains"])
    graders = before.graders[before.cases[0].hash]
    revision = revision_of(graders)
    monkeypatch.setattr(Exact, "revision", 3)
    assert revision_of(graders) > revision
    assert load(tmp_path, "c.csv", CSV, grader=["exact", "contains"]).pin == before.pin


@needs_shared
def test_published_files_are_read_as_they_are():
    gsm8k = load_evalset(EvalSetSpec(cases="gsm8k/test.jsonl", grader="number"), SHARED / "data")
    assert len(gsm8k.cases) == 1319
    assert all(grade.correct for grade in grade_all(gsm8k, lambda case: case.expected))
    samples = load_evalset("openai-evals/pattern_identification.samples.v0.jsonl", SHARED / "data")
    assert len(samples.cases) == 250
    assert [turn["role"] for turn in samples.cases[0].messages] == ["system", "user"]
