"""When the next request to an endpoint may start."""

import asyncio
from dataclasses import dataclass
from time import perf_counter

MAX_STAGGER = 0.003
SHORTEST_SLEEP = 0.0005  # the event loop rounds a sleep up to a millisecond

# The learned gap is steady when the two factors cancel, which is when 35% of requests are refused.
# So a limit of any size or window wastes no more than that, and rarer refusals leave no gap.
SLOWER, FASTER = 1.5, 0.8
MIN_GAP, MAX_GAP = 0.02, 10.0
# For how long an endpoint may refuse everything before that is an outage.
PATIENCE_SECONDS = 65.0  # most limits are per minute
PATIENCE_FROM_THE_START = 20.0
PASSES_PER_RETRY = 3
PASSES_THAT_SLOW = 2


@dataclass(slots=True)
class PacedCall:
    """One call's dealings with the pacer."""

    began: float = 0.0  # its latest attempt
    admitted_before: int | None = None  # the endpoint's count when this call was last refused
    passed_over: int = 0  # how often it was refused again, though others got through


class Pacer:
    """Spaces requests evenly, for the provider's rate limit and for our own clock.

    The limit is configured, or learned from refusals (HTTP 429), which slow every call.

    Requests that start together end together, and the last reply of such a burst would be timed
    only after all the others had been read. The stagger stays under half the spacing that full
    concurrency gives by itself, so it costs no throughput.
    """

    def __init__(
        self, concurrency: int, requests_per_minute: float | None, retries: int, timeout: float
    ) -> None:
        self._concurrency, self._retries, self._timeout = concurrency, retries, timeout
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._stagger = MAX_STAGGER
        self._gap = 0.0  # learned
        self._last_start = self._slowed_at = self._paused_until = -float("inf")
        self._admitted = 0
        self._refusals, self._refusing_since = 0, 0.0  # in a row
        self._queue = asyncio.Lock()
        self._refused_waiting = 0

    async def wait(self, turn: PacedCall) -> None:
        """Refused calls go first: at the back, one could meet the limit on every round."""
        was_refused = turn.admitted_before is not None
        if was_refused:
            self._refused_waiting += 1
        try:
            while True:
                async with self._queue:
                    await self._next_start()
                    if was_refused or not self._refused_waiting:
                        turn.began = self._last_start = perf_counter()
                        return
        finally:
            if was_refused:
                self._refused_waiting -= 1

    def observe(self, latency_seconds: float) -> None:
        self._stagger = min(MAX_STAGGER, latency_seconds / self._concurrency / 2)

    def admit(self) -> None:
        """A request was answered."""
        self._admitted, self._refusals = self._admitted + 1, 0
        self.ease()

    def ease(self) -> None:
        """A request was not refused, whatever else befell it."""
        self._gap = self._gap * FASTER if self._gap > SHORTEST_SLEEP else 0.0

    def refuse(self, turn: PacedCall, asked: float | None) -> bool:
        """Slow down, and pause for the seconds that the server asked. Whether to try again."""
        now = perf_counter()
        if turn.admitted_before not in (None, self._admitted):
            turn.passed_over += 1
        turn.admitted_before = self._admitted
        is_news = turn.began >= self._slowed_at  # or it was under way before we knew
        if not self._refusals or turn.began > self._paused_until + PATIENCE_SECONDS:
            self._refusals, self._refusing_since = 1, now
        elif is_news:
            self._refusals += 1
        self._paused_until = max(self._paused_until, now)
        if (asked or 0) >= self._timeout or self._is_down(turn):
            self._gap = 0.0  # waiting will not help, so let the run find that out quickly
            return False
        self._paused_until = max(self._paused_until, now + (asked or 0))
        slower = min(max(self._gap * SLOWER, MIN_GAP), MAX_GAP)
        if not is_news:  # a gap of one round trip is enough to hear of a refusal in time
            self._gap = max(self._gap, min(slower, now - turn.began))
        elif turn.passed_over < PASSES_THAT_SLOW:  # or the trouble is with this one call
            self._gap, self._slowed_at = slower, now
        return turn.passed_over < PASSES_PER_RETRY * self._retries

    def _is_down(self, turn: PacedCall) -> bool:
        patience = PATIENCE_SECONDS if self._admitted else PATIENCE_FROM_THE_START
        waited = turn.began - self._refusing_since
        return self._refusals > self._retries and waited > min(patience, self._timeout)

    async def _next_start(self) -> None:
        delay = self._last_start + max(self._interval, self._stagger) - perf_counter()
        # Even with no delay, one start to a round of the loop keeps the rounds short.
        await asyncio.sleep(delay if self._interval or delay > SHORTEST_SLEEP else 0)
        # Replies that come meanwhile move the time, either way.
        while (delay := self._allowed_at() - perf_counter()) > 0:
            await asyncio.sleep(min(max(delay, SHORTEST_SLEEP), 1))

    def _allowed_at(self) -> float:
        return max(self._last_start + self._gap, self._paused_until)
