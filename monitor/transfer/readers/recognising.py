"""Telling a file's format from its first bytes."""

import io
import json
import re
from contextlib import suppress
from pathlib import PurePath
from typing import Literal

from monitor.cases import tables
from monitor.errors import InputError
from monitor.files import GZIP
from monitor.transfer.readers.json_stream import first_paths
from monitor.transfer.results_csv import READERS, is_results_header

Format = Literal["gzip", "zip", "inspect", "promptfoo", "junit", "csv", "stub"]

HEAD = 2**18  # bytes that are looked at
SUFFIXES = (".eval", ".json", ".xml", ".csv", ".gz", ".zip")
XML_ROOT = re.compile(
    r"(?s)(?:\s++|<\?.*?\?>|<!--.*?-->|<!(?!--)[^>]*+>|\]>)*+<(?:\w+:)?([\w.-]+)[\s/>]"
)
JSON_MARKS: dict[str, Format] = {
    **dict.fromkeys(("eval.task", "eval.task_id", "eval.run_id", "eval.eval_id"), "inspect"),
    **dict.fromkeys(("evalId", "results.prompts", "results.results"), "promptfoo"),
}
# All that an Inspect log or promptfoo's output may have before its first mark.
JSON_OPENING = {"", "version", "status", "eval", "results", "results.version", "results.timestamp"}


def format_of(head: bytes, name: str) -> Format | None:
    """A `stub` is named like a result file, but is too short or too damaged to show what it is."""
    if head.startswith(GZIP):
        return "gzip"
    if head.startswith(b"PK") and head[2:4] in (b"\x03\x04", b"\x05\x06"):
        return "zip"
    text = head.decode(json.detect_encoding(head), "replace").lstrip("\ufeff \t\r\n")
    stub: Format | None = "stub" if PurePath(name).suffix.lower() in SUFFIXES else None
    if len(text.strip("\0")) < len("PK..") and text.strip() not in ("{}", "[]"):
        return stub
    if text.startswith("<"):
        if root := XML_ROOT.match(text):
            return "junit" if root[1] in ("testsuites", "testsuite") else None
        return stub
    if text.startswith("{"):
        paths, is_whole = first_paths(text)
        marked = next((JSON_MARKS[path] for path in paths if path in JSON_MARKS), None)
        return marked or (stub if not is_whole and JSON_OPENING.issuperset(paths) else None)
    if _has_results_header(text):
        return "csv"
    return stub if name.lower().endswith(".eval") else None


def _has_results_header(text: str) -> bool:
    with suppress(InputError):
        lines = io.StringIO(text, newline=None).read()
        rows = tables.read_rows(
            io.StringIO(lines), tables.find_separator(lines, READERS), strict=False
        )
        (_, header), _ = tables.split_header(rows, READERS)
        return is_results_header(header)
    return False
