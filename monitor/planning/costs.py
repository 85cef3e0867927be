"""What runs and probe checks cost, and what that adds up to against each budget. Calls nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from statistics import fmean
from typing import Literal, Self

from monitor.asking.budget import budget_name
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.config.endpoint import Budget, EndpointConfig
from monitor.config.harness import account_of
from monitor.config.load import Config
from monitor.config.model import Monitor
from monitor.config.schedule import Interval, Schedule, parse_schedule, runs_per_month
from monitor.domain.hashes import digest
from monitor.domain.price import cost
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.domain.run import Run
from monitor.endpoints.prices import Billing, PriceList
from monitor.formats import dollars
from monitor.graders.remote import Remote
from monitor.planning.request_kinds import kinds_of
from monitor.store import probes, runs, spend
from monitor.store.database import Connection, Database
from monitor.store.migrate import open_database

Source = Literal["history", "sample", "estimate"]

DAY = timedelta(days=1)
LATEST = 20  # runs or checks, whose mean is the cost
MAX_SLOTS = 3000  # two days of a schedule that fires every minute
# Guesses, for use until there is history.
CHECK_CALLS, CHECK_INPUT_TOKENS, CHECK_OUTPUT_TOKENS = 16, 35, 16
CHECK_CASES = 4  # of an application
LOOP_STEPS = 3
JUDGED_REPLY = Reply(status="ok", text="word " * 200)


@dataclass(frozen=True)
class Cost:
    """Of one run or check."""

    by_endpoint: Mapping[str, float | None]  # in USD; None where the price is unknown
    source: Source

    @classmethod
    def of_run(
        cls, plan: Plan, asking: float | None, judging: float | None, source: Source
    ) -> Self:
        """A run records one sum for all its judges, which is shared out as their estimates are."""
        parts = judge_estimates(plan)
        if judging:
            whole = sum(filter(None, parts.values()))
            parts = {
                name: (usd and judging * usd / whole) if whole else judging / len(parts)
                for name, usd in parts.items()
            }
        as_judge = parts.get(plan.monitor.endpoint) or 0
        parts[plan.monitor.endpoint] = None if asking is None else asking + as_judge
        return cls(parts, source)

    @property
    def usd(self) -> float | None:
        parts = self.by_endpoint.values()
        return None if None in parts else sum(filter(None, parts))

    def in_coming_month(self, config: Config) -> "Cost":
        """With the changes of price that the list has announced."""
        parts = {
            name: usd and usd * PriceList(config.endpoints[name]).coming_change()
            for name, usd in self.by_endpoint.items()
        }
        return Cost(parts, self.source)

    def known_usd(self, endpoint: str | None = None) -> float:
        """As far as prices are known, on one endpoint or on all."""
        return sum(usd or 0 for name, usd in self.by_endpoint.items() if endpoint in (None, name))


@dataclass(frozen=True)
class BillItem:
    """A monitor's runs, or an endpoint's checks."""

    cost: Cost
    per_month: float
    per_day: float  # on the busiest one

    @classmethod
    def of(cls, cost: Cost, schedule: Schedule | None) -> Self:
        if schedule is None:
            return cls(cost, 0, 0)
        if isinstance(schedule, Interval):
            return cls(cost, runs_per_month(schedule), ceil(DAY / schedule.period))
        days = Counter(slot.date() for slot in coming_slots(schedule))
        per_month = runs_per_month(schedule)
        return cls(cost, per_month, max(*days.values(), per_month / 30))

    @property
    def monthly_usd(self) -> float | None:
        return None if self.cost.usd is None else self.cost.usd * self.per_month


@dataclass(frozen=True)
class Overrun:
    endpoint: str | None  # None for all
    period: str
    limit: float
    parts: Mapping[str, float]  # in USD, by what spends it
    monitors: tuple[str, ...]
    is_estimate: bool  # in part

    def __str__(self) -> str:
        largest = sorted(self.parts, key=lambda name: -self.parts[name])
        named = [f"{name} {dollars(self.parts[name])}" for name in largest[:5]]
        if len(largest) > 5:
            named.append(f"{len(largest) - 5} more")
        basis = ", in part by an estimate" if self.is_estimate else ""
        return (
            f"these schedules would spend {budget_name(self.endpoint, self.period, self.limit)}: "
            f"they need {dollars(sum(self.parts.values()))} ({', '.join(named)}){basis}; "
            "raise it, or run less often"
        )


@dataclass(frozen=True)
class Bill:
    config: Config
    monitors: Mapping[str, BillItem]
    probes: Mapping[str, BillItem]  # by endpoint

    @classmethod
    def as_configured(
        cls, config: Config, of_runs: Mapping[str, Cost], of_checks: Mapping[str, Cost]
    ) -> Self:
        monitors = {
            name: BillItem.of(one, schedule_of(config.monitors[name]))
            for name, one in of_runs.items()
        }
        probed = {
            name: BillItem.of(of_checks[name], Interval(endpoint.probe.every, now()))
            for name, endpoint in config.endpoints.items()
            if endpoint.probe
        }
        return cls(config, monitors, probed)

    @property
    def known_monthly_usd(self) -> float:
        lines = (*self.monitors.values(), *self.probes.values())
        return sum(line.cost.known_usd() * line.per_month for line in lines)

    def overruns(self) -> Iterator[Overrun]:
        lines = {**self.monitors, **{f"the probe of {n}": one for n, one in self.probes.items()}}
        for endpoint, period, limit in limits_of(self.config):
            amounts = {
                name: line.cost.known_usd(endpoint)
                * (line.per_day if period == "daily" else line.per_month)
                for name, line in lines.items()
            }
            if sum(amounts.values()) > limit + 1e-9:
                parts = {name: usd for name, usd in amounts.items() if usd}
                monitors = tuple(name for name in parts if name in self.monitors)
                is_estimate = any(lines[name].cost.source == "estimate" for name in parts)
                yield Overrun(endpoint, period, limit, parts, monitors, is_estimate)


def limits_of(config: Config) -> Iterator[tuple[str | None, str, float]]:
    """Each with its endpoint, or None for all, and its period."""
    budgets: dict[str | None, Budget | None] = {None: config.budget}
    budgets.update(config.budgets.items())
    for name, budget in budgets.items():
        if budget and budget.monthly_usd is not None:
            yield name, "monthly", budget.monthly_usd
        if budget and budget.daily_usd is not None:
            yield name, "daily", budget.daily_usd


def schedule_of(monitor: Monitor) -> Schedule | None:
    if monitor.paused or not monitor.schedule:
        return None
    return parse_schedule(monitor.schedule, monitor.timezone)


def coming_slots(schedule: Schedule) -> list[datetime]:
    """Of four whole weeks, so that quiet nights and weekends have their share. At least two."""
    slots = [schedule.next_slot(now())]
    while slots[-1] < slots[0] + 28 * DAY and len(slots) < MAX_SLOTS:
        slots.append(schedule.next_slot(slots[-1]))
    return slots


@contextmanager
def stored_history(config: Config) -> Iterator[Connection | None]:
    """None before the first run, since a forecast is no reason to create a database."""
    file = Database(config.settings.database).file
    if file and not file.exists():
        yield None
        return
    database = open_database(config.settings.database, "read" if file else "write")  # may be empty
    with closing(database), database.read() as connection:
        yield connection


def costs_of(
    connection: Connection | None,
    config: Config,
    plans: Mapping[str, Plan],
    sampled: Mapping[str, Cost] | None = None,
) -> tuple[dict[str, Cost], dict[str, Cost]]:
    """Of each monitor's run, and of a check of each endpoint, whether or not it has a probe."""
    of_runs = {
        name: (sampled or {}).get(name) or _run_cost(connection, plan)
        for name, plan in plans.items()
    }
    of_checks = {
        name: _check_cost(connection, config, name, plans, of_runs) for name in config.endpoints
    }
    of_harnesses = {
        name: _harness_cost(connection, name)
        for name, one in config.monitors.items()
        if one.harness
    }
    return (
        {name: one.in_coming_month(config) for name, one in of_runs.items()} | of_harnesses,
        {name: one.in_coming_month(config) for name, one in of_checks.items()},
    )


