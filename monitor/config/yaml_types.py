"""The types of YAML's unquoted values, in files of cases."""

import re
from typing import Any

from monitor.config.yaml_reader import Unquoted
from monitor.domain.values import read_decimal

NULLS = ("", "~", "null")
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)")


def typed(value: Any, in_mapping: bool) -> Any:
    """Inside lists and mappings, which may be a schema or expected JSON, JSON's types apply."""
    if isinstance(value, dict):
        return {key: typed(item, True) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item, in_mapping) for item in value]
    if not isinstance(value, Unquoted):
        return value
    word = value.lower() if in_mapping else value
    if word in ("true", "false"):
        return word == "true"
    if value in NULLS:
        return None
    if INTEGER.fullmatch(value):
        return int(value)
    return read_decimal(str(value)) if DECIMAL.fullmatch(value) else str(value)
