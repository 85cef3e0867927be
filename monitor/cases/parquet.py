"""Parquet, read as the JSON Lines of the same data would be. A row's number stands for its line."""

import base64
import json
import math
import mimetypes
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from monitor.domain.values import MAX_CASES, RawCase, read_decimal
from monitor.errors import InputError, require_extra
from monitor.files import MAX_BYTES

BATCH_ROWS = 64  # few, since a value that is stored once may be repeated in every row
PANDAS_INDEX = "__index_level_"


def parquet_records(data: bytes, path: Path) -> Iterator[RawCase]:
    require_extra("pyarrow", "parquet", f"reading {path.name}")
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        about = file.metadata
        if about.num_rows > MAX_CASES:
            raise InputError(f"more than the limit of {MAX_CASES:,} cases; split the set", path)
        groups = map(about.row_group, range(about.num_row_groups))
        _check_size(sum(group.total_byte_size for group in groups), path)
        names = file.schema_arrow.names
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two columns are named '{twice[0]}'; rename one", path)
        columns = [one for one in file.schema_arrow if not one.name.startswith(PANDAS_INDEX)]
        number = size = 0
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            _check_size(size := size + batch.nbytes, path)
            for row in batch.to_pylist():
                number += 1
                values = {one.name: _plain(row[one.name], one.type) for one in columns}
                if any(value is not None for value in values.values()):
                    yield RawCase(number, values)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = "not a readable Parquet file (damaged, cut short, or another format)"
        raise InputError(cause, path) from error


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        cause = f"unpacked, the file is larger than the limit of {MAX_BYTES // 10**6} MB"
        raise InputError(cause, path)


def _plain(value: Any, kind: Any) -> Any:
    """A value of the Arrow type `kind`, in JSON's types."""
    if isinstance(value, dict | list):
        return _nested(value, getattr(kind, "storage_type", kind))
    if isinstance(value, float):
        return _number(value, kind)
    if isinstance(value, Decimal):
        return read_decimal(f"{value:f}")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return _data_url(value, "")
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    return value if value is None or isinstance(value, str | int) else str(value)


def _nested(value: Any, kind: Any) -> Any:
    if hasattr(kind, "item_type"):  # a map, which comes as pairs
        return {str(key): _plain(item, kind.item_type) for key, item in value}
    if isinstance(value, list):
        return [_plain(item, kind.value_type) for item in value]
    if value.keys() == {"bytes", "path"}:  # how Hugging Face stores an image
        return _data_url(value["bytes"], value["path"] or "") if value["bytes"] else value["path"]
    # A column has every key that any of its rows has, with null for those that a row lacks.
    return {
        key: _plain(item, kind.field(key).type) for key, item in value.items() if item is not None
    }


def _number(value: float, kind: Any) -> float | str | None:
    import numpy as np

    if not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)  # NaN is pandas' empty cell
    # Widened to 64 bits, 0.1 would be 0.10000000149011612.
    return float(str(np.float32(value))) if kind == "float32" else value


def _data_url(data: bytes, name: str) -> str:
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
