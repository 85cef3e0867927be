"""Finding the separator and the header of a table as people save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

from monitor.cases.limits import MAX_BYTES
from monitor.errors import InputError

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

SEPARATORS = ",\t;|"
HEADER_WITHIN = 30  # rows that are not blank
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.I)  # written for Excel
WORD_BREAK = re.compile(r"(?<=[^\s_])[\s_-]+")
INVISIBLE = re.compile("[\ufeff\u200b]")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What two spellings of a column's name share: `Best Answer ` and `best_answer`."""
    text = INVISIBLE.sub("", unicodedata.normalize("NFKC", name))
    return WORD_BREAK.sub("_", text.strip().casefold())


def find_header(rows: Sequence[Row], known: Collection[str]) -> tuple[int, int]:
    """The index of the header among the first rows, and how many `known` name keys it holds.

    Titles and export details stand above it, and hold fewer known names or fewer cells.
    """
    scores = [
        (len({name_key(cell) for cell in cells if len(cell) < 200} & {*known}), _width(cells))
        for _, cells in rows
    ]
    best = max(scores)
    if best[0] == 0:
        return next((at for at, (_, width) in enumerate(scores) if width > 1), 0), 0
    return scores.index(best), best[0]


def sniff_separator(text: str, known: Collection[str]) -> str:
    """The separator under which the start of `text` has the most convincing header."""
    if declared := SEPARATOR_LINE.match(text):
        return declared[1]
    start = text[:200_000]

    def score(separator: str) -> tuple[int, int, int]:
        rows = list(islice(rows_of(io.StringIO(start), separator, strict=False), HEADER_WITHIN))
        if not rows:
            return -1, 0, 0
        index, hits = find_header(rows, known)
        width = len(rows[index][1])
        alike = sum(len(cells) == width for _, cells in rows[index:])
        return hits, alike if width > 1 else 0, width

    return max(SEPARATORS, key=score)


def read_rows(text: str, path: Path | str, known: Collection[str]) -> Iterator[Row]:
    """The rows that are not blank, titles and header included."""
    separator = sniff_separator(text, known)
    if SEPARATOR_LINE.match(text):
        text = text[text.index("\n") :]
    quoted = separator != "\t" or _quotes_are_sound(text)
    try:
        yield from rows_of(io.StringIO(text), separator, quoted=quoted)
    except InputError as error:
        raise InputError(error.cause, path, error.line) from None


def _quotes_are_sound(text: str) -> bool:
    """Spreadsheets quote tab-separated cells; scripts write quotation marks as plain text."""
    try:
        if '"' in text:
            for _ in rows_of(io.StringIO(text), "\t"):
                pass
    except InputError:
        return False
    return True


def rows_of(
    lines: Iterable[str], separator: str, *, strict: bool = True, quoted: bool = True
) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # a cell may hold a long document
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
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
        raise InputError(cause, line=line) from None


def _width(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
