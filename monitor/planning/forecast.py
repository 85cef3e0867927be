"""What each monitor will cost and how soon it would catch a change. Calls no endpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

import numpy as np
import yaml

from monitor.asking.plan import Plan, Planner
from monitor.config.endpoint import Budget
from monitor.config.load import Config
from monitor.config.model import Monitor
from monitor.config.schedule import Schedule
from monitor.detection.evalue import MAX_WINDOW
from monitor.domain.columns import Floats
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.endpoints.prices import PriceList, list_version
from monitor.formats import count
from monitor.history.power import Tallies, runs_to_catch
from monitor.planning.costs import (
    Bill,
    Source,
    coming_slots,
    costs_of,
    latest_runs,
    like_runs,
    schedule_of,
    stored_history,
)
from monitor.planning.judge_costs import JudgeCheckCosts, judge_check_costs
from monitor.planning.proposal import NothingFitsError, propose
from monitor.store import probes, run_data
from monitor.store.database import Connection

HOUR = timedelta(hours=1)
DROPS = (3, 10)  # in points
SETTLED_RUNS = 30  # a younger baseline will soon have these, and a plan is for the months after
ONSETS = 200  # moments in the schedule at which a drop is made to begin
# That confirm a swap: the fewest that the method allows, and what sibling models took by answers.
CHECKS_BY_LOGPROBS, CHECKS_OTHERWISE = 2, 4


class DropForecast(Record):
    points: int
    caught: float  # the share of simulated drops
    scheduled_runs: float | None  # the median, like the hours; None if most go unseen
    hours: float | None
    hours_9_in_10: float | None
    hours_with_probe: float | None  # if the probe sees the change behind it, and starts a run
    problem: str | None


class MonitorForecast(Record):
    monitor: str
    endpoint: str | None  # None for a harness
    cases: int
    schedule: str | None
    paused: bool
    runs_per_month: float
    cost_per_run_usd: float | None  # with its judges
    cost_source: Source
    probe_monthly_usd: float | None  # its equal share of its endpoint's probe
    monthly_cost_usd: float | None  # of both
    swap_hours: float | None
    swap_seen_by: Literal["probe", "run"] | None
    detection_source: Source
    drops: list[DropForecast]  # of accuracy, so none for a set with only scores
    judge_checks: JudgeCheckCosts | None  # which no total includes


class ProbeForecast(Record):
    endpoint: str
    every_seconds: float
    cost_per_check_usd: float | None
    cost_source: Source
    monthly_cost_usd: float | None


class Forecast(Record):
    monitors: list[MonitorForecast]
    probes: list[ProbeForecast]
    monthly_cost_usd: float | None
    known_monthly_cost_usd: float  # which leaves out the unpriced endpoints
    unpriced: list[str]
    budget: Budget | None
    within_budget: bool  # every budget, as far as prices are known
    warnings: list[str]


class Proposal(Record):
    budget_usd: float
    fits: bool
    problem: str | None = None
    config: str | None = None  # YAML, of the keys to set
    forecast: Forecast | None = None


class Report(Forecast):
    proposal: Proposal | None
    price_list: str


@dataclass(frozen=True)
class Power:
    """What a monitor can see, whatever its schedule."""

    name: str
    cases: int  # 0 for a harness that has not run
    source: Source
    accuracy: float
    runs: Mapping[int, Floats]  # that each trial took, by the points of the drop
    swap_checks: int
    judge_checks: JudgeCheckCosts | None


def make_report(config: Config, budget_usd: float | None) -> Report:
    # Nothing is called, so an endpoint's key need not be set.
    unset = {keys: one for keys, one in config.unset.items() if keys[0] == "monitors"}
    config, planner = replace(config, unset=unset), Planner()
    plans = {name: planner.plan(config, name) for name in config.endpoint_monitors}
    with stored_history(config) as connection:
        costs = costs_of(connection, config, plans)
        powers = [
            _power(connection, plans[name])
            if name in plans
            else _harness_power(connection, name, one)
            for name, one in config.monitors.items()
            if not one.push  # it has no schedule, and spends nothing here
        ]
    proposal = None
    if budget_usd is not None:
        try:
            changes = propose(config, budget_usd, *costs)
        except NothingFitsError as error:
            proposal = Proposal(budget_usd=budget_usd, fits=False, problem=str(error))
        else:
            proposal = Proposal(
                budget_usd=budget_usd,
                fits=True,
                config=yaml.safe_dump(changes.as_keys(), sort_keys=False, allow_unicode=True),
                forecast=_forecast(Bill.as_configured(changes.applied_to(config), *costs), powers),
            )
    forecast = _forecast(Bill.as_configured(config, *costs), powers)
    for name, endpoint in config.endpoints.items():
        if (change := PriceList(endpoint).coming_change()) != 1:
            forecast.warnings.append(
                f"the listed price of '{name}' is about to change, so these costs are "
                f"{change:.2f} times today's"
            )
    return Report(**dict(forecast), proposal=proposal, price_list=list_version())


def _power(connection: Connection | None, plan: Plan) -> Power:
    checks = CHECKS_OTHERWISE
    if connection:
        latest = probes.latest(connection, plan.monitor.endpoint)
        if latest and latest.reading and "logprobs" in latest.reading.signals:
            checks = CHECKS_BY_LOGPROBS
    earlier, of_judges = like_runs(connection, plan), judge_check_costs(connection, plan)
    drops = _drops(connection, plan.name, plan.monitor, earlier, _passed_or_failed(plan, earlier))
    return Power(plan.name, len(plan.evalset.cases), *drops, checks, of_judges)


def _harness_power(connection: Connection | None, name: str, monitor: Monitor) -> Power:
    """Only its runs can tell how many cases it has."""
    earlier = latest_runs(connection, name)
    cases, width = (earlier[0].cases or 0, earlier[0].passed_or_failed) if earlier else (0, 0)
    return Power(name, cases, *_drops(connection, name, monitor, earlier, width), 0, None)


def _drops(
    connection: Connection | None, name: str, monitor: Monitor, earlier: list[Run], width: int
) -> tuple[Source, float, dict[int, Floats]]:
    """Return a Power's source, accuracy and runs, for `width` results that pass or fail."""
    if not width:
        return "history" if earlier else "estimate", 0, {}
    tallies, size = None, SETTLED_RUNS
    if connection and any(run.passed_or_failed for run in earlier):
        detector = run_data.detector_of(connection, name)
        baseline = detector.state.baseline
        detector.matrix.fetch(baseline)
        tallies = Tallies.of(detector.matrix, baseline) if len(baseline) > 1 else None
        is_fixed = detector.state.accuracy.levels.is_fixed
        size = len(baseline) if is_fixed else max(len(baseline), size)
    if tallies and not tallies.results.size:
        tallies = None
    source: Source = "history" if tallies else "estimate"
    tallies = tallies.resized(width) if tallies else Tallies.assumed(width)
    runs = {one: runs_to_catch(tallies, size, one / 100, monitor.detect) for one in DROPS}
    return source, 1 - float((tallies.failures / tallies.results).mean()), runs


