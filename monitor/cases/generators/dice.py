"""Chance and invented names for the generators."""

import hashlib
import random
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")

ONSETS = ("b", "br", "c", "d", "dr", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "v")
VOWELS = ("a", "e", "i", "o", "u")
ENDINGS = ("lin", "mar", "den", "vik", "sol", "ton", "rik", "bel", "nor", "ris", "wen", "dal")
GOODS = (
    *("lamps", "kettles", "cables", "notebooks", "helmets", "gaskets", "mugs", "filters"),
    *("brackets", "blankets", "sensors", "ladders", "valves", "trays", "batteries", "gloves"),
)
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)


class Dice:
    """Built on `random()` alone, the one method whose sequence Python promises to keep."""

    def __init__(self, seed: str) -> None:
        self._next = random.Random(int.from_bytes(hashlib.sha256(seed.encode()).digest())).random

    def between(self, low: int, high: int) -> int:
        return low + int(self._next() * (high - low + 1))

    def flip(self) -> bool:
        return self._next() < 0.5

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.between(0, len(items) - 1)]

    def some(self, items: Sequence[Item], count: int) -> list[Item]:
        left = list(items)
        return [left.pop(self.between(0, len(left) - 1)) for _ in range(count)]

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return self.some(items, len(items))

    def name(self) -> str:
        start = self.pick(ONSETS) + self.pick(VOWELS)
        return (start + self.pick(ONSETS) + self.pick(VOWELS) + self.pick(ENDINGS)).capitalize()

    def names(self, count: int) -> list[str]:
        found: dict[str, None] = {}
        while len(found) < count:
            found[self.name()] = None
        return list(found)

    def code(self) -> str:
        letters = "".join(self.some("BCDFGHJKLMNPRSTVWXZ", 2))
        return f"{letters}-{self.between(1000, 9999)}"

    def date(self) -> tuple[str, str]:
        """In words and as ISO 8601."""
        year, month, day = self.between(2027, 2031), self.between(1, 12), self.between(1, 28)
        return f"{day} {MONTHS[month - 1]} {year}", f"{year}-{month:02}-{day:02}"
