"""Schedules and probe intervals that fit a budget."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from math import ceil
from typing import Any

from monitor.asking.budget import budget_name
from monitor.config.endpoint import Budget, Probe
from monitor.config.load import Config
from monitor.config.model import Monitor
from monitor.config.section import parse_duration
from monitor.formats import dollars
from monitor.planning.costs import DAY, BillItem, Cost, limits_of, schedule_of

RUN_INTERVALS = ("7d", "3d", "2d", "1d", "12h", "8h", "6h", "4h", "3h", "2h", "1h")
PROBE_INTERVALS = ("1d", "6h", "3h", "1h", "30m", "20m", "10m", "5m")
MARGIN = 1.1  # for months of 31 days, retries, and replies that grow longer. By judgement.


class NothingFitsError(Exception):
    pass


@dataclass
class Frequency:
    """How often one monitor runs, or one endpoint is checked."""

    cost: Cost
    intervals: tuple[str, ...]
    spare: Mapping[str, int]  # runs that are set aside in each period, beyond the schedule
    monitors: int = 1  # that share the schedule, and whose costs add up to `cost`
    at: int = 0

    @property
    def every(self) -> str:
        return self.intervals[self.at]

    def times(self, period: str) -> float:
        a_day = DAY / parse_duration(self.every)
        return MARGIN * (ceil(a_day) if period == "daily" else 30 * a_day) + self.spare[period]

    def worth(self) -> float:
        """The waiting that the next step saves, for each dollar that it adds."""
        slow, fast = (parse_duration(one) / DAY for one in self.intervals[self.at : self.at + 2])
        return (
            self.monitors
            * (slow - fast)
            / max(self.cost.known_usd() * (1 / fast - 1 / slow), 1e-12)
        )


@dataclass(frozen=True)
class ConfigChanges:
    budget: Budget
    schedules: Mapping[str, str]  # by the monitor's entry in the file
    probes: Mapping[str, str | None]  # by endpoint; None turns a probe off

    def applied_to(self, config: Config) -> Config:
        monitors, endpoints = dict(config.monitors), dict(config.endpoints)
        for name, monitor in config.monitors.items():
            if schedule := self.schedules.get(config.entry_of(name)):
                monitors[name] = monitor.model_copy(update={"schedule": schedule})
        for name, every in self.probes.items():
            kept = (endpoints[name].probe or Probe()).model_dump()
            probe = every and Probe.model_validate(kept | {"every": every})
            endpoints[name] = endpoints[name].model_copy(update={"probe": probe})
        return replace(config, budget=self.budget, monitors=monitors, endpoints=endpoints)

    def as_keys(self) -> dict[str, Any]:
        """Only what changes, since the rest of the file may hold secrets."""
        keys = {
            "budget": self.budget.model_dump(exclude_none=True),
            "endpoints": {
                name: {"probe": every and {"every": every}} for name, every in self.probes.items()
            },
            "monitors": {name: {"schedule": one} for name, one in self.schedules.items()},
        }
        return {name: section for name, section in keys.items() if section}


def propose(
    config: Config, monthly_usd: float, of_runs: Mapping[str, Cost], of_checks: Mapping[str, Cost]
) -> ConfigChanges:
    """Keeps to every other limit too. Raises NothingFitsError."""
    budget = (config.budget or Budget()).model_copy(update={"monthly_usd": monthly_usd})
    config = replace(config, budget=budget)
    of_runs = {name: cost for name, cost in of_runs.items() if not config.monitors[name].paused}
    entries: dict[str, list[str]] = {}
    for name in of_runs:
        entries.setdefault(config.entry_of(name), []).append(name)
    runs = {
        entry: _run_choice(config.monitors[names[0]], [of_runs[name] for name in names])
        for entry, names in entries.items()
    }
    watched = {config.monitors[name].endpoint for name in of_runs}
    checks = {
        name: Frequency(of_checks[name], PROBE_INTERVALS, {"daily": 0, "monthly": 0})
        for name, endpoint in config.endpoints.items()
        if of_checks[name].usd is not None
        # An application's check acts on the real system, so only its owner turns it on.
        if endpoint.probe or (name in watched and not endpoint.is_application)
    }
    chosen = list(runs.values())
    if shortfall := _shortfall(config, chosen):
        raise NothingFitsError(
            f"nothing fits: one run a week of each monitor, with room for warm-up and confirmation "
            f"runs, {shortfall}; raise it, or use fewer cases or monitors"
        )
    if not any(cost.usd is not None for cost in of_runs.values()) and not checks:
        raise NothingFitsError("nothing can be proposed, since no monitor's cost is known")
    probes: dict[str, Frequency | None] = {}
    for name, choice in checks.items():
        probes[name] = None if _shortfall(config, [*chosen, choice]) else choice
        if probes[name]:
            chosen.append(choice)
    rising = [one for one in chosen if len(one.intervals) > 1]
    while rising:
        best = max(rising, key=Frequency.worth)
        best.at += 1
        if is_over := bool(_shortfall(config, chosen)):
            best.at -= 1
        if is_over or best.at == len(best.intervals) - 1:
            rising = [one for one in rising if one is not best]
    return ConfigChanges(
        budget,
        {name: f"every {one.every}" for name, one in runs.items() if one.cost.usd is not None},
        {name: one.every if one else None for name, one in probes.items()},
    )


def _together(costs: list[Cost]) -> Cost:
    parts: dict[str, float | None] = {}
    for cost in costs:
        for endpoint, usd in cost.by_endpoint.items():
            so_far = parts.get(endpoint, 0.0)
            parts[endpoint] = None if usd is None or so_far is None else so_far + usd
    return Cost(parts, next((one.source for one in costs if one.source != "history"), "history"))


def _run_choice(monitor: Monitor, costs: list[Cost]) -> Frequency:
    """The monitors of one `endpoints` list have one schedule, so they are chosen as one."""
    cost = _together(costs)
    # One scare a month: the run that a probe starts, and those that confirm it.
    spare = {"daily": monitor.detect.confirm, "monthly": 1 + monitor.detect.confirm}
    spare["monthly"] += 0 if cost.source == "history" else monitor.detect.warmup
    if cost.usd is not None:
        return Frequency(cost, RUN_INTERVALS, spare, len(costs))
    # Its schedule stays, and the part of its cost that is known still needs room.
    per_month = BillItem.of(cost, schedule_of(monitor)).per_month
    period = 30 * DAY / max(per_month, 1)
    return Frequency(cost, (f"{period / timedelta(hours=1):f}h",), spare)


def _shortfall(config: Config, choices: list[Frequency]) -> str | None:
    for endpoint, period, limit in limits_of(config):
        needed = sum(
            usd * one.times(period) for one in choices if (usd := one.cost.known_usd(endpoint))
        )
        if needed > limit:
            return f"needs {dollars(needed)} of {budget_name(endpoint, period, limit)}"
    return None
