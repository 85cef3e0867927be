"""Quoting for a shell. What comes out is printable, so it cannot steer a terminal either."""

import re
import shlex
from collections.abc import Sequence
from itertools import groupby

PLAIN_COMMENT = re.compile(r"[\w .,:/@+=-]*")


def word(pieces: Sequence[str]) -> str:
    """One argument, from literal text and references to variables in turn."""
    quoted = (f'"${piece}"' if at % 2 else _literal(piece) for at, piece in enumerate(pieces))
    return "".join(quoted) or "''"


def printf(pieces: Sequence[str]) -> str:
    """Writes exactly this text. Unlike an argument, it may hold NUL and be of any length."""
    template = "%s".join("".join(map(_in_format, piece)) for piece in pieces[::2])
    template = re.sub("^-", _octal("-").replace("\\", r"\\"), template)
    return " ".join(["printf", shlex.quote(template), *(f'"${name}"' for name in pieces[1::2])])


def comment(text: str) -> str:
    """Quoted as well, since zsh runs a comment that is pasted at its prompt."""
    line = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    return f"# {line if PLAIN_COMMENT.fullmatch(line) else shlex.quote(line)}"


def _literal(text: str) -> str:
    runs = groupby(text, lambda character: character.isprintable() or character == "\n")
    return "".join(
        shlex.quote("".join(run)) if is_plain else f"$'{_octal(''.join(run))}'"
        for is_plain, run in runs
    )


def _in_format(character: str) -> str:
    escaped = {"%": "%%", "\\": r"\\", "\n": r"\n"}.get(character, character)
    return escaped if escaped.isprintable() else _octal(character)


def _octal(text: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogatepass"))
