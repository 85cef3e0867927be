"""Bytes to text, for files as editors and spreadsheets save them."""

import codecs
import re
from pathlib import Path

from monitor.errors import InputError

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook, not text; unpack it, or save it as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\xd0\xcf\x11\xe0": "an old .xls or a password-protected workbook; save it as CSV",
    b"PAR1\x15": "a Parquet file; convert it to CSV",
    b"%PDF-": "a PDF document, not a data file",
    b"{\\rtf": "rich text; save it as plain text",
}
LFS_POINTER = b"version https://git-lfs."
WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.I)
# Nearly any bytes decode as Windows-1252. These signs show that the result is not what was typed.
NOT_WESTERN = re.compile(
    "[À-ÿ]{4}|[¡-ÿ]{6}"  # Cyrillic, Greek and East Asian code pages
    "|[ƒ‚„†‡ˆ‰Š‹ŒŽ][^\\s\\d]?[ƒ‚„†‡ˆ‰Š‹ŒŽ]"  # Shift JIS
    "|[a-z][ƒ‚„ˆŠŒŽŸÕ]|[a-z][‡‰][a-z]"  # Mac Roman and DOS accents inside a word
    "|[ÂÃ][\xa0-¿]|â€|\ufffd"  # UTF-8 and another encoding in one file
)
OPENING_FENCE = re.compile(r"(\s*)```[\w-]*[ \t]*(?=\n)")


def check_is_data(raw: bytes, path: Path | str) -> None:
    """Refuse what a failed checkout or download leaves in a data file's place."""
    if raw.startswith(LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the data; run `git lfs pull`", path, 1)
    if WEB_PAGE.match(raw):
        raise InputError("this is a web page, not the data; download the raw file", path, 1)


def detect_encoding(head: bytes) -> str:
    """The encoding that a file's first bytes point to. UTF-8 may yet turn out wrong."""
    for mark, encoding in MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > max(len(head[:4096]) // 20, 4 * min(even, odd), 3):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def decode(raw: bytes, path: Path | str) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with `\\n` for every line end."""
    check_is_data(raw, path)
    for magic, what in NOT_TEXT.items():
        if raw.startswith(magic):
            raise InputError(f"the file is {what}", path)
    encoding = detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            cause = f"damaged {encoding.upper()} text ({error.reason}); save it again as UTF-8"
            raise InputError(cause, path) from None
        text = _western(raw, path, raw.count(b"\n", 0, error.start) + 1)
    text = text.lstrip("\ufeff")
    if "\r" in text:
        # Python's csv module writes \r\r\n on Windows unless it is told not to.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return _unfenced(text)


def _western(raw: bytes, path: Path | str, line: int) -> str:
    text = raw.decode("cp1252", errors="replace")
    if raw.startswith(codecs.BOM_UTF8) or NOT_WESTERN.search(text):
        cause = "the text is not in UTF-8, UTF-16 or Windows-1252 encoding; save the file as UTF-8"
        raise InputError(cause, path, line)
    return text


def _unfenced(text: str) -> str:
    """Drop the code fence around a file copied from a chat, keeping its line numbers."""
    opening = OPENING_FENCE.match(text)
    if opening and text.rstrip().endswith("\n```"):
        return opening[1] + text[opening.end() :].rstrip().removesuffix("```")
    return text
