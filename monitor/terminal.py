"""Printing. Everything goes out as text: a reply can neither style nor steer the terminal."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from monitor.formats import plain

COLOURS = {
    "healthy": "green",
    "resolved": "green",
    "better": "green",
    "learning": "cyan",
    "regressed": "bold red",
    "worse": "bold red",
    "open": "bold red",
    "unmeasured": "yellow",
    "partial": "yellow",
    "unwatched": "yellow",
    "suspect": "yellow",
    "paused": "yellow",
}


@contextmanager
def until_reader_leaves(stream: TextIO) -> Iterator[TextIO]:
    """After `| head`, the command goes on unheard. Typer would exit 1, which means a regression."""
    try:
        yield stream
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write(text: str) -> None:
    """For text that is already safe to print."""
    with until_reader_leaves(sys.stdout) as out:
        out.write(text)


def say(text: str = "") -> None:
    write(plain(text) + "\n")


def note(text: str) -> None:
    """For progress and warnings, which stay out of stdout."""
    with until_reader_leaves(sys.stderr) as out:
        print(plain(text), file=out)


def print_json(document: Any) -> None:
    """Of records, or of lists and mappings that hold them."""
    from pydantic_core import to_jsonable_python

    write(json.dumps(to_jsonable_python(document), indent=2, allow_nan=False) + "\n")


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
    with console.capture() as captured:
        if title:
            console.print(Text(plain(title), style="bold"))
        console.print(table)
    write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))
