"""When the next request to an endpoint may start."""

import asyncio
from time import perf_counter

MAX_STAGGER = 0.003
SHORTEST_SLEEP = 0.0005  # the event loop rounds a sleep up to a millisecond


class Pacer:
    """Spaces requests evenly, for the provider's rate limit and for our own clock.

    Requests that start together end together, and the last reply of such a burst would be timed
    only after all the others had been read. The stagger stays under half the spacing that full
    concurrency gives by itself, so it costs no throughput.
    """

    def __init__(self, concurrency: int, requests_per_minute: float | None) -> None:
        self._concurrency = concurrency
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._stagger = MAX_STAGGER
        self._last_start = -float("inf")
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        async with self._queue:
            delay = self._last_start + max(self._interval, self._stagger) - perf_counter()
            # Even with no delay, one start to a round of the loop keeps the rounds short.
            await asyncio.sleep(delay if self._interval or delay > SHORTEST_SLEEP else 0)
            self._last_start = perf_counter()

    def observe(self, latency_seconds: float) -> None:
        self._stagger = min(MAX_STAGGER, latency_seconds / self._concurrency / 2)
