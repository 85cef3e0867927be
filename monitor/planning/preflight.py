"""Checking a config before it is used: all that it refers to, and then a few real calls."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from monitor.alerts.channels import check_channels
from monitor.asking.budget import limits_on, require_price
from monitor.asking.metered import Endpoints, MeteredEndpoint
from monitor.asking.plan import Plan, Planner
from monitor.config.harness import Harness
from monitor.config.load import Config
from monitor.config.model import EndpointMonitor
from monitor.domain.record import Record
from monitor.domain.request import with_defaults
from monitor.endpoints.endpoint import open_endpoint
from monitor.endpoints.prices import PriceList, ServiceLevel, unknown_tier
from monitor.endpoints.program import environment_with
from monitor.errors import InputError
from monitor.graders.similarity import Similarity
from monitor.planning.audit import Audit, audit
from monitor.planning.costs import Bill, Cost, costs_of, save_check_cost, stored_history
from monitor.planning.trial import MonitorCheck, try_monitor
from monitor.store.database import Database
from monitor.store.migrate import open_database


@dataclass(frozen=True)
class CheckedConfig:
    config: Config
    plans: dict[str, Plan]
    broken: dict[str, InputError]


class ProbeCheck(Record):
    endpoint: str
    ok: bool
    problem: str | None
    logprobs: bool
    cost_per_check_usd: float | None


TryProbe = Callable[[str, MeteredEndpoint], Awaitable[ProbeCheck]]


class Preflight(Record):
    ok: bool
    monitors: list[MonitorCheck]
    probes: list[ProbeCheck]
    monthly_cost_usd: float | None  # of the monitors that were tried, and of probes
    probes_monthly_usd: float | None
    warnings: list[str]
    audits: dict[str, Audit]  # by monitor
    harnesses: list[str]  # the monitors whose command was found. It is not run, or costed here


def check_config(config: Config, planner: Planner) -> CheckedConfig:
    """Raises InputError, unless the mistake is in the eval sets of only some monitors."""
    config.require()
    check_channels(config)
    for name, endpoint in config.endpoints.items():
        open_endpoint(name, endpoint)  # tries its proxy and certificate, and loads the price list
        require_price(config, name)
    plans, broken = {}, {}
    for name in config.endpoint_monitors:
        try:
            plans[name] = planner.plan(config, name)
        except InputError as error:
            broken[name] = error
    if broken and broken.keys() == config.monitors.keys():
        raise next(iter(broken.values()))
    return CheckedConfig(config, plans, broken)


def warnings_about(config: Config) -> list[str]:
    found = [] if config.monitors else ["the config has no monitors"]
    for name, monitor in config.monitors.items():
        if monitor.paused:
            found.append(f"{name} is paused, so nothing watches it")
            continue
        if not (monitor.schedule or monitor.push):
            found.append(f"{name} has no schedule, so it runs only on demand")
        if isinstance(monitor, EndpointMonitor):
            found += _endpoint_warnings(config, name, monitor)
        if monitor.harness and not monitor.harness.names_output:
            found.append(
                f"the harness of {name} does not name {{{{output}}}}, where results must go"
            )
        if not config.channels_of(name):
            found.append(f"{name} has no alert channel, so nobody will hear of a regression")
    return found


def _endpoint_warnings(config: Config, name: str, monitor: EndpointMonitor) -> Iterator[str]:
    endpoint = config.endpoints[monitor.endpoint]
    service = ServiceLevel.asked(with_defaults(monitor.params, endpoint.params))
    quote = PriceList(endpoint).quote(service=service) if service.tier else None
    if quote and not quote.is_tier_known:
        yield f"{name}: {unknown_tier(endpoint.model, service)}"
    pin = monitor.params.get("provider")
    if pin and endpoint.probe and pin != endpoint.params.get("provider"):
        yield (
            f"{name} pins a `provider`, which the probe of {monitor.endpoint} does not send; "
            "move it to the endpoint's params"
        )


def _check_harness(config: Config, name: str, harness: Harness) -> None:
    """A harness has no small trial, so only its folder and its program are looked for."""
    place, folder = ("monitors", name, "harness"), config.folder / harness.cwd
    if not folder.is_dir():
        raise config.source.error((*place, "cwd"), "there is no such folder")
    program = harness.command[0]
    search_path = environment_with(harness.env).get("PATH")
    if not shutil.which(folder / program if "/" in program else program, path=search_path):
        cause = "there is no such program; give its path, or add its folder to PATH"
        if " " in program:
            cause = "there is no such program; no shell is used, so list each argument apart"
        raise config.source.error((*place, "command"), cause)


def preflight(
    config: Config, only: str | None, sample: int, warn: Callable[[str], None], try_probe: TryProbe
) -> Preflight:
    """Asks `sample` cases of each monitor, and makes a check of each probe. Stores neither.

    `warn` gets each warning as soon as it is known, so that a person can stop before paying.
    """
    if only:
        config.monitor(only)
    checked = check_config(config, Planner(tries_own_answers=False))  # the audit does
    for error in checked.broken.values():
        raise error
    unpaused = [plan for plan in checked.plans.values() if not plan.monitor.paused]
    plans = [plan for plan in checked.plans.values() if plan.name == only] if only else unpaused
    harnesses = {
        name: one.harness
        for name, one in config.monitors.items()
        if one.harness and (name == only if only else not one.paused)
    }
    for name, harness in harnesses.items():
        _check_harness(config, name, harness)
    audits = _audit_all(plans)
    before = [
        *warnings_about(config),
        *(f"{name}: {warning}" for name, one in audits.items() for warning in one.warnings),
    ]
    for warning in before:
        warn(warning)
    probed = {plan.monitor.endpoint for plan in plans} if only else config.endpoints
    # An application's probe asks cases that have passed in runs, which the sample stands for.
    models = [
        name
        for name, endpoint in config.endpoints.items()
        if sample and name in probed and endpoint.probe and not endpoint.is_application
    ]
    tried, checks = asyncio.run(
        _try_all(config, plans if sample else [], sample, models, try_probe)
    )
    after = [f"{one.monitor}: {warning}" for one in tried for warning in one.warnings]
    bill = _bill(checked, tried)
    for overrun in bill.overruns():
        after.append(str(overrun))
        for one in tried:
            if one.monitor in overrun.monitors:
                one.warnings.append(str(overrun))
    for warning in after:
        warn(warning)
    probes = [one.monthly_usd for name, one in bill.probes.items() if name in probed and sample]
    costs = [*(one.monthly_cost_usd for one in tried if one.runs_per_month), *probes]
    return Preflight(
        ok=all(one.ok for one in tried) and all(one.ok for one in checks),
        monitors=tried,
        probes=checks,
        monthly_cost_usd=_total(costs),
        probes_monthly_usd=_total(probes),
        warnings=before + after,
        audits=audits,
        harnesses=list(harnesses),
    )


def _total(costs: list[float | None]) -> float | None:
    return sum(filter(None, costs)) if costs and None not in costs else None


def _bill(checked: CheckedConfig, tried: list[MonitorCheck]) -> Bill:
    """Monitors that were not tried share the budgets too, so they count as `plan` has them."""
    config = checked.config
    sampled = {
        one.monitor: Cost.of_run(checked.plans[one.monitor], whole - judges, judges, "sample")
        for one in tried
        if (whole := one.cost_per_run_usd) is not None
        for judges in [one.judge_cost_per_run_usd or 0]
    }
    is_limited = config.budget or any(config.budgets.values())
    if not (is_limited or any(one.probe for one in config.endpoints.values())):
        return Bill(config, {}, {})
    with stored_history(config) as connection:
        return Bill.as_configured(config, *costs_of(connection, config, checked.plans, sampled))


def _audit_all(plans: list[Plan]) -> dict[str, Audit]:
    """Monitors that share an eval set share its trial."""
    sets = {id(plan.evalset): plan.evalset for plan in plans}
    audits = {key: audit(evalset) for key, evalset in sets.items()}
    return {plan.name: audits[id(plan.evalset)].sent_to(plan.endpoint) for plan in plans}


async def _try_all(
    config: Config, plans: list[Plan], sample: int, probed: list[str], try_probe: TryProbe
) -> tuple[list[MonitorCheck], list[ProbeCheck]]:
    names = {*probed, *(name for plan in plans for name in plan.endpoints)}
    # These calls count against a budget too, `plan` needs a probe's cost, and runs need the
    # embeddings that are paid for here. Without any of these, a check need create no database.
    file = Database(config.settings.database).file
    graders = (grader for plan in plans for grader in plan.evalset.one_of_each_grader)
    embeds = any(isinstance(grader, Similarity) for grader in graders)
    is_limited = any(limits_on(one, config.budgets[one], config.budget) for one in names)
    is_needed = probed or embeds or is_limited
    is_there = file is None or file.exists()
    database = open_database(config.settings.database, "write") if is_needed or is_there else None
    endpoints = Endpoints(database)
    used = {name: await endpoints.get(config, name) for name in names}
    try:
        tried = await asyncio.gather(
            *(try_monitor(plan, endpoints, sample, database) for plan in plans)
        )
        checks = await asyncio.gather(*(try_probe(name, used[name]) for name in probed))
        for one in checks:
            if database and (usd := one.cost_per_check_usd) is not None:
                await database.writing(save_check_cost, config.endpoints[one.endpoint], usd)
        return tried, checks
    finally:
        await endpoints.close()
        await endpoints.save_spending()
