"""Printing. Everything goes out as text: a reply can neither style nor steer the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from monitor.formats import CONTROL, iso

COLOURS = {
    "healthy": "green",
    "resolved": "green",
    "better": "green",
    "learning": "cyan",
    "regressed": "bold red",
    "worse": "bold red",
    "open": "bold red",
    "unmeasured": "yellow",
}


def plain(text: object) -> str:
    return CONTROL.sub("\ufffd", str(text))


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    """For progress and warnings, which stay out of stdout."""
    print(plain(text), file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=_json_value, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """A header that starts with `>` is aligned to the right. None is shown as a dash."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        right = header.startswith(">")
        name = Text(plain(header.removeprefix(">")))
        table.add_column(name, justify="right" if right else "left", overflow="fold")
    for row in rows:
        cells = ["-" if cell is None else plain(cell) for cell in row]
        table.add_row(*(Text(cell, style=COLOURS.get(cell, "")) for cell in cells))
    # Piped output is never wrapped, so that it can be searched line by line.
    console = Console(width=None if sys.stdout.isatty() else 400)
    if title:
        console.print(Text(plain(title), style="bold"))
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _json_value(value: object) -> str:
    if isinstance(value, datetime):
        return iso(value)
    raise TypeError(f"{type(value).__name__} is not JSON")
