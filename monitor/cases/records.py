"""Reading a cases file of any format. All give the same records for the same cases."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from monitor.cases.documents import json_records, yaml_records
from monitor.cases.parquet import parquet_records
from monitor.cases.tables import Header, csv_records
from monitor.domain.values import MAX_CASES, RawCase
from monitor.errors import InputError
from monitor.files import ENCODING_KEY, format_of, open_bytes, read_text, without_fence

YAML_SUFFIXES = (".yaml", ".yml")
ZIP = b"PK\x03\x04"
PARQUET = b"PAR1"


def read_records(path: Path, header: Header, encoding: str | None) -> list[RawCase]:
    with open_bytes(path) as raw:
        start = raw.read(len(ZIP))
        is_workbook = start == ZIP or (start and format_of(path) in (".xlsx", ".xlsm"))
        is_parquet = start == PARQUET or (start and format_of(path) == ".parquet")
        data = start + raw.read() if is_workbook or is_parquet else b""
    if is_workbook:
        from monitor.cases.workbook import workbook_records

        found = workbook_records(data, path, header)
    elif is_parquet:
        _refuse_columns(header, path)
        found = parquet_records(data, path)
    else:
        text = without_fence(read_text(path, encoding, named_by=ENCODING_KEY))
        found = _text_records(text, path, header)
    records = list(islice(found, MAX_CASES + 1))
    if not records:
        raise InputError("the eval set is empty: the file holds no cases", path, 1)
    if len(records) > MAX_CASES:
        cause = f"more than the limit of {MAX_CASES:,} cases; split the set"
        raise InputError(cause, path, records[-1].line)
    return records


def _text_records(text: str, path: Path, header: Header) -> Iterator[RawCase]:
    suffix = format_of(path)
    if suffix in YAML_SUFFIXES:
        _refuse_columns(header, path)
        return yaml_records(text, path)
    looks_like_json = text[:1000].lstrip().startswith(("{", "["))
    if suffix in (".json", ".jsonl", ".ndjson") or (
        looks_like_json and not header.columns and suffix not in (".csv", ".tsv")
    ):
        _refuse_columns(header, path)
        return json_records(text, path)
    return csv_records(text, path, header)


def _refuse_columns(header: Header, path: Path) -> None:
    if header.columns:
        raise InputError("`columns` is for a table with no header row; here, use `fields`", path)
