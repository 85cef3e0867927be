"""The result files of other tools, and our own CSV, read as one run."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from monitor.domain.values import MAX_CASES
from monitor.errors import InputError
from monitor.formats import plain, shorten
from monitor.scratch import scratch
from monitor.transfer.choosing import choose
from monitor.transfer.readers.archives import Allowance, open_gzip, open_zip
from monitor.transfer.readers.file_kinds import (
    MAX_MEMBERS,
    MISSHAPEN,
    file_format,
    result_members,
    unzipped_format,
)
from monitor.transfer.readers.inspect_log import (
    is_inspect_archive,
    read_inspect_archive,
    read_inspect_json,
)
from monitor.transfer.readers.junit import PromptfooJUnitError, read_junit
from monitor.transfer.readers.our_csv import read_csv
from monitor.transfer.readers.promptfoo import read_promptfoo
from monitor.transfer.readers.recognising import Format
from monitor.transfer.readers.report import NoRunError, Reader, Report, total
from monitor.transfer.reported_run import ReadFile, ReportedRun
from monitor.transfer.spool import Spool

MAX_NESTING = 3  # a gzip of a bundle of gzipped files
MAX_RESULTS = MAX_CASES
READERS: dict[Format, Reader] = {
    "inspect": read_inspect_json,
    "promptfoo": read_promptfoo,
    "junit": read_junit,
    "csv": read_csv,
}
UNKNOWN = "this is no Inspect log, JSON output of promptfoo, JUnit XML or results CSV"


class ResultFiles:
    """The results of some files, as one run. Their text waits in a temporary file."""

    def __init__(
        self,
        only: Sequence[str] = (),
        model_version: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._only, self._model_version, self._encoding = only, model_version, encoding
        self._spool, self._allowance = Spool(), Allowance()
        self._closing = ExitStack()
        self._closing.callback(self._spool.close)
        self._files: list[ReadFile] = []
        self._names: list[str] = []
        self._costs: dict[str, float | None] = {}  # by content, refused files included
        self._members = self._results = 0
        self._promptfoo_junit: NoRunError | None = None
        self._has_promptfoo_json = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def spent_usd(self) -> float | None:
        """All that the files report, even those that were refused or that `only` leaves out."""
        return total(self._costs.values())

    def add(self, path: Path, name: str | None = None) -> None:
        """`name` is what errors call the file. A file with a fault adds no results."""
        name = name or str(path)
        with _faults_of(name):
            if path.is_file():
                self._files += self._read(path, name, 0)
            else:  # a pipe can be read only once
                with path.open("rb") as pipe, self._temporary() as copy:
                    self._allowance.copy(pipe, copy)
                    self._files += self._read(_written(copy), name, 0)
        self._names.append(name)

    def finish(self) -> ReportedRun:
        place = self._names[0] if len(self._names) == 1 else None
        if self._promptfoo_junit and not self._has_promptfoo_json:
            raise self._promptfoo_junit
        if not any(file.entries for file in self._files):
            raise NoRunError("there are no results", place)
        try:
            chosen = choose([file.entries for file in self._files], self._only)
            files = (
                ReadFile(file.report, [entry for entry in file.entries if entry.subject in chosen])
                for file in self._files
            )
            kept = [file for file in files if file.entries]
            return ReportedRun(kept, self._spool, self._model_version)
        except InputError as error:
            raise type(error)(plain(error.cause), place) from None

    def _read(self, path: Path, name: str, depth: int, *, may_pass: bool = False) -> list[ReadFile]:
        """With `may_pass`, a file that holds no results is passed over."""
        with _faults_of(name):
            kind = file_format(path, name)
            if kind == "zip":
                with open_zip(path) as archive:
                    self._allowance.take(sum(member.file_size for member in archive.infolist()))
                    if not is_inspect_archive(archive):
                        return self._read_bundle(archive, name, _deeper(depth), may_pass=may_pass)
                return [self._read_with(read_inspect_archive, path)]
            if kind == "gzip":
                if may_pass and not unzipped_format(path, name):
                    return []
                depth = _deeper(depth)
                self._allowance.check_gzip(path)
                with self._temporary() as copy:
                    with open_gzip(path) as file:
                        self._allowance.copy(file, copy)
                    return self._read(_written(copy), name, depth, may_pass=may_pass)
            if kind in READERS:
                self._has_promptfoo_json |= kind == "promptfoo"
                try:
                    return [self._read_with(READERS[kind], path)]
                except PromptfooJUnitError as error:  # its JSON may yet be added
                    self._promptfoo_junit = NoRunError(error.cause, name)
                    return [ReadFile(Report(), [])]
            if may_pass:
                return []
            if not path.stat().st_size:
                raise NoRunError("the file is empty")
            if kind == "stub":
                raise InputError("the file is damaged or cut short")
            if ".csv" in PurePosixPath(name.lower()).suffixes:  # its reader says what is missing
                return [self._read_with(read_csv, path)]
            raise InputError(UNKNOWN)

    def _read_bundle(
        self, archive: Any, name: str, depth: int, *, may_pass: bool
    ) -> list[ReadFile]:
        self._members += len(archive.infolist())
        if self._members > MAX_MEMBERS:
            raise InputError(f"the zip file has over {MAX_MEMBERS:,} members")
        files, fault = [], None
        for member in result_members(archive):
            own_name = f"{name}/{shorten(plain(member.filename), 200)}"
            with self._temporary() as copy:
                with archive.open(member) as file:
                    shutil.copyfileobj(file, copy)
                try:
                    may_be_other = file_format(_written(copy), own_name) in ("gzip", "zip")
                    files += self._read(_written(copy), own_name, depth, may_pass=may_be_other)
                except InputError as error:  # the other files still say what was spent
                    fault = fault or error
        if fault:
            raise fault
        if not files and not may_pass:
            raise InputError("the zip file holds no result file")
        return files

    @cached_property
    def _folder(self) -> Path:
        return self._closing.enter_context(scratch()).folder

    @contextmanager
    def _temporary(self) -> Iterator[IO[bytes]]:
        with tempfile.NamedTemporaryFile(dir=self._folder) as file:
            yield file

    def _read_with(self, reader: Reader, path: Path) -> ReadFile:
        file = ReadFile(Report(encoding=self._encoding), [])
        try:
            for reported in reader(path, file.report):
                self._results += 1
                if self._results > MAX_RESULTS:
                    raise InputError(f"a run may have up to {MAX_RESULTS:,} results")
                file.entries.append(self._spool.put(reported))
        except MISSHAPEN:
            place = f"after result {len(file.entries):,}" if file.entries else "by the first result"
            cause = "a value is missing, or is not of the type that the tool writes"
            raise InputError(f"{cause}, {place}") from None
        finally:
            self._costs[file.content_hash] = file.report.spent_usd
        return file


def _deeper(depth: int) -> int:
    if depth >= MAX_NESTING:
        raise InputError(f"archives are nested over {MAX_NESTING} deep")
    return depth + 1


def _written(file: IO[bytes]) -> Path:
    file.flush()
    return Path(file.name)


@contextmanager
def _faults_of(name: str) -> Iterator[None]:
    """Whatever goes wrong becomes an InputError with the file's name."""
    try:
        yield
    except InputError as error:
        place = error.file if isinstance(error.file, str) else name
        raise type(error)(plain(error.cause), place, error.line) from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror or error}", name) from None
    except MISSHAPEN:
        raise InputError("the file is damaged", name) from None
