"""The check that `driftbell check` makes. It shows whether a probe works and what it costs."""

import asyncio
from statistics import fmean

from monitor.asking.budget import MeteredEndpoint
from monitor.planning.preflight import ProbeCheck
from monitor.probes.asking import PROMPTS, check_model
from monitor.probes.calls import Calls


async def try_probe(name: str, metered: MeteredEndpoint) -> ProbeCheck:
    calls = Calls(name, metered, asyncio.Event())
    check, offer = await check_model(calls, None, 0)
    # The calls that found out how to ask come first, and later checks do not make them.
    costs = [one.cost_usd for one in calls.paid[-len(PROMPTS) :] if one.cost_usd is not None]
    return ProbeCheck(
        endpoint=name,
        ok=check.problem is None,
        problem=check.problem,
        logprobs=offer.logprobs,
        cost_per_check_usd=len(PROMPTS) * fmean(costs) if costs and not check.problem else None,
    )
