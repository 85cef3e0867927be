"""The base of every config section."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Section(BaseModel):
    # An unknown key is nearly always a typo, and ignoring it would hide a setting.
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,  # a command uses few of the graders
    )


def parse_duration(text: object) -> timedelta:
    """Read `90s`, `30m`, `2h`, `7d` or `1w`."""
    if isinstance(text, timedelta):
        return text
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)\s*([smhdw])", str(text).strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"'{text}' is not a duration; write it like 90s, 30m, 2h or 7d")
    return timedelta(seconds=float(match[1]) * SECONDS[match[2]])


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
