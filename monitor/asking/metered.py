"""The endpoints of one process, shared by all its runs, within their own and the total budget."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager

from monitor.asking.budget import ADD_A_PRICE, UnknownCostError, require_price, usd_a_day
from monitor.asking.ledger import Account, Amount, Ledger, UnwantedError
from monitor.config.endpoint import EndpointConfig
from monitor.config.load import Config
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.endpoints.endpoint import Endpoint, open_endpoint
from monitor.store.database import Database

# Of a day's budget: what a call counts as while nothing tells its cost. By judgement.
UNKNOWN_CALL_SHARE = 0.01


class MeteredEndpoint:
    def __init__(self, endpoint: Endpoint, ledger: Ledger, account: Account) -> None:
        self.endpoint, self.ledger, self.account = endpoint, ledger, account
        self.is_uncountable = False  # it has answered, and nothing tells what that cost
        self._slots = asyncio.Semaphore(endpoint.config.concurrency)

    async def ask(self, request: Request, is_wanted: Callable[[], bool]) -> Reply | None:
        """None if the run stopped while this call waited its turn. Raises OverBudgetError."""
        self.account.callers += 1
        meter = CallMeter(self, request, is_wanted)
        try:
            async with self._slots:
                return await self.endpoint.complete(request, meter) if is_wanted() else None
        except UnwantedError:
            return None
        finally:
            meter.release()
            self.account.callers -= 1


class CallMeter:
    """The money of one call, held anew for each attempt."""

    def __init__(
        self, metered: MeteredEndpoint, request: Request, is_wanted: Callable[[], bool]
    ) -> None:
        self._metered, self._account = metered, metered.account
        self._request, self._is_wanted = request, is_wanted
        self._held: Amount | None = None
        self._known_cost: float | None = None

    async def hold(self) -> None:
        if self._account.limits:
            ledger = self._metered.ledger
            self._held = await ledger.hold(self._account, self._amount, self._is_wanted)

    def settle(self, usd: float | None, *, is_answered: bool) -> None:
        if usd is not None:
            self._account.charge(usd, is_typical=is_answered)
        elif self._held:
            self._account.charge(self._held.likely, is_typical=False)
            self._metered.is_uncountable |= is_answered and self._known_cost is None
        self.release()

    def release(self) -> None:
        if self._held:
            self._metered.ledger.release(self._account, self._held)
        self._held = None

    def _amount(self, known_cost: float | None) -> Amount:
        if self._metered.is_uncountable:
            raise UnknownCostError(self._account.name, ADD_A_PRICE)
        self._known_cost = known_cost
        if (forecast := self._metered.endpoint.forecast(self._request)) is None:
            if known_cost is None:
                known_cost = UNKNOWN_CALL_SHARE * usd_a_day(self._account.limits)
            return Amount(known_cost, known_cost)
        if self._account.usual is not None:
            likely = max(forecast.estimate, self._account.usual)
        elif forecast.is_capped or known_cost is None:
            likely = forecast.most  # a process that keeps dying never learns what is usual
        else:
            likely = known_cost
        return Amount(likely, max(likely, forecast.most))


class Endpoints:
    """Work that began before a reload keeps the clients that it began with."""

    def __init__(self, database: Database | None) -> None:
        """Without a database nothing is stored, so no endpoint may have a budget."""
        self._open: defaultdict[str, list[MeteredEndpoint]] = defaultdict(list)
        self._users: Counter[MeteredEndpoint] = Counter()
        self._configured: Mapping[str, EndpointConfig] | None = None  # None if nothing reloads
        self._ledger = Ledger(database)

    async def get(self, config: Config, name: str) -> MeteredEndpoint:
        """For a command, which ends with `close`. What the service runs takes `using`."""
        settings, account = config.endpoints[name], self._ledger.account(config, name)
        if account.limits:
            await asyncio.to_thread(require_price, config, name)
        if found := self._find(name, settings):
            found.is_uncountable = False  # new work may try one call, in case that has passed
            return found
        endpoint = await asyncio.to_thread(open_endpoint, name, settings)
        if found := self._find(name, settings):  # another task was quicker
            return found
        self._open[name].append(MeteredEndpoint(endpoint, self._ledger, account))
        return self._open[name][-1]

    async def save_spending(self) -> None:
        """Whoever has made calls ends with this, which also gives back what is still held."""
        await self._ledger.save()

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
            self._open[one.account.name].remove(one)
        for one in outdated:
            await one.endpoint.aclose()
