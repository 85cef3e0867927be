"""Checking an application, which will not pick a number, with cases that it always passes."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from monitor.asking.context import Context
from monitor.asking.evaluation import grade
from monitor.asking.plan import Plan
from monitor.asking.tool_loop import converse
from monitor.domain.case import Case
from monitor.domain.grade import is_poor
from monitor.domain.hashes import digest
from monitor.domain.probe import Check, ProbeReply
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.endpoints.prices import prompt_tokens
from monitor.errors import InputError
from monitor.graders.grading import Grading, revision_of
from monitor.graders.remote import Remote
from monitor.probes.calls import TIMEOUT_SECONDS, Calls, has_failed
from monitor.store import results, runs
from monitor.store.database import Connection

CASES_PER_CHECK = 4
CASES_IN_ROTATION = 12
RUNS_READ = 10
RUNS_SEARCHED = 200  # for those, behind the runs of an open regression
SLOWDOWN = 4  # times a case's slowest reply is a failed call
FIELDS = ("case_hash", "grader_revision", "correct", "scores", "cost_usd", "latency_ms")
NO_HISTORY = (
    "there are no steady cases yet: an application is probed with cases that passed in all the "
    "latest runs of its monitors, and that need no judge; a paused monitor lends none"
)


class SteadyCase(NamedTuple):
    plan: Plan
    case: Case
    cost_usd: float
    slowest_seconds: float

    @property
    def label(self) -> str:
        return f"{self.case.id} {self.case.hash}"


async def check_steady_cases(context: Context, calls: Calls, round_: int) -> Check:
    config, plans, problem = context.config, [], NO_HISTORY
    for name, monitor in sorted(config.monitors.items()):
        if monitor.endpoint == calls.name and not monitor.paused:
            try:
                plans.append(await asyncio.to_thread(context.planner.plan, config, name))
            except InputError as error:  # the other monitors' cases still serve
                problem = str(error)
    if not (pool := await context.database.reading(_cheapest, plans)):
        return calls.check((), None, problem)
    chosen = (
        pool[(round_ * CASES_PER_CHECK + step) % len(pool)]
        for step in range(min(CASES_PER_CHECK, len(pool)))
    )
    asked = await asyncio.gather(*(_ask(calls, steady) for steady in chosen))
    setup = digest([calls.config.api, calls.config.model, sorted({plan.setup for plan in plans})])
    return calls.check([one for one in asked if one], setup)


def _cheapest(connection: Connection, plans: list[Plan]) -> list[SteadyCase]:
    found = {steady.label: steady for plan in plans for steady in _steady(connection, plan)}

    def expense(steady: SteadyCase) -> tuple[float, int, str]:
        return steady.cost_usd, prompt_tokens(Request.of(steady.case, {})), steady.label

    return sorted(found.values(), key=expense)[:CASES_IN_ROTATION]


def _steady(connection: Connection, plan: Plan) -> list[SteadyCase]:
    """Runs that regressed are left out, or the cases that show a fault would leave the probe."""
    latest = runs.page(connection, Run, runs.RunFilter(plan.name).measured(), RUNS_SEARCHED)
    usable = [run for run in latest if run.setup == plan.setup and run.verdict != "regressed"]
    passes = defaultdict[tuple[str, int], list[tuple[float, float]]](list)
    failed = set[tuple[str, int]]()
    for run in usable[:RUNS_READ]:
        found = results.columns(connection, run.id, FIELDS)
        for case, revision, correct, scores, cost, latency in zip(
            *map(found.__getitem__, FIELDS), strict=True
        ):
            if is_poor(correct, scores):
                failed.add((case, revision))
            elif correct or scores:
                passes[case, revision].append((cost or 0.0, (latency or 0.0) / 1000))
    steady = []
    for case in plan.evalset.cases:
        graders = plan.evalset.graders[case.hash]
        key = case.hash, revision_of(graders)
        if (
            key in passes
            and key not in failed
            and not any(isinstance(one, Remote) for one in graders)
        ):
            costs, seconds = zip(*passes[key], strict=True)
            steady.append(SteadyCase(plan, case, fmean(costs), max(seconds)))
    return steady


async def _ask(calls: Calls, steady: SteadyCase) -> tuple[ProbeReply, Reply] | None:
    plan, case = steady.plan, steady.case
    timeout = max(TIMEOUT_SECONDS, SLOWDOWN * steady.slowest_seconds)
    request = replace(Request.of(case, plan.params), probe_timeout=timeout)
    if not (reply := await converse(case, request, calls.ask)):
        return None
    result = Result.of(case, 0, 0, reply, None)
    await grade(Grading(), plan.evalset, case, reply, result)
    # The application's own words about a failure may quote the case.
    reply.error = reply.error_summary
    served = None if has_failed(reply) else reply.served_model
    passed = not result.is_poor if result.is_graded else None
    return ProbeReply(prompt=steady.label, passed=passed, served_model=served), reply
