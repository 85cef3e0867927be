"""Logs go to stderr, as text for people or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from monitor.formats import CONTROL, iso

# These log addresses, which can hold secrets, or repeat what we say ourselves.
QUIETED = ("alembic", "apscheduler", "httpx", "httpcore", "procrastinate", "psycopg", "uvicorn")


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._as = style

    def format(self, record: logging.LogRecord) -> str:
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        message = super().format(record)
        if self._as == "json":
            entry = {"time": iso(time), "level": level, "message": message}
            return json.dumps(entry | getattr(record, "details", {}))
        lead = f"{level}:" if self._as == "brief" else f"{time:%Y-%m-%d %H:%M:%S} {level:7}"
        return f"{lead} {CONTROL.sub('?', message)}"


def set_up_logs(style: str, level: str) -> None:
    """`style` is text, json, or brief for a command."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(level.upper())
    for name in QUIETED:
        logging.getLogger(name).setLevel(logging.ERROR if name == "uvicorn" else logging.CRITICAL)
