"""The endpoints of one process, shared by all its runs, within their own and the total budget."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, nullcontext
from datetime import date

from monitor.clock import now
from monitor.config.endpoint import Budget, EndpointConfig
from monitor.config.load import Config
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.endpoints.endpoint import Endpoint, open_endpoint
from monitor.formats import dollars
from monitor.store import spend
from monitor.store.database import Connection, Database

log = logging.getLogger(__name__)

# Of what is left of the total, the share that one process may have in flight. Workers cannot see
# each other's calls, so each slows to one call at a time as the end comes near. By judgement.
SHARE_IN_FLIGHT = 0.1


def budget_name(endpoint: str | None, period: str, limit: float) -> str:
    scope = f"'{endpoint}'" if endpoint else "all endpoints"
    return f"the {period} budget of {dollars(limit)} for {scope}"


def not_counted(endpoint: str) -> str:
    return (
        f"the price of '{endpoint}' is unknown, so the budget for all endpoints cannot count it; "
        "add `price: {input: ..., output: ...}` in USD per million tokens, or zeros if it is free"
    )


class OverBudgetError(Exception):
    def __init__(self, endpoint: str | None, period: str, limit: float, began: date) -> None:
        super().__init__(f"{budget_name(endpoint, period, limit)} is spent")
        self.key = f"budget {endpoint or '*'} {period} {began} {limit}"
        self.advice = (
            "Nothing that it pays for is measured until the period ends or the budget is raised."
        )


class Account:
    """What one budget has to cover: an endpoint's calls, or with None those of all endpoints."""

    def __init__(self, endpoint: str | None) -> None:
        self.endpoint = endpoint
        self.budget: Budget | None = None
        self.stored: Mapping[date, float] = {}  # by all workers, as last read
        self.unsaved: defaultdict[date, float] = defaultdict(float)
        self.saving = asyncio.Lock()
        self.reserved = 0.0
        self.in_flight = 0
        self._settled = asyncio.Event()

    def room(self) -> float:
        """Raises OverBudgetError if there is none."""
        today, room, budget = now().date(), float("inf"), self.budget or Budget()
        for period, limit, began in (
            ("monthly", budget.monthly_usd, today.replace(day=1)),
            ("daily", budget.daily_usd, today),
        ):
            if limit is not None:
                days = (*self.stored.items(), *self.unsaved.items())
                room = min(room, limit - sum(usd for day, usd in days if day >= began))
                if room <= 1e-12:
                    raise OverBudgetError(self.endpoint, period, limit, began)
        return room

    def hold(self, usd: float) -> None:
        self.reserved += usd
        self.in_flight += 1

    def release(self, held: float, spent: float, day: date) -> None:
        self.in_flight -= 1
        self.reserved = self.reserved - held if self.in_flight else 0
        if spent:
            self.unsaved[day] += spent
        self._settled.set()

    async def next_release(self) -> None:
        self._settled.clear()
        await self._settled.wait()

    def note_saved(self, amounts: Mapping[date, float], stored: Mapping[date, float]) -> None:
        self.stored = stored
        for day, usd in amounts.items():
            self.unsaved[day] -= usd
            if self.unsaved[day] <= 1e-12:
                del self.unsaved[day]


def check_room(connection: Connection, name: str | None, budget: Budget | None) -> None:
    """Raises OverBudgetError if what all workers have stored has used that budget up."""
    account = Account(name)
    account.budget, account.stored = budget, spend.month_so_far(connection, name, now().date())
    account.room()


class Spending(Account):
    """Calls in flight count at an estimate, so spending passes a limit by about one call."""

    def __init__(self, endpoint: str, total: Account) -> None:
        super().__init__(endpoint)
        self.name, self.total = endpoint, total
        self.is_free = False  # stopping such an endpoint would save nothing
        self._usual: float | None = None

    @property
    def is_in_total(self) -> bool:
        return self.total.budget is not None and not self.is_free

    @property
    def is_limited(self) -> bool:
        return self.budget is not None or self.is_in_total

    async def reserve(self, estimate: float) -> float:
        """Wait for room, and return the amount held. Raises OverBudgetError."""
        while self.is_limited and (full := self._full_account()):
            await full.next_release()
        held = max(estimate, self._usual or 0)
        for account in (self, self.total):
            account.hold(held)
        return held

    def settle(self, held: float, spent: float) -> None:
        self._usual = spent if self._usual is None else self._usual + (spent - self._usual) / 5
        today = now().date()
        for account in (self, self.total):
            account.release(held, spent, today)

    def _full_account(self) -> Account | None:
        shared = self.total.room() * SHARE_IN_FLIGHT if self.is_in_total else float("inf")
        # Until one call has shown what calls cost, they go one at a time.
        if (self.room() <= self.reserved or self._usual is None) and self.in_flight:
            return self
        return self.total if shared <= self.total.reserved else None


