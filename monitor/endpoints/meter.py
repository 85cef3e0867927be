"""How a call tells a budget of each attempt that it makes."""

from typing import Protocol


class Meter(Protocol):
    async def hold(self) -> None:
        """Before each attempt. What it raises ends the call."""

    def settle(self, usd: float | None, *, is_answered: bool) -> None:
        """After each attempt. None if it may have been billed, and no price is known."""


class NoMeter:
    async def hold(self) -> None:
        pass

    def settle(self, usd: float | None, *, is_answered: bool) -> None:
        pass
