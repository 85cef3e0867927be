"""JavaScript's regular expressions, written so that `regex` gives them the same meaning."""

import re

SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
# \S as ranges, since a class cannot hold a negated one.
NOT_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e"
    r"\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
)
CLASSES = {r"\s": SPACE, r"\S": NOT_SPACE}
OUTSIDE = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", "{": r"\{", "[^]": r"[\s\S]", "[]": "(?!)"}
OUTSIDE |= {name: f"[{ranges}]" for name, ranges in CLASSES.items()}
INSIDE = CLASSES | {"[": r"\["}

ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|\d+|.)"
PIECE = re.compile(
    rf"{ESCAPE}|\[(?:\\.|[^\]\\])*\]|\((?:\?<?.|\*)|(?:[*+?]|\{{\d+(?:,\d*)?\}})\+?|.", re.S
)
CLASS_PIECE = re.compile(rf"{ESCAPE}|.", re.S)
# To JavaScript these are plain letters or errors, and to Python something else.
OTHER_MEANING = re.compile(r"\\(?![bBdDfnrsStvwW0])[A-Za-z]|\(\?[^:=!<]|\(\*|[*+?{].*\+")
ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def translate(pattern: str) -> str:
    """Raises ValueError for a piece that has no equal."""
    return "(?a)" + "".join(map(_piece, PIECE.findall(pattern)))


def _piece(piece: str) -> str:
    if piece in OUTSIDE:
        return OUTSIDE[piece]
    if piece.startswith("[") and len(piece) > 1:
        inner = map(_checked, CLASS_PIECE.findall(piece[1:-1]))
        return f"[{''.join(INSIDE.get(one, one) for one in inner)}]"
    if re.fullmatch(r"\\[1-9]\d*", piece):  # a group that took no part matches nothing
        return f"(?({piece[1:]}){piece})"
    return _checked(piece)


def _checked(piece: str) -> str:
    if OTHER_MEANING.fullmatch(piece):
        raise ValueError(f"cannot give '{piece}' the meaning that it has in JavaScript")
    return piece


def code_units(text: str) -> str:
    """As a pattern without the flag `u` sees a text: an emoji is two characters."""

    def pair(found: re.Match[str]) -> str:
        high, low = divmod(ord(found[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return ASTRAL.sub(pair, text)
