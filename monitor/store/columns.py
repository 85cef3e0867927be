"""Column types that behave the same on SQLite and Postgres."""

import json
import math
import re
from dataclasses import asdict, is_dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, Text, TypeDecorator
from sqlalchemy.types import TypeEngine

# Postgres refuses NUL, and neither database takes a lone surrogate.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

# Only as ids are written: `0613` is the name of a version, and never 613.
ID = re.compile(r"#?(0|[1-9][0-9]{0,17})")

Json = JSON(none_as_null=True)


class Id(TypeDecorator[str]):
    """A number in the database, and opaque text elsewhere. Text that is no id matches no row."""

    impl = BigInteger
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return Integer() if dialect.name == "sqlite" else BigInteger()

    def process_bind_param(self, value: str | None, dialect: Dialect) -> int | None:
        return parse_id(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)


def parse_id(text: object) -> int | None:
    return int(written[1]) if (written := ID.fullmatch(str(text))) else None


class CleanText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and UNSTORABLE.sub("\ufffd", value)


class Scores(TypeDecorator[dict[str, float]]):
    """Null stands for none, as in most rows."""

    impl = Json
    cache_ok = True

    def process_bind_param(self, value: dict[str, float] | None, dialect: Dialect) -> Any:
        return value or None

    def process_result_value(self, value: Any, dialect: Dialect) -> dict[str, float]:
        return value or {}


class UtcTime(TypeDecorator[datetime]):
    """SQLite would drop an offset without converting it."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def to_json(value: Any) -> str:
    try:
        text = _ENCODER.encode(value)
    except ValueError:
        return to_json(_finite(value))
    return UNSTORABLE.sub("\ufffd", text)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return dict(value)
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def _finite(value: Any) -> Any:
    value = dict(value) if isinstance(value, BaseModel) else value
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
