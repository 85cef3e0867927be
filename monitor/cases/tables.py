"""Tables as people save them. The header is found by the column names that we know."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from monitor.cases.fields import ADDED_ROLES
from monitor.config.templates import name_key
from monitor.domain.values import RawCase
from monitor.errors import InputError
from monitor.files import MAX_BYTES
from monitor.formats import count

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

SEPARATORS = ",\t;|"
HEADER_WITHIN = 30  # rows that are not blank
SAMPLE = 200_000  # characters in which the separator is sought
COLUMN_NAME = re.compile(r"(?!\d)[\w .()/#-]{0,39}[\w)#]")


class Header(NamedTuple):
    """How a table's columns get their names."""

    known: Collection[str]  # the name keys by which a header row is recognised
    columns: Sequence[str] | None = None  # in place of a header row
    needs_known: bool = True  # no case can be made without one of the known names


def csv_records(text: str, path: Path, header: Header) -> Iterator[RawCase]:
    separator = find_separator(text, header.known, len(header.columns or ()))
    return table_records(read_rows(io.StringIO(text), separator, path), path, header)


def read_rows(
    lines: Iterable[str], separator: str, path: Path | None = None, *, strict: bool = True
) -> Iterator[Row]:
    """The rows that are not blank, titles and header included."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # a cell may hold a long document
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        cause = (
            "a quote in this row is not closed, or text follows it; "
            'put the whole cell in quotes, and write each " inside it as ""'
        )
        raise InputError(cause, path, line) from None


def find_separator(text: str, known: Collection[str], width: int = 0) -> str:
    """The one that shows the best header, or else `width` cells. Prose misleads `csv.Sniffer`."""

    def score(separator: str) -> tuple[int, int, int]:
        rows = read_rows(io.StringIO(text[:SAMPLE]), separator, strict=False)
        if width:
            widths = [len(cells) for _, cells in islice(rows, HEADER_WITHIN)]
            # Prose holds commas by chance, and tabs hardly ever.
            is_tabbed = separator == "\t" and min(widths, default=0) > 1
            return is_tabbed, widths.count(width), sum(one > 1 for one in widths)
        (_, header), body = split_header(rows, known)
        alike = 1 + sum(len(cells) == len(header) for _, cells in islice(body, HEADER_WITHIN))
        return known_names(header, known), alike if len(header) > 1 else 0, len(header)

    declared = text[4:5] if text.startswith("sep=") else ""  # a line written for Excel
    return declared.strip("\r\n") or max(SEPARATORS, key=score)


def split_header(rows: Iterator[Row], known: Collection[str]) -> tuple[Row, Iterator[Row]]:
    """The header and the rows below it. Titles above it hold fewer known names or fewer cells."""

    def score(row: Row) -> tuple[int, int]:
        names, width = known_names(row[1], known), sum(1 for cell in row[1] if cell.strip())
        return names, width if names else min(width, 2)

    first = list(islice(rows, HEADER_WITHIN)) or [(1, [])]
    header = max(first, key=score)
    below = chain(first[first.index(header) + 1 :], rows)
    # The header comes again in files that were joined end to end.
    return header, (row for row in below if row[1] != header[1])


def known_names(cells: list[str], known: Collection[str]) -> int:
    return len({name_key(cell) for cell in cells if len(cell) < 200} & {*known})


def table_records(
    rows: Iterator[Row], path: Path, header: Header, *, separated: bool = True
) -> Iterator[RawCase]:
    """In `separated` text, a cell beyond the header shows that a value was split in two."""
    if header.columns:
        columns, body = _columns(header.columns, path, None), _without_header(rows, header, path)
        width, named_by = len(header.columns), "`columns`"
    else:
        (header_line, names), body = split_header(rows, header.known)
        if names and header.needs_known:
            _check_header(names, header.known, path, header_line)
        columns = _columns(names, path, header_line)
        width, named_by = columns[-1][0] + 1 if columns else 0, f"the header on line {header_line}"
    for line, cells in body:
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        elif separated and any(map(str.strip, cells[width:])):
            cause = (
                f"this row has {count(len(cells), 'cell')} but {named_by} "
                f"names {width}; put quotes around a value that holds the separator"
            )
            raise InputError(cause, path, line)
        values = {name: _trimmed(cells[at]) for at, name in columns}
        if any(values.values()):
            yield RawCase(line, values, True)


def _check_header(cells: list[str], known: Collection[str], path: Path, line: int) -> None:
    names = [cell.strip() for cell in cells if cell.strip()]
    usable = {*known, *ADDED_ROLES, *(name.partition(".")[0] for name in known)}
    found = [name for name in names if known_names([name], usable)]
    are_names = all(map(COLUMN_NAME.fullmatch, names))
    # A lone letter beside a question is more likely its answer than a column's name.
    if len(found) > 1 or (found and (are_names or len(found[0]) > 1)):
        return
    advice = "name its columns in order under `evalset:`, as in `columns: [question, answer]`"
    if not are_names:
        cause = f"the table seems to have no header row; {advice}. If it has one, set `fields`"
        raise InputError(cause, path, line)
    cause = (
        f"the case has no input among its fields ({', '.join(names)}); name it input or question, "
        f"or set `fields: {{input: NAME}}`. If the table has no header row, {advice}"
    )
    raise InputError(cause, path, line)


def _without_header(rows: Iterator[Row], header: Header, path: Path) -> Iterator[Row]:
    """A header row that is there after all must not be asked as a case."""
    given = [name_key(name) for name in header.columns or ()]
    first = [row for row in islice(rows, HEADER_WITHIN) if not row[1][0].startswith("sep=")]
    if first and max(len(cells) for _, cells in first) < len(given):
        found = count(max(len(cells) for _, cells in first), "cell")
        raise InputError(f"`columns` names {len(given)}, but rows have {found}", path, first[0][0])
    for at, (line, cells) in enumerate(first):
        if [name_key(cell[:200]) for cell in cells] == given:
            first = first[at + 1 :]
            break
        if at == 0 and known_names([cell for cell in cells if len(cell) > 1], header.known) > 1:
            cause = "this is a header row; remove `columns`, and give other names with `fields`"
            raise InputError(cause, path, line)
    return chain(first, rows)


def _columns(header: Sequence[str], path: Path, line: int | None) -> list[tuple[int, str]]:
    """The named columns. One with no name is a margin, or the row numbers that pandas writes."""
    columns = [(at, name.strip()) for at, name in enumerate(header) if name.strip()]
    seen = set()
    for _, name in columns:
        if name_key(name) in seen:
            raise InputError(f"two columns are named '{name}'; rename one", path, line)
        seen.add(name_key(name))
    return columns


def _trimmed(cell: str) -> str:
    # Space around a word is padding; in text of several lines it may be indentation.
    return cell if "\n" in cell and not cell.isspace() else cell.strip()
