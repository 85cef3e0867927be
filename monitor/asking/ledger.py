"""One process's spending on endpoints.

Under a budget, no call goes out until the database says that its money is held. One write holds
an allowance for several calls, and stores what earlier ones have cost.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from monitor.asking.budget import (
    ROUNDING,
    SHARE_IN_FLIGHT,
    Limit,
    OverBudgetError,
    limits_on,
    rooms_in,
)
from monitor.clock import now
from monitor.config.endpoint import Budget
from monitor.config.load import Config
from monitor.store import leases, spend
from monitor.store.database import Connection, Database, DatabaseUnavailableError
from monitor.waiting import wait_for_event

log = logging.getLogger(__name__)

# Of the room in a budget, what is held for calls to come, which a crash would lose. By judgement.
SHARE_IN_ADVANCE = 0.05
CALLS_IN_ADVANCE = 16
POLL_SECONDS = 0.25  # while another process holds what is left

Budgets = tuple[Budget | None, Budget | None]  # an endpoint's own, and the total


class UnwantedError(Exception):
    """The work stopped while a call waited for its money."""


@dataclass(frozen=True)
class Amount:
    likely: float = 0.0
    most: float = 0.0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.likely + other.likely, self.most + other.most)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.likely - other.likely, self.most - other.most)


@dataclass(frozen=True)
class Entry:
    """What one write has to store for an account."""

    account: str
    owner: str
    lease: timedelta
    limits: list[Limit]
    spent: dict[date, float]
    dearest: float | None
    was_holding: bool
    in_flight: Amount | None
    wanted: Amount | None  # for the call that is next in line
    in_advance: Amount


class Account:
    """One endpoint's. It outlives the endpoint's clients, which a reload may replace.

    A call starts only if the stored hold covers it, the calls in flight and all that is unsaved.
    """

    def __init__(self, name: str) -> None:
        self.name, self.owner = name, leases.new_owner()
        self.line = asyncio.Lock()  # of the calls that wait for money
        self.callers = 0
        self.wanted: Amount | None = None
        self.refusal: OverBudgetError | None = None  # at the last write
        self.usual: float | None = None  # what this process's answered calls have cost of late
        self._budgets: Budgets = None, None
        self._lease, self._concurrency = timedelta(), 1
        self._unsaved: defaultdict[date, float] = defaultdict(float)
        self._dearest: float | None = None  # of the answered calls that are not saved yet
        self._calls, self._in_flight, self._latest = 0, Amount(), Amount()
        self._has_settled = False
        self._full_at: int | None = None  # calls in flight when a write last found no more room
        self._hold: spend.Hold | None = None
        self._held_under: Budgets = None, None

    def follow(self, config: Config) -> None:
        settings = config.endpoints[self.name]
        # Stopping a free endpoint would save nothing of the total.
        is_free = settings.price is not None and not any(settings.price.model_dump().values())
        self._budgets = settings.budget, None if is_free else config.budget
        self._lease, self._concurrency = config.settings.stalled_after, settings.concurrency

    @property
    def limits(self) -> list[Limit]:
        return limits_on(self.name, *self._budgets)

    @property
    def must_wait(self) -> bool:
        """Until one call has shown what calls cost, they go one at a time."""
        return self._calls > 0 and not self._has_settled

    @property
    def is_busy(self) -> bool:
        return self._calls > 0

    @property
    def is_full(self) -> bool:
        """Another write would hardly find room before one of its calls has ended."""
        return self._full_at is not None and self._calls >= self._full_at

    def note_full(self) -> None:
        self._full_at = self._calls or None

    def take(self, amount: Amount) -> bool:
        """Whether the stored hold has room for this call, which is then in flight."""
        hold, time = self._hold, now()
        if not (hold and hold.lease_until and time < hold.lease_until and hold.day == time.date()):
            return False
        needed, unsaved = self._in_flight + amount, sum(self._unsaved.values()) - ROUNDING
        if needed.likely + unsaved > hold.likely_usd or needed.most + unsaved > hold.most_usd:
            return False
        if self.refusal or self._held_under != self._budgets:
            return False
        self._calls, self._in_flight, self._latest = self._calls + 1, needed, amount
        return True

    def release(self, amount: Amount) -> None:
        self._calls, self._has_settled = self._calls - 1, True
        self._in_flight = self._in_flight - amount if self._calls else Amount()

    def charge(self, usd: float, *, is_typical: bool) -> None:
        """`is_typical` is for a call that was answered, at a known cost."""
        if usd:
            self._unsaved[now().date()] += usd
        if is_typical:
            self.usual = usd if self.usual is None else self.usual + (usd - self.usual) / 5
            self._dearest = max(usd, self._dearest or 0)

    def entry(self) -> Entry | None:
        """None if there is nothing to store."""
        if not (self._unsaved or self._hold or self.wanted):
            return None
        each, in_advance = self.wanted or self._latest, Amount()
        if self.callers and self.usual is not None:
            spare = CALLS_IN_ADVANCE * each.likely
            slots = max(0, self._concurrency - self._calls)
            in_advance = Amount(slots * each.likely + spare, slots * each.most + spare)
        entry = Entry(
            account=self.name,
            owner=self.owner,
            lease=self._lease,
            limits=self.limits,
            spent=dict(self._unsaved),
            dearest=self._dearest,
            was_holding=self._hold is not None,
            in_flight=self._in_flight if self._calls else None,
            wanted=self.wanted,
            in_advance=in_advance,
        )
        self._dearest = None
        return entry

    def note_saved(
        self, entry: Entry, hold: spend.Hold | None, refusal: OverBudgetError | None
    ) -> None:
        self._hold, self.refusal, self._full_at = hold, refusal, None
        if entry.limits == self.limits:
            self._held_under = self._budgets
        for day, usd in entry.spent.items():
            self._unsaved[day] -= usd
            if self._unsaved[day] <= ROUNDING:
                del self._unsaved[day]


class Ledger:
    def __init__(self, database: Database | None) -> None:
        """Without a database nothing is stored, so no endpoint may have a budget."""
        self._database = database
        self._accounts: dict[str, Account] = {}
        self._writing = asyncio.Lock()  # a hold may shrink meanwhile, so nothing is taken from it
        self._released = asyncio.Event()

    def account(self, config: Config, name: str) -> Account:
        if name not in self._accounts:
            self._accounts[name] = Account(name)
        self._accounts[name].follow(config)
        return self._accounts[name]

    async def hold(
        self,
        account: Account,
        amount_of: Callable[[float | None], Amount],
        is_wanted: Callable[[], bool],
    ) -> Amount | None:
        """Wait until a call's money is held. Raises OverBudgetError or UnwantedError.

        `amount_of` is given what a call costs as far as is known, from this process or another.
        Returns None if a reload has taken the budget away meanwhile.
        """
        has_warned = False
        async with account.line:
            try:
                while is_wanted():
                    released = self._released
                    try:
                        if not account.must_wait:
                            known_cost = await self._known_cost(account)
                            if not account.limits:
                                return None
                            amount = amount_of(known_cost)
                            if await self._take(account, amount):
                                return amount
                    except DatabaseUnavailableError as error:
                        if not has_warned:
                            log.warning("%s; calls under a budget wait for it", error)
                            has_warned = True
                    await wait_for_event(released, POLL_SECONDS * (4 if account.is_busy else 1))
                raise UnwantedError
            finally:
                account.wanted = None

    def release(self, account: Account, amount: Amount) -> None:
        account.release(amount)
        self._released.set()
        self._released = asyncio.Event()

    async def save(self) -> None:
        """Store what was spent, and give back what is held for endpoints that are not in use."""
        # The write goes on in its thread whatever befalls the caller, so it must be noted too.
        await asyncio.shield(self._save())

    async def _known_cost(self, account: Account) -> float | None:
        if account.usual is not None or self._database is None:
            return account.usual
        return await self._database.reading(spend.dearest, account.name)

    async def _take(self, account: Account, amount: Amount) -> bool:
        async with self._writing:
            if account.take(amount):
                return True
        account.wanted = amount
        if account.is_full:
            return False
        await self.save()
        async with self._writing:
            if account.refusal:
                raise account.refusal.with_traceback(None)
            if account.take(amount):
                return True
            account.note_full()
            return False

    async def _save(self) -> None:
        async with self._writing:
            entries = [entry for one in self._accounts.values() if (entry := one.entry())]
            if entries and self._database:
                for entry, hold, refusal in await self._database.writing(_write, entries):
                    self._accounts[entry.account].note_saved(entry, hold, refusal)


def _write(
    connection: Connection, entries: list[Entry]
) -> list[tuple[Entry, spend.Hold | None, OverBudgetError | None]]:
    if any(entry.limits for entry in entries):
        spend.lock(connection)
    for entry in sorted(entries, key=lambda one: one.account):  # one order, against deadlocks
        spend.add(connection, entry.account, entry.spent, entry.dearest)
    # Those that want more come last, when the others have given back what they can.
    in_turn = sorted(entries, key=lambda one: one.wanted is not None)
    return [(entry, *_store_hold(connection, entry)) for entry in in_turn]


def _store_hold(
    connection: Connection, entry: Entry
) -> tuple[spend.Hold | None, OverBudgetError | None]:
    amount, refusal = entry.in_flight, None
    if entry.limits and (entry.wanted or entry.in_advance != Amount()):
        try:
            rooms = rooms_in(connection, entry.limits, entry.owner)
            amount = _allowance(entry, min(room.safely_free(entry.account) for room in rooms))
        except OverBudgetError as error:
            refusal = error
    if amount is None:
        if entry.was_holding:
            spend.release(connection, entry.owner)
        return None, refusal
    time = now()
    hold = spend.Hold(
        owner=entry.owner,
        lease_until=time + entry.lease,
        account=entry.account,
        day=time.date(),
        likely_usd=amount.likely,
        most_usd=amount.most,
    )
    spend.save_hold(connection, hold)
    return hold, refusal


def _allowance(entry: Entry, free: float) -> Amount | None:
    """A single call may go while there is any room, so only the last can pass a limit."""
    if free <= ROUNDING:
        return entry.in_flight
    amount, ceiling = entry.in_flight or Amount(), SHARE_IN_FLIGHT * free
    if entry.wanted and (entry.in_flight is None or (amount + entry.wanted).most <= ceiling):
        amount += entry.wanted
    likely = min(entry.in_advance.likely, SHARE_IN_ADVANCE * free)
    most = max(likely, min(entry.in_advance.most, ceiling - amount.most))
    return amount + Amount(likely, most)