class MeteredEndpoint:
    def __init__(
        self, endpoint: Endpoint, spending: Spending, warn: Callable[[str], None] = log.warning
    ) -> None:
        self.endpoint, self.spending = endpoint, spending
        self._slots = asyncio.Semaphore(endpoint.config.concurrency)
        self._warn, self._has_warned = warn, False

    async def ask(self, request: Request, is_wanted: Callable[[], bool]) -> Reply | None:
        """None if the run stopped while this call waited its turn. Raises OverBudgetError."""
        async with self._slots:
            if not is_wanted():
                return None
            estimate = self.endpoint.estimate_usd(request) if self.spending.is_limited else None
            spent = held = await self.spending.reserve(estimate or 0)
            try:
                reply = await self.endpoint.complete(request) if is_wanted() else None
                spent = reply.spent_usd if reply else 0
                if reply and not (reply.fault or spent) and reply.cost_usd is None:
                    self._note_unknown_cost()
                return reply
            finally:
                self.spending.settle(held, spent)  # a call that is cut off counts at its estimate

    def _note_unknown_cost(self) -> None:
        if self.spending.is_in_total and not self._has_warned:
            self._has_warned = True
            self._warn(not_counted(self.spending.name))


class Endpoints:
    """Work that began before a reload keeps the clients that it began with."""

    def __init__(self, warn: Callable[[str], None] = log.warning) -> None:
        self._open: defaultdict[str, list[MeteredEndpoint]] = defaultdict(list)
        self._users: Counter[MeteredEndpoint] = Counter()
        self._spending: dict[str, Spending] = {}  # outlives a client, as it may not be saved yet
        self._configured: Mapping[str, EndpointConfig] | None = None  # None if nothing reloads
        self._total, self._warn = Account(None), warn

    async def get(self, config: Config, name: str) -> MeteredEndpoint:
        """For a command, which ends with `close`. What the service runs takes `using`."""
        settings, self._total.budget = config.endpoints[name], config.budget
        spending = self._spending.setdefault(name, Spending(name, self._total))
        spending.budget, price = settings.budget, settings.price
        spending.is_free = price is not None and not any(price.model_dump().values())
        if found := self._find(name, settings):
            return found
        endpoint = await asyncio.to_thread(open_endpoint, name, settings)
        if found := self._find(name, settings):  # another task was quicker
            return found
        self._open[name].append(MeteredEndpoint(endpoint, spending, self._warn))
        return self._open[name][-1]

    @asynccontextmanager
    async def using(
        self, config: Config, names: Collection[str]
    ) -> AsyncIterator[dict[str, MeteredEndpoint]]:
        """They stay open meanwhile, even if a reload replaces or removes them."""
        used: dict[str, MeteredEndpoint] = {}
        try:
            for name in dict.fromkeys(names):
                used[name] = await self.get(config, name)
                self._users[used[name]] += 1
            yield used
        finally:
            self._users -= Counter(used.values())
            await self._close_outdated(used)

    async def follow(self, config: Config) -> None:
        """Close the clients that this config replaces or removes, once nothing uses them."""
        self._configured = config.endpoints
        await self._close_outdated(list(self._open))

    async def close(self) -> None:
        for one in [one for own in self._open.values() for one in own]:
            await one.endpoint.aclose()

    def _find(self, name: str, settings: EndpointConfig) -> MeteredEndpoint | None:
        return next((one for one in self._open[name] if one.endpoint.config == settings), None)

    async def _close_outdated(self, names: Iterable[str]) -> None:
        if self._configured is None:
            return
        outdated = [
            one
            for name in names
            for one in self._open[name]
            if not self._users[one] and one.endpoint.config != self._configured.get(name)
        ]
        for one in outdated:  # all before the first wait, so that no task takes one meanwhile
            self._open[one.spending.name].remove(one)
        for one in outdated:
            await one.endpoint.aclose()


async def save_spending(
    database: Database, endpoints: Iterable[MeteredEndpoint], *, refresh: bool = False
) -> None:
    """Store what was spent, and learn what other processes have spent."""
    for spending in (endpoint.spending for endpoint in endpoints):
        total = spending.total
        # One at a time, or the total would count another's amount both as stored and as unsaved.
        async with spending.saving, total.saving if total.budget else nullcontext():
            amounts = dict(spending.unsaved)
            if amounts or (refresh and spending.is_limited):
                own, of_all = await database.writing(_save, spending, amounts)
                spending.note_saved(amounts, own)
                total.note_saved(amounts, total.stored if of_all is None else of_all)


def _save(
    connection: Connection, spending: Spending, amounts: Mapping[date, float]
) -> tuple[dict[date, float], dict[date, float] | None]:
    """The month so far of the endpoint, and of all if they have a budget."""
    today = now().date()
    own = spend.add(connection, spending.name, amounts, today)
    return own, spend.month_so_far(connection, None, today) if spending.total.budget else None
