"""Excel workbooks, with each cell read as the text that its author sees."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from monitor.cases.tables import (
    HEADER_WITHIN,
    Header,
    Row,
    known_names,
    split_header,
    table_records,
)
from monitor.domain.values import MAX_CASES, MAX_VALUES, RawCase
from monitor.errors import InputError
from monitor.files import MAX_BYTES

PADDED = re.compile(r"(0+)(?:\.(0+))?%?")


def workbook_records(raw: bytes, path: Path, header: Header) -> Iterator[RawCase]:
    """The cases of the one visible sheet that has a header of known names."""
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                limit = f"the limit of {MAX_BYTES // 10**6} MB"
                raise InputError(f"unpacked, the workbook is larger than {limit}", path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
            rows = _case_rows(_Workbook(raw, path), header)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        cause = "not a readable .xlsx workbook (damaged, locked, or another format)"
        raise InputError(f"{cause}; save it again as .xlsx or CSV", path) from error
    return table_records(iter(rows), path, header, separated=False)


class _Workbook:
    def __init__(self, raw: bytes, path: Path) -> None:
        self.raw, self.path = raw, path
        self.book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True)
        self.visible = [s.title for s in self.book.worksheets if s.sheet_state == "visible"]

    def rows(self, title: str, *, checked: bool) -> Iterator[Row]:
        """With `checked`, formulas give their saved results, and a cell with none is refused."""
        results: Iterator[tuple[int, Any]] | None = None
        for line, cells in self._cells(self.book, title):
            if checked and any(cell.data_type == "f" for cell in cells):
                # openpyxl gives formulas or their results, so only formulas cost a second pass.
                results = results or self._cells(self._with_results(), title)
                saved = next(row for number, row in results if number == line)
                cells = [self._result(*pair, line) for pair in zip(cells, saved, strict=True)]
            if checked and (failed := [cell for cell in cells if cell.data_type == "e"]):
                cause = f"cell {failed[0].coordinate} holds the error {failed[0].value}"
                raise InputError(cause, self.path, line)
            texts = [_text(cell) for cell in cells]
            if any(map(str.strip, texts)):
                yield line, texts

    def _with_results(self) -> openpyxl.Workbook:
        return openpyxl.load_workbook(io.BytesIO(self.raw), read_only=True, data_only=True)

    def _result(self, cell: Any, saved: Any, line: int) -> Any:
        if cell.data_type == "f" and saved.value is None and saved.data_type not in ("s", "str"):
            cause = (
                f"cell {cell.coordinate} holds a formula with no saved result; "
                "open the workbook in a spreadsheet program and save it"
            )
            raise InputError(cause, self.path, line)
        return saved

    def _cells(self, book: Any, title: str) -> Iterator[tuple[int, Any]]:
        sheet, seen = book[title], 0
        sheet.reset_dimensions()  # some programs declare a size that leaves out rows
        for line, cells in enumerate(sheet.iter_rows(), 1):
            seen += len(cells) or 1
            if seen > MAX_VALUES:
                raise InputError(f"more than the limit of {MAX_VALUES:,} cells", self.path, line)
            if cells:
                yield line, cells


def _case_rows(workbook: _Workbook, header: Header) -> list[Row]:
    hits = {}
    for title in workbook.visible:
        (_, names), body = split_header(workbook.rows(title, checked=False), header.known)
        if names and header.columns:
            hits[title] = 1  # with no header, any sheet may be the one
        elif names:
            hits[title] = known_names(names, header.known) if next(body, None) else 0
    if not hits:
        return []
    best = max(hits, key=hits.__getitem__)
    rivals = [title for title, names in hits.items() if names >= min(hits[best], 2)]
    if hits[best] and len(rivals) > 1:
        names_ = " and ".join(f"'{title}'" for title in rivals)
        raise InputError(f"the sheets {names_} each hold cases; hide all but one", workbook.path)
    return list(islice(workbook.rows(best, checked=True), MAX_CASES + HEADER_WITHIN + 1))


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n").replace("\r", "\n")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, datetime | time | timedelta):
        return _clock(value, with_seconds="s" in cell.number_format.lower())
    return value.isoformat() if isinstance(value, date) else str(value)


def _number(value: float, number_format: str) -> str:
    """Formats may pad (`007`, `1.10`) and make a percentage, but never round an answer."""
    number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)  # as Excel shows it
    sign = "%" if number_format.endswith("%") else ""
    text = f"{(number * 100 if sign else number).normalize():f}"
    if padded := PADDED.fullmatch(number_format):
        whole, _, fraction = text.partition(".")
        fraction = fraction.ljust(len(padded[2] or ""), "0")
        text = whole.zfill(len(padded[1])) + (f".{fraction}" if fraction else "")
    return text + sign


def _clock(value: datetime | time | timedelta, with_seconds: bool) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        text = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    else:
        text = str(value.replace(microsecond=0))
    return text if with_seconds else text.removesuffix(":00")
