import pytest

from monitor.errors import InputError
from monitor.transfer.results_csv import ResultsFile

CLEAN = """\
monitor,run,time,case,correct,latency_ms
m,late,2026-01-02T00:00:00Z,a,0,12.5
m,007,2026-01-01T00:00:00Z,a,1,
m,late,2026-01-02T00:00:00Z,é,,3
"""


def read(folder, content):
    (folder / "r.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [
        (
            run.id,
            run.time.isoformat(),
            run.keys,
            run.correct.tolist(),
            str(run.measures["latency_ms"].tolist()),
        )
        for _, run in ResultsFile(folder / "r.csv").runs()
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n\r\n"),
        "Exported results\n" + CLEAN.replace(",", ";").replace("12.5", "12,5"),
        CLEAN.replace("a,0", "a,FALSE")
        .replace("a,1,", "a,True,NaN")
        .replace("latency_ms", "Latency ms"),
        CLEAN.replace("02T00:00:00Z", "02 01:00+01:00").replace(
            "2026-01-01T00:00:00Z", "1767225600"
        ),
    ],
    ids=range(5),
)
def test_a_file_as_people_save_it_gives_the_same_runs_in_time_order(tmp_path, content):
    assert read(tmp_path, content) == [
        ("007", "2026-01-01T00:00:00+00:00", ["a"], [1], "[nan]"),
        ("late", "2026-01-02T00:00:00+00:00", ["a", "é"], [0, -1], "[12.5, 3.0]"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("correct", "corect", ":1: there is no column 'correct'.*did you mean 'corect'"),
        ("a,1,", "a,maybe,", ":3: correct 'maybe' should be 1, 0"),
        (
            "2026-01-01T00:00:00Z",
            "01/02/2026",
            ":3: time '01/02/2026' should be a time in ISO 8601",
        ),
        ("12.5", "-1", ":2: latency_ms '-1' should be a number"),
        ("12.5", '"1,234"', ":2: latency_ms '1,234' could have a decimal comma"),
        ("m,007", ",007", ":3: monitor is empty"),
        (",é,", ",,", ":4: case is empty"),
    ],
)
def test_a_mistake_names_its_line_and_nothing_is_imported(project, old, new, message):
    with pytest.raises(InputError, match=message):
        read(project.folder, CLEAN.replace(old, new))
    assert project.cli("import", "r.csv").code == 2
    assert not (project.folder / "driftbell.db").exists()


def test_grader_revisions_default_to_one_and_an_encoding_can_be_given(tmp_path):
    path = tmp_path / "r.csv"
    rows = "m,1,2026-01-01,ż,1,2\nm,1,2026-01-01,b,1,\n"
    path.write_bytes(f"monitor,run,time,case,correct,grader_revision\n{rows}".encode("cp1250"))
    ((_, run),) = ResultsFile(path, "cp1250").runs()
    assert (run.case_ids, run.details["revisions"]) == (["ż", "b"], [2, 1])
    path.write_text(CLEAN, "utf-8")
    assert [run.details["revisions"] for _, run in ResultsFile(path).runs()] == [[1], [1, 1]]