def _harness_cost(connection: Connection | None, name: str) -> Cost:
    paid = [
        run.cost_usd + (run.judge_cost_usd or 0)
        for run in latest_runs(connection, name)
        if run.cost_usd is not None
    ]
    return Cost({account_of(name): fmean(paid) if paid else None}, "history")


def save_check_cost(connection: Connection, endpoint: EndpointConfig, usd: float) -> None:
    """As `driftbell check` has measured it, for use until the probe has a history."""
    spend.save_check_cost(connection, _priced_target(endpoint), usd)


def _priced_target(endpoint: EndpointConfig) -> str:
    return digest([endpoint.target, endpoint.price and dict(endpoint.price)])


def _check_cost(
    connection: Connection | None,
    config: Config,
    name: str,
    plans: Mapping[str, Plan],
    of_runs: Mapping[str, Cost],
) -> Cost:
    endpoint = config.endpoints[name]
    checks = probes.checks(connection, name, limit=LATEST) if connection else []
    if paid := [one.cost_usd for one in checks if one.cost_usd is not None and not one.problem]:
        return Cost({name: fmean(paid)}, "history")
    sampled = spend.check_cost(connection, _priced_target(endpoint)) if connection else None
    if sampled is not None:
        return Cost({name: sampled}, "sample")
    usd = None
    if endpoint.is_application:
        a_case = [
            run / (len(plan.evalset.cases) * plan.monitor.repeats)
            for plan in plans.values()
            if plan.monitor.endpoint == name and not plan.monitor.paused
            if (run := of_runs[plan.name].by_endpoint[name]) is not None
        ]
        usd = CHECK_CASES * fmean(a_case) if a_case else None
    elif quote := PriceList(endpoint).quote():
        usd = CHECK_CALLS * cost(quote.charged, CHECK_INPUT_TOKENS, CHECK_OUTPUT_TOKENS)
    return Cost({name: usd}, "estimate")


