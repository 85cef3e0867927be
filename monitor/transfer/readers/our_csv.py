"""A results CSV that holds one run."""

from collections.abc import Iterator
from pathlib import Path

from monitor.domain.hashes import digest
from monitor.domain.values import MAX_CASES
from monitor.errors import InputError
from monitor.transfer.readers.report import Report, Reported, Subject, name_of, total
from monitor.transfer.results_csv import NO_TIME, ResultsFile, results_of

MAX_BYTES = 64 * 2**20  # a row is held whole, and the file could be one row
MAX_CELLS = 8_000_000
SETUP = digest("csv")


def read_csv(path: Path, report: Report) -> Iterator[Reported]:
    _check_size(path)
    file = ResultsFile(path, report.encoding, of_one_run=True)
    if len(file) > MAX_CASES:
        raise InputError(f"a run may have up to {MAX_CASES:,} results")
    runs = file.runs()
    _, run = next(runs)
    if next(runs, None):
        raise InputError("the file has several runs or monitors; use `driftbell import` for those")
    report.time = None if run.time == NO_TIME else run.time
    report.refusal_revision = run.refusal_revision
    subject = Subject(name_of(run.details.get("evalset")) or "results", run.setup or SETUP)
    subject.model = run.model
    results = results_of(run)
    report.spend(total(result.cost_usd for result in results))
    for result in results:
        result.judge_model = run.judge
        result.price = dict(run.price) if run.price else None
        yield Reported(subject, result, order=(result.repeat,), details=[run.id])


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the CSV of one run may have up to {MAX_BYTES // 2**20} MB")
    cells = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            cells += sum(map(chunk.count, b",;|\t\r\n"))
    if cells > MAX_CELLS:
        raise InputError(f"the CSV of one run may have up to {MAX_CELLS:,} cells")
