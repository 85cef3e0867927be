"""How two texts differ, word by word."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from monitor.formats import shorten

WORD = re.compile(r"\s+|\w+(?:\.\d+)*|.", re.S)
MOST_WORDS = 2000  # with their spaces. Matching takes quadratic time, so more go by lines
CONTEXT = 160  # characters that are kept on each side of a change
LONGEST_CHANGE = 3000
EXCERPT, EXCERPT_LEAD = 70, 20


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


def pieces_of(before: str, after: str) -> list[Piece]:
    """Return both texts as one, with long stretches left out."""
    old, new = WORD.findall(before), WORD.findall(after)
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    pieces = [
        Piece("same", "".join(old[:start])),
        *_matched(old[start : len(old) - end], new[start : len(new) - end]),
        Piece("same", "".join(old[len(old) - end :])),
    ]
    return [_abridged(one) for one in pieces if one.text]


def excerpts_of(before: str, after: str) -> tuple[str, str]:
    """Return a line of each text, from just before where they first differ."""
    if max(len(before), len(after)) <= EXCERPT:
        return before, after
    old = WORD.findall(before)
    shared = "".join(old[: _shared_length(old, WORD.findall(after))])
    start = shared.rfind(" ", 0, max(len(shared) - EXCERPT_LEAD, 0)) + 1
    start = max(start, len(shared) - 2 * EXCERPT_LEAD)
    lead = "…" if start else ""
    return shorten(lead + before[start:], EXCERPT), shorten(lead + after[start:], EXCERPT)


def _shared_length(old: list[str], new: list[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _matched(old: list[str], new: list[str]) -> list[Piece]:
    if max(len(old), len(new)) > MOST_WORDS:
        old, new = ("".join(side).splitlines(keepends=True) for side in (old, new))
    pieces = []
    # A space that two passages happen to share is no match.
    matcher = SequenceMatcher(str.isspace, old, new)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if tag == "equal":
            pieces.append(Piece("same", removed))
        else:
            pieces += [Piece("removed", removed), Piece("added", added)]
    return pieces


def _abridged(piece: Piece) -> Piece:
    text, kept = piece.text, CONTEXT if piece.kind == "same" else LONGEST_CHANGE // 2
    if len(text) <= 3 * kept:
        return piece
    left_out = f" [... {len(text) - 2 * kept:,} characters ...] "
    return Piece(piece.kind, text[:kept] + left_out + text[-kept:])