def _passed_or_failed(plan: Plan, earlier: list[Run]) -> int:
    """Return how many results of a run count in accuracy, which an edit may just have changed."""
    # Only a run can tell that a user's function gives nothing but scores.
    if earlier and earlier[0].evalset_pin == plan.evalset.pin and not earlier[0].passed_or_failed:
        return 0
    of_cases = plan.evalset.graders.values()
    cases = sum(not all(grader.gives_only_score for grader in own) for own in of_cases)
    return cases * plan.monitor.repeats


def _forecast(bill: Bill, powers: list[Power]) -> Forecast:
    config, lines = bill.config, (*bill.monitors.values(), *bill.probes.values())
    parts = (part for line in lines if line.per_month for part in line.cost.by_endpoint.items())
    unpriced = sorted({name for name, usd in parts if usd is None})
    overruns = [str(one) for one in bill.overruns()]
    return Forecast(
        monitors=[_of_monitor(bill, power) for power in powers],
        probes=[
            ProbeForecast(
                endpoint=name,
                every_seconds=probe.every.total_seconds(),
                cost_per_check_usd=line.cost.usd,
                cost_source=line.cost.source,
                monthly_cost_usd=line.monthly_usd,
            )
            for name, line in bill.probes.items()
            if (probe := config.endpoints[name].probe)
        ],
        monthly_cost_usd=None if unpriced else bill.known_monthly_usd,
        known_monthly_cost_usd=bill.known_monthly_usd,
        unpriced=unpriced,
        budget=config.budget,
        within_budget=not overruns,
        warnings=overruns + [_why_unpriced(config, name) for name in unpriced],
    )


def _why_unpriced(config: Config, name: str) -> str:
    if name not in config.endpoints:
        return f"no run of '{name}' has reported a cost, so no total includes it"
    return (
        f"the price of '{name}' is unknown, so no total includes it; "
        "add `price: {input: ..., output: ...}` in USD per million tokens"
    )