def latest_runs(connection: Connection | None, monitor: str) -> list[Run]:
    which = runs.RunFilter(monitor).measured()
    return runs.page(connection, Run, which, LATEST) if connection else []


def like_runs(connection: Connection | None, plan: Plan) -> list[Run]:
    """The latest runs that asked this model in this way, if for a set that has since changed."""
    deciding = {"endpoint", "model", "evalset", "setup"}
    wanted = plan.run_config.model_dump(include=deciding)
    found = latest_runs(connection, plan.name)
    found = [one for one in found if one.answered and one.model_dump(include=deciding) == wanted]
    return [one for one in found if one.evalset_pin == plan.evalset.pin] or found


def _run_cost(connection: Connection | None, plan: Plan) -> Cost:
    found = like_runs(connection, plan)
    # Runs that come back to back hit the prompt cache, which scheduled ones do not.
    found = [one for one in found if one.trigger not in ("warmup", "confirm")] or found
    prices, size = PriceList(plan.endpoint), len(plan.evalset.cases) * plan.monitor.repeats
    asking = [usd / one.answered for one in found if (usd := _paid(one, plan, prices)) is not None]
    judged = judging_paid(found, plan)
    if asking:
        return Cost.of_run(plan, size * fmean(asking), judged, "history")
    billing, total = Billing(plan.endpoint), 0.0
    for case in plan.evalset.cases:
        if (usd := billing.estimate(Request.of(case, plan.params))) is None:
            return Cost.of_run(plan, None, judged, "estimate")
        total += usd * (LOOP_STEPS if "tool loop" in kinds_of(case) else 1)
    return Cost.of_run(plan, total * plan.monitor.repeats, judged, "estimate")


def _paid(run: Run, plan: Plan, prices: PriceList) -> float | None:
    """At today's price, if the config has since set another."""
    quote = prices.quote() if plan.endpoint.price else None
    if not quote or run.price == quote.standard or None in (run.input_tokens, run.output_tokens):
        return run.cost_usd
    return float(cost(quote.charged, run.input_tokens, run.output_tokens, run.cached_tokens or 0))


def judging_paid(found: list[Run], plan: Plan) -> float | None:
    """Return what judges cost in one run of the plan, going by these runs."""
    a_result = [one.judge_cost_usd / one.answered for one in found if one.judge_cost_usd]
    return len(plan.evalset.cases) * plan.monitor.repeats * fmean(a_result) if a_result else None


def judge_estimates(plan: Plan) -> dict[str, float | None]:
    """Return the cost of one run by endpoint, without the calls that are made only once."""
    billings = {name: Billing(plan.config.endpoints[name]) for name in plan.judges}
    calls: defaultdict[str, list[float | None]] = defaultdict(list)
    for case in plan.evalset.cases:
        for grader in plan.evalset.graders[case.hash]:
            if isinstance(grader, Remote):
                usd = billings[grader.endpoint].estimate(grader.question(case, JUDGED_REPLY))
                calls[grader.endpoint] += [usd] * grader.calls * plan.monitor.repeats
    return {name: None if None in own else sum(filter(None, own)) for name, own in calls.items()}
