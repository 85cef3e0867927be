"""What budgets allow: their limits, the room that is left in them, and the prices they need."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from monitor.clock import now
from monitor.config.endpoint import Budget
from monitor.config.load import Config
from monitor.endpoints.prices import PriceList, ServiceLevel, is_priced
from monitor.formats import dollars
from monitor.store import leases, spend
from monitor.store.database import Connection

ROUNDING = 1e-12  # USD
# Of the room in a budget, what one endpoint's calls in flight may cost at the most. By judgement.
SHARE_IN_FLIGHT = 0.5
DAYS_A_MONTH = 30
ADD_A_PRICE = (
    "add `price: {input: ..., output: ...}` in USD per million tokens, or zeros if it is free"
)


def budget_name(endpoint: str | None, period: str, limit: float) -> str:
    scope = f"'{endpoint}'" if endpoint else "all endpoints"
    return f"the {period} budget of {dollars(limit)} for {scope}"


class OverBudgetError(Exception):
    def __init__(self, endpoint: str | None, period: str, limit: float, began: date) -> None:
        super().__init__(f"{budget_name(endpoint, period, limit)} is spent")
        self.key = f"budget {endpoint or '*'} {period} {began} {limit}"
        self.advice = (
            "Nothing that it pays for is measured until the period ends or the budget is raised."
        )


class UnknownCostError(OverBudgetError):
    """A budget cannot count this account, and so has no room for it."""

    def __init__(self, account: str, remedy: str) -> None:
        cause = f"a budget cannot count '{account}', whose cost is unknown; {remedy}"
        Exception.__init__(self, cause)
        self.key = f"uncounted {account} {now().date()}"
        self.advice = "Nothing that it pays for is measured until then."


@dataclass(frozen=True)
class Limit:
    account: str | None  # None for the total
    period: str
    usd: float
    began: date


@dataclass(frozen=True)
class Room:
    limit: Limit
    unspent: float
    others: list[spend.Hold]  # of the work under way that this limit covers

    @property
    def likely_free(self) -> float:
        return self.unspent - sum(hold.likely_usd for hold in self.others)

    def safely_free(self, account: str) -> float:
        """Another endpoint's call counts at only a share, or one vast cap would stop the rest."""
        free = self.unspent
        for hold in self.others:
            most = hold.most_usd
            if hold.account != account:
                most = max(hold.likely_usd, min(most, SHARE_IN_FLIGHT * self.unspent))
            free -= most
        return free


def limits_on(account: str, own: Budget | None, total: Budget | None) -> list[Limit]:
    return [*_limits(account, own), *_limits(None, total)]


def _limits(account: str | None, budget: Budget | None) -> Iterator[Limit]:
    today = now().date()
    if budget and budget.monthly_usd is not None:
        yield Limit(account, "monthly", budget.monthly_usd, today.replace(day=1))
    if budget and budget.daily_usd is not None:
        yield Limit(account, "daily", budget.daily_usd, today)


def usd_a_day(limits: list[Limit]) -> float:
    """What the tightest of them allows."""
    return min(one.usd / (DAYS_A_MONTH if one.period == "monthly" else 1) for one in limits)


def rooms_in(connection: Connection, limits: list[Limit], owner: str) -> list[Room]:
    """Leaving out this owner's hold. The caller has `spend.lock`. Raises OverBudgetError."""
    today = now().date()
    # Holds first: one that is settled between the two readings then counts twice, and not never.
    holds = [one for one in spend.every_hold(connection, today) if one.owner != owner]
    is_alive = {one.owner: leases.is_held(one) for one in holds}
    accounts = {limit.account for limit in limits}
    days = {account: spend.settled(connection, account, today) for account in accounts}
    rooms = []
    for limit in limits:
        covered = [one for one in holds if limit.account in (None, one.account)]
        lost = [(one.day, one.likely_usd) for one in covered if not is_alive[one.owner]]
        spent = sum(usd for day, usd in (*days[limit.account].items(), *lost) if day >= limit.began)
        if limit.usd - spent <= ROUNDING:
            raise OverBudgetError(limit.account, limit.period, limit.usd, limit.began)
        alive = [one for one in covered if is_alive[one.owner]]
        rooms.append(Room(limit, limit.usd - spent, alive))
    return rooms


def require_price(config: Config, name: str) -> None:
    """Raises InputError if a budget covers this endpoint and could not count its calls."""
    endpoint = config.endpoints[name]
    limits = limits_on(name, endpoint.budget, config.budget)
    if not limits or endpoint.reply.cost_usd or is_priced(endpoint):
        return
    is_own = limits[0].account is not None
    cause = (
        f"{'a budget' if is_own else 'the budget for all endpoints'} needs a price, "
        f"and none is known for '{endpoint.model or name}'; {ADD_A_PRICE}"
    )
    if endpoint.is_application:
        cause += ", or a path as `reply.cost_usd`"
    place = ("endpoints", name, "budget") if is_own else ("endpoints", name)
    raise config.source.error(place, cause)


def require_tier_price(config: Config, name: str, params: Mapping[str, Any]) -> None:
    """Raises InputError if a budget would count these calls at less than they cost."""
    endpoint, service = config.endpoints[name], ServiceLevel.asked(params)
    if service.tier in (None, "flex") or not limits_on(name, endpoint.budget, config.budget):
        return
    if (quote := PriceList(endpoint).quote(service=service)) and not quote.is_tier_known:
        cause = f"a budget needs the price of the tier '{service.tier}', which is not listed"
        raise config.source.error(("endpoints", name), f"{cause}; {ADD_A_PRICE}")