def _of_monitor(bill: Bill, power: Power) -> MonitorForecast:
    config, name = bill.config, power.name
    monitor, line = config.monitors[name], bill.monitors[name]
    endpoint = None if monitor.paused else monitor.endpoint
    probe = config.endpoints[endpoint].probe if endpoint else None
    schedule = schedule_of(monitor)
    share: float | None = 0.0
    by_probe = None
    seen_by: Literal["probe", "run"] | None = "run" if schedule else None
    if endpoint and probe:
        seen_by = "probe"
        sharers = sum(
            one.endpoint == monitor.endpoint and not one.paused for one in config.monitors.values()
        )
        whole = bill.probes[endpoint].monthly_usd
        share = None if whole is None else whole / sharers
        by_probe = (power.swap_checks - 0.5) * (probe.every / HOUR)
    starts_run = by_probe if probe and probe.max_runs_per_day else None
    by_run = _quantile(_hours(schedule, np.ones(1)), 0.5) if schedule else None
    of_runs = 0.0 if monitor.paused else line.monthly_usd
    return MonitorForecast(
        monitor=name,
        endpoint=monitor.endpoint,
        cases=power.cases,
        schedule=monitor.schedule,
        paused=monitor.paused,
        runs_per_month=line.per_month,
        cost_per_run_usd=line.cost.usd,
        cost_source=line.cost.source,
        probe_monthly_usd=share,
        monthly_cost_usd=None if of_runs is None or share is None else of_runs + share,
        swap_hours=by_probe or by_run,
        swap_seen_by=seen_by,
        detection_source=power.source,
        drops=[_of_drop(power, monitor, points, schedule, starts_run) for points in power.runs],
        judge_checks=power.judge_checks and power.judge_checks.scheduled(line.per_month),
    )


def _of_drop(
    power: Power,
    monitor: Monitor,
    points: int,
    schedule: Schedule | None,
    probe_hours: float | None,
) -> DropForecast:
    needed = power.runs[points]
    runs, caught = _quantile(needed, 0.5), float(np.isfinite(needed).mean())
    hours = _hours(schedule, needed) if schedule else np.array([np.inf])
    usual, with_probe = _quantile(hours, 0.5), None
    if probe_hours is not None and runs is not None:
        # The probe's run is the first. Any others come by the schedule.
        rest = _quantile(_hours(schedule, np.array([runs - 1])), 0.5) if schedule else None
        if runs == 1 or rest is not None:
            with_probe = min(probe_hours + (rest or 0), usual or np.inf)
    return DropForecast(
        points=points,
        caught=caught,
        scheduled_runs=runs,
        hours=usual,
        hours_9_in_10=_quantile(hours, 0.9),
        hours_with_probe=with_probe,
        problem=None if runs else _why_unseen(power, monitor, points, caught),
    )


def _why_unseen(power: Power, monitor: Monitor, points: int, caught: float) -> str:
    if monitor.detect.min_drop >= points / 100:
        return f"`detect.min_drop` is {monitor.detect.min_drop:g}, which ignores a drop this small"
    if power.accuracy < points / 100:
        return f"accuracy is only {power.accuracy:.0%}, so it cannot fall that far"
    return (
        f"a set of {count(power.cases, 'case')} is too small or too noisy: "
        f"{caught:.0%} of simulated drops were caught in {MAX_WINDOW} runs, after which evidence "
        "stops growing; add cases or repeats"
    )


def _hours(schedule: Schedule, runs: Floats) -> Floats:
    """From moments all over the schedule, until each of these numbers of runs has started."""
    slots = coming_slots(schedule)
    times = np.array([(slot - slots[0]) / HOUR for slot in slots])
    # Steps of the golden ratio fall evenly within the gaps of any schedule.
    onsets = (np.arange(1, ONSETS + 1) * 0.618033988749895 % 1 * times[-1])[:, None]
    is_caught = np.isfinite(runs)
    later = np.searchsorted(times, onsets) - 1 + np.where(is_caught, runs, 0).astype(int)
    rounds, slot = np.divmod(later, len(times) - 1)
    return np.where(is_caught, (rounds * times[-1] + times[slot] - onsets).clip(0), np.inf)


def _quantile(values: Floats, share: float) -> float | None:
    found = float(np.quantile(values, share, method="inverted_cdf"))
    return found if np.isfinite(found) else None
